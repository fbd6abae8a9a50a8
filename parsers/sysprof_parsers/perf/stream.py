"""Cuts a stream of bytes into blocks of whole records, and unpacks the compressed ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from sysprof_parsers.binary.buffer_pool import Buffers
from sysprof_parsers.columns.arrays import Array, Bytes, Int32s, Int64s
from sysprof_parsers.columns.ranges import joined, numbers_at
from sysprof_parsers.errors import FormatError
from sysprof_parsers.perf.codes import Record
from sysprof_parsers.perf.layouts import offsets_in
from sysprof_parsers.perf.metadata import MAX_METADATA_BYTES, METADATA_RECORDS, Metadata
from sysprof_parsers.perf.records import COMPRESSED2_HEAD_BYTES, find_records, has_wrapped
from sysprof_parsers.perf.zstd_stream import SPARE_BYTES, Unzstd

BLOCK_BYTES = 8 << 20
LARGE_RECORD_BYTES, LARGE_BLOCK_FACTOR = 2048, 2
"""Each block has a fixed cost, so blocks are larger where records are: among samples that hold a copy of the stack."""
MAX_RECORDS_PER_COMPRESSED_BYTE = 8
MAX_ZSTD_EXPANSION = 4096
_FREE_EXPANSION_BYTES = 16 << 20
_MAX_RECORD_BYTES = 1 << 16
_FULL_PIECE_BYTES = _MAX_RECORD_BYTES - 32  # less a head and padding
_PIPE_TRACING_RECORD_BYTES = 16  # a longer one is simpleperf's, with the data inside


@dataclass(frozen=True)
class Block:
    data: Bytes
    offsets: Int32s
    types: Array

    def places_of(self, record_types: Sequence[int]) -> Int64s:
        """The numbers of the records of these types, which must not be that of samples."""
        others = np.flatnonzero(self.types != int(Record.SAMPLE))
        return others[np.isin(self.types[others], record_types)]


class RecordStream:
    """The records of one file. Those that carry metadata go to `metadata` before their block is handed out."""

    def __init__(self, file: BinaryIO, extent: range, metadata: Metadata) -> None:
        self.position = extent.start
        self._file, self._end, self._metadata = file, extent.stop, metadata
        self._header = metadata.layouts.record_header
        self._unzstd = Unzstd()
        self._data_buffers, self._offset_buffers, self._type_buffers = Buffers(), Buffers(), Buffers()
        self._unpacked, self._filled = np.zeros(0, np.uint8), 0
        self._unpacked_bytes = self._unpacked_records = self._last_piece_bytes = 0
        self._block_bytes = BLOCK_BYTES

    def __iter__(self) -> Iterator[Block]:
        """The same bytes always give the same blocks."""
        while self.position < self._end:
            data = self._data_buffers.empty(min(self._block_bytes + _MAX_RECORD_BYTES, self._end - self.position))
            self._file.seek(self.position)
            data = data[: self._file.readinto(data.data)]  # type: ignore[attr-defined]
            block, used = self._cut(data, self._read_following)
            if not used:
                self._metadata.flaws["unread_bytes"] += self._end - self.position
                break
            compressed = self._compressed_pieces(block)
            self.position += used
            yield block
            yield from self._unpack(compressed)
        yield from self._unpacked_block()
        # perf stops a flush when its record is full, and goes on at the next. After the last there is no next.
        if self._last_piece_bytes >= _FULL_PIECE_BYTES and not self._unzstd.failed:
            self._metadata.flaws["unflushed_tail"] += 1
        else:
            self._metadata.flaws["unread_bytes"] += self._filled
        self._metadata.flaws["unread_bytes"] += max(self.position - self._end, 0)
        self._metadata.flaws["undecompressed_bytes"] += self._unzstd.lost_bytes

    def _read_following(self, offset: int, size: int) -> bytes:
        self._file.seek(self.position + offset)
        return self._file.read(min(size, MAX_METADATA_BYTES, self._end - self.position))

    def _cut(self, data: Bytes, read: Callable[[int, int], bytes]) -> tuple[Block, int]:
        """The whole records at the start of `data`, and the bytes that they and their appendages take."""
        order, header_at = self._metadata.layouts.order, offsets_in(self._header)
        most = len(data) // self._header.sizeof() + 1
        offsets, types = self._offset_buffers.empty(most, np.int32), self._type_buffers.empty(most, np.uint16)
        appendages = (
            int(Record.AUXTRACE),
            int(Record.TRACING_DATA),
            _PIPE_TRACING_RECORD_BYTES,
            int(Record.COMPRESSED2),
        )
        count, used = find_records(data, order == ">", header_at["size"], appendages, offsets, types)
        block = Block(data, offsets[:count], types[:count])
        for offset in block.offsets[block.places_of(METADATA_RECORDS)].tolist():
            header = self._header.parse(data[offset : offset + self._header.sizeof()].tobytes())
            body = data[offset + self._header.sizeof() : offset + header.size].tobytes()
            if header.type == Record.TRACING_DATA and 12 <= header.size <= _PIPE_TRACING_RECORD_BYTES:
                body = body[:4] + read(offset + header.size, self._metadata.layouts.u32.parse(body))
            self._metadata.add_record(header.type, header.misc, body)
        is_large = used > LARGE_RECORD_BYTES * count and Record.SAMPLE in block.types
        self._block_bytes = BLOCK_BYTES * (LARGE_BLOCK_FACTOR if is_large else 1)
        return block, used

    def _unpack(self, compressed: Bytes) -> Iterator[Block]:
        """All compressed records are pieces of one zstd stream, and an inner record can straddle two."""
        if not len(compressed):
            return
        self._unzstd.feed(compressed)
        while not self._unzstd.failed:
            if len(self._unpacked) == self._filled:
                left, room_bytes = self._unpacked, self._block_bytes + _MAX_RECORD_BYTES + SPARE_BYTES
                self._unpacked = self._data_buffers.empty(len(left) + room_bytes)
                self._unpacked[: len(left)] = left
            self._filled = self._unzstd.fill(self._unpacked, self._filled)
            if self._filled < len(self._unpacked) - SPARE_BYTES:
                return
            yield from self._unpacked_block()

    def _compressed_pieces(self, block: Block) -> Bytes:
        order, chosen = self._metadata.layouts.order, block.places_of((Record.COMPRESSED, Record.COMPRESSED2))
        offsets = block.offsets[chosen].astype(np.int64)
        if not len(offsets):
            return block.data[:0]
        sizes = numbers_at(block.data, offsets + offsets_in(self._header)["size"], order + "u2").astype(np.int64)
        begins, lengths = offsets + self._header.sizeof(), sizes - self._header.sizeof()
        is_counted = (block.types[chosen] == Record.COMPRESSED2) & (offsets + COMPRESSED2_HEAD_BYTES <= len(block.data))
        counted = np.flatnonzero(is_counted)
        stated = numbers_at(block.data, begins[counted], order + "i8").clip(0, self._end)
        begins[counted] = offsets[counted] + COMPRESSED2_HEAD_BYTES
        lengths[counted] = np.minimum(stated, sizes[counted] - COMPRESSED2_HEAD_BYTES).clip(0)
        wrapped = has_wrapped(sizes[counted], stated + COMPRESSED2_HEAD_BYTES)
        pieces, first = [], 0
        for record, length in zip(counted[wrapped].tolist(), stated[wrapped].tolist(), strict=True):
            pieces.append(joined(block.data, begins[first:record], lengths[first:record]))
            pieces += self._pieces_of_wrapped(self._read_following(int(begins[record]), length))
            first = record + 1
        self._last_piece_bytes = int(lengths[-1]) if first < len(lengths) else len(pieces[-1])
        return np.concatenate([*pieces, joined(block.data, begins[first:], lengths[first:])])

    def _pieces_of_wrapped(self, payload: bytes) -> Iterator[Bytes]:
        """It began as several records. All but the first still have their heads, with a true size and no length."""
        content, at = np.frombuffer(payload, np.uint8), _MAX_RECORD_BYTES - 1 - COMPRESSED2_HEAD_BYTES
        yield content[:at]
        while at + COMPRESSED2_HEAD_BYTES <= len(payload):
            size = max(self._header.parse(payload[at : at + self._header.sizeof()]).size, COMPRESSED2_HEAD_BYTES)
            yield content[at + COMPRESSED2_HEAD_BYTES : at + size]
            at += size

    def _unpacked_block(self) -> Iterator[Block]:
        """The whole records among what is unpacked, if there are any."""
        if not self._filled:
            return
        data = self._unpacked[: self._filled]
        block, used = self._cut(data, lambda offset, size: data[offset : offset + size].tobytes())
        self._unpacked = data[used:]
        self._filled = len(self._unpacked)
        if self._filled >= _MAX_RECORD_BYTES:  # that is no record's beginning
            self._unzstd.give_up()
        self._unpacked_bytes += len(data) - self._filled
        self._unpacked_records += len(block.offsets)
        self._refuse_bomb(self._unzstd.used_bytes)
        if used:
            yield block

    def _refuse_bomb(self, packed_bytes: int) -> None:
        if (
            self._unpacked_bytes > _FREE_EXPANSION_BYTES + MAX_ZSTD_EXPANSION * packed_bytes
            or self._unpacked_records > MAX_RECORDS_PER_COMPRESSED_BYTE * (packed_bytes + 4096)
        ):
            raise FormatError(
                f"{packed_bytes:,} packed bytes expand to {self._unpacked_bytes:,}, which no recording does"
            )
