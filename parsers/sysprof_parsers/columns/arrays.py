"""Names for the array types that cross module borders."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Bytes: TypeAlias = NDArray[np.uint8]
Bools: TypeAlias = NDArray[np.bool_]
Int32s: TypeAlias = NDArray[np.int32]
Int64s: TypeAlias = NDArray[np.int64]
UInt64s: TypeAlias = NDArray[np.uint64]
Columns: TypeAlias = dict[str, Array]


def with_room(values: Array, rows: int) -> Array:
    """`values`, or a zero-padded copy that has at least `rows` rows. Growth by a factor keeps the work linear."""
    if rows <= len(values):
        return values
    # The zeros take no memory until they are touched, so a large step is cheaper than more copies.
    grown = np.zeros((max(rows, (4 if values.nbytes < 1 << 26 else 2) * len(values)), *values.shape[1:]), values.dtype)
    grown[: len(values)] = values
    return grown


def starts_of(lengths: Array) -> Int64s:
    """Where each of these runs starts when they are laid end to end, and then where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def positions_of(begins: Array, lengths: Array) -> Int64s:
    """The ranges `begins[i] : begins[i] + lengths[i]`, laid end to end."""
    starts = starts_of(lengths)
    positions: Int64s = np.arange(starts[-1]) + np.repeat(begins - starts[:-1], lengths)
    return positions


def plain(values: Array, dtype: DTypeLike) -> Array:
    """Contiguous, writable and of this type, so that a compiled function needs only one version."""
    return np.require(values, dtype, ["C", "A", "W"])


def groups(keys: Array) -> list[tuple[int, Int64s]]:
    """Each number that occurs, with the places that hold it. The numbers fit in 16 bits."""
    if len(keys) and keys.min() == keys.max():
        return [(int(keys[0]), np.arange(len(keys)))]
    order = np.argsort(keys.astype(np.uint16), kind="stable")
    counts = np.bincount(keys)
    present = np.flatnonzero(counts)
    return list(zip(present.tolist(), np.split(order, np.cumsum(counts[present])), strict=False))
