"""The slowest rows of any table of spans, and how its latencies spread over time."""

from typing import Literal, TypeAlias

import polars as pl

from sysprof.analysis.query.arguments import check_choice, check_parts
from sysprof.analysis.query.buckets import Buckets
from sysprof.analysis.query.owners import thread_names
from sysprof.analysis.waits import waits
from sysprof.trace.schema import PUBLIC, conform
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View

_Of: TypeAlias = Literal["disk_io", "file_io", "calls", "page_faults", "off_cpu"]
_TABLES = {
    "disk_io": "disk_io", "file_io": "file_io", "calls": "calls", "page_faults": "page_faults",
    "off_cpu": "thread_states",
}  # fmt: skip


def slowest(trace: Trace, *, of: _Of = "disk_io", count: int = 100) -> pl.DataFrame:
    """The longest requests, file operations, calls, faults or waits, with the columns of their table.

    Args:
        of: The table whose rows count. `off_cpu` stands for the waits in `thread_states`.
        count: The number of rows.

    Example:
        >>> sysprof.analysis.slowest(trace, of="off_cpu", count=5)
    """
    view = view_of(trace)
    rows, start = _timed(view, of)
    check_parts("count", count)
    longest = rows.top_k(count, by="duration_ns").collect().sort("duration_ns", start, descending=[True, False])
    table = conform(longest.lazy().with_columns(view.who()), PUBLIC[_TABLES[of]]).collect()
    if of != "off_cpu":
        return table
    wakers = thread_names(view.store).select(waker_key="thread_key", waker="thread")
    return table.join(wakers, on="waker_key", how="left", maintain_order="left")


def latency_heat_map(trace: Trace, *, of: _Of = "disk_io", buckets: int = 100, bands: int = 10) -> pl.DataFrame:
    """Counts by when a row began and how long it took. The bands are logarithmic, and span the range's latencies.

    Args:
        of: The table whose rows count. `off_cpu` stands for the waits in `thread_states`.
        buckets: The number of equal parts of the range.
        bands: The number of bands of latency.

    Example:
        >>> sysprof.analysis.latency_heat_map(trace, buckets=20, bands=5)
    """
    view = view_of(trace)
    (rows, start), parts = _timed(view, of), Buckets(view, buckets)
    check_parts("bands", bands)
    duration = pl.col("duration_ns")
    least_ns, most_ns = rows.select(least=duration.min(), most=duration.max()).collect().row(0)
    edges = pl.Series(_band_edges(least_ns or 0, most_ns or 0, bands), dtype=pl.Int64)
    band = duration.map_batches(
        lambda ns: edges[1:].search_sorted(ns, "right").cast(pl.Int64), pl.Int64, is_elementwise=True
    )
    counts = rows.group_by(parts.of(pl.col(start)), band=band).agg(count=pl.len().cast(pl.Int64)).collect()
    scale = pl.DataFrame({"band": range(bands), "low_ns": edges[:-1], "high_ns": edges[1:]})
    cells = parts.table.join(scale, how="cross").join(counts, on=["bucket", "band"], how="left")
    cells = cells.with_columns(pl.col("count").fill_null(0)).sort("bucket", "band")
    return cells if most_ns is not None else cells.clear()


def _timed(view: View, of: str) -> tuple[pl.LazyFrame, str]:
    """The keyed rows that have a duration, and the column that says when they began."""
    check_choice("of", of, _TABLES)
    rows = waits(view) if of == "off_cpu" else view.scan(of)
    return rows.drop_nulls("duration_ns"), "time_ns" if of == "page_faults" else "start_ns"


def _band_edges(least_ns: int, most_ns: int, bands: int) -> list[int]:
    """Rising edges, of which the last lies above `most_ns`. Latencies that hardly differ stay in the lowest bands."""
    low_ns = max(least_ns, 1)
    growth = (max(most_ns + 1, 2 * low_ns) / low_ns) ** (1 / bands)
    edges = [least_ns]
    for band in range(1, bands + 1):
        edges.append(max(round(low_ns * growth**band), edges[-1] + 1))
    edges[-1] = max(edges[-1], most_ns + 1)
    return [min(edge, 2**63 - 1) for edge in edges]
