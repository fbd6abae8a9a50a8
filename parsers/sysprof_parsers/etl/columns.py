"""Reads many records of one layout into typed columns: a field at a time, for all records at once."""

from collections import ChainMap
from collections.abc import Callable, Collection
from typing import Any

import construct as c
import numpy as np
import polars as pl

from sysprof_parsers.columns import ranges
from sysprof_parsers.columns.arrays import Array, Bools, Bytes, Int64s, positions_of, starts_of
from sysprof_parsers.etl.values import FORMS, Count, Extent, Layout, Number, Repeat, Run, fixed_size, narrow_text

UNIX_EPOCH_FILETIME = 116_444_736_000_000_000
TIME = pl.Datetime("us", "UTC")
_YEAR_10000_FILETIME = 2_650_467_744_000_000_000
_MOST_BYTES = 1 << 16  # of a record

# A field that has been passed. Calling it makes the column, so a field that nobody wants costs little.
Column = Callable[[], pl.Series]


def read_columns(
    layout: c.Struct, data: Bytes, begins: Array, sizes: Array, names: Collection[str] | None = None
) -> list[pl.Series]:
    """The fields, or only those of these names. A field that its record does not hold is null, as are all after it."""
    cursors = _Cursors(data, begins.astype(np.int64), begins.astype(np.int64) + sizes, ChainMap())
    fields = list(layout.subcons)
    while names is not None and fields and fields[-1].name not in names:
        fields.pop()
    return [column().alias(name) for name, column in cursors.members(fields) if names is None or name in names]


class _Cursors:
    """A place in each record. One that has run past its record's end stays past it."""

    def __init__(self, data: Bytes, at: Int64s, ends: Int64s, numbers: ChainMap[str, Callable[[], Array]]) -> None:
        self._data, self._at, self._ends, self._numbers = data, at, ends, numbers

    def members(self, fields: list[Any]) -> list[tuple[str, Column]]:
        columns = []
        for field in fields:
            if field.name:
                columns.append((field.name, self._field(field.subcon, field.name)))
            else:
                self._advance(field.sizeof())
        return columns

    def _field(self, field: Layout, name: str = "") -> Column:
        if isinstance(field, Number):
            begins, present = self._advance(field.length)
            self._numbers = self._numbers.new_child({name: lambda: self._number_at(field, begins, present)})
            return lambda: _with_nulls(_number_column(self._number_at(field, begins, present), field), present)
        if isinstance(field, Run):
            begins, lengths = self._extent(field)
            present = self._at <= self._ends
            return lambda: _spread(_run_column(field, self._data, begins[present], lengths[present]), present)
        if isinstance(field, Repeat):
            return self._repeat(field)
        assert isinstance(field, c.Struct)
        present, outer = self._at < self._ends, self._numbers
        members, self._numbers = self.members(field.subcons), outer
        return lambda: _with_nulls(
            pl.DataFrame([column().alias(name) for name, column in members]).to_struct(), present
        )

    def _advance(self, size_bytes: int | Array) -> tuple[Int64s, Bools]:
        begins, self._at = self._at, self._at + size_bytes
        return begins, self._at <= self._ends

    def _number_at(self, field: Number, positions: Int64s, present: Bools) -> Array:
        """0 where the record has ended."""
        order, code = field.fmtstr[0], field.fmtstr[1]
        dtype = f"{order}{'f' if code in 'fd' else 'i' if code.islower() else 'u'}{field.length}"
        values = np.zeros(len(positions), np.float64 if code in "fd" else np.int64)
        where = slice(None) if present.all() else present
        with np.errstate(invalid="ignore"):  # widening a signalling NaN warns
            values[where] = ranges.numbers_at(self._data, positions[where], dtype)
        return values

    def _take(self, code: str) -> Array:
        field = Number(code)
        return self._number_at(field, *self._advance(field.length))

    def _count(self, count: Count) -> Int64s:
        if count is Extent.PREFIX:
            return self._take("H")
        if isinstance(count, int):
            return np.full(len(self._at), count)
        stated = self._numbers[str(count)]()
        return np.where((stated < 0) | (stated > _MOST_BYTES), _MOST_BYTES, stated)

    def _extent(self, field: Run) -> tuple[Int64s, Int64s]:
        begins, left = self._at, np.maximum(self._ends - self._at, 0)
        if field.count is Extent.NUL:
            lengths = ranges.text_lengths(self._data, begins, left, field.unit_bytes)
            # The last text of a record may lack its NUL.
            self._advance(np.maximum(np.minimum(lengths + field.unit_bytes, left), field.unit_bytes))
            return begins, lengths
        if field.count is Extent.REST:
            lengths = left
        elif field.count in (Extent.SID, Extent.TOKEN_SID):
            has_sid = np.ones(len(begins), np.bool_)
            if field.count is Extent.TOKEN_SID:
                has_sid = self._take("L") != 0
                self._advance(np.where(has_sid, 2 * field.unit_bytes - 4, 0))
            parts = self._number_at(Number("B"), self._at + 1, self._at + 1 < self._ends)
            lengths = np.where(has_sid, 8 + 4 * parts, 0)
        else:
            lengths = self._count(field.count) * (1 if field.count is Extent.PREFIX else field.unit_bytes)
        return self._advance(lengths)[0], lengths

    def _repeat(self, field: Repeat) -> Column:
        size_bytes = fixed_size(field.element)
        is_rest = field.count is Extent.REST
        counts = np.maximum(self._ends - self._at, 0) // (size_bytes or 1) if is_rest else self._count(field.count)
        if size_bytes:
            firsts, present = self._advance(counts * size_bytes)
            counts = counts * present
            begins = np.repeat(firsts, counts) + positions_of(np.zeros_like(counts), counts) * size_bytes
        else:
            begins, counts = self._find_elements(field.element, counts)
            present = self._at <= self._ends

        here = _Cursors(self._data, self._at, self._ends, self._numbers)

        def column() -> pl.Series:
            elements = here._within(np.repeat(np.arange(len(counts)), counts), begins)._field(field.element)()
            return _with_nulls(ranges.lists(elements, counts), present)

        return column

    def _find_elements(self, element: Layout, counts: Int64s) -> tuple[Int64s, Int64s]:
        """Step over elements of varying size. One of no size ends its record, so the record's size bounds the work."""
        self._at = self._at.copy()
        rows, steps = np.flatnonzero(counts), list[tuple[Int64s, Int64s]]()
        while len(rows):
            begins = self._at[rows]
            inner = self._within(rows, begins)
            inner._field(element)
            self._at[rows] = np.where(inner._at > begins, inner._at, self._ends[rows] + 1)
            steps.append((rows, begins))
            rows = rows[(counts[rows] > len(steps)) & (self._at[rows] <= self._ends[rows])]
        present = self._at <= self._ends
        starts = starts_of(counts * present)
        found = np.zeros(starts[-1], np.int64)
        for index, (rows, begins) in enumerate(steps):
            found[starts[rows[present[rows]]] + index] = begins[present[rows]]
        return found, counts * present

    def _within(self, rows: Array, at: Int64s) -> "_Cursors":
        return _Cursors(self._data, at, self._ends[rows], ChainMap(_OuterNumbers(self._numbers, rows)))


