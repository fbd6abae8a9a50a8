"""Decides which Python stack belongs to each sample and wait.

py-spy reads at random moments, once a period on average, and only changes are on file. The thread's own states say
whether a reading caught it computing or waiting. Mixing the two would charge CPU time to a line that sleeps.

    thread     ──run──┐wait┌─run─┐   long wait   ┌──run──
    readings     A      B     C      D   (D)                 (D) found no change, and left no mark

A sample takes a reading that caught its thread computing, the nearest in that thread's own busy time. Each reading so
stands for the busy time around it, as in any sampling profiler, and totals hold however short the functions are. The
reading must also have caught the same kind of work, so a sample in zlib takes a line that was seen to call zlib.

A wait has one stack from start to end, so it takes only a stack that it is known to have had: a reading fell within
it, or it was too long for none to have, or it is amid many waits of its kind that all showed the same function.
"""

from typing import Literal

import polars as pl

_SURELY_READ_PERIODS = 7
"""The chance that no reading falls in so long a time is 0.1%."""
_AGREEING_PERIODS = 20
"""If the readings agree over so much waiting, other functions are unlikely to have had more than a tenth of it."""
_LEAST_STEADY_SHARE = 0.75
"""Where long streaks make up less of their kind's waiting, they are luck among functions that take turns."""
_REACH_PERIODS = 3
"""A stack may have been a thread's for this long before or after it was seen."""
_LATENESS_PERIODS = 0.7
"""The median time from a change of stack to the reading that sees it: ln 2."""

_LEAST_CAUGHT_RATIO = 0.25
"""A line that is caught computing this much less often than the usual one was caught only by late stamps."""
_LEAST_WORK_SHARE = 0.2
"""A line is known to do a kind of work if so much of the evidence says so."""
_LEAST_DISTANCE_NS = 200_000
"""Closer than this to a reading, one sample is as good a witness as another."""
_ANYWHERE = -1
"""The `place` of every preemption, since those come at any instruction."""

_PERIOD = pl.col("period_ns")


def stretches_of(states: pl.DataFrame, changes: pl.DataFrame) -> pl.DataFrame:
    """From thread states with `thread_key` and `place`: the same rows with their `stretch`, and whether it `waits`.

    A waiting stretch lasts from leaving the CPU to running again. But py-spy often takes the very CPU of the thread
    that it reads, so a preemption about as short as a reading counts as busy.
    """
    longest_reading_ns = 2 * (changes["latest_ns"] - changes["earliest_ns"]).to_numpy().mean() if changes.height else 0
    state = pl.col("state")
    rows = states.sort("thread_key", "start_ns", maintain_order=True)
    was_woken = (state == "runnable") & state.shift().over("thread_key").is_in(["sleeping", "blocked"]).fill_null(False)
    is_preempted = (state == "runnable") & ~was_woken
    return rows.with_columns(
        stretch=(~was_woken).cum_sum(),
        waits=(state != "running") & ~(is_preempted & (pl.col("duration_ns") < longest_reading_ns)),
        end_ns=pl.col("start_ns") + pl.col("duration_ns"),
        place=pl.when(is_preempted).then(_ANYWHERE).otherwise("place"),
    )


def busy_nodes(moments: pl.DataFrame, changes: pl.DataFrame, states: pl.DataFrame) -> pl.Series:
    """The Python stack, or null, for each `thread_key` and `time_ns` at which the thread was busy.

    `work` tells apart what a sample's native stack was doing, such as the library that it was in. It may be null.
    """
    waits = _waits(states)
    moments = moments.select("thread_key", "time_ns", "work", busy_ns=_busy_clock(moments, "time_ns", waits))
    readings = _with_work(_busy_readings(changes, waits), moments.drop_nulls("work"))
    readings = readings.with_columns(pl.col("busy_ns") - (_LATENESS_PERIODS * _PERIOD).cast(pl.Int64))
    found = _as_of(moments, readings.drop("work"), "busy_ns").with_columns(alike_node=_in_same_work(moments, readings))
    line_works = readings.select("line_key", "work", is_usual=True).unique()
    found = found.join(line_works, on=["line_key", "work"], how="left", maintain_order="left")

    # A function that was read again and again left few marks, and may have done several kinds of work meanwhile.
    is_believed = pl.col("busy_ns") <= pl.col("busy_until_ns") + _REACH_PERIODS * _PERIOD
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
    rows = _as_of(readings, witnesses, "busy_ns", "nearest")
    rows = rows.with_columns(vote=(1 / distance_ns.cast(pl.Float64) ** 2).fill_null(0))
    rows = rows.with_columns(
        share=pl.col("vote").sum().over("line_key", "work") / pl.col("vote").sum().over("line_key")
    )
    usual_work = pl.col("work").sort_by("share", "work").last().over("line_key")
    work = pl.when(pl.col("share") >= _LEAST_WORK_SHARE).then("work").otherwise(usual_work)
    return rows.select(*readings.columns, work=work)


