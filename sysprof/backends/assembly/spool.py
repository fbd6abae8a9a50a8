"""Chunks of columns, kept in memory while they are few and in a temporary file after that."""

import errno
import os
import tempfile
import threading
import weakref
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

import numpy as np

from sysprof.backends.assembly.packing import Packing, packed
from sysprof.errors import Error
from sysprof_parsers.columns.arrays import Array, Columns

MEMORY_BYTES = 256 << 20

# A chunk of this size takes long enough to write for the caller to do something else meanwhile.
_WRITE_BEHIND_BYTES = 1 << 20


@dataclass(frozen=True)
class _Place:
    position: int
    size_bytes: int
    packing: Packing


class _File:
    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(prefix="sysprof-"), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)

    def write(self, columns: Columns, places: dict[str, _Place]) -> dict[str, _Place]:
        """`places`, with those of these columns. Each takes the place of the one that it replaces, if it fits."""
        places = dict(places)
        for name, column in columns.items():
            packing, content = packed(column)
            with self._lock, _naming_a_full_folder():
                fits = name in places and len(content) <= places[name].size_bytes
                position = self._file.seek(places[name].position) if fits else self._file.seek(0, os.SEEK_END)
                self._file.write(content)
                self._file.flush()
            places[name] = _Place(position, len(content), packing)
        return places

    def read(self, place: _Place) -> Array:
        content = np.empty(place.size_bytes, np.uint8)
        with self._lock:
            self._file.seek(place.position)
            self._file.readinto(content.data)
        return place.packing.unpacked(content)


class Spool:
    """Append chunks, then read them back as often as needed. The columns of a chunk may differ in length.

    One thread at a time may write, and must not change a column that it has handed over. Any may read.
    """

    def __init__(self, memory_bytes: int | None = None) -> None:
        self._room_bytes = MEMORY_BYTES if memory_bytes is None else memory_bytes
        self._chunks: list[Columns | Future[dict[str, _Place]]] = []
        self._file: _File | None = None
        self._last_write: Future[dict[str, _Place]] | None = None

    @property
    def has_spilled(self) -> bool:
        return self._file is not None

    def append(self, chunk: Columns) -> None:
        if _size_bytes(chunk) <= self._room_bytes:
            self._room_bytes -= _size_bytes(chunk)
            self._chunks.append(dict(chunk))
        else:
            self._chunks.append(self._spill(chunk, {}))

    def update(self, index: int, columns: Columns) -> None:
        """Replace these columns of a chunk, or add them. They stay in memory unless the chunk is in the file."""
        chunk = self._chunks[index]
        self._chunks[index] = self._spill(columns, chunk.result()) if isinstance(chunk, Future) else chunk | columns

    def read(self, index: int, names: Collection[str] | None = None) -> Columns:
        if not isinstance(chunk := self._chunks[index], Future):
            return {name: column for name, column in chunk.items() if names is None or name in names}
        assert self._file
        places = chunk.result()
        return {name: self._file.read(place) for name, place in places.items() if names is None or name in names}

    def take(self, index: int) -> Columns:
        """Read a chunk for the last time."""
        chunk = self.read(index)
        if not isinstance(self._chunks[index], Future):
            self._room_bytes += _size_bytes(chunk)
        self._chunks[index] = {}
        return chunk

    def column(self, name: str) -> Iterator[Array]:
        return (self.read(index, (name,))[name] for index in range(len(self)))

    def flush(self) -> None:
        """Wait for the last write, and raise its error if it had one."""
        if self._last_write:
            self._last_write.result()

    def clear(self) -> None:
        self._chunks.clear()
        self._file = self._last_write = None

    def __len__(self) -> int:
        return len(self._chunks)

    def __iter__(self) -> Iterator[Columns]:
        return (self.read(index) for index in range(len(self)))

    def _spill(self, columns: Columns, places: dict[str, _Place]) -> Future[dict[str, _Place]]:
        self.flush()
        self._file = self._file or _File()
        if _size_bytes(columns) < _WRITE_BEHIND_BYTES:
            places = self._file.write(columns, places)
            self._last_write = Future()
            self._last_write.set_result(places)
        else:
            writer = ThreadPoolExecutor(1, "sysprof-spool")
            self._last_write = writer.submit(self._file.write, dict(columns), places)
            writer.shutdown(wait=False)
        return self._last_write


@contextmanager
def _naming_a_full_folder() -> Iterator[None]:
    """A table may spill long after its file was opened, when nobody is left to explain an OSError."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise Error(
            f"The trace needs temporary space, and {tempfile.gettempdir()} is full. "
            "Set TMPDIR to a folder with more room."
        ) from error


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing tries again to write what did not fit
        file.close()


def _size_bytes(chunk: Columns) -> int:
    return sum(column.nbytes for column in chunk.values())
