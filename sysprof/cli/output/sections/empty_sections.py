"""For the sections that came out empty: why, how to record them, and what the trace holds instead."""

import polars as pl

from sysprof import analysis
from sysprof.cli.commands.info import event_lines
from sysprof.cli.output import layout
from sysprof.cli.output.sections.section import Request
from sysprof.cli.output.terminal import Line
from sysprof.trace.recording_advice import ADVICE, Advice
from sysprof.trace.trace import view_of

_TABLE_OF_SECTION = {"functions": "samples", "waits": "thread_states", "disk": "disk_io", "memory": "memory"}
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
    quiet: list[Advice] = []
    lacking: list[Advice] = []
    for section, table in _TABLE_OF_SECTION.items():
        if section in empty:
            (quiet if _is_recorded(request, section) else lacking).append(ADVICE[table])
    lines = []
    if quiet:
        lines += layout.heading("Recorded, but none here", ", ".join(advice.rows for advice in quiet))
    # An imported profile says what it lacks among its problems.
    if lacking and "profile_only" not in request.selection.problems_so_far()["code"]:
        lines += layout.heading("Not in this trace", "`sysprof record` gets these where it may. Or use:")
        for advice in lacking:
            lines += layout.paragraph(advice.native_command(request.trace.info.os) or "", prefix=f"  {advice.rows:<18}")
    if "calls" in empty and request.asked:
        lines += layout.heading("No calls", "on Linux, `sysprof record --calls BINARY:FUNCTION` counts them")
    return lines


def _is_recorded(request: Request, section: str) -> bool:
    store = view_of(request.trace).store
    if section in _KINDS:
        return _KINDS[section] in store.frame("event_types")["kind"]
    return any(store.scan(table).head(1).collect().height for table in ("memory", "page_faults"))