class _OuterNumbers(dict[str, Callable[[], Array]]):
    """The numbers around a list, for each of its elements."""

    def __init__(self, outer: ChainMap[str, Callable[[], Array]], rows: Array) -> None:
        self._outer, self._rows = outer, rows

    def __missing__(self, name: str) -> Callable[[], Array]:
        return lambda: self._outer[name]()[self._rows]


def _number_column(values: Array, field: Number) -> pl.Series:
    if field.meaning == "filetime":
        is_time = (values > 0) & (values < _YEAR_10000_FILETIME)
        return _with_nulls(pl.Series((values - UNIX_EPOCH_FILETIME) // 10), is_time).cast(TIME)
    if field.meaning == "address":
        return pl.Series(values.view(np.uint64))
    # Any other unsigned value from 2^63 up wraps, since integers are Int64.
    return pl.Series(values != 0 if field.meaning == "flag" else values)


def _run_column(field: Run, data: Bytes, begins: Int64s, lengths: Int64s) -> pl.Series:
    if field.form in ("wide", "narrow"):
        return ranges.texts(data, begins, lengths, field.unit_bytes, narrow_text)
    raw = ranges.binaries(data, begins, lengths)
    if field.form == "bytes":
        return raw
    distinct = raw.unique().sort()
    values = pl.Series(map(FORMS[field.form][0], distinct), dtype=TIME if field.form == "system_time" else pl.String)
    return values.gather(raw.rank("dense") - 1)


def _with_nulls(column: pl.Series, present: Bools) -> pl.Series:
    return column if present.all() else _spread(column.filter(present), present)


def _spread(column: pl.Series, present: Bools) -> pl.Series:
    """`column` has the values of the present rows alone."""
    return column if present.all() else column.gather(pl.Series(np.cumsum(present) - 1).set(pl.Series(~present), None))
