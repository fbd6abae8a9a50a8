"""The limits of control groups, and what they did to their processes."""

import polars as pl

from sysprof.trace.cgroups import lies_in
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View

_COUNTERS = ("throttled_ns", "oom_kills")
_COLUMNS = (
    "cgroup", "container", "processes", "cpu_ns", "cpu_limit", "throttled_ns", "memory_limit_bytes",
    "peak_memory_bytes", "oom_kills",
)  # fmt: skip


def cgroup_summary(trace: Trace) -> pl.DataFrame:
    """Each control group's limits, and its CPU time, throttled time, peak memory and kills in the range.

    Groups with kills come first, then the most throttled, then the busiest. With a choice of processes, it has their
    groups, and the parents that limit those. `processes` and `cpu_ns` are of the chosen ones; the rest is the group's.

    Example:
        >>> sysprof.analysis.cgroup_summary(trace).select("cgroup", "cpu_limit", "throttled_ns")
    """
    view = view_of(trace)
    members = trace.processes.drop_nulls("cgroup").group_by("cgroup")
    use = members.agg(pl.len().cast(pl.Int64).alias("processes"), pl.col("cpu_ns").sum()).collect()
    groups = _over_range(view).join(use, on="cgroup", how="left")
    is_limited = pl.any_horizontal(pl.col("cpu_limit", "memory_limit_bytes").is_not_null())
    limited = groups.filter(is_limited).select(group="cgroup")
    parents = use.join(limited, how="cross").filter(lies_in(pl.col("group")))["group"].implode()
    shown = groups.filter(pl.col("processes").is_not_null() | pl.col("cgroup").is_in(parents))
    order = [*(pl.col(name).fill_null(0) for name in ("oom_kills", "throttled_ns", "cpu_ns")), pl.col("cgroup")]
    ranked = shown.sort(order, descending=[True, True, True, False])
    return ranked.select(_COLUMNS).with_columns(pl.col("processes").fill_null(0))


def _over_range(view: View) -> pl.DataFrame:
    """A reading holds until the next, so the last one before the range counts too."""
    rows = view.store.scan("cgroups")
    if view.to_ns is not None:
        rows = rows.filter(pl.col("time_ns") < view.to_ns)
    is_before = pl.col("time_ns") < (view.from_ns or 0)
    holds_inside = ~is_before.shift(-1, fill_value=False)
    rises = (pl.col(name).last() - pl.col(name).filter(is_before).last().fill_null(0) for name in _COUNTERS)
    return (
        rows.group_by("cgroup")
        .agg(
            pl.col("container", "cpu_limit", "memory_limit_bytes").last(),
            *rises,
            peak_memory_bytes=pl.col("memory_bytes").filter(holds_inside).max(),
        )
        .collect()
    )
