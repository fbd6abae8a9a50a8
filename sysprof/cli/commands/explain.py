"""`sysprof explain`."""

from typing import TYPE_CHECKING

from sysprof import text
from sysprof.cli.options import File, Filters, Json, Symbols
from sysprof.cli.output import heading_and_problems, layout, terminal
from sysprof.cli.output.json_output import print_json
from sysprof.cli.output.terminal import Line
from sysprof.cli.trace_arguments import Selection, select

if TYPE_CHECKING:
    import polars as pl

    from sysprof.trace.trace import Trace

_ACTIVITIES = {
    "cpu": "working on a CPU",
    "cpu_queue": "waiting for a CPU",
    "disk": "waiting for a disk",
    "paging": "waiting for memory pages",
    "network": "waiting for the network",
    "sleep": "sleeping on a timer",
    "outside": "waiting for something outside the trace",
    "unknown": "unknown: the trace cannot tell",
}
_BAR_CELLS = 20


def explain(file: File, as_json: Json = False, *, filters: Filters, symbols: Symbols) -> None:
    """Say why it was slow.

    The subject is --pid or --process with their descendants, else the recorded command, else the whole machine.
    """
    import polars as pl

    from sysprof import analysis

    with terminal.progress_bar():
        selection = select(file, filters, symbols)
        findings, path = analysis.explain(selection.trace), analysis.critical_path(selection.trace)
    wall_ns = int(path["duration_ns"].sum())
    parts = path.group_by("activity").agg(pl.col("duration_ns").sum()).sort(-pl.col("duration_ns"), "activity")
    parts = parts.with_columns(share=pl.col("duration_ns") / max(wall_ns, 1))
    problems = selection.problems_so_far()
    if selection.event and selection.event not in analysis.event_counts(selection.trace).filter("primary")["name"]:
        terminal.warn(f"explain accounts for time, which {selection.event} does not measure: --event has no effect.")
    if as_json:
        head = {"file": file, "selection": selection.as_json(), "wall_ns": wall_ns}
        print_json({**head, "findings": findings, "activities": parts, "problems": problems})
    else:
        terminal.show(
            [
                *heading_and_problems.title(selection),
                *_findings(findings),
                *_activity_lines(parts, wall_ns),
                *_next_step(selection, findings),
                *heading_and_problems.problem_lines(problems),
            ]
        )


def finding_lines(trace: "Trace", most: int = 3) -> list[Line]:
    from sysprof import analysis

    return _findings(analysis.explain(trace).head(most))


def _findings(findings: "pl.DataFrame") -> list[Line]:
    if findings.is_empty():
        nothing = "No cause stands out: the work is healthy, or the trace holds too little to tell."
        return layout.heading("No findings") + layout.paragraph(nothing)
    lines = layout.heading("Why it was slow")
    for rank, finding in enumerate(findings.iter_rows(named=True), 1):
        cost = finding["cost_ns"] and f"{text.duration(finding['cost_ns'])} ({text.percent(finding['share'])})"
        doubt = finding["confidence"] != "high" and f"{finding['confidence']} confidence"
        label = " · ".join(filter(None, (finding["cause"].replace("_", " "), cost, doubt)))
        lines += layout.paragraph(label, "cyan", prefix=f"{rank:>3}. ")
        lines += layout.paragraph(finding["summary"], prefix=" " * 5)
    return lines


def _activity_lines(parts: "pl.DataFrame", wall_ns: int) -> list[Line]:
    if not wall_ns:
        return []
    if parts["activity"].to_list() == ["unknown"]:
        why = "The trace does not show what its threads did. `sysprof record` also records context switches."
        return layout.heading("Wall-clock time", f"{text.duration(wall_ns)}, not split") + layout.paragraph(why)
    bars = [terminal.showable("█" * round(share * _BAR_CELLS)) for share in parts["share"]]
    return layout.heading("Wall-clock time", f"{text.duration(wall_ns)} along the critical path") + layout.table(
        layout.figures("Time", parts["duration_ns"], text.duration),
        layout.figures("Share", parts["share"], text.percent),
        layout.names("Spent", (_ACTIVITIES.get(activity, activity) for activity in parts["activity"])),
        layout.Column("", bars, optional=True, style="cyan"),
    )


def _next_step(selection: Selection, findings: "pl.DataFrame") -> list[Line]:
    if findings.is_empty() or selection.name == "-":
        return []
    first, words = findings.row(0, named=True), ["sysprof", selection.name]
    if first["pid"] is not None:
        words += ["--pid", str(first["pid"])]
    if first["start_ns"] is not None and first["end_ns"] is not None and first["end_ns"] > max(first["start_ns"], 0):
        words += ["--from", heading_and_problems.moment(max(first["start_ns"], 0) // 1000 * 1000)]
        words += ["--to", heading_and_problems.moment(-(-first["end_ns"] // 1000) * 1000)]
    return [*layout.heading("See the evidence"), [("  " + terminal.command(*words), "")]]
