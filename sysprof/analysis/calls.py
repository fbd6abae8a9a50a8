"""Counts and latencies of probed functions."""

from typing import Literal

import polars as pl

from sysprof.analysis.profile.labels import StackFunctions
from sysprof.analysis.query.groups import WHO_WORDS, By, Grouping, Who, latency
from sysprof.trace.trace import Trace, view_of


def call_summary(trace: Trace, *, by: By[Who | Literal["function", "caller"]] = "function") -> pl.DataFrame:
    """How often probed functions were called, by whom, and how long the calls took. Most calls first.

    Args:
        by: What makes a row: one word, several, or None for the total.

    Example:
        >>> sysprof.analysis.call_summary(trace, by=("function", "caller"))
    """
    view = view_of(trace)
    grouping, rows = Grouping(view, by, ("function", "caller", *WHO_WORDS)), view.scan("calls")
    if "caller" in grouping.words:
        caller = pl.col("stack_id").map_batches(StackFunctions(view.store).callers, pl.String, is_elementwise=True)
        rows = rows.with_columns(caller=caller)
    totals = grouping.totals(rows, pl.len().alias("calls"), *latency(), unfinished=pl.col("duration_ns").null_count())
    return grouping.ranked(totals, "calls")
