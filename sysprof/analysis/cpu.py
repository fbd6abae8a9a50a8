"""Who used the CPUs, and when."""

from typing import Literal

import polars as pl

from sysprof.analysis.events import busy_samples, other_event
from sysprof.analysis.query.buckets import Buckets
from sysprof.analysis.query.groups import WHO_WORDS, By, Grouping, Who, ratio, total
from sysprof.analysis.query.owners import process_names
from sysprof.analysis.query.state_pools import pooled_states
from sysprof.analysis.query.view_cache import recent
from sysprof.trace.cpu_time import unless_switched
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View


def top_processes(trace: Trace, *, by: By[Who] = "process", event: str | None = None) -> pl.DataFrame:
    """Processes, threads or process names by CPU time, or by the weight of another event. The busiest first.

    Args:
        by: What to give a row each, or None for one row.
        event: The name of a sampled event to weigh by, in place of CPU time.

    Example:
        >>> sysprof.analysis.top_processes(trace, by="thread")
    """
    view = view_of(trace)
    grouping = Grouping(view, by, WHO_WORDS)
    used = cpu_by_identity(view, other_event(view.store, event))
    totals = grouping.totals(used.lazy(), pl.col("samples", "weight").sum(), total("cpu_ns"))
    size = pl.col("cpu_ns" if totals["cpu_ns"].sum() else "weight")
    return grouping.ranked(totals.with_columns(share=ratio(size, size.sum())), "share")


def cpu_over_time(
    trace: Trace, *, by: By[Who | Literal["cpu"]] = None, buckets: int = 100, event: str | None = None
) -> pl.DataFrame:
    """CPU time in each part of the range, and the process that took most of it.

    Args:
        by: What to give a timeline each, or None for one timeline.
        buckets: The number of equal parts of the range.
        event: The name of a sampled event to weigh by, in place of CPU time.

    Example:
        >>> sysprof.analysis.cpu_over_time(trace, by="cpu", buckets=20)
    """
    view = view_of(trace)
    grouping, parts = Grouping(view, by, ("cpu", *WHO_WORDS)), Buckets(view, buckets)
    event = other_event(view.store, event)
    cells = recent(view, "cpu_cells", (event, buckets), lambda: _cells(view, event, parts))
    keys, timed = [*grouping.keys, "bucket"], is_timed(view, event)
    busiest_first = (
        grouping.keyed(cells.lazy())
        .group_by(*keys, view.who("process_key")[0].alias("busiest_process_key"))
        .agg(pl.col("cpu_ns", "weight").sum())
        .sort("cpu_ns", "weight", "busiest_process_key", descending=[True, True, False])
        .collect()
    )
    rows = busiest_first.group_by(keys).agg(pl.col("cpu_ns", "weight").sum(), pl.col("busiest_process_key").first())
    names = process_names(view.store).select(busiest_process_key="process_key", busiest_process="process")
    recorded = timed or event is not None or view.store.frame("event_types")["primary"].any()
    rows = parts.timeline(rows.join(names, on="busiest_process_key", how="left"), grouping, recorded)

    cpus = 1 if {"cpu", "thread"} & set(grouping.words) else view.store.info.cpus
    cpu_ns = pl.col("cpu_ns").fill_null(0) if timed else pl.lit(None, pl.Int64)
    capacity_ns = (pl.col("end_ns") - pl.col("start_ns")) * pl.lit(cpus, pl.Float64)
    # A sample brings its whole period into one bucket, which may be shorter than that.
    utilization = ratio(cpu_ns, capacity_ns).clip(upper_bound=1.0)
    rows = rows.with_columns(pl.col("weight").fill_null(0), cpu_ns=cpu_ns, utilization=utilization)
    figures = ["bucket", "start_ns", "end_ns", "cpu_ns", "utilization", "weight", *names.columns]
    return grouping.named(rows.select(*grouping.keys, *figures))


def cpu_by_identity(view: View, event: str | None = None) -> pl.DataFrame:
    """`who_id`, `samples`, `weight`, their `sampled_ns`, and `cpu_ns`, of which `estimated_ns` is from samples.

    `cpu_ns` is exact for a thread whose switches were recorded.
    """

    def build() -> pl.DataFrame:
        sampled = busy_samples(view, event).group_by("who_id")
        rows = sampled.agg(pl.col("weight").sum(), samples=pl.len().cast(pl.Int64), cpu_ns=pl.col("cpu_ns").sum())
        rows = rows.with_columns(sampled_ns="cpu_ns", estimated_ns="cpu_ns")
        if _is_switched(view, event):
            ran = pooled_states(view).filter(state="running").group_by("who_id").agg(cpu_ns=pl.col("duration_ns").sum())
            estimates = rows.with_columns(unless_switched(view), estimated_ns=unless_switched(view))
            rows = pl.concat([estimates, ran], how="diagonal").group_by("who_id").agg(pl.all().sum())
        if not is_timed(view, event):
            rows = rows.with_columns(
                pl.lit(None, pl.Int64).alias(name) for name in ("cpu_ns", "sampled_ns", "estimated_ns")
            )
        return rows.collect()

    return recent(view, "cpu_by_identity", event, build)


def _cells(view: View, event: str | None, parts: Buckets) -> pl.DataFrame:
    """`cpu_ns` and `weight` by `who_id`, `cpu` and `bucket`. A cell may have two rows."""
    sampled = busy_samples(view, event).group_by("who_id", "cpu", parts.of(pl.col("time_ns")))
    cells = sampled.agg(pl.col("cpu_ns", "weight").sum()).collect()
    if not _is_switched(view, event):
        return cells
    runs = pooled_states(view, parts.table["start_ns"]).filter(state="running")
    ran = parts.overlaps(runs, ["who_id", "cpu"]).rename({"ns": "cpu_ns"})
    return pl.concat([cells.with_columns(unless_switched(view)), ran], how="diagonal")


def _is_switched(view: View, event: str | None) -> bool:
    return event is None and view.store.info.cpu_time_from == "switches"


def is_timed(view: View, event: str | None) -> bool:
    """Whether the recording gives CPU time for this event."""
    return event is None and view.store.info.cpu_time_from is not None
