"""Decides which Python stack belongs to each CPU sample.

A sample takes a reading that caught its thread computing, the nearest in that thread's own busy time. Each reading so
stands for the busy time around it, as in any sampling profiler, and totals hold however short the functions are. The
reading must also have caught the same kind of work, so a sample in zlib takes a line that was seen to call zlib.
"""

import polars as pl

from sysprof.backends.linux.python.stretches import PERIOD, REACH_PERIODS, SURELY_READ_PERIODS, as_of, waits_of

_LATENESS_PERIODS = 0.7
"""The median time from a change of stack to the reading that sees it: ln 2."""
_LEAST_CAUGHT_RATIO = 0.25
"""A line that is caught computing this much less often than the usual one was caught only by late stamps."""
_LEAST_WORK_SHARE = 0.2
"""A line is known to do a kind of work if so much of the evidence says so."""
_LEAST_DISTANCE_NS = 200_000
"""Closer than this to a reading, one sample is as good a witness as another."""


def busy_nodes(moments: pl.DataFrame, changes: pl.DataFrame, states: pl.DataFrame) -> pl.Series:
    """The Python stack, or null, for each `thread_key` and `time_ns` at which the thread was busy.

    `work` tells apart what a sample's native stack was doing, such as the library that it was in. It may be null.
    """
    waits = waits_of(states)
    moments = moments.select("thread_key", "time_ns", "work", busy_ns=_busy_clock(moments, "time_ns", waits))
    readings = _with_work(_busy_readings(changes, waits), moments.drop_nulls("work"))
    readings = readings.with_columns(pl.col("busy_ns") - (_LATENESS_PERIODS * PERIOD).cast(pl.Int64))
    found = as_of(moments, readings.drop("work"), "busy_ns").with_columns(alike_node=_in_same_work(moments, readings))
    line_works = readings.select("line_key", "work", is_usual=True).unique()
    found = found.join(line_works, on=["line_key", "work"], how="left", maintain_order="left")

    # A function that was read again and again left few marks, and may have done several kinds of work meanwhile.
    is_believed = pl.col("busy_ns") <= pl.col("busy_until_ns") + REACH_PERIODS * PERIOD
    is_steady = is_believed & pl.col("is_steady")
    node = pl.coalesce(
        pl.when((is_steady & pl.col("is_usual")) | (is_believed & pl.col("work").is_null())).then("node"),
        "alike_node",
        pl.when(is_steady).then("node"),
    )
    return found.select(pl.when(pl.col("time_ns") <= pl.col("run_end_ns")).then(node)).to_series()


def _with_work(readings: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """Adds the `work` that each reading caught: that of the sample next to it, unless its line is not known for that.

    A sample is a better witness of what a line does the closer it came to the reading.
    """
    witnesses = samples.select("thread_key", "work", "busy_ns", sampled_ns="busy_ns")
    distance_ns = (pl.col("busy_ns") - pl.col("sampled_ns")).abs() + _LEAST_DISTANCE_NS
    rows = as_of(readings, witnesses, "busy_ns", "nearest")
    rows = rows.with_columns(vote=(1 / distance_ns.cast(pl.Float64) ** 2).fill_null(0))
    rows = rows.with_columns(
        share=pl.col("vote").sum().over("line_key", "work") / pl.col("vote").sum().over("line_key")
    )
    usual_work = pl.col("work").sort_by("share", "work").last().over("line_key")
    work = pl.when(pl.col("share") >= _LEAST_WORK_SHARE).then("work").otherwise(usual_work)
    return rows.select(*readings.columns, work=work)


def _in_same_work(moments: pl.DataFrame, readings: pl.DataFrame) -> pl.Series:
    """For each moment, the stack of the last reading that caught the same work, else of the next, if it is near."""
    last = as_of(moments, readings, "busy_ns", "backward", "work")
    following = as_of(moments, readings.with_columns(seen_ns="busy_ns"), "busy_ns", "forward", "work")
    is_recent = pl.col("busy_ns") - pl.col("busy_until_ns") <= SURELY_READ_PERIODS * PERIOD
    is_soon = pl.col("seen_ns") - pl.col("busy_ns") <= REACH_PERIODS * PERIOD
    recent, soon = last.select(pl.when(is_recent).then("node")), following.select(pl.when(is_soon).then("node"))
    return recent["node"].fill_null(soon["node"])


def _busy_readings(changes: pl.DataFrame, waits: pl.DataFrame) -> pl.DataFrame:
    """The changes whose stack computed, with `busy_ns` and `busy_until_ns`: when it was seen, and when another was."""
    changes = changes.with_columns(
        until_ns=pl.col("time_ns").shift(-1).over("thread_key", "run").fill_null(pl.col("run_end_ns")),
        just_after_ns=pl.col("time_ns") + 1,
        visit=pl.col("function_key").rle_id().over("thread_key", "run"),
    )
    times = "time_ns", "just_after_ns", "earliest_ns", "latest_ns", "until_ns"
    changes = changes.with_columns(_busy_clock(changes, time, waits).alias(f"busy_{time}") for time in times)

    def is_busy(start: str, end: str) -> pl.Expr:
        return pl.col(f"busy_{end}") - pl.col(f"busy_{start}") == pl.col(end) - pl.col(start)

    held_ns, surely_read_ns = pl.col("busy_until_ns") - pl.col("busy_time_ns"), SURELY_READ_PERIODS * PERIOD
    changes = changes.with_columns(
        caught=is_busy("earliest_ns", "latest_ns"),
        is_steady=held_ns.sum().over("thread_key", "run", "visit") >= surely_read_ns,
    )
    # Leaving out all readings near a wait would slight the code that runs there, and a stamp can be later than was
    # thought. So a reading counts if it is likely to have come in busy time, and its line is known to compute.
    caught = pl.col("caught")
    is_often_caught = caught.mean().over("line_key") > _LEAST_CAUGHT_RATIO * caught.mean().over("run")
    is_likely = is_busy("time_ns", "just_after_ns") & (is_often_caught | pl.col("is_steady"))
    usable = is_likely | (held_ns >= surely_read_ns) | ~pl.col("with_waits")
    columns = "thread_key", "node", "line_key", "is_steady", "period_ns", "run_end_ns", "busy_until_ns"
    return changes.filter(usable).select(*columns, busy_ns="busy_time_ns")


def _busy_clock(rows: pl.DataFrame, column: str, waits: pl.DataFrame) -> pl.Series:
    """The times of a column, on a clock that stands still while the row's thread waits."""
    waited_ns = (pl.col("end_ns") - pl.col("start_ns")).cum_sum().over("thread_key")
    waits = waits.select("thread_key", "end_ns", at_ns="start_ns", waited_ns=waited_ns)
    found = as_of(rows.select("thread_key", at_ns=column), waits, "at_ns")
    still_to_wait_ns = (pl.col("end_ns") - pl.col("at_ns")).clip(lower_bound=0)
    return found.select(pl.col("at_ns") - (pl.col("waited_ns") - still_to_wait_ns).fill_null(0)).to_series()
