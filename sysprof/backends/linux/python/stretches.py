"""A thread's time as busy and waiting stretches, on which the ties of samples and of waits both rest.

py-spy reads at random moments, once a period on average, and only changes are on file. The thread's own states say
whether a reading caught it computing or waiting. Mixing the two would charge CPU time to a line that sleeps.

    thread     ──run──┐wait┌─run─┐   long wait   ┌──run──
    readings     A      B     C      D   (D)                 (D) found no change, and left no mark
"""

from typing import Literal

import polars as pl

PERIOD = pl.col("period_ns")
SURELY_READ_PERIODS = 7
"""The chance that no reading falls in so long a time is 0.1%."""
REACH_PERIODS = 3
"""A stack may have been a thread's for this long before or after it was seen."""

_ANYWHERE = -1
"""The `place` of every preemption, since those come at any instruction."""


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


def waits_of(states: pl.DataFrame) -> pl.DataFrame:
    stretches = states.filter("waits").group_by("stretch", maintain_order=True)
    return stretches.agg(pl.col("thread_key", "start_ns", "place").first(), pl.col("end_ns").last())


def as_of(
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
