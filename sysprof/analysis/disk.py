"""Throughput, IOPS, queue depth and latency of disks."""

from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import polars as pl

from sysprof.analysis.events import was_recorded
from sysprof.analysis.query.buckets import Buckets
from sysprof.analysis.query.groups import WHO_WORDS, By, Grouping, Who, latency, ratio
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View

_OfARequest: TypeAlias = Literal["device", "op", "path", "content"]
_Word: TypeAlias = _OfARequest | Who
_WORDS = (*get_args(_OfARequest), *WHO_WORDS)
_COUNTS = ["requests", "reads", "writes", "read_bytes", "written_bytes"]


def disk_summary(trace: Trace, *, by: By[_Word | Literal["stack"]] = "device") -> pl.DataFrame:
    """Traffic and latency of disk requests. Most time first.

    Args:
        by: What to group by: one word, several, or None for a single row.

    Example:
        >>> sysprof.analysis.disk_summary(trace, by=("path", "content"))
    """
    view = view_of(trace)
    grouping = Grouping(view, by, (*_WORDS, "stack"))
    start, end = pl.col("start_ns"), pl.col("start_ns") + pl.col("duration_ns")
    begins_here = pl.lit(True) if view.from_ns is None else start >= view.from_ns
    rows = _in_flight(view).with_columns(
        duration_ns=pl.when(begins_here).then("duration_ns"),
        counted=begins_here,
        flight_ns=end.clip(view.start_ns, view.end_ns) - start.clip(view.start_ns, view.end_ns),
    )
    unfinished = (pl.col("counted") & pl.col("duration_ns").is_null()).sum()
    service_ns = pl.col("service_ns").filter("counted").quantile(0.5, "equiprobable").cast(pl.Int64, strict=False)
    figures = *traffic(pl.col("counted")), pl.col("flight_ns").sum(), *latency()
    totals = grouping.totals(rows, *figures, unfinished=unfinished, service_ns=service_ns)
    rates = _rates(pl.lit(view.covered_ns))
    rest = pl.exclude(*grouping.keys, *_COUNTS, "flight_ns")
    return grouping.ranked(totals.select(*grouping.keys, *_COUNTS, *rates, rest), "total_ns", "requests")


def disk_over_time(trace: Trace, *, by: By[_Word] = None, buckets: int = 100) -> pl.DataFrame:
    """Traffic in each part of the range.

    Args:
        by: What to group by: one word, several, or None for a single row.
        buckets: The number of equal parts.

    Example:
        >>> sysprof.analysis.disk_over_time(trace, by="op", buckets=20)
    """
    view = view_of(trace)
    grouping, parts = Grouping(view, by, _WORDS), Buckets(view, buckets)
    begun = grouping.keyed(view.scan("disk_io")).group_by(*grouping.keys, parts.of(pl.col("start_ns"))).agg(traffic())
    flight = parts.overlaps(grouping.keyed(_in_flight(view)), grouping.keys).rename({"ns": "flight_ns"})
    rows = begun.collect().join(flight, [*grouping.keys, "bucket"], "full", nulls_equal=True, coalesce=True)
    rows = parts.timeline(rows, grouping, was_recorded(view, "disk_io"))
    rows = rows.with_columns(pl.col(*_COUNTS, "flight_ns").fill_null(0))
    return grouping.named(rows.with_columns(_rates(pl.col("end_ns") - pl.col("start_ns"))).drop("flight_ns"))


def traffic(counted: pl.Expr | None = None) -> list[pl.Expr]:
    """The numbers and bytes of requests, or of those that are `counted`."""
    is_read, is_write = (
        pl.col("op") == op if counted is None else (pl.col("op") == op) & counted for op in ("read", "write")
    )
    size = pl.col("size_bytes")
    figures = [pl.len() if counted is None else counted.sum(), is_read.sum(), is_write.sum()]
    figures += [(size * is_read).sum(), (size * is_write).sum()]
    return [figure.cast(pl.Int64).alias(name) for figure, name in zip(figures, _COUNTS, strict=True)]


def _in_flight(view: View) -> pl.LazyFrame:
    """The requests that start in the range, and those that started earlier and reach into it."""
    rows = replace(view, from_ns=None).scan("disk_io")
    if view.from_ns is None:
        return rows
    start = pl.col("start_ns")
    return rows.filter((start >= view.from_ns) | (start + pl.col("duration_ns") > view.from_ns))


def _rates(width_ns: pl.Expr) -> list[pl.Expr]:
    return [
        ratio((pl.col("read_bytes") + pl.col("written_bytes")) * 1e9, width_ns).alias("bytes_per_s"),
        ratio(pl.col("requests") * 1e9, width_ns).alias("iops"),
        ratio(pl.col("flight_ns"), width_ns).alias("queue_depth"),
    ]
