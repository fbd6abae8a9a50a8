"""Control groups: their limits, throttled time and kills. And the processes that a signal ended."""

import polars as pl

from sysprof import text
from sysprof.analysis.limits import cgroup_summary
from sysprof.cli.output import layout
from sysprof.cli.output.layout import figures, names
from sysprof.cli.output.sections.section import Request, Tables, sizes, spaced, times, who
from sysprof.cli.output.terminal import Line
from sysprof.trace.signal_names import signal_name


def measure(request: Request) -> Tables:
    columns = ("process_key", "pid", "process", "cgroup", "end_ns", "signal")
    signalled = request.trace.processes.drop_nulls("signal").sort("end_ns").select(columns).collect()
    return {"cgroups": request.first(cgroup_summary(request.trace), 10), "signalled": request.first(signalled, 5)}


def lines(request: Request, tables: Tables) -> list[Line]:
    groups, signalled = tables["cgroups"], tables["signalled"]
    tells_something = any(groups[name].count() for name in ("container", "cpu_limit", "memory_limit_bytes"))
    if not (tells_something or groups["oom_kills"].sum() or request.asked):
        groups = groups.clear()
    if groups.is_empty() and signalled.is_empty():
        return []
    groups = groups.with_columns(pl.col("cpu_ns", "throttled_ns", "oom_kills").replace(0, None))
    limits = layout.table(
        *times(groups, CPU="cpu_ns"),
        figures("Quota", groups["cpu_limit"], lambda cpus: f"{cpus:.3g} {'CPUs' if cpus > 1 else 'CPU'}"),
        *times(groups, Throttled="throttled_ns"),
        *sizes(groups, Memory="peak_memory_bytes", Limit="memory_limit_bytes"),
        figures("OOM kills", groups["oom_kills"]),
        names("Container", groups["container"]),
        names("Control group", groups["cgroup"]),
    )
    ends = layout.table(
        figures("At", signalled["end_ns"], text.duration),
        names("Ended by", map(signal_name, signalled["signal"])),
        who("Process", signalled),
    )
    return [*layout.heading("Limits"), *limits, *(spaced(ends) if limits else ends)]
