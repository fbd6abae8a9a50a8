"""Decides which Python stack belongs to each wait.

A wait has one stack from start to end, so it takes only a stack that it is known to have had: a reading fell within
it, or it was too long for none to have, or it is amid many waits of its kind that all showed the same function.
"""

import polars as pl

from sysprof.backends.linux.python.stretches import PERIOD, REACH_PERIODS, SURELY_READ_PERIODS, as_of, waits_of

_AGREEING_PERIODS = 20
"""If the readings agree over so much waiting, other functions are unlikely to have had more than a tenth of it."""
_LEAST_STEADY_SHARE = 0.75
"""Where long streaks make up less of their kind's waiting, they are luck among functions that take turns."""


def waiting_nodes(changes: pl.DataFrame, states: pl.DataFrame) -> pl.DataFrame:
    """`stretch` and `node` of the waiting stretches whose Python stack is known."""
    # In an unknown state the thread may have done anything.
    waits = _with_streak_nodes(_with_own_readings(waits_of(states.filter(pl.col("state") != "unknown")), changes))
    return waits.select("stretch", node=pl.coalesce("own_node", "streak_node")).drop_nulls()


def _with_own_readings(waits: pl.DataFrame, changes: pl.DataFrame) -> pl.DataFrame:
    """Adds the `own_node` that was surely read in each wait, and the function that was likely `seen` in it."""
    changes, start_ns = changes.filter("with_waits"), pl.col("start_ns")
    waits = as_of(waits, changes.with_columns(end_ns="time_ns"), "end_ns")
    waits = waits.filter(start_ns < pl.col("run_end_ns")).with_columns(
        watched_ns=pl.min_horizontal("end_ns", "run_end_ns") - start_ns
    )
    # A reading at the very end of a wait may have come after it. The one before then tells.
    sure = changes.select("thread_key", end_ns="latest_ns", sure_node="node", sure_ns="earliest_ns", sure_run="run")
    is_long = (pl.col("watched_ns") >= SURELY_READ_PERIODS * PERIOD) & (pl.col("sure_run") == pl.col("run"))
    return as_of(waits, sure, "end_ns").with_columns(
        own_node=pl.when((pl.col("sure_ns") >= start_ns) | is_long).then("sure_node"),
        seen=pl.when(pl.col("time_ns") >= start_ns).then(pl.col("function_key").fill_null(-1)),
    )


def _with_streak_nodes(waits: pl.DataFrame) -> pl.DataFrame:
    """Adds the `streak_node` of each wait that lies amid a long streak: the stack most often read in that streak.

    Waits of a kind are those of one thread in one native function. A streak of them begins with one in which a Python
    function was seen, and lasts until another function is seen in one.
    """
    kind, streak = ["thread_key", "run", "place"], ["thread_key", "run", "place", "streak"]
    waits = waits.with_columns(pl.col("seen").forward_fill().over(kind))
    waits = waits.with_columns(streak=pl.col("seen").rle_id().over(kind))
    waits = waits.with_columns(
        agreeing_ns=pl.when(pl.col("function_key") == pl.col("seen"))
        .then(pl.col("watched_ns").sum().over(*streak, "node"))
        .otherwise(0)
    )
    watched_ns = pl.col("watched_ns")
    waits = waits.with_columns(in_long_streak=watched_ns.sum().over(streak) >= _AGREEING_PERIODS * PERIOD)
    steady_share = watched_ns.filter("in_long_streak").sum().over(kind) / watched_ns.sum().over(kind)
    is_steady = pl.col("in_long_streak") & (steady_share >= _LEAST_STEADY_SHARE)
    is_last_streak = pl.col("streak") == pl.col("streak").max().over(kind)
    is_near_end = watched_ns.cum_sum(reverse=True).over(streak) <= REACH_PERIODS * PERIOD
    is_amid = (pl.col("seen") >= 0) & is_steady & (is_last_streak | ~is_near_end)
    usual_node = pl.col("node").max_by("agreeing_ns").over(streak)
    return waits.with_columns(streak_node=pl.when(is_amid).then(usual_node))
