"""A runtime was collecting garbage, or the program waited while it did."""

from collections.abc import Iterator

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.account import Account
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
)

_IN_COLLECTOR = (pl.col("runtime_work") == "gc").fill_null(False)


def find(left: Charge) -> Iterator[Finding]:
    # A collector's threads are woken many times, and wait for each other. All of that is part of the collection.
    collecting = left.where(_IN_COLLECTOR, ~pl.col("is_contended") | _among_collectors(left.account))
    for charge in collecting.by_program():
        pauses = charge.table("regions").filter(pl.col("kind") == "gc").select("duration_ns").drop_nulls().collect()
        summary = f"{charge.name} spent {charge.cost} collecting garbage"
        if pauses.height:
            longest = text.duration(pauses.max().item())
            summary += (
                f", in {text.counted(pauses.height, 'pause')} of {'up to ' if pauses.height > 1 else ''}{longest}"
            )
        own = pl.col("process_key").is_in(charge.process_keys.implode())
        place = left.where(own, pl.col("doing") == "cpu", pl.col("runtime_work").is_null()).place()
        place = place if place and place.function and not place.is_nearest else None
        busiest = f"; its own work was mostly in {place}" if place and place.share >= 0.5 else ""
        advice = "give it a larger heap or higher thresholds, allocate less, or keep fewer objects alive"
        yield charge.finding("gc", f"{summary}{charge.waiting_for_it()}{busiest}; {advice}.", place)


def _among_collectors(account: Account) -> pl.Expr:
    """Whether the CPUs that the subject waited for were mostly taken by its own threads."""
    own_ns = account.rivals.filter(account.subject.has())["ns"].sum()
    return pl.lit(2 * own_ns > account.rivals["ns"].sum())
