"""Resident size and page faults."""

import polars as pl

from sysprof import analysis, text
from sysprof.analysis import overview
from sysprof.cli.output import layout
from sysprof.cli.output.layout import figures, names
from sysprof.cli.output.sections.section import Request, Tables, sizes, spaced, timeline, times, who
from sysprof.cli.output.terminal import Line


def measure(request: Request) -> Tables:
    trace = request.trace
    files = analysis.fault_summary(trace, by="path").drop_nulls("path").filter(pl.col("hard_faults") > 0)
    return {
        "over_time": analysis.memory_over_time(trace, buckets=request.buckets),
        "processes": request.first(analysis.memory_summary(trace), 5),
        "total_faults": analysis.fault_summary(trace, by=None),
        "faults": request.first(analysis.fault_summary(trace), 5),
        "hard_fault_files": request.first(files, 5),
    }


def lines(request: Request, tables: Tables) -> list[Line]:
    processes, faults, files = tables["processes"], tables["faults"], tables["hard_fault_files"]
    if processes.is_empty() and faults.is_empty():
        return []
    count, hard = (int(tables["total_faults"][column].sum()) for column in ("faults", "hard_faults"))
    detail = (
        text.counted(hard, "hard fault") if count == hard else f"{text.counted(count, 'page fault')}, {hard:,} hard"
    )
    resident = layout.table(
        *sizes(processes, Peak="peak_bytes", Last="last_bytes", Growth="growth_bytes"), who("Resident in", processes)
    )
    course = timeline(request, tables["over_time"]["resident_bytes"], lambda peak: f"{text.size(peak)} resident")
    return [
        *layout.heading("Memory", detail if count else ""),
        *(course if overview.memory_moved(processes) else []),
        *spaced(resident),
        *spaced(layout.table(figures("Faults", faults["faults"]), *_hard(faults), who("Process", faults))),
        *spaced(layout.table(*_hard(files), names("File", files["path"]))),
    ]


def _hard(rows: pl.DataFrame) -> list[layout.Column]:
    hard = rows.with_columns(pl.col("hard_faults", "hard_ns").replace(0, None))
    return [figures("Hard", hard["hard_faults"]), *times(hard, Time="hard_ns")]
