"""The subject, or a server that it waited for, waited for a timer."""

from collections.abc import Iterator

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.account import Account
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
)
from sysprof.analysis.diagnosis.places import at


def find(left: Charge) -> Iterator[Finding]:
    sleeps = left.where(pl.col("activity") == "sleep")
    if _outlasts_the_trace(left.account):
        # With no end that anyone waits for, an event loop that times out has simply nothing to do.
        is_tick = pl.col("worker_id").eq(pl.col("who_id")) & pl.col("kernel_work").is_in(["event_loop", "poll"])
        sleeps = sleeps.where(~is_tick.fill_null(False))
    for charge in sleeps.by_program():
        place, count = charge.place(), int(charge.rows["waits"].sum())
        each = (
            f" of {text.duration(charge.cost_ns / count)} on average"
            if count > 1 and charge.account.kind == "job"
            else ""
        )
        summary = (
            f"{charge.name} slept for {charge.cost}{at(place)}, in {text.counted(count, 'sleep')}{each}"
            f"{charge.waiting_for_it()}; shorten the sleep or time-out, or wait for the event itself."
        )
        yield charge.finding("sleep", summary, place)


def _outlasts_the_trace(account: Account) -> bool:
    ends = account.subject.roots.select(pl.col("start_ns").is_null() & pl.col("end_ns").is_null())
    return account.kind == "job" and ends.to_series().all()