def _in_same_work(moments: pl.DataFrame, readings: pl.DataFrame) -> pl.Series:
    """For each moment, the stack of the last reading that caught the same work, else of the next, if it is near."""
    last = _as_of(moments, readings, "busy_ns", "backward", "work")
    following = _as_of(moments, readings.with_columns(seen_ns="busy_ns"), "busy_ns", "forward", "work")
    is_recent = pl.col("busy_ns") - pl.col("busy_until_ns") <= _SURELY_READ_PERIODS * _PERIOD
    is_soon = pl.col("seen_ns") - pl.col("busy_ns") <= _REACH_PERIODS * _PERIOD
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

    held_ns, surely_read_ns = pl.col("busy_until_ns") - pl.col("busy_time_ns"), _SURELY_READ_PERIODS * _PERIOD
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


def waiting_nodes(changes: pl.DataFrame, states: pl.DataFrame) -> pl.DataFrame:
    """`stretch` and `node` of the waiting stretches whose Python stack is known."""
    changes, start_ns = changes.filter("with_waits"), pl.col("start_ns")
    # In an unknown state the thread may have done anything.
    waits = _as_of(
        _waits(states.filter(pl.col("state") != "unknown")), changes.with_columns(end_ns="time_ns"), "end_ns"
    )
    waits = waits.filter(start_ns < pl.col("run_end_ns")).with_columns(
        watched_ns=pl.min_horizontal("end_ns", "run_end_ns") - start_ns
    )
    # A reading at the very end of a wait may have come after it. The one before then tells.
    sure = changes.select("thread_key", end_ns="latest_ns", sure_node="node", sure_ns="earliest_ns", sure_run="run")
    is_long = (pl.col("watched_ns") >= _SURELY_READ_PERIODS * _PERIOD) & (pl.col("sure_run") == pl.col("run"))
    waits = _as_of(waits, sure, "end_ns").with_columns(
        own_node=pl.when((pl.col("sure_ns") >= start_ns) | is_long).then("sure_node"),
        seen=pl.when(pl.col("time_ns") >= start_ns).then(pl.col("function_key").fill_null(-1)),
    )

    # Waits of a kind are those of one thread in one native function. A streak of them begins with one in which a
    # Python function was seen, and lasts until another function is seen in one.
    kind, streak = ["thread_key", "run", "place"], ["thread_key", "run", "place", "streak"]
    waits = waits.with_columns(pl.col("seen").forward_fill().over(kind)).drop_nulls("run")
    waits = waits.with_columns(streak=pl.col("seen").rle_id().over(kind))
    waits = waits.with_columns(
        agreeing_ns=pl.when(pl.col("function_key") == pl.col("seen"))
        .then(pl.col("watched_ns").sum().over(*streak, "node"))
        .otherwise(0)
    )
    watched_ns = pl.col("watched_ns")
    waits = waits.with_columns(in_long_streak=watched_ns.sum().over(streak) >= _AGREEING_PERIODS * _PERIOD)
    steady_share = watched_ns.filter("in_long_streak").sum().over(kind) / watched_ns.sum().over(kind)
    is_steady = pl.col("in_long_streak") & (steady_share >= _LEAST_STEADY_SHARE)
    is_last_streak = pl.col("streak") == pl.col("streak").max().over(kind)
    is_near_end = watched_ns.cum_sum(reverse=True).over(streak) <= _REACH_PERIODS * _PERIOD
    is_amid = (pl.col("seen") >= 0) & is_steady & (is_last_streak | ~is_near_end)
    usual_node = pl.col("node").max_by("agreeing_ns").over(streak)
    return waits.select("stretch", node=pl.coalesce("own_node", pl.when(is_amid).then(usual_node))).drop_nulls()


def _waits(states: pl.DataFrame) -> pl.DataFrame:
    stretches = states.filter("waits").group_by("stretch", maintain_order=True)
    return stretches.agg(pl.col("thread_key", "start_ns", "place").first(), pl.col("end_ns").last())


def _busy_clock(rows: pl.DataFrame, column: str, waits: pl.DataFrame) -> pl.Series:
    """The times of a column, on a clock that stands still while the row's thread waits."""
    waited_ns = (pl.col("end_ns") - pl.col("start_ns")).cum_sum().over("thread_key")
    waits = waits.select("thread_key", "end_ns", at_ns="start_ns", waited_ns=waited_ns)
    found = _as_of(rows.select("thread_key", at_ns=column), waits, "at_ns")
    still_to_wait_ns = (pl.col("end_ns") - pl.col("at_ns")).clip(lower_bound=0)
    return found.select(pl.col("at_ns") - (pl.col("waited_ns") - still_to_wait_ns).fill_null(0)).to_series()


def _as_of(
    rows: pl.DataFrame,
    others: pl.DataFrame,
    column: str,
    way: Literal["backward", "forward", "nearest"] = "backward",
    *same: str,
) -> pl.DataFrame:
    """`rows` in their order, each with the nearest of its thread's `others`: by default, the last not after it."""
    numbered, others = rows.with_row_index("_order").sort(column), others.sort(column, maintain_order=True)
    joined = numbered.join_asof(others, on=column, by=["thread_key", *same], strategy=way, check_sortedness=False)
    return joined.sort("_order").drop("_order")
