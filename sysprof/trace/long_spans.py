"""Finds the spans that reach a moment without reading all that began before it.

A table on the disk can skip rows by their start, but not by their end. So the few long spans are kept apart, and of
the others only those are read that began just before the moment.
"""

import polars as pl

from sysprof.trace.store import Store

_LONG_NS = 500_000_000
"""Saved traces hold the spans that are longer than this, so it may grow but never shrink."""


def reaching(store: Store, table: str, time_ns: int | None) -> pl.LazyFrame:
    """A table of spans in its order, without most of those that end before `time_ns`."""
    rows = store.scan(table)
    if time_ns is None or time_ns <= _LONG_NS:
        return rows
    is_near = pl.col("start_ns") >= time_ns - _LONG_NS
    return pl.concat([keep_long_spans(store, table, rows).lazy().filter(~is_near), rows.filter(is_near)])


def long_spans(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.filter(pl.col("duration_ns") > _LONG_NS)


def keep_long_spans(store: Store, table: str, rows: pl.LazyFrame) -> pl.DataFrame:
    """The table's long spans. The first call takes them from `rows`, which must have them all."""
    return store.cached(("long_spans", table), lambda: long_spans(rows).collect())
