"""Holds the newest records of a perf.data that is still being written, and writes any stretch of them as a perf.data.

perf runs on without a break, so its events have no seams. We read its file behind it and free what we have read. Events
are kept compressed, in *chunks*. The records that describe tasks and mappings are kept apart: as they grow old they are
folded into a `TaskState`, so that a stretch begins by telling of everything that was there before it.
"""

import ctypes
import io
import mmap
import os
import struct
from bisect import bisect_left
from collections.abc import Iterator
from operator import itemgetter
from typing import BinaryIO, NamedTuple

import numpy as np
import zstandard

from sysprof.backends.linux.recorder import libc, repair
from sysprof.backends.linux.recorder.task_state import SIDE_BAND, TaskState
from sysprof.errors import Error
from sysprof_parsers.columns.arrays import Int64s
from sysprof_parsers.columns.ranges import joined, numbers_at
from sysprof_parsers.perf.codes import FIRST_USER_RECORD, Record, Sample
from sysprof_parsers.perf.header import read_header
from sysprof_parsers.perf.stream import Block, RecordStream

_HEADER = struct.Struct("=IHH")
_SIZE_AT, _WORD = 6, 8
_MOST_PAYLOAD_BYTES = 0xFFF8 - _HEADER.size
_PUNCH_HOLE = 0x3  # FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE
_BEFORE_TIME = Sample.IDENTIFIER | Sample.IP | Sample.TID
_FROM_TIME_ON = Sample.TIME | Sample.ID | Sample.STREAM_ID | Sample.CPU | Sample.IDENTIFIER
"""In the trailer of a record that is no sample."""
_FRAMING = (Record.COMPRESSED, Record.COMPRESSED2, Record.FINISHED_ROUND)


class _Chunk(NamedTuple):
    first_ns: int
    last_ns: int
    packed: bytes
    """One zstd frame of whole records."""


class _GrowingStream(RecordStream):
    def up_to(self, end: int) -> Iterator[Block]:
        self._end = end
        return iter(self)


