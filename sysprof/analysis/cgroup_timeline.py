"""One control group's readings over time."""

import polars as pl

from sysprof.analysis.query.buckets import Buckets
from sysprof.analysis.query.groups import ratio
from sysprof.trace.trace import Trace, view_of


def cgroup_over_time(trace: Trace, *, cgroup: str, buckets: int = 100) -> pl.DataFrame:
    """A control group's highest `memory_bytes` and `throttled_share` in each part of the range.

    `throttled_share` is the throttled time between two readings, over the time between them. The kernel sums it over
    the CPUs, so it can pass 1. A part without a reading has nulls.

    Args:
        trace: The trace, which may be narrowed to a range.
        cgroup: The group's path, as `cgroup_summary` gives it.
        buckets: How many equal parts the range is cut into.

    Example:
        >>> sysprof.analysis.cgroup_over_time(trace, cgroup="/", buckets=10)
    """
    view = view_of(trace)
    parts, time = Buckets(view, buckets), pl.col("time_ns")
    spans = (
        view.store.scan("cgroups")
        .filter(cgroup=cgroup)
        .select(
            "memory_bytes",
            start_ns=time,
            end_ns=time.shift(-1, fill_value=view.store.info.duration_ns),
            throttled_share=ratio(pl.col("throttled_ns").diff(), time.diff()).shift(-1),
        )
    )
    inside = spans.filter(pl.col("end_ns") > view.start_ns, pl.col("start_ns") < view.end_ns)
    cells = parts.table
    for figure in ("memory_bytes", "throttled_share"):
        cells = cells.join(parts.peaks(inside, [], figure), on="bucket", how="left", maintain_order="left")
    return cells
