"""Chunks of columns, kept in memory while they are few and in a temporary file after that."""

import os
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
    size_bytes: int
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
        size_bytes = sum(column.nbytes for column in chunk.values())
        keep = size_bytes <= self._room_bytes
        self._room_bytes -= size_bytes if keep else 0
        self._chunks.append({name: column if keep else self._spill(column) for name, column in chunk.items()})

    def update(self, index: int, columns: Columns) -> None:
        """Replace these columns of a chunk, or add them. They stay in memory unless the chunk is in the file."""
        chunk = self._chunks[index]
        if any(isinstance(column, _Spilled) for column in chunk.values()):
            chunk |= {name: self._spill(column, chunk.get(name)) for name, column in columns.items()}
        else:
            chunk |= columns

    @property
    def has_spilled(self) -> bool:
        return self._file is not None

    def read(self, index: int, names: Collection[str] | None = None) -> Columns:
        chunk = self._chunks[index]
        return {name: self._load(column) for name, column in chunk.items() if names is None or name in names}

    def take(self, index: int) -> Columns:
        """Read a chunk for the last time."""
        self._room_bytes += sum(kept.nbytes for kept in self._chunks[index].values() if isinstance(kept, np.ndarray))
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

    def _spill(self, column: Array, replaced: "Array | _Spilled | None" = None) -> _Spilled:
        with self._lock:
            self._file = self._file or tempfile.TemporaryFile(prefix="sysprof-")  # noqa: SIM115
            if isinstance(replaced, _Spilled) and column.nbytes <= replaced.size_bytes:
                position = self._file.seek(replaced.position)
            else:
                position = self._file.seek(0, os.SEEK_END)
            self._file.write(np.ascontiguousarray(column).reshape(-1).view(np.uint8).data)
        return _Spilled(position, column.nbytes, column.dtype, column.shape)

    def _load(self, column: Array | _Spilled) -> Array:
        if not isinstance(column, _Spilled):
            return column
        values = np.empty(column.shape, column.dtype)
        with self._lock:
            assert self._file
            self._file.seek(column.position)
            self._file.readinto(values.reshape(-1).view(np.uint8).data)  # type: ignore[attr-defined]
        return values
