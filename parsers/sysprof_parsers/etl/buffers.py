"""Finds a file's buffers and expands them into blocks. Damage costs the buffer that it is in, and no other.

A file is a run of buffers with no index, and each states its own size. Where the next header makes no sense, the stream
searches byte by byte for one that is credible: it holds a record, and another header or the file's end follows it.
"""

import os
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np

from sysprof_parsers.binary.blobs import dtype_of
from sysprof_parsers.binary.buffer_pool import Buffers
from sysprof_parsers.columns.arrays import Array, Bytes, Int64s
from sysprof_parsers.columns.ranges import numbers_at
from sysprof_parsers.errors import FormatError
from sysprof_parsers.etl import headers, xpress
from sysprof_parsers.etl.headers import BUFFER, BUFFER_BYTES
from sysprof_parsers.etl.values import fixed_part

BLOCK_BYTES = 16 << 20
"""Each block costs some milliseconds of Python, during which the other threads wait."""
MAX_BUFFER_BYTES = 32 << 20
"""Twice what Windows allows."""
MAX_EXPANSION, FREE_EXPANSION_BYTES = 100, 64 << 20
"""Real traces expand about fivefold."""
_MOST_BUFFERS_PER_BLOCK = 1 << 12
_FIRST_BYTES = 64

_OFFSETS = fixed_part(BUFFER)[0]
_HEAD = struct.Struct("<" + "".join(f.subcon.fmtstr[1] if f.name else f"{f.sizeof()}x" for f in BUFFER.subcons))  # type: ignore[attr-defined]


class _Head(NamedTuple):
    size: int
    saved_end: int
    cpu: int
    end: int
    flags: int
    type: int


class Buffer(NamedTuple):
    begin: int
    end: int
    """Of its records, in the block."""
    cpu: int
    follows_loss: bool
    """Windows lost events on this CPU before it."""
    skips: int
    """How many parts of the file before it were unreadable."""
    is_cut: bool


@dataclass(frozen=True)
class Block:
    data: Bytes
    buffers: Int64s
    """A row for each Buffer."""


