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

    from sysprof.analysis.diagnosis.explain import Diagnosis
    from sysprof.trace.trace import Trace

_BAR_CELLS = 20
_MOST_STALLS = 5
_LEAST_SHARE = 0.001


def explain(file: File, as_json: Json = False, *, filters: Filters, symbols: Symbols) -> None:
    """Say why it was slow.

    The subject is --pid or --process with their descendants, else the recorded command, else the whole machine.
    """
    from sysprof import analysis
    from sysprof.analysis.diagnosis.explain import diagnose

    with terminal.progress_bar():
        selection = select(file, filters, symbols)
        diagnosis = diagnose(selection.trace)
        findings = diagnosis.findings
    problems = selection.problems_so_far()
    if selection.event and selection.event not in analysis.event_counts(selection.trace).filter("primary")["name"]:
        terminal.warn(f"explain accounts for time, which {selection.event} does not measure: --event has no effect.")
    if as_json:
        print_json(
            {
                "file": file,
                "selection": selection.as_json(),
                "wall_ns": diagnosis.wall_ns,
                "kind": diagnosis.kind,
                "headline": diagnosis.headline,
                "findings": findings,
                "activities": diagnosis.activities,
                "steps": diagnosis.steps,
                "stalls": diagnosis.stalls,
                "problems": problems,
            }
        )
    else:
        terminal.show(
            [
                *heading_and_problems.title(selection),
                *_account(diagnosis),
                *_steps(diagnosis.steps),
                *_stalls(diagnosis.stalls),
                *_findings(findings, diagnosis.lost_events),
                *_next_step(selection, findings),
                *heading_and_problems.problem_lines(selection.on_command().bearing(problems)),
            ]
        )


def finding_lines(trace: "Trace", most: int = 3) -> list[Line]:
    from sysprof.analysis.diagnosis.explain import diagnose

    diagnosis = diagnose(trace)
    return _findings(diagnosis.findings.head(most), diagnosis.lost_events)


def _findings(findings: "pl.DataFrame", lost_events: bool) -> list[Line]:
    if findings.is_empty():
        nothing = "No cause stands out: the work is healthy, or the trace holds too little to tell."
        if lost_events:
            nothing = "No cause stands out in what was recorded. Events were lost, so that proves little."
        return layout.heading("No findings") + layout.paragraph(nothing)
    lines = layout.heading("Why it was slow")
    for rank, finding in enumerate(findings.iter_rows(named=True), 1):
        cost = finding["cost_ns"] and f"{text.duration(finding['cost_ns'])} ({text.percent(finding['share'])})"
        doubt = finding["confidence"] != "high" and f"{finding['confidence']} confidence"
        label = " · ".join(filter(None, (finding["cause"].replace("_", " "), cost, doubt)))
        lines += layout.paragraph(label, "cyan", prefix=f"{rank:>3}. ")
        lines += layout.paragraph(finding["summary"], prefix=" " * 5)
    return lines


def _account(diagnosis: "Diagnosis") -> list[Line]:
    from sysprof.analysis.diagnosis.explain import ACTIVITY_WORDS

    parts = diagnosis.activities.filter(diagnosis.activities["share"] >= _LEAST_SHARE)
    lines = layout.heading("Where the time went") + layout.paragraph(diagnosis.headline)
    if parts["activity"].to_list() == ["unknown"]:
        why = "The trace does not show what its threads did. `sysprof record` also records context switches."
        return lines + layout.paragraph(why)
    if parts.is_empty():
        return lines
    bars = [terminal.showable("█" * round(share * _BAR_CELLS)) for share in parts["share"]]
    return lines + layout.table(
        layout.figures("Time", parts["duration_ns"], text.duration),
        layout.figures("Share", parts["share"], text.percent),
        layout.names("Spent", (ACTIVITY_WORDS[activity] for activity in parts["activity"])),
        layout.Column("", bars, optional=True, style="cyan"),
    )


def _steps(steps: "pl.DataFrame") -> list[Line]:
    """A solid bar is a step that had its range to itself. A shaded one took turns with others."""
    if steps.height < 2:
        return []
    first_ns, last_ns = min(steps["start_ns"]), max(steps["end_ns"])
    cell_ns = max(last_ns - first_ns, 1) / _BAR_CELLS
    bars = []
    for start_ns, end_ns, duration_ns in steps.select("start_ns", "end_ns", "duration_ns").iter_rows():
        before = min(round((start_ns - first_ns) / cell_ns), _BAR_CELLS - 1)
        cells = max(round((end_ns - first_ns) / cell_ns) - before, 1)
        glyph = "█" if duration_ns >= 0.8 * (end_ns - start_ns) else "░"
        bars.append(terminal.showable("·" * before + glyph * cells))
    return layout.heading("The critical path") + layout.table(
        layout.figures("Time", steps["duration_ns"], text.duration),
        layout.figures("Share", steps["share"], text.percent),
        layout.names("Step", steps["name"]),
        layout.Column("When", bars, optional=True, style="cyan"),
    )


def _stalls(stalls: "pl.DataFrame") -> list[Line]:
    if stalls.is_empty():
        return []
    stalls = stalls.head(_MOST_STALLS)
    return layout.heading("The worst stalls") + layout.table(
        layout.figures("Time", stalls["duration_ns"], text.duration),
        layout.Column(
            "Range",
            [" ".join(_range(start, start + ns)) for start, ns in stalls.select("start_ns", "duration_ns").iter_rows()],
        ),
        layout.names("It was", stalls["filled_by"]),
    )


def _range(start_ns: int, end_ns: int, step_ns: int = 1_000_000) -> list[str]:
    """Rounded outwards."""
    return [
        "--from",
        text.moment(max(start_ns, 0) // step_ns * step_ns),
        "--to",
        text.moment(-(-end_ns // step_ns) * step_ns),
    ]


def _next_step(selection: Selection, findings: "pl.DataFrame") -> list[Line]:
    if findings.is_empty() or selection.name == "-":
        return []
    first, words = findings.row(0, named=True), ["sysprof", selection.name]
    if first["pid"] is not None:
        words += ["--pid", str(first["pid"])]
    has_range = selection.trace.info.has_times and first["start_ns"] is not None
    if has_range and first["end_ns"] is not None and first["end_ns"] > max(first["start_ns"], 0):
        words += _range(first["start_ns"], first["end_ns"], step_ns=1000)
    return [*layout.heading("See the evidence"), [("  " + terminal.command(*words), "")]]
