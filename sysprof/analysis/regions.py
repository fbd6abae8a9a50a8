"""Counts and durations of named stretches of time."""

import polars as pl

from sysprof.analysis.query.arguments import check_choice
from sysprof.analysis.query.groups import WHO_WORDS, By, Grouping, latency
from sysprof.trace.trace import Trace, view_of

_KINDS = ("gc", "jit", "activity", "mark", "log")


def region_summary(trace: Trace, *, by: By = ("kind", "name"), kind: str | None = None) -> pl.DataFrame:
    """How often each region occurred and how long it took, for all kinds or for one. Most time first."""
    view = view_of(trace)
    grouping, rows = Grouping(view, by, ("kind", "name", "detail", *WHO_WORDS)), view.scan("regions")
    if kind is not None:
        check_choice("kind", kind, _KINDS)
        rows = rows.filter(kind=kind)
    totals = grouping.totals(rows, pl.len().alias("count"), *latency(), unfinished=pl.col("duration_ns").null_count())
    return grouping.ranked(totals, "total_ns", "count")
