"""The busiest threads over time, for a picture of a trace."""

import polars as pl

from sysprof.analysis.cpu import cpu_over_time, top_processes
from sysprof.analysis.query.groups import ratio
from sysprof.analysis.waits import state_times, states_over_time
from sysprof.trace.trace import Trace

LANE_STATES = ("running", "runnable", "blocked", "sleeping")


def thread_lanes(trace: Trace, *, most: int, buckets: int) -> tuple[pl.DataFrame, int]:
    """A row for each of the threads that worked or were held up most, and how many threads there are in all.

    The rows have the *who* columns, and for each of the LANE_STATES a list of its share of every bucket. Without
    thread states, only `running` is known, from the samples.
    """
    threads = state_times(trace)
    has_states = not threads.is_empty()
    if has_states:
        threads = threads.sort(pl.sum_horizontal("running_ns", "runnable_ns", "blocked_ns"), descending=True)
    else:
        threads = top_processes(trace, by="thread")
    shown = trace.only(thread_key=threads["thread_key"].drop_nulls().head(most))
    if has_states:
        cells = states_over_time(shown, by="thread", buckets=buckets)
        bucket_ns = pl.col("end_ns") - pl.col("start_ns")
        shares = {state: ratio(pl.col(f"{state}_ns"), bucket_ns) for state in LANE_STATES}
    else:
        cells = cpu_over_time(shown, by="thread", buckets=buckets)
        running = pl.coalesce("utilization", ratio(pl.col("weight"), pl.col("weight").max()))
        shares = dict.fromkeys(LANE_STATES, pl.lit(0.0)) | {"running": running}
    who = ["process_key", "thread_key", "pid", "process", "tid", "thread"]
    grid = cells.select(who).unique().join(pl.select(bucket=pl.int_range(buckets)), how="cross")
    grid = grid.join(cells.select("thread_key", "bucket", **shares), on=["thread_key", "bucket"], how="left")
    lanes = grid.sort("bucket").group_by(who).agg(pl.col(LANE_STATES).fill_null(0.0))
    return lanes.sort("process_key", "thread_key"), threads.height
