"""Makes a column small enough that writing it to a file costs little, in less time than the writing would take.

The numbers of a chunk lie close together, so their distances from the least need few bytes, and often none. Raw
records repeat themselves, which zstd's quickest setting finds.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import zstandard

from sysprof_parsers.columns.arrays import Array, Bytes

_QUICKEST_LEVEL = -5


@dataclass(frozen=True)
class Packing:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    least: Any = None
    """For numbers."""
    distance_dtype: np.dtype[Any] | None = None
    """None where they are all the same."""

    def unpacked(self, content: Bytes) -> Array:
        if self.least is None:
            values = np.empty(self.shape, self.dtype)
            with zstandard.ZstdDecompressor().stream_reader(content.data) as reader:
                reader.readinto(values.reshape(-1).view(np.uint8).data)
            return values
        if self.distance_dtype is None:
            return np.full(self.shape, self.least, self.dtype)
        values = content.view(self.distance_dtype).astype(self.dtype, copy=False).reshape(self.shape)
        if self.least:
            values += self.least
        return values


def packed(column: Array) -> tuple[Packing, bytes | memoryview]:
    values = np.ascontiguousarray(column).reshape(-1)
    if values.dtype == np.uint8 or values.dtype.kind not in "iu" or not len(values):
        return Packing(column.dtype, column.shape), zstandard.compress(values.view(np.uint8).data, _QUICKEST_LEVEL)
    least = values.min()
    if not (spread := int(values.max()) - int(least)):
        return Packing(column.dtype, column.shape, least), b""
    narrow = np.min_scalar_type(spread)
    if narrow.itemsize == values.itemsize:
        return Packing(column.dtype, column.shape, 0, column.dtype), values.view(np.uint8).data
    distances = np.subtract(values, least, out=np.empty(len(values), narrow), casting="unsafe")
    return Packing(column.dtype, column.shape, least, narrow), distances.view(np.uint8).data
