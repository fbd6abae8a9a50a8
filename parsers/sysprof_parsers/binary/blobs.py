"""Bounds-checked access to the bytes of a binary, a PDB or a jitdump, on disk or in memory."""

import os
import stat
from functools import cache
from pathlib import Path
from typing import IO, Any, Protocol

import construct as cs
import numpy as np

from sysprof_parsers.columns.arrays import Array, Bytes
from sysprof_parsers.errors import FormatError

MAX_READ_BYTES = 4 << 30
"""A sparse file can be far larger than the memory."""


class Blob(Protocol):
    size_bytes: int

    def read(self, offset: int, size_bytes: int) -> Bytes:
        """A writable copy of exactly this range, or FormatError."""


class MemoryBlob:
    def __init__(self, content: bytes) -> None:
        self._content = np.frombuffer(content, np.uint8)
        self.size_bytes = len(content)

    def read(self, offset: int, size_bytes: int) -> Bytes:
        _check_range(self, offset, size_bytes)
        return self._content[offset : offset + size_bytes].copy()


class FileBlob:
    """A regular file, opened anew for each read.

    A memory map would crash the process when a build truncates the file, and thousands of modules would use up the
    file descriptors. Each read checks that the file is still the one that was verified.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.status = path.stat()
        if not stat.S_ISREG(self.status.st_mode):
            raise FormatError("it is not a regular file")
        self.size_bytes = self.status.st_size

    def read(self, offset: int, size_bytes: int) -> Bytes:
        _check_range(self, offset, size_bytes)
        content = np.empty(size_bytes, np.uint8)
        try:
            with self._open() as file:
                file.seek(offset)
                same = _version(os.fstat(file.fileno())) == _version(self.status)
                if same and file.readinto(content.data) == size_bytes:  # type: ignore[attr-defined]
                    return content
        except OSError as error:
            raise FormatError(f"it cannot be read ({error.strerror})") from error
        raise FormatError("it changed while it was being read")

    def _open(self) -> IO[bytes]:
        # Without O_NONBLOCK, a FIFO that has taken the file's place would block for ever.
        return open(self.path, "rb", opener=lambda path, flags: os.open(path, flags | getattr(os, "O_NONBLOCK", 0)))


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return stat.S_IFMT(status.st_mode), status.st_size, status.st_mtime_ns


def _check_range(blob: Blob, offset: int, size_bytes: int) -> None:
    if offset < 0 or size_bytes < 0 or offset + size_bytes > blob.size_bytes:
        raise FormatError(f"{size_bytes:,} bytes at offset {offset:,} lie outside its {blob.size_bytes:,} bytes")
    if size_bytes > MAX_READ_BYTES:
        raise FormatError(f"a part of {size_bytes:,} bytes exceeds the limit of {MAX_READ_BYTES:,}")


def parse_at(blob: Blob, offset: int, layout: "cs.Construct[Any, Any]") -> Any:
    """One structure of fixed size."""
    try:
        return layout.parse(blob.read(offset, layout.sizeof()).tobytes())
    except cs.ConstructError as error:
        raise FormatError(f"the structure at offset {offset:,} is invalid") from error


@cache
def dtype_of(layout: "cs.Struct") -> np.dtype[Any]:
    """The numpy form of a flat layout, for reading a table of it in bulk. Only named integers become fields."""
    names, formats, offsets, offset = [], [], [], 0
    for field in layout.subcons:
        code = getattr(getattr(field, "subcon", None), "fmtstr", None)
        if field.name and code:
            names.append(field.name)
            formats.append(f"{code[0]}{'i' if code[1].islower() else 'u'}{field.sizeof()}")
            offsets.append(offset)
        offset += field.sizeof()
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": offset})


def rows_of(content: Bytes, layout: "cs.Struct") -> np.ndarray[Any, Any]:
    """The whole entries of a table, as a structured array."""
    dtype = dtype_of(layout)
    return np.frombuffer(content.data, dtype, len(content) // dtype.itemsize)


def rows_at(content: Bytes, offsets: Array, layout: "cs.Struct") -> np.ndarray[Any, Any]:
    """The entries that begin at these offsets, as a structured array."""
    dtype = dtype_of(layout)
    if not len(offsets):
        return np.zeros(0, dtype)
    if offsets.min() < 0 or offsets.max() + dtype.itemsize > len(content):
        raise FormatError(f"an entry at offset {offsets.max():,} lies outside the {len(content):,} bytes of its table")
    return np.lib.stride_tricks.sliding_window_view(content, dtype.itemsize)[offsets].view(dtype)[:, 0]


MAX_NAME_BYTES = 1 << 16


def name_at(strings: bytes, offset: int, most_bytes: int = MAX_NAME_BYTES) -> str:
    """The zero-terminated text at an offset; empty if the offset lies outside."""
    end = strings.find(0, offset, offset + most_bytes)
    return strings[offset : offset + most_bytes if end < 0 else end].decode(errors="replace")
