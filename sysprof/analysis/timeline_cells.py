"""What each cell of a lane stands for, where a lane is one CPU, process or thread over equal parts of the range."""

from collections.abc import Sequence
from typing import Literal

import polars as pl

from sysprof.analysis.cpu import cpu_over_time, is_timed
from sysprof.analysis.events import other_event
from sysprof.analysis.query.buckets import Buckets
from sysprof.analysis.query.groups import Who, ratio
from sysprof.analysis.query.owners import process_names, thread_names
from sysprof.analysis.query.state_pools import pooled_states
from sysprof.trace.schema import PUBLIC, conform
from sysprof.trace.trace import Trace, view_of

THROTTLED = "throttled"
"""Runnable, but held back by a CPU quota."""
WOKE_BRIEFLY = "woke briefly"
"""Asleep for most of a cell, in which it also ran."""

_IS_THROTTLED = (pl.col("reason") == "cpu_quota").fill_null(False)


def cpu_cells(trace: Trace, *, by: Who | Literal["cpu"], buckets: int, event: str | None = None) -> pl.DataFrame:
    """`cpu_over_time`, with `busiest_pid` and `load`.

    The load is the number of CPUs kept busy or, without CPU times, the weight as a part of the largest.
    """
    view, cells = view_of(trace), cpu_over_time(trace, by=by, buckets=buckets, event=event)
    if not is_timed(view, other_event(view.store, event)):
        load = ratio(pl.col("weight"), pl.col("weight").max())
    elif by == "cpu":
        load = pl.col("utilization")
    else:
        load = ratio(pl.col("cpu_ns"), pl.col("end_ns") - pl.col("start_ns"))
    pids = process_names(view.store).select(busiest_process_key="process_key", busiest_pid="pid")
    return cells.with_columns(load=load.fill_null(0)).join(pids, on="busiest_process_key", how="left")


def busiest_first(cells: pl.DataFrame) -> pl.DataFrame:
    """The key, name and pid of the busiest processes of `cpu_cells`, by how much of the lanes each one fills."""
    processes = cells.drop_nulls("busiest_process_key").group_by(
        "busiest_process_key", "busiest_process", "busiest_pid"
    )
    return processes.agg(pl.col("load").sum()).sort(-pl.col("load"), "busiest_process_key").drop("load")


def thread_cells(trace: Trace, *, buckets: int) -> pl.DataFrame:
    """`thread_key`, `bucket` and `state`: the state that has most of the cell, or THROTTLED or WOKE_BRIEFLY."""
    view = view_of(trace)
    parts = Buckets(view, buckets)
    states = pooled_states(view, parts.table["start_ns"]).with_columns(throttled=_IS_THROTTLED)
    times = parts.overlaps(states, ["who_id", "state", "throttled"])
    times = times.group_by(*view.who("thread_key"), "bucket", "state", "throttled").agg(pl.col("ns").sum())
    cells = (
        times.sort(-pl.col("ns"), "state")
        .group_by("thread_key", "bucket")
        .agg(pl.col("state", "throttled").first(), ran=(pl.col("state") == "running").any())
    )
    state = pl.col("state").cast(pl.String)
    throttled = pl.when("throttled").then(pl.lit(THROTTLED))
    shown = throttled.when(state == "sleeping", "ran").then(pl.lit(WOKE_BRIEFLY)).otherwise(state)
    return cells.select("thread_key", "bucket", state=shown)


def throttled_over_time(trace: Trace, *, buckets: int) -> pl.DataFrame:
    """Each bucket's `throttled_ns`: the time that threads were held back by a CPU quota, summed over the threads."""
    view = view_of(trace)
    parts = Buckets(view, buckets)
    times = parts.overlaps(pooled_states(view, parts.table["start_ns"]).filter(_IS_THROTTLED), [])
    cells = parts.table.join(times, on="bucket", how="left", maintain_order="left")
    return cells.select(*parts.table.columns, throttled_ns=pl.col("ns").fill_null(0))


def living_threads(trace: Trace) -> pl.DataFrame:
    """The `thread_key` of each thread whose life touches the range."""
    return view_of(trace).scan("threads").select("thread_key").collect()


def interval_count(trace: Trace) -> pl.DataFrame:
    """How many rows of `thread_states` the range has, of any thread."""
    return pooled_states(view_of(trace).everyone()).select(pl.col("intervals").sum()).collect()


def steps_at(path: pl.DataFrame, times_ns: Sequence[int]) -> pl.DataFrame:
    """For each moment, the row of a `critical_path` that covers it, or nulls."""
    moments = pl.Series(times_ns, dtype=pl.Int64)
    latest = path["start_ns"].search_sorted(moments, side="right").cast(pl.Int64) - 1
    steps = path.select(pl.all().gather(latest.set(latest < 0, None)))
    return steps.select(pl.when(pl.col("start_ns") + pl.col("duration_ns") > moments).then(pl.all()))


def leading_interval(trace: Trace, *, start_ns: int, end_ns: int) -> pl.DataFrame:
    """The uncut row of `thread_states` that a cell shows, with its `waker`'s name. `trace` is one thread.

    It is the longest interval of the state that has most of the cell.
    """
    view, start, end = view_of(trace), pl.col("start_ns"), pl.col("start_ns") + pl.col("duration_ns")
    parts = pooled_states(view.between(start_ns, end_ns)).collect()
    longest = parts.top_k(1, by=[pl.col("duration_ns").sum().over("state", _IS_THROTTLED), "max_ns"])
    inside_ns = longest["max_start_ns"].item() if longest.height else start_ns
    states = view.store.scan("thread_states", inside_ns, inside_ns + 1).filter(start <= inside_ns, end > inside_ns)
    leading = conform(
        view.narrowed(states, "thread_states").with_columns(view.who()), PUBLIC["thread_states"]
    ).collect()
    wakers = thread_names(view.store).select(waker_key="thread_key", waker=pl.coalesce("thread", "process"))
    return leading.join(wakers, on="waker_key", how="left")
