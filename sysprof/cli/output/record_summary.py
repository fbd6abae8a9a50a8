"""What `sysprof record` says at the end. It goes to stderr, because stdout is the command's."""

import os
import sys
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from sysprof import text
from sysprof.backends.recorder.checks import Check
from sysprof.backends.recorder.record import Outcome
from sysprof.cli.commands.explain import finding_lines
from sysprof.cli.output import layout, terminal
from sysprof.cli.output.terminal import Line

if TYPE_CHECKING:
    import polars as pl

    from sysprof.trace.trace import Trace

_URGENT = r"^(lost|high_event_rate|no_samples|probes_left|recording_cut_short|not_restored|unfinished$)"


def show(outcome: Outcome, path: str, already_said: list[str]) -> None:
    trace, name = outcome.trace, f".{os.sep}{path}" if path.startswith("-") else path
    size_bytes = sum(file.stat().st_size for file in Path(path).rglob("*") if file.is_file())
    lines = [
        *layout.heading(f"Recorded {text.duration(trace.info.duration_ns)}", f"{path}, {text.size(size_bytes)}"),
        *layout.paragraph(_totals(trace, outcome.result.status)),
        *_calls(trace),
        *_gaps(outcome.result.gaps),
        *_warnings(trace, already_said),
        *finding_lines(trace, most=3),
        *layout.heading("Next"),
        [("  " + terminal.command("sysprof", name), "bold"), ("          # explore", "dim")],
        [("  " + terminal.command("sysprof", "report", name), "bold"), ("   # print the tables", "dim")],
    ]
    terminal.show(lines, err=True)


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


def _gaps(gaps: list[Check]) -> list[Line]:
    by_fix = defaultdict(list)
    for gap in gaps:
        by_fix[gap.fix].append(gap.title[0].lower() + gap.title[1:] if gap.title[1].islower() else gap.title)
    lines = layout.heading("Not recorded", "`sysprof doctor` says why") if gaps else []
    for fix, titles in by_fix.items():
        lines += layout.paragraph(f"{'; '.join(titles)}. {fix}", prefix="  - ")
    if any("ecord with sudo" in fix for fix in by_fix):
        # sudo's PATH does not have a virtual environment.
        again = terminal.command("sudo", sys.executable, "-m", "sysprof", *sys.argv[1:])
        lines.append([(f"  {again}", "bold")])
    return lines


def _warnings(trace: "Trace", already_said: list[str]) -> list[Line]:
    import polars as pl

    urgent = trace.problems.filter(pl.col("code").str.contains(_URGENT)).collect()["message"]
    messages = [message for message in urgent if message not in already_said]
    lines = layout.heading("Warnings") if messages else []
    return lines + [line for message in messages for line in layout.paragraph(message, prefix="  - ")]
