"""Regions as lanes over time."""

from dataclasses import replace

import polars as pl

from sysprof.analysis.query.buckets import Buckets
from sysprof.trace.trace import Trace, view_of

_DESCRIPTION = ("kind", "name", "detail", "who_id", "start_ns", "duration_ns")


def region_cells(trace: Trace, *, buckets: int) -> pl.DataFrame:
    """For each `lane` and `bucket`: how many `regions` touch it, and the longest of them, uncut.

    The fullest lane comes first. Activities have a lane for each name. The other kinds have countless names, so
    each has one lane. A region that never ended reaches to the end of the range.
    """
    view = view_of(trace)
    parts, start = Buckets(view, buckets), pl.col("start_ns")
    length = pl.col("duration_ns").fill_null(view.store.info.duration_ns - start)
    last_ns = start + (length - 1).clip(lower_bound=0)
    lane = pl.when(pl.col("kind") == "activity").then("name").otherwise("kind").fill_null("unnamed")
    touching = replace(view, from_ns=None).scan("regions").filter(last_ns >= view.start_ns)
    longest = pl.col(*_DESCRIPTION, "length_ns").get(pl.col("length_ns").arg_max())
    # Regions that begin and end in the same two buckets are pooled first, so only a few rows are spread out.
    pooled = (
        touching.with_columns(length_ns=length)
        .group_by(lane=lane, first=parts.of(start), last=parts.of(last_ns), maintain_order=True)
        .agg(longest, regions=pl.len().cast(pl.Int64))
    )
    cells = (
        pooled.with_columns(bucket=pl.int_ranges("first", pl.col("last") + 1))
        .explode("bucket")
        .group_by("lane", "bucket")
        .agg(longest, pl.col("regions").sum())
        .sort(-pl.len().cast(pl.Int64).over("lane"), "lane", "bucket")
    )
    return cells.with_columns(view.who("pid", "process")).drop("who_id", "length_ns").collect()
