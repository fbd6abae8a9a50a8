"""Counts and latencies of probed functions."""

import polars as pl

from sysprof.analysis.grouping import WHO_WORDS, By, Grouping, latency
from sysprof.analysis.labels import frame_names
from sysprof.trace.store import Store
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import looked_up


def call_summary(trace: Trace, *, by: By = "function") -> pl.DataFrame:
    """How often probed functions were called, by whom, and how long the calls took. Most calls first."""
    view = view_of(trace)
    grouping, rows = Grouping(view, by, ("function", "caller", *WHO_WORDS)), view.scan("calls")
    if "caller" in grouping.words:
        rows = rows.with_columns(looked_up(view.store.cached("callers", lambda: _callers(view.store)), "stack_id"))
    totals = grouping.totals(rows, pl.len().alias("calls"), *latency(), unfinished=pl.col("duration_ns").null_count())
    return grouping.ranked(totals, "calls")


def _callers(store: Store) -> pl.Series:
    """For each stack_id, the function above the leaf."""
    nodes = store.frame("nodes")
    frame_ids = nodes["frame_id"].gather(nodes["parent"].set(nodes["parent"] < 0, None))
    return frame_names(store)["function"].gather(frame_ids).alias("caller")
