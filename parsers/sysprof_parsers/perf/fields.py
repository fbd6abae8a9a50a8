"""Typed columns from many records of one format."""

from collections.abc import Iterable
from typing import Any, cast

import construct as c
import numpy as np
import polars as pl

from sysprof_parsers.columns.arrays import Array, Bytes, Int64s, starts_of
from sysprof_parsers.columns.ranges import binaries, joined, lists, numbers_at, texts
from sysprof_parsers.perf.layouts import offsets_in
from sysprof_parsers.perf.tracing_data import Field

WHOLE_RECORD = Field("raw", 0, 0, "bytes")


def fields_of(layout: c.Struct) -> tuple[Field, ...]:
    """The fields of a record's body, in the form that tracepoint formats have."""
    fields, parts = [], {part.name: part for part in layout.subcons}
    for name, offset in offsets_in(layout).items():
        part = cast("c.Renamed[Any, Any]", parts[name]).subcon
        if isinstance(part, c.FormatField):
            is_signed = part.fmtstr[1].islower()
            fields.append(Field(name, offset, part.length, "address" if name == "start" else "integer", is_signed))
        elif part is c.GreedyBytes:
            fields.append(Field(name, offset, 0, "text"))
        else:
            fields.append(Field(name, offset, part.sizeof(), "bytes"))
    return tuple(fields)


def decode_fields(data: Bytes, starts: Int64s, sizes: Int64s, fields: Iterable[Field], order: str) -> list[pl.Series]:
    """The fields of the records that lie at these places in `data`. A field that lies outside its record is null."""
    return [_column(data, starts, sizes, field, order).alias(field.name) for field in fields]


def decode_packed(data: Bytes, sizes: Array, fields: Iterable[Field], order: str) -> list[pl.Series]:
    """The same for records that lie end to end. Those of most formats have one size, and need no gathering."""
    size = int(sizes[0]) if len(sizes) and sizes.min() == sizes.max() else 0

    def column(field: Field) -> pl.Series:
        if field.kind == "integer" and field.offset + field.size <= size:
            dtype = _dtype(field.size, field.signed, order)
            return pl.Series(field.name, np.ndarray(len(sizes), dtype, data, field.offset, (size,)).astype(np.int64))
        return decode_fields(data, starts_of(sizes)[:-1], sizes.astype(np.int64), [field], order)[0]

    return [column(field) for field in fields]


def _column(data: Bytes, starts: Int64s, sizes: Int64s, field: Field, order: str) -> pl.Series:
    present = sizes >= field.offset + (field.size if field.located == "here" else 4)
    if field.kind in ("integer", "address"):
        values = _integers(data, starts[present] + field.offset, field.size, field.signed, order)
        column = pl.Series(values.view(np.uint64) if field.kind == "address" else values)
    else:
        offsets = np.full(len(sizes), field.offset)
        lengths = np.full(len(sizes), field.size) if field.size else sizes - field.offset
        if field.located != "here":
            where = numbers_at(data, starts[present] + field.offset, order + "u4")
            offsets[present] = (where & 0xFFFF) + (field.offset + 4 if field.located == "from_field" else 0)
            lengths[present] = where >> 16
            present &= offsets + lengths <= sizes
        column = _sequences(data, (starts + offsets)[present], lengths[present], field, order)
    if present.all():
        return column
    return column.gather(pl.Series(np.cumsum(present) - 1).set(pl.Series(~present), None))


def _integers(data: Bytes, positions: Array, size: int, signed: bool, order: str) -> Int64s:
    # An unsigned 64-bit value from 2^63 up wraps, as -1 does in the kernel's own fields.
    return numbers_at(data, positions, _dtype(size, signed, order)).astype(np.int64)


def _dtype(size: int, signed: bool, order: str) -> str:
    return f"{order}{'i' if signed else 'u'}{size}"


def _sequences(data: Bytes, begins: Int64s, lengths: Int64s, field: Field, order: str) -> pl.Series:
    if field.kind == "text":
        return texts(data, begins, lengths, 1, lambda raw: raw.decode(errors="replace"))
    if field.kind == "bytes":
        return binaries(data, begins, lengths)
    counts = lengths // field.element_size
    elements = joined(data, begins, counts * field.element_size).view(_dtype(field.element_size, field.signed, order))
    return lists(pl.Series(elements.astype(np.int64)), counts)
