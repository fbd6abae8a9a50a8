"""Decides which Python stack belongs to each sample and wait.

py-spy reads at random moments, once a period on average, and only changes are on file. The thread's own states say
whether a reading caught it computing or waiting. Mixing the two would charge CPU time to a line that sleeps.

    thread     ──run──┐wait┌─run─┐   long wait   ┌──run──
    readings     A      B     C      D   (D)        (hidden: the same as the one before)

A sample takes a reading that caught its thread computing, the nearest in that thread's own busy time. Each reading so
stands for the busy time around it, as in any sampling profiler, and totals are right however short the functions.

A wait has one stack from start to end, so it takes only a stack that it is known to have had: a reading fell within
it, or it was too long for none to have, or it is amid many waits of its kind that all showed the same.
"""

import polars as pl

_SURELY_READ_PERIODS = 7
"""The chance that no reading falls in so long a time is 0.1%."""
_AGREEING_PERIODS = 20
"""If readings agree over so much waiting, other stacks had about a twentieth of it at most."""
_REACH_PERIODS = 3
"""How far from the time that it was seen a stack is still believed."""
_LATENESS_PERIODS = 0.7
"""The median time from a change of stack to the reading that sees it: ln 2."""

_PERIOD = pl.col("period_ns")


def stretches_of(states: pl.DataFrame) -> pl.DataFrame:
    """From thread states with `thread_key` and `place`: the same rows with their `stretch`, and whether it `waits`.

    A waiting stretch lasts from falling asleep to running again. A busy one is all between, also time preempted.
    """
    state = pl.col("state")
    asleep = pl.when(state != "runnable").then(state.is_in(["sleeping", "blocked"]))
    rows = states.sort("thread_key", "start_ns", maintain_order=True).with_columns(
        waits=asleep.forward_fill().over("thread_key").fill_null(False),
        end_ns=pl.col("start_ns") + pl.col("duration_ns"),
    )
    is_new_wait = state.is_in(["sleeping", "blocked"]).cum_sum()
    return rows.with_columns(stretch=pl.struct("thread_key", "waits", count=is_new_wait).rle_id())


def busy_nodes(moments: pl.DataFrame, changes: pl.DataFrame, states: pl.DataFrame) -> pl.Series:
    """The Python stack, or null, for each `thread_key` and `time_ns` at which the thread was not waiting."""
    waits = _waits(states)
    next_change_ns = pl.col("time_ns").shift(-1).over("thread_key", "run").fill_null(pl.col("run_end_ns"))
    changes = changes.with_columns(until_ns=next_change_ns)
    changes = changes.with_columns(
        _busy_clock(changes, column, waits).alias(f"busy_{column}")
        for column in ("time_ns", "earliest_ns", "latest_ns", "until_ns")
    )
    window_ns = pl.col("latest_ns") - pl.col("earliest_ns")
    caught_busy = pl.col("busy_latest_ns") - pl.col("busy_earliest_ns") == window_ns
    seen_busy_later = pl.col("busy_until_ns") - pl.col("busy_time_ns") >= _SURELY_READ_PERIODS * _PERIOD
    usable = changes.filter(caught_busy | seen_busy_later | ~pl.col("with_waits")).select(
        "thread_key",
        "node",
        "run_end_ns",
        busy_ns=pl.col("busy_time_ns") - (_LATENESS_PERIODS * _PERIOD).cast(pl.Int64),
        believed_until_ns=pl.col("busy_until_ns") + _REACH_PERIODS * _PERIOD,
    )
    found = _as_of(moments.with_columns(busy_ns=_busy_clock(moments, "time_ns", waits)), usable, "busy_ns")
    believed = (pl.col("busy_ns") <= pl.col("believed_until_ns")) & (pl.col("time_ns") <= pl.col("run_end_ns"))
    return found.select(pl.when(believed).then("node")).to_series()


def waiting_nodes(changes: pl.DataFrame, states: pl.DataFrame) -> pl.DataFrame:
    """`stretch` and `node` of the waiting stretches whose Python stack is known."""
    last_in_wait = changes.filter("with_waits").with_columns(end_ns="latest_ns")
    waits = _as_of(_waits(states), last_in_wait, "end_ns").filter(pl.col("start_ns") < pl.col("run_end_ns"))
    watched_ns = pl.min_horizontal("end_ns", "run_end_ns") - pl.col("start_ns")
    was_read = (pl.col("earliest_ns") >= pl.col("start_ns")) | (watched_ns >= _SURELY_READ_PERIODS * _PERIOD)
    waits = waits.with_columns(watched_ns=watched_ns, read=pl.when(was_read).then(pl.col("node").fill_null(-1)))

    # Waits of a kind are those of one thread in one native function. A streak of them begins with one that was read,
    # and lasts until one is read with another stack.
    kind = ["thread_key", "run", "place"]
    waits = waits.with_columns(held=pl.col("read").forward_fill().over(kind))
    waits = waits.with_columns(streak=pl.col("held").rle_id().over(kind))
    streak = [*kind, "streak"]
    is_long = pl.col("watched_ns").sum().over(streak) >= _AGREEING_PERIODS * _PERIOD
    later_ns = pl.col("watched_ns").cum_sum(reverse=True).over(streak)
    is_last_streak = pl.col("streak") == pl.col("streak").max().over(kind)
    is_amid = is_long & (is_last_streak | (later_ns > _REACH_PERIODS * _PERIOD))
    known = waits.select("stretch", node=pl.coalesce("read", pl.when(is_amid).then("held")))
    return known.filter(pl.col("node") >= 0)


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


def _as_of(rows: pl.DataFrame, earlier: pl.DataFrame, column: str) -> pl.DataFrame:
    """`rows` in their order, each with the last of its thread's `earlier` rows that is not after it."""
    numbered, earlier = rows.with_row_index("_order").sort(column), earlier.sort(column, maintain_order=True)
    return numbered.join_asof(earlier, on=column, by="thread_key", check_sortedness=False).sort("_order").drop("_order")
