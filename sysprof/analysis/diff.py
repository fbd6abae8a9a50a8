"""What changed between two traces, as tables that are matched by name."""

from collections.abc import Callable, Sequence

import polars as pl

from sysprof.analysis.buckets import has_rows
from sysprof.analysis.calls import call_summary
from sysprof.analysis.cpu import top_processes
from sysprof.analysis.disk import disk_summary
from sysprof.analysis.grouping import ratio, total
from sysprof.analysis.matching import stable_name
from sysprof.analysis.noise import variance, within_noise
from sysprof.analysis.waits import state_times, top_waits
from sysprof.trace.schema import INT
from sysprof.trace.trace import Trace, view_of

_CHANGE = ["before_ns", "after_ns", "change_ns"]
_COUNTS = ["before_count", "after_count"]


def diff_totals(before: Trace, after: Trace, *, event: str | None = None) -> pl.DataFrame:
    """The duration, CPU time, off-CPU time and disk time of both traces. Null where a trace does not have it."""
    rows = _totals(before, event).join(_totals(after, event), on="measure", suffix="_after", maintain_order="left")
    rows = rows.rename({"ns": "before_ns", "ns_after": "after_ns"})
    change = pl.col("after_ns") - pl.col("before_ns")
    return rows.select(
        "measure",
        "before_ns",
        "after_ns",
        change.alias("change_ns"),
        ratio(change, pl.col("before_ns")).alias("change_ratio"),
        within_noise(change, pl.col("variance") + pl.col("variance_after")),
    )


def diff_processes(before: Trace, after: Trace, *, event: str | None = None) -> pl.DataFrame:
    """CPU time and the number of processes, by name. Largest change first."""
    sides = [_cpu_by_name(trace, event) for trace in (before, after)]
    timed = [event is None and trace.info.cpu_time_from is not None for trace in (before, after)]
    rows = _side_by_side(sides, ["process"], [[] if has_time else ["ns"] for has_time in timed])
    figure = "ns" if all(timed) else "share"
    change = pl.col(f"after_{figure}") - pl.col(f"before_{figure}")
    noise = within_noise(change, pl.col(f"before_{figure}_variance") + pl.col(f"after_{figure}_variance"))
    rows = _largest_first(rows, ["process"], change, pl.col("after_count") - pl.col("before_count"))
    return rows.select("process", *_CHANGE, *_COUNTS, noise)


def diff_waits(before: Trace, after: Trace) -> pl.DataFrame:
    """Off-CPU time by process name, state and reason. Largest change first."""

    def side(trace: Trace) -> pl.DataFrame:
        rows = top_waits(trace, by=("process_name", "state", "reason"))
        return rows.select("process", "state", "reason", ns="wait_ns", count="waits")

    return _compared(before, after, "thread_states", side, ["process", "state", "reason"], "ns")


def diff_disk(before: Trace, after: Trace) -> pl.DataFrame:
    """Disk time, requests and bytes by process name and operation. Largest change in time first."""

    def side(trace: Trace) -> pl.DataFrame:
        rows = disk_summary(trace, by=("process_name", "op")).filter(pl.col("requests") > 0)
        moved_bytes = pl.col("read_bytes") + pl.col("written_bytes")
        return rows.select("process", "op", ns="total_ns", count="requests", bytes=moved_bytes)

    return _compared(before, after, "disk_io", side, ["process", "op"], "ns")


def diff_calls(before: Trace, after: Trace) -> pl.DataFrame:
    """Counts and total time of probed functions. Largest change in count first."""

    def side(trace: Trace) -> pl.DataFrame:
        rows = call_summary(trace).group_by(stable_name(pl.col("function")))
        return rows.agg(ns=total("total_ns"), count=pl.col("calls").sum())

    return _compared(before, after, "calls", side, ["function"], "count")


def _compared(
    before: Trace, after: Trace, table: str, side: Callable[[Trace], pl.DataFrame], names: list[str], figure: str
) -> pl.DataFrame:
    sides = [side(trace) for trace in (before, after)]
    figures = sides[0].drop(names).columns
    unknown = [[] if has_rows(view_of(trace), table) else figures for trace in (before, after)]
    rows = _side_by_side(sides, names, unknown)
    both = pl.col(f"before_{figure}"), pl.col(f"after_{figure}")
    rows = _largest_first(rows, names, both[1] - both[0], pl.coalesce(both))
    others = [f"{prefix}_{name}" for name in figures if name != "ns" for prefix in ("before", "after")]
    return rows.select(*names, *_CHANGE, *others)


def _side_by_side(sides: Sequence[pl.DataFrame], names: list[str], unknown: Sequence[list[str]]) -> pl.DataFrame:
    """A name that one side lacks has 0 there, except for the figures that are `unknown` on that side."""
    every_name = pl.concat([side.select(names) for side in sides]).unique()
    columns = []
    for prefix, side, nulls in zip(("before", "after"), sides, unknown, strict=True):
        found = every_name.join(side.with_columns(found=True), names, "left", nulls_equal=True, maintain_order="left")
        for figure in side.drop(names).columns:
            missing = pl.lit(None if figure in nulls else 0, side[figure].dtype)
            columns.append(
                found.select(pl.when("found").then(figure).otherwise(missing).alias(f"{prefix}_{figure}")).to_series()
            )
    return every_name.with_columns(columns).with_columns(change_ns=pl.col("after_ns") - pl.col("before_ns"))


def _largest_first(rows: pl.DataFrame, names: list[str], *changes: pl.Expr) -> pl.DataFrame:
    descending = [True] * len(changes) + [False] * len(names)
    return rows.sort(*(change.abs() for change in changes), *names, descending=descending, nulls_last=True)


def _cpu_by_name(trace: Trace, event: str | None) -> pl.DataFrame:
    """`process`, `ns`, `share`, the variance of each, and `count`."""
    used = top_processes(trace, event=event).group_by("process")
    rows = used.agg(total("cpu_ns").alias("ns"), pl.col("share", "samples").sum())
    counts = view_of(trace).lifetimes("processes").group_by("process").agg(count=pl.len().cast(INT)).collect()
    rows = rows.join(counts, on="process", how="full", nulls_equal=True, coalesce=True)
    rows = rows.with_columns(pl.col("share", "samples", "count").fill_null(0))
    if event is None and trace.info.cpu_time_from is not None:
        rows = rows.with_columns(pl.col("ns").fill_null(0))
    is_sampled = event is not None or trace.info.cpu_time_from != "switches"
    return rows.with_columns(
        (variance(pl.col(figure), pl.col("samples"), 0.0) * is_sampled).alias(f"{figure}_variance")
        for figure in ("ns", "share")
    )


def _totals(trace: Trace, event: str | None) -> pl.DataFrame:
    view, cpu = view_of(trace), _cpu_by_name(trace, event)
    timed = event is None and trace.info.cpu_time_from is not None
    times_ns = {
        "duration": view.end_ns - view.start_ns,
        "cpu": cpu["ns"].sum() if timed else None,
        "off_cpu": state_times(trace, by=None)["wait_ns"].sum() if has_rows(view, "thread_states") else None,
        "disk": disk_summary(trace, by=None)["total_ns"].sum() if has_rows(view, "disk_io") else None,
    }
    rows = pl.DataFrame({"measure": list(times_ns), "ns": pl.Series(list(times_ns.values()), dtype=INT)})
    return rows.with_columns(variance=(pl.col("measure") == "cpu") * float(cpu["ns_variance"].sum()))
