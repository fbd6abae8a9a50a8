"""System calls: the counts of reads and writes, and the time by call and by file or socket."""

import polars as pl

from sysprof import text
from sysprof.analysis import system_calls
from sysprof.cli.output import layout
from sysprof.cli.output.layout import Column, figures, names
from sysprof.cli.output.sections.section import Request, Tables, sizes, spaced, times, who
from sysprof.cli.output.terminal import Line

_LEAST_SHARE = 0.001
"""Of the range. Every program opens its libraries, in no time worth a line."""


def measure(request: Request) -> Tables:
    trace = request.trace
    # By all their time, the calls in which idle threads wait would come first.
    calls = system_calls.system_call_summary(trace).sort("cpu_ns", descending=True, maintain_order=True)
    targets = system_calls.system_call_summary(trace, by=("target", "call")).drop_nulls("target")
    operations = system_calls.file_summary(trace).drop_nulls("path")
    if not (request.asked or request.as_json):
        start_ns, end_ns = request.selection.range_ns
        operations = operations.filter(pl.col("total_ns") >= _LEAST_SHARE * (end_ns - start_ns))
    return {
        "processes": request.first(system_calls.read_write_summary(trace), 5),
        "calls": request.first(calls, 6),
        "targets": request.first(targets, 6),
        "file_operations": request.first(operations, 5),
    }


def lines(request: Request, tables: Tables) -> list[Line]:
    processes, calls, targets, files = (tables[name] for name in ("processes", "calls", "targets", "file_operations"))
    counts = layout.table(
        figures("Reads", processes["read_calls"]),
        figures("Mean", processes["mean_read_bytes"], text.size),
        figures("Writes", processes["write_calls"]),
        figures("Mean", processes["mean_write_bytes"], text.size),
        who("Process", processes),
    )
    by_call = layout.table(*_time(calls), names("Call", calls["call"]))
    by_target = layout.table(
        *_time(targets),
        *sizes(targets, optional=True, Asked="size_bytes"),
        names("Call", targets["call"]),
        names("File or socket", targets["target"]),
    )
    operations = layout.table(
        *times(files, Time="total_ns"),
        figures("Count", files["operations"]),
        figures("Failed", files["failed"].replace(0, None), optional=True),
        *sizes(files, optional=True, Size="size_bytes"),
        names("Operation", files["op"]),
        names("File", files["path"]),
    )
    drawn = [line for table in (counts, by_call, by_target, operations) for line in spaced(table)]
    return [*layout.heading("System calls"), *drawn[1:]] if drawn else []


def _time(rows: pl.DataFrame) -> list[Column]:
    return times(rows.select(pl.col("cpu_ns", "wait_ns").replace(0, None)), CPU="cpu_ns", Waiting="wait_ns")
