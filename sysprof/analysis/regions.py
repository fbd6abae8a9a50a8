"""Counts and durations of named stretches of time."""

from typing import Literal, TypeAlias, get_args

import polars as pl

from sysprof.analysis.query.arguments import check_choice
from sysprof.analysis.query.groups import WHO_WORDS, By, Grouping, Who, latency
from sysprof.trace.trace import Trace, view_of

_Kind: TypeAlias = Literal["gc", "jit", "activity", "mark", "log"]


def region_summary(
    trace: Trace, *, by: By[Who | Literal["kind", "name", "detail"]] = ("kind", "name"), kind: _Kind | None = None
) -> pl.DataFrame:
    """How often each region occurred and how long it took. Most time first.

    Args:
        by: What makes a row: one word, several, or None for the total.
        kind: Only the regions of this kind.

    Example:
        >>> sysprof.analysis.region_summary(trace, by="name", kind="activity")
    """
    view = view_of(trace)
    grouping, rows = Grouping(view, by, ("kind", "name", "detail", *WHO_WORDS)), view.scan("regions")
    if kind is not None:
        check_choice("kind", kind, get_args(_Kind))
        rows = rows.filter(kind=kind)
    totals = grouping.totals(rows, pl.len().alias("count"), *latency(), unfinished=pl.col("duration_ns").null_count())
    return grouping.ranked(totals, "total_ns", "count")
