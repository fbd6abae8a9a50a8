"""A few of the requests took far longer than the others."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
    chief,
    process_name,
)
from sysprof.analysis.diagnosis.stall_words import clock_time, filled_by

# One stall may be a first request that loads its code. To count by itself it must be long enough to notice.
_LEAST_TOTAL_NS = 100_000_000
_MOST_TIMES = 3


def find(left: Charge) -> Iterator[Finding]:
    account = left.account
    for _, stalls in account.stalls.group_by("process", maintain_order=True):
        charge = Charge(account, account.stall_rows.join(stalls, "stall", "semi"))
        if charge.cost_ns < _LEAST_TOTAL_NS or _is_told_already(left, charge):
            continue
        worst, (place, words) = stalls.row(0, named=True), filled_by(charge)
        longest = text.duration(worst["end_ns"] - worst["start_ns"])
        times = [clock_time(account.view, start_ns) for start_ns in stalls["start_ns"].head(_MOST_TIMES).sort()]
        if stalls.height == 1:
            how = f"once for {longest}, at {times[0]}"
        else:
            when = f"{', '.join(times[:-1])} and {times[-1]}"
            which = "the longest at" if stalls.height > _MOST_TIMES else "at"
            how = f"{stalls.height:,} times for up to {longest}, {which} {when}"
        summary = (
            f"{process_name(worst)} stalled {how}, where it is usually busy for "
            f"{text.duration(worst['usual_ns'])} at a time. "
            f"It was {words}; move that out of the requests' way, or do it in small parts."
        )
        yield replace(charge.finding("stall", summary, place, worst), takes_rows=False)


def _is_told_already(left: Charge, stalls: Charge) -> bool:
    """Whether the stalls are just the worst of some waits that have a finding, and that most requests have."""
    activity = chief(stalls.rows, "activity")
    if activity in (None, "cpu"):
        return False
    alike = pl.col("activity") == activity
    all_ns = Charge(left.account, left.account.rows).where(alike).cost_ns
    return 2 * left.where(alike).cost_ns < all_ns and 1.25 * stalls.where(alike).cost_ns < all_ns
