"""Chunks of columns, kept in memory while they are few and in a temporary file after that."""

import tempfile
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from sysprof_parsers.columns.arrays import Array, Columns

MEMORY_BYTES = 256 << 20


@dataclass(frozen=True)
class _Spilled:
    position: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class Spool:
    """Append chunks, then read them back as often as needed. The columns of a chunk may differ in length."""

    def __init__(self, memory_bytes: int | None = None) -> None:
        self._room_bytes = MEMORY_BYTES if memory_bytes is None else memory_bytes
        self._chunks: list[dict[str, Array | _Spilled]] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, chunk: Columns) -> None:
        self._room_bytes -= sum(column.nbytes for column in chunk.values())
        keep = self._room_bytes >= 0
        self._chunks.append({name: column if keep else self._spill(column) for name, column in chunk.items()})

    def read(self, index: int, names: Collection[str] | None = None) -> Columns:
        chunk = self._chunks[index]
        return {name: self._load(column) for name, column in chunk.items() if names is None or name in names}

    def take(self, index: int) -> Columns:
        """Read a chunk for the last time."""
        chunk, self._chunks[index] = self.read(index), {}
        return chunk

    def column(self, name: str) -> Iterator[Array]:
        return (self._load(chunk[name]) for chunk in self._chunks)

    def clear(self) -> None:
        self._chunks.clear()
        if self._file:
            self._file.close()
            self._file = None

    def __len__(self) -> int:
        return len(self._chunks)

    def __iter__(self) -> Iterator[Columns]:
        return (self.read(index) for index in range(len(self)))

    def __del__(self) -> None:
        self.clear()

    def _spill(self, column: Array) -> _Spilled:
        with self._lock:
            self._file = self._file or tempfile.TemporaryFile(prefix="sysprof-")  # noqa: SIM115
            position = self._file.seek(0, 2)
            self._file.write(np.ascontiguousarray(column).reshape(-1).view(np.uint8).data)
        return _Spilled(position, column.dtype, column.shape)

    def _load(self, column: Array | _Spilled) -> Array:
        if not isinstance(column, _Spilled):
            return column
        values = np.empty(column.shape, column.dtype)
        with self._lock:
            assert self._file
            self._file.seek(column.position)
            self._file.readinto(values.reshape(-1).view(np.uint8).data)  # type: ignore[attr-defined]
        return values
