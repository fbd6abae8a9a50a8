"""What `sysprof record` says at the end. It goes to stderr, because stdout is the command's."""

import os
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from sysprof import text
from sysprof.backends.recorder.checks import Check
from sysprof.backends.recorder.record import Outcome
from sysprof.backends.recorder.sudo import advises_sudo
from sysprof.cli.commands.explain import finding_lines
from sysprof.cli.output import layout, terminal
from sysprof.cli.output.terminal import Line
from sysprof.trace.problem_codes import LOSSES

if TYPE_CHECKING:
    import polars as pl

    from sysprof.trace.trace import Trace

_TO_ACT_ON = (
    "high_event_rate",
    "no_samples",
    "probes_left",
    "not_restored",
    "watching_failed",
    "lost_process_events",
    "lost_counters",
)
"""Beside the losses, these are told in full: they are about the recording itself, which the user can make again."""


def show(outcome: Outcome, path: str, already_said: list[str], as_root: str) -> None:
    trace, name = outcome.trace, _as_argument(path)
    size_bytes = sum(file.stat().st_size for file in Path(path).rglob("*") if file.is_file())
    title = f"Recorded {text.duration(trace.info.duration_ns)}{', but not whole' if _has_losses(trace) else ''}"
    lines = [
        *layout.heading(title, f"{path}, {text.size(size_bytes)}"),
        *layout.paragraph(_totals(trace, outcome.result.status)),
        *(layout.paragraph(f"Stopped by --until: {outcome.result.trigger}") if outcome.result.trigger else ()),
        *_calls(trace),
        *_gaps(outcome.result.gaps, as_root),
        *_warnings(trace, already_said),
        *_findings(trace),
        *layout.heading("Next"),
        [("  " + terminal.command("sysprof", name), "bold"), ("          # explore", "dim")],
        [("  " + terminal.command("sysprof", "report", name), "bold"), ("   # print the tables", "dim")],
    ]
    terminal.show(lines, err=True)


def show_run(outcome: Outcome, number: int, count: int, already_said: list[str]) -> None:
    trace = outcome.trace
    title = f"Run {number} of {count}{', not whole' if _has_losses(trace) else ''}"
    totals = f"{text.duration(trace.info.duration_ns)} · {_totals(trace, outcome.result.status)}"
    terminal.show([[(f"{title}: ", "bold"), (totals, "")], *_warnings(trace, already_said)], err=True)


def show_series(last: Outcome, folder: str, count: int, as_root: str) -> None:
    compare = terminal.command("sysprof", "diff", "BEFORE", _as_argument(folder))
    lines = [
        *layout.heading(f"Recorded {text.counted(count, 'run')}", folder),
        *_gaps(last.result.gaps, as_root),
        *layout.heading("Next"),
        [(f"  {compare}", "bold"), ("   # compare with another folder of runs", "dim")],
    ]
    terminal.show(lines, err=True)


def show_stopped_series(folder: str, good_runs: int, stopped: Path) -> None:
    terminal.warn(f"The series stops here, with {text.counted(good_runs, 'run')} in {folder}. This one is {stopped}.")


def _as_argument(path: str) -> str:
    return f".{os.sep}{path}" if path.startswith("-") else path


def _has_losses(trace: "Trace") -> bool:
    return bool(trace.problems.collect()["code"].is_in(LOSSES).any())


def _findings(trace: "Trace") -> list[Line]:
    """A part of a recording can show a cause, but never that there is none."""
    if not _has_losses(trace):
        return finding_lines(trace, most=3)
    from sysprof import analysis

    if analysis.explain(trace).is_empty():
        return layout.heading("No verdict") + layout.paragraph("No cause stands out, but it may be in what is missing.")
    return finding_lines(trace, most=3) + layout.paragraph(
        "These are of the part that was recorded and read.", "yellow"
    )


def _totals(trace: "Trace", status: int | None) -> str:
    import polars as pl

    processes = trace.processes.filter(pl.col("role").ne_missing("recorder"), pl.col("pid") != 0).collect()
    if (command := processes.filter(pl.col("role") == "command")).height:
        processes = command
    keys = processes["process_key"].implode()
    samples = trace.samples.filter("primary", ~pl.col("idle"), pl.col("process_key").is_in(keys))
    count, cpu_ns = samples.select(pl.len()).collect().item(), int(processes["cpu_ns"].sum())
    parts = [
        text.counted(processes.height, "process", "processes"),
        f"{text.duration(cpu_ns)} of CPU in {text.counted(count, 'sample')}" if cpu_ns else "no CPU samples",
    ]
    for column, verb in (("read_bytes", "read"), ("dirtied_bytes", "dirtied"), ("written_bytes", "written")):
        if (total := int(processes[column].sum())) or (verb == "written" and _dirtied_only(processes)):
            parts.append(f"{text.size(total)} {verb}")
    if status:
        parts.append(f"exit status {status}" if status > 0 else f"ended by signal {-status}")
    return " · ".join(parts)


def _dirtied_only(processes: "pl.DataFrame") -> bool:
    return bool(processes["dirtied_bytes"].sum() and processes["written_bytes"].count())


def _calls(trace: "Trace") -> list[Line]:
    import polars as pl

    counts = trace.calls.group_by("function").agg(pl.len(), pl.col("duration_ns").sum())
    top = counts.sort("len", "function", descending=[True, False]).head(5).collect()
    return layout.table(
        layout.names("Function", top["function"]),
        layout.figures("Calls", top["len"]),
        layout.figures("Total", top["duration_ns"], text.duration),
    )


def _gaps(gaps: list[Check], as_root: str) -> list[Line]:
    by_fix = defaultdict(list)
    for gap in gaps:
        by_fix[gap.fix].append(gap.title[0].lower() + gap.title[1:] if gap.title[1].islower() else gap.title)
    lines = layout.heading("Not recorded", "`sysprof doctor` says why") if gaps else []
    for fix, titles in by_fix.items():
        lines += layout.paragraph(f"{'; '.join(titles)}. {fix}", prefix="  - ")
    if any(map(advises_sudo, by_fix)):
        lines.append([(f"  {as_root}", "bold")])
    return lines


def _warnings(trace: "Trace", already_said: list[str]) -> list[Line]:
    import polars as pl

    urgent = trace.problems.filter(pl.col("code").is_in([*LOSSES, *_TO_ACT_ON])).collect()["message"]
    messages = [message for message in urgent if message not in already_said]
    lines = layout.heading("Warnings") if messages else []
    return lines + [line for message in messages for line in layout.paragraph(message, prefix="  - ")]
