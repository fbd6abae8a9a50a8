"""Numbers, texts and bytes at many places of one array."""

from collections.abc import Callable

import numpy as np
import polars as pl

from sysprof_parsers.binary.reads import copy, prefetch
from sysprof_parsers.columns.arrays import Array, Bytes, Int64s, starts_of
from sysprof_parsers.machine_code.decorators import compiled

_ROWS_AHEAD = 12


def numbers_at(data: Bytes, positions: Array, dtype: str) -> Array:
    """The numbers that begin at these bytes, aligned or not, in this machine's byte order."""
    overlapping: Array = np.ndarray(max(len(data) + 1 - int(dtype[2:]), 0), dtype, data, 0, 1)
    return overlapping[positions].astype(dtype[1:], copy=False)


NumberReader = Callable[[int, str], Array]
"""From an offset and a type, that number of each record."""


def number_reader(data: Bytes, sizes: Array) -> NumberReader:
    """For records that lie end to end, of which there is one at least."""
    if sizes.min() == sizes.max():
        return lambda offset, dtype: np.ndarray(len(sizes), dtype, data, offset, int(sizes[0])).copy()
    starts = starts_of(sizes)[:-1]
    return lambda offset, dtype: numbers_at(data[offset:], starts, dtype)


def joined(data: Bytes, begins: Array, lengths: Array, gap_bytes: int = 0) -> Bytes:
    """These ranges end to end, each followed by `gap_bytes` zeros."""
    target = (np.zeros if gap_bytes else np.empty)(int(lengths.sum()) + gap_bytes * len(lengths), np.uint8)
    _copy(data, begins.astype(np.int64), lengths.astype(np.int64), gap_bytes, target)
    return target


def text_lengths(data: Bytes, begins: Int64s, lengths: Int64s, unit_bytes: int) -> Int64s:
    """The bytes of each range's whole units before its first NUL."""
    found = lengths.astype(np.int64)
    _cut_at_nul(data, begins.astype(np.int64), found, unit_bytes)
    return found


def texts(data: Bytes, begins: Int64s, lengths: Int64s, unit_bytes: int, decode: Callable[[bytes], str]) -> pl.Series:
    """UTF-16 or 8-bit text. Each ends with its range, or at a NUL. `decode` reads 8-bit text that is not UTF-8."""
    raw = joined(data, begins, text_lengths(data, begins, lengths, unit_bytes), unit_bytes).tobytes()
    try:
        whole = raw.decode("utf-16-le", "replace") if unit_bytes == 2 else raw.decode()
    except UnicodeDecodeError:
        return pl.Series([decode(text) for text in raw.split(b"\0")[:-1]], dtype=pl.String)
    return pl.Series([whole]).str.split("\0").explode()[:-1]


def binaries(data: Bytes, begins: Int64s, lengths: Int64s) -> pl.Series:
    whole = pl.lit(pl.Series([joined(data, begins, lengths).tobytes()])).first()
    return _cut(whole.bin.slice(pl.col("start"), pl.col("length")), lengths, pl.Binary())


def lists(elements: pl.Series, counts: Int64s) -> pl.Series:
    return _cut(pl.lit(elements.implode()).first().list.slice("start", "length"), counts, pl.List(elements.dtype))


def _cut(slices: pl.Expr, lengths: Int64s, dtype: pl.DataType) -> pl.Series:
    if not len(lengths):
        return pl.Series(dtype=dtype)
    extents = pl.LazyFrame({"start": starts_of(lengths)[:-1], "length": lengths})
    return extents.select(slices).collect(engine="in-memory").to_series()


@compiled
def _copy(data: Bytes, begins: Int64s, lengths: Int64s, gap_bytes: int, target: Bytes) -> None:
    used = 0
    for row in range(len(begins)):
        prefetch(data, begins[min(row + _ROWS_AHEAD, len(begins) - 1)])
        copy(target, used, data, begins[row], lengths[row])
        used += lengths[row] + gap_bytes


@compiled
def _cut_at_nul(data: Bytes, begins: Int64s, lengths: Int64s, unit_bytes: int) -> None:
    for row in range(len(begins)):
        at, last = begins[row], begins[row] + lengths[row] - unit_bytes
        while at <= last and data[at] | data[at + unit_bytes - 1]:
            at += unit_bytes
        lengths[row] = at - begins[row]
