"""What threads did when they were not running."""

from typing import Literal

import polars as pl

from sysprof.analysis.events import was_recorded
from sysprof.analysis.query.buckets import Buckets
from sysprof.analysis.query.groups import WHO_WORDS, By, Grouping, Who, counted_latency, ratio
from sysprof.analysis.query.state_pools import pooled_states
from sysprof.analysis.query.view_cache import recent
from sysprof.trace.schema import STATES
from sysprof.trace.stack_filters import focused
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View

STATE_COLUMNS = [f"{state}_ns" for state in STATES]
_WAITING = ("runnable", "sleeping", "blocked")


def state_times(trace: Trace, *, by: By[Who] = "thread") -> pl.DataFrame:
    """The time in each state, and the number of runs on a CPU. Most running first.

    Args:
        by: What to give a row each, or None for one row.

    Example:
        >>> sysprof.analysis.state_times(trace, by="process")
    """
    view = view_of(trace)
    grouping = Grouping(view, by, WHO_WORDS)
    return grouping.ranked(state_totals(view, grouping), "running_ns", "wait_ns")


def states_over_time(trace: Trace, *, by: By[Who] = "thread", buckets: int = 100) -> pl.DataFrame:
    """The time in each state in each part of the range, and the state with the most.

    Args:
        by: What to give a timeline each, or None for one timeline.
        buckets: The number of equal parts of the range.

    Example:
        >>> sysprof.analysis.states_over_time(trace, by="process", buckets=20)
    """
    view = view_of(trace)
    grouping, parts = Grouping(view, by, WHO_WORDS), Buckets(view, buckets)
    cells = grouping.keyed(parts.overlaps(view.scan("thread_states"), ["who_id", "state"]).lazy())
    rows = cells.group_by(*grouping.keys, "bucket").agg(_time_in_states()).collect()
    rows = parts.timeline(rows, grouping, was_recorded(view, "thread_states"))
    most_ns = pl.max_horizontal(STATE_COLUMNS)
    state = pl.coalesce(pl.when(pl.col(f"{state}_ns") == most_ns).then(pl.lit(state)) for state in STATES)
    return grouping.named(rows.with_columns(pl.col(STATE_COLUMNS).fill_null(0), state=state))


def top_waits(
    trace: Trace, *, by: By[Who | Literal["state", "reason", "stack", "waker"]] = ("thread", "state", "reason", "stack")
) -> pl.DataFrame:
    """Off-CPU time, and the longest wait of each group. Most time first.

    Args:
        by: What to group the waits by. `waker` is the thread that ended a wait.

    Example:
        >>> sysprof.analysis.top_waits(trace, by=["process", "reason"])
    """
    view = view_of(trace)
    grouping = Grouping(view, by, ("state", "reason", "stack", "waker", *WHO_WORDS))
    longest = pl.col("max_ns", "max_start_ns").sort_by("max_ns", "max_start_ns", descending=[True, False]).first()
    totals = grouping.totals(
        focused(wait_totals(view).lazy(), view.store, view.stack_filters), pl.col("waits", "wait_ns").sum(), longest
    )
    totals.insert_column(-2, ratio(pl.col("wait_ns"), pl.col("wait_ns").sum()).alias("share"))
    return grouping.ranked(totals, "wait_ns")


def scheduling_delays(trace: Trace, *, by: By[Who | Literal["reason"]] = None) -> pl.DataFrame:
    """How long threads that were ready to run waited for a CPU. Most time first.

    Args:
        by: What to give a row each, or None for one row.

    Example:
        >>> sysprof.analysis.scheduling_delays(trace, by="process")
    """
    view = view_of(trace)
    grouping = Grouping(view, by, ("reason", *WHO_WORDS))
    runnable = view.scan("thread_states").filter(pl.col("state") == "runnable")
    # Millions of delays have only thousands of lengths, so counting those keeps the memory from growing with the trace.
    alike = ["who_id", "duration_ns", *({"reason"} & set(grouping.keys))]
    counts = runnable.group_by(alike).agg(count=pl.len().cast(pl.Int64)).collect().sort("duration_ns")
    totals = grouping.totals(counts.lazy(), pl.col("count").sum().alias("delays"), *counted_latency())
    return grouping.ranked(totals, "total_ns")


def waits(view: View) -> pl.LazyFrame:
    """The keyed `thread_states` that count as off-CPU time."""
    return view.scan("thread_states").filter(pl.col("state").is_in(_WAITING))


def wait_totals(view: View) -> pl.DataFrame:
    """`waits`, `wait_ns`, `max_ns` and `max_start_ns` by every key that waits have: one pass for many questions."""

    def build() -> pl.DataFrame:
        pools = pooled_states(view).filter(pl.col("state").is_in(_WAITING))
        alike = pools.group_by("who_id", "state", "reason", "stack_id", "waker_key", "waker_tid")
        return alike.agg(
            waits=pl.col("intervals").sum(),
            wait_ns=pl.col("duration_ns").sum(),
            max_ns=pl.col("max_ns").max(),
            max_start_ns=pl.col("max_start_ns").max_by("max_ns"),
        ).collect()

    return recent(view, "wait_totals", None, build)


def state_totals(view: View, grouping: Grouping) -> pl.DataFrame:
    """The keys, STATE_COLUMNS, `wait_ns` and `runs`."""

    def by_identity() -> pl.DataFrame:
        intervals = pooled_states(view).group_by("who_id", "state")
        return intervals.agg(ns=pl.col("duration_ns").sum(), count=pl.col("intervals").sum()).collect()

    return grouping.totals(
        recent(view, "state_totals", None, by_identity).lazy(),
        *_time_in_states(),
        wait_ns=_ns_in(*_WAITING),
        runs=pl.when(pl.col("state") == "running").then("count").sum(),
    )


def _time_in_states() -> list[pl.Expr]:
    return [_ns_in(state).alias(f"{state}_ns") for state in STATES]


def _ns_in(*states: str) -> pl.Expr:
    return pl.when(pl.col("state").is_in(states)).then("ns").sum()