class BufferStream:
    """Counts `damaged_buffers` and `cut_files` in `flaws`."""

    def __init__(self, file: IO[bytes], usual_size: int, flaws: Counter[str]) -> None:
        self._file, self._usual_size, self._flaws = file, usual_size, flaws
        self._file_bytes = os.fstat(file.fileno()).st_size
        self._expanded_bytes = self.skips = 0
        self.position = self.count = 0
        self.is_cut = False
        self._memory, self._run_length = Buffers(), 8

    def __iter__(self) -> Iterator[Block]:
        head = self._head_at(0)
        while self.position < self._file_bytes:
            if head and (block := self._regular_block(head)):
                head = self._head_at(self.position)
            else:
                block, head = self._any_block(head)
            if len(block.buffers):
                yield block

    def _is_regular(self, heads: Any) -> Any:
        """Plain, and of the log's own size. For one head, or for one of columns."""
        is_sound = (heads.end >= BUFFER_BYTES) & (heads.end <= heads.size) & (heads.type < headers.BUFFER_TYPES)
        return is_sound & (heads.size == self._usual_size) & (heads.flags & headers.COMPRESSED == 0)

    def _regular_block(self, head: _Head) -> Block | None:
        """The quick way: one read, for a run of regular buffers. Each must have another after it."""
        if not self._is_regular(head):
            return None
        data = self._memory.empty(self._run_length * head.size + BUFFER_BYTES)
        self._file.seek(self.position)
        count = max(self._file.readinto(data.data) - BUFFER_BYTES, 0) // head.size  # type: ignore[attr-defined]
        stated: Array = np.ndarray(count + 1, dtype_of(BUFFER), data, 0, head.size)
        heads = _Head(*(stated[name].astype(np.int64) for name in _Head._fields))  # type: ignore[arg-type]
        count = int(np.argmin(np.append(self._is_regular(heads)[1:], False)))
        # The runs grow while all goes well, so that a damaged file is not read many times over.
        most = max(min(BLOCK_BYTES // head.size, _MOST_BUFFERS_PER_BLOCK), 1)
        self._run_length = min(8 * count, most) if count == self._run_length else 1
        starts = np.arange(len(stated)) * head.size
        buffers = self._described(heads, starts + BUFFER_BYTES, starts + heads.end, False)
        self.position, self.count = self.position + count * head.size, self.count + count
        return Block(data, np.column_stack(np.broadcast_arrays(*buffers))[:count]) if count else None

    def _any_block(self, head: _Head | None) -> tuple[Block, _Head | None]:
        """Buffer after buffer, as long as they fit. Also returns the head of the next."""
        data, used, buffers = self._memory.empty(max(BLOCK_BYTES, head.end if head else 0)), 0, list[Buffer]()
        while self.position < self._file_bytes and len(buffers) < _MOST_BUFFERS_PER_BLOCK:
            skips = self.skips
            if head:
                size_bytes = head.end - BUFFER_BYTES
                if used + size_bytes > len(data):
                    break
                self.count += 1
                filled = self._fill(data[used : used + size_bytes], head)
                overruns = filled < size_bytes and self.position + head.size > self._file_bytes
                is_cut = overruns and self._search(self.position + 1) == self._file_bytes
                if filled == size_bytes or is_cut:
                    buffers.append(self._described(head, used, used + filled, is_cut))
                    used += filled
                else:
                    self._skip()
            head = self._step(head.size if head else 0, is_counted=skips != self.skips)
        return Block(data[:used], np.array(buffers, np.int64)), head

    def _described(self, head: Any, begin: Any, end: Any, is_cut: bool) -> Buffer:
        """For one head, or for one of columns."""
        # Without the flag, the high byte is something else: Windows 7 has 8 in it.
        cpu = np.where(head.flags & headers.WIDE_CPU, head.cpu, head.cpu & 0xFF)
        follows_loss = head.flags & (headers.EVENTS_LOST | headers.BUFFER_LOST) != 0
        return Buffer(begin, end, cpu, follows_loss, self.skips, is_cut)

    def _step(self, size_bytes: int, *, is_counted: bool) -> _Head | None:
        """Go to the next buffer. `is_counted` says that this one was found damaged."""
        following = self.position + size_bytes
        if not is_counted and ((head := self._head_at(following)) or following == self._file_bytes):
            self.position = following
            return head
        # The size of this buffer may be what is wrong, so the search begins within it.
        self.position = self._search(self.position + 1)
        head = self._head_at(self.position)
        if not head and following != self._file_bytes and following + BUFFER_BYTES > self._file_bytes:
            self.is_cut = True
        # Zeros at the end are room that the logger had set aside.
        elif not is_counted and self.position > following and (head or any(self._read(following, BUFFER_BYTES))):
            self._skip()
        return head

    def _skip(self) -> None:
        self._flaws["damaged_buffers"] += 1
        self.skips += 1

    def _read(self, position: int, size_bytes: int) -> bytes:
        self._file.seek(position)
        return self._file.read(size_bytes)

    def _head_at(self, position: int, *, check_size: bool = True) -> _Head | None:
        raw = self._read(position, BUFFER_BYTES)
        if len(raw) < BUFFER_BYTES:
            return None
        head = _Head(*_HEAD.unpack(raw))
        most_end = MAX_BUFFER_BYTES if head.flags & headers.COMPRESSED else head.size
        if not (BUFFER_BYTES <= head.size <= MAX_BUFFER_BYTES and BUFFER_BYTES <= head.end <= most_end):
            return None
        # A size that has grown must not hide the buffers that it would step over.
        too_large = check_size and head.end <= self._usual_size < head.size
        if too_large and self._head_at(position + self._usual_size, check_size=False):
            head = head._replace(size=self._usual_size)
        return head if head.type < headers.BUFFER_TYPES else None

    def _search(self, position: int) -> int:
        """The next place where a buffer begins, or else the file's end."""
        window_bytes = 1 << 10
        while position + BUFFER_BYTES <= self._file_bytes:
            window = np.frombuffer(self._read(position, window_bytes + BUFFER_BYTES - 1), np.uint8)
            places = np.arange(max(len(window) - BUFFER_BYTES + 1, 0))
            for name in ("size", "end"):
                values = numbers_at(window, places + _OFFSETS[name], "<u4")
                places = places[(values >= BUFFER_BYTES) & (values <= MAX_BUFFER_BYTES)]
            for place in places[numbers_at(window, places + _OFFSETS["type"], "<u2") < headers.BUFFER_TYPES].tolist():
                if self._is_credible(position + place):
                    return position + int(place)
            position, window_bytes = position + window_bytes, min(2 * window_bytes, 1 << 20)
        return self._file_bytes

    def _is_credible(self, position: int) -> bool:
        """Among other bytes, a buffer has to show more than a possible header."""
        head = self._head_at(position, check_size=False)
        if not head or head.end == BUFFER_BYTES:
            return False
        following = position + head.size
        is_followed = following == self._file_bytes or self._head_at(following, check_size=False) is not None
        if head.flags & headers.COMPRESSED:
            start = np.zeros(min(_FIRST_BYTES, head.end - BUFFER_BYTES), np.uint8)
            xpress.expand(np.frombuffer(bytearray(self._read(position + BUFFER_BYTES, _FIRST_BYTES)), np.uint8), start)
            return _is_record(start.tobytes()) and (is_followed or head.size < head.end <= self._usual_size)
        return _is_record(self._read(position + BUFFER_BYTES, 4)) and (is_followed or head.size == self._usual_size)

    def _fill(self, target: Bytes, head: _Head) -> int:
        self._file.seek(self.position + BUFFER_BYTES)
        self._spend(max(head.size, head.end))
        if not head.flags & headers.COMPRESSED:
            return int(self._file.readinto(target.data))  # type: ignore[attr-defined]
        packed = np.empty(head.size - BUFFER_BYTES, np.uint8)
        read, filled = xpress.expand(packed[: self._file.readinto(packed.data)], target)  # type: ignore[attr-defined]
        if filled == len(target) and len(packed) - read >= BUFFER_BYTES:
            self._skip()  # One of its two sizes is wrong.
        return filled

    def _spend(self, size_bytes: int) -> None:
        self._expanded_bytes += size_bytes
        if self._expanded_bytes > FREE_EXPANSION_BYTES + MAX_EXPANSION * self.position:
            raise FormatError(
                f"its first {self.position:,} bytes expand to {self._expanded_bytes:,}, "
                f"and the limit is {MAX_EXPANSION} times their size"
            )


def _is_record(start: bytes) -> bool:
    header_type, marker = start[2:4].ljust(2, b"\0")
    return marker == headers.MESSAGE_MARKER or (marker == headers.MARKER and header_type in headers.HEADERS)
