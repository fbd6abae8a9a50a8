"""Bounds-checked access to memory, for compiled loops. Reads are little-endian, at any alignment, and give int64."""

from typing import SupportsInt

import numpy as np

from sysprof_parsers.columns.arrays import Array, Bytes
from sysprof_parsers.machine_code.decorators import helper
from sysprof_parsers.machine_code.primitives import load16, load32, load64, move
from sysprof_parsers.machine_code.primitives import prefetch as prefetch


@helper
def u16(data: Bytes, offset: int) -> int:
    if offset < 0 or offset > len(data) - 2:
        raise IndexError("read outside the buffer")
    return load16(data, offset)


@helper
def u32(data: Bytes, offset: int) -> int:
    if offset < 0 or offset > len(data) - 4:
        raise IndexError("read outside the buffer")
    return load32(data, offset)


@helper
def i64(data: Bytes, offset: int) -> int:
    """Signed, because numba turns a mix of signed and unsigned 64-bit integers into a float."""
    if offset < 0 or offset > len(data) - 8:
        raise IndexError("read outside the buffer")
    return load64(data, offset)


@helper
def copy(target: Array, at: int, source: Array, begin: int, count: int) -> None:
    """`target[at : at + count] = source[begin : begin + count]`, which numba does only with its runtime."""
    if min(at, begin, count) < 0 or count > len(target) - at or count > len(source) - begin:
        raise IndexError("copy outside the buffer")
    move(target, at, source, begin, count)


@helper
def wide(number: SupportsInt) -> int:
    """As an int64, because numba compiles a helper again for each narrower type and each literal that it is given."""
    return int(np.int64(number))