class RecordRing:
    def __init__(self, data: BinaryIO, twin: BinaryIO) -> None:
        """`data` is perf's file, in memory. `twin` is a finished recording with the same arguments: see `repair.py`."""
        self._data, self._twin = data, twin
        self._metadata, extent = read_header(data)
        self._head = os.pread(data.fileno(), extent.start, 0)
        self._stream = _GrowingStream(data, extent, self._metadata)
        layouts = {attr.sample_type & (_BEFORE_TIME & ~Sample.IP | _FROM_TIME_ON) for attr in self._metadata.attrs}
        if len(layouts) != 1:
            raise Error("This perf writes records in a way that a rolling recording cannot cut. Try another perf.")
        layout = layouts.pop()
        self._sample_time_at = _HEADER.size + _WORD * (layout & _BEFORE_TIME | Sample.IP).bit_count()
        self._time_from_end = _WORD * (layout & _FROM_TIME_ON).bit_count()
        self._state = TaskState(self._time_from_end + _WORD)
        self._side_band: list[tuple[int, bytes]] = []
        self._chunks: list[_Chunk] = []
        self._preamble = bytearray()

    @property
    def size_bytes(self) -> int:
        return sum(len(chunk.packed) for chunk in self._chunks)

    def read(self) -> None:
        """Take in what perf has written since the last call."""
        end = repair.end_of_records(self._data)
        for block in self._stream.up_to(end):
            self._take(block)
        if self._metadata.flaws["undecompressed_bytes"]:
            raise Error("perf wrote records that cannot be unpacked.")
        start = len(self._head) + -len(self._head) % mmap.PAGESIZE
        if (length := self._stream.position - start) > 0:
            libc.call("fallocate", self._data.fileno(), _PUNCH_HOLE, ctypes.c_int64(start), ctypes.c_int64(length))

    def forget_before(self, time_ns: int) -> None:
        self._chunks = [chunk for chunk in self._chunks if chunk.last_ns >= time_ns]
        old = self._side_band_before(time_ns)
        for _, record in self._side_band[:old]:
            self._state.apply(record)
        del self._side_band[:old]

    def write(self, file: BinaryIO, from_ns: int, to_ns: int) -> None:
        """Every event from `from_ns` up to `to_ns`, each once."""
        state, old = self._state.copy(), self._side_band_before(from_ns)
        for _, record in self._side_band[:old]:
            state.apply(record)
        file.write(self._head + self._preamble)
        inside = (record for _, record in self._side_band[old : self._side_band_before(to_ns)])
        _write_packed(file, _packed(b"".join((*state.records(), *inside))))
        for chunk in self._chunks:
            if from_ns <= chunk.first_ns and chunk.last_ns < to_ns:
                _write_packed(file, chunk.packed)
            elif chunk.first_ns < to_ns and chunk.last_ns >= from_ns:
                _write_packed(file, _packed(b"".join(self._cut(chunk, from_ns, to_ns))))
        file.flush()
        repair.finish(file, self._twin)

    def _take(self, block: Block) -> None:
        offsets, sizes, times_ns = self._places_and_times(block)
        is_own, is_side_band = block.types >= FIRST_USER_RECORD, np.isin(block.types, SIDE_BAND)
        of_perf = is_own & ~np.isin(block.types, _FRAMING)
        self._preamble += joined(block.data, offsets[of_perf], sizes[of_perf]).tobytes()
        for at, size, time_ns in np.stack([offsets, sizes, times_ns], 1)[is_side_band].tolist():
            self._side_band.append((time_ns, block.data[at : at + size].tobytes()))
        # perf ends with its totals of lost events, at time 0. The LOST records have told those already.
        if (is_event := ~is_own & ~is_side_band & (times_ns > 0)).any():
            events = joined(block.data, offsets[is_event], sizes[is_event]).tobytes()
            self._chunks.append(_Chunk(int(times_ns[is_event].min()), int(times_ns[is_event].max()), _packed(events)))

    def _cut(self, chunk: _Chunk, from_ns: int, to_ns: int) -> Iterator[bytes]:
        records = zstandard.decompress(chunk.packed)
        for block in RecordStream(io.BytesIO(records), range(len(records)), self._metadata):
            offsets, sizes, times_ns = self._places_and_times(block)
            inside = (times_ns >= from_ns) & (times_ns < to_ns)
            yield joined(block.data, offsets[inside], sizes[inside]).tobytes()

    def _places_and_times(self, block: Block) -> tuple[Int64s, Int64s, Int64s]:
        """perf's own records have no time, and get 0."""
        order, offsets = self._metadata.layouts.order, block.offsets.astype(np.int64)
        sizes = numbers_at(block.data, offsets + _SIZE_AT, f"{order}u2").astype(np.int64)
        time_at = offsets + np.where(block.types == Record.SAMPLE, self._sample_time_at, sizes - self._time_from_end)
        times_ns, is_timed = np.zeros(len(offsets), np.int64), block.types < FIRST_USER_RECORD
        if is_timed.any():
            times_ns[is_timed] = numbers_at(block.data, time_at[is_timed], f"{order}i8")
        return offsets, sizes, times_ns

    def _side_band_before(self, time_ns: int) -> int:
        """How many. Each CPU's come in order, but not those of different CPUs."""
        self._side_band.sort(key=itemgetter(0))
        return bisect_left(self._side_band, time_ns, key=itemgetter(0))


def _packed(records: bytes) -> bytes:
    # The library's result keeps the room of the input, so it is copied.
    return bytes(memoryview(zstandard.compress(records, 1)))


def _write_packed(file: BinaryIO, packed: bytes) -> None:
    for at in range(0, len(packed), _MOST_PAYLOAD_BYTES):
        payload = packed[at : at + _MOST_PAYLOAD_BYTES]
        file.write(_HEADER.pack(Record.COMPRESSED, 0, _HEADER.size + len(payload)) + payload)
