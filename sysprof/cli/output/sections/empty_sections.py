"""For the sections that came out empty: why, how to record them, and what the trace holds instead."""

import polars as pl

from sysprof import analysis
from sysprof.cli.commands.info import event_lines
from sysprof.cli.output import layout
from sysprof.cli.output.sections.section import Request
from sysprof.cli.output.terminal import Line
from sysprof.trace.trace import view_of

# For each section: what it needs, and how perf and WPR are asked for it.
_NEEDS = {
    "functions": ("CPU samples", "perf record -g", "wpr -start CPU"),
    "waits": ("context switches", "perf record -a -g -e sched:sched_switch -e sched:sched_waking", "wpr -start CPU"),
    "disk": ("disk requests", "perf record -a -e block:block_rq_issue -e block:block_rq_complete", "wpr -start DiskIO"),
    "memory": ("memory readings", "perf record -g -e page-faults -e kmem:rss_stat", "wpr -start GeneralProfile"),
}
_KINDS = {"functions": "sample", "waits": "switch", "disk": "disk_io"}
_MOST_EVENT_NAMES = 15


def holdings_lines(request: Request) -> list[Line]:
    """In place of a CPU profile."""
    events = analysis.event_counts(request.trace).filter(pl.col("count") > 0)
    if events.is_empty():
        return layout.heading("No events")
    lines = layout.heading("Events", "there are no busy CPU samples, but these")
    lines += event_lines(events, events.height if request.top == 0 else request.top or _MOST_EVENT_NAMES)
    return lines + layout.paragraph("--event NAME ranks processes and functions by one of them.", "dim")


def lacking_lines(request: Request, empty_sections: list[str]) -> list[Line]:
    empty = ["functions" if name == "modules" else name for name in empty_sections]
    lacking = [name for name in _NEEDS if name in empty and not _is_recorded(request, name)]
    lines = []
    if quiet := [_NEEDS[name][0] for name in _NEEDS if name in empty and name not in lacking]:
        lines += layout.heading("Recorded, but none here", ", ".join(quiet))
    if lacking:
        lines += layout.heading("Not in this trace", "`sysprof record` gets these where it may. Or use:")
        for what, perf, wpr in (_NEEDS[name] for name in lacking):
            lines += layout.paragraph(wpr if request.trace.info.os == "windows" else perf, prefix=f"  {what:<18}")
    if "calls" in empty and request.asked:
        lines += layout.heading("No calls", "on Linux, `sysprof record --calls BINARY:FUNCTION` counts them")
    return lines


def _is_recorded(request: Request, section: str) -> bool:
    store = view_of(request.trace).store
    if section in _KINDS:
        return _KINDS[section] in store.frame("event_types")["kind"]
    return any(store.scan(table).head(1).collect().height for table in ("memory", "page_faults"))
