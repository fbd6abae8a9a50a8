"""Finds the spans that reach a moment without reading all that began before it.

A table on the disk can skip rows by their start, but not by their end. So the few long spans are kept apart, and of
the others only those are read that began just before the moment.
"""

from functools import cache

import polars as pl

from sysprof.trace.store import ByRange

_LONG_NS = 500_000_000
"""Saved traces hold the spans that are longer than this, so it may grow but never shrink."""


def long_spans(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.filter(pl.col("duration_ns") > _LONG_NS)


def by_range(rows: pl.LazyFrame, with_the_long: pl.LazyFrame) -> ByRange:
    """`with_the_long` holds at least the long spans of `rows`, in their order. It is read at most once."""
    long = cache(lambda: long_spans(with_the_long).collect())

    def reaching(from_ns: int | None, _to_ns: int | None) -> pl.LazyFrame:
        if from_ns is None or from_ns <= _LONG_NS:
            return rows
        is_near = pl.col("start_ns") >= from_ns - _LONG_NS
        return pl.concat([long().lazy().filter(~is_near), rows.filter(is_near)])

    return reaching
