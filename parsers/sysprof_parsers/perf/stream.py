"""Cuts a stream of bytes into blocks of whole records, and unpacks the compressed ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import zstandard

from sysprof_parsers.arrays import Array, Bytes, Int32s
from sysprof_parsers.errors import FormatError
from sysprof_parsers.perf.codes import Record
from sysprof_parsers.perf.decoding import find_records
from sysprof_parsers.perf.fields import gather, packed
from sysprof_parsers.perf.layouts import offsets_in
from sysprof_parsers.perf.metadata import MAX_METADATA_BYTES, METADATA_RECORDS, Metadata

BLOCK_BYTES = 4 << 20
MAX_RECORDS_PER_COMPRESSED_BYTE = 8
MAX_ZSTD_EXPANSION = 4096
_FREE_EXPANSION_BYTES = 16 << 20
_ZSTD_FEED_BYTES = 2048  # bounds what one call can expand to: 64 MiB
_MAX_RECORD_BYTES = 1 << 16
_PIPE_TRACING_RECORD_BYTES = 16  # a longer one is simpleperf's, with the data inside


@dataclass(frozen=True)
class Block:
    data: Bytes
    offsets: Int32s
    types: Array


class RecordStream:
    """The records of one file. Those that carry metadata go to `metadata` before their block is handed out."""

    def __init__(self, file: BinaryIO, extent: range, metadata: Metadata) -> None:
        self.position = extent.start
        self._file, self._end, self._metadata = file, extent.stop, metadata
        self._header = metadata.layouts.record_header
        self._unpacker = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
        self._unpacked = bytearray()
        self._unpacking_failed = False
        self._compressed_bytes = self._unpacked_bytes = self._unpacked_records = 0

    def __iter__(self) -> Iterator[Block]:
        while self.position < self._end:
            data = np.empty(min(BLOCK_BYTES + _MAX_RECORD_BYTES, self._end - self.position), np.uint8)
            self._file.seek(self.position)
            data = data[: self._file.readinto(data.data)]  # type: ignore[attr-defined]
            block, used = self._cut(data, self._read_following)
            if not used:
                self._metadata.flaws["unread_bytes"] += self._end - self.position
                break
            self.position += used
            yield block
            yield from self._unpack(block)
        yield from self._unpacked_blocks(at_least_bytes=1)
        self._metadata.flaws["unread_bytes"] += len(self._unpacked) + max(self.position - self._end, 0)

    def _read_following(self, offset: int, size: int) -> bytes:
        self._file.seek(self.position + offset)
        return self._file.read(min(size, MAX_METADATA_BYTES, self._end - self.position))

    def _cut(self, data: Bytes, read: Callable[[int, int], bytes]) -> tuple[Block, int]:
        """The whole records at the start of `data`, and the bytes that they and their appendages take."""
        order, header_at = self._metadata.layouts.order, offsets_in(self._header)
        offsets = np.empty(len(data) // self._header.sizeof() + 1, np.int32)
        appendages = (int(Record.AUXTRACE), int(Record.TRACING_DATA), _PIPE_TRACING_RECORD_BYTES)
        count, used = find_records(data, order == ">", header_at["size"], appendages, offsets)
        block = Block(data, offsets[:count], gather(data, offsets[:count], order + "u4"))
        for offset in block.offsets[np.isin(block.types, METADATA_RECORDS, kind="table")].tolist():
            header = self._header.parse(data[offset : offset + self._header.sizeof()].tobytes())
            body = data[offset + self._header.sizeof() : offset + header.size].tobytes()
            if header.type == Record.TRACING_DATA and 12 <= header.size <= _PIPE_TRACING_RECORD_BYTES:
                body = body[:4] + read(offset + header.size, self._metadata.layouts.u32.parse(body))
            self._metadata.add_record(header.type, header.misc, body)
        return block, used

    def _unpack(self, block: Block) -> Iterator[Block]:
        """All compressed records are pieces of one zstd stream, and an inner record can straddle two."""
        compressed = self._compressed_pieces(block)
        for at in range(0, len(compressed), _ZSTD_FEED_BYTES):
            piece = compressed[at : at + _ZSTD_FEED_BYTES]
            try:
                plain = b"" if self._unpacking_failed else self._unpacker.decompress(piece.data)
            except zstandard.ZstdError:
                self._unpacking_failed, plain = True, b""
            if self._unpacking_failed:
                self._metadata.flaws["undecompressed_bytes"] += len(compressed) - at
                return
            self._unpacked += plain
            self._compressed_bytes += len(piece)
            self._unpacked_bytes += len(plain)
            yield from self._unpacked_blocks(at_least_bytes=BLOCK_BYTES + _MAX_RECORD_BYTES)

    def _compressed_pieces(self, block: Block) -> Bytes:
        order, chosen = self._metadata.layouts.order, np.isin(block.types, (Record.COMPRESSED, Record.COMPRESSED2))
        offsets = block.offsets[chosen].astype(np.int64)
        if not len(offsets):
            return block.data[:0]
        begins = offsets + self._header.sizeof()
        lengths = offsets + gather(block.data, offsets + offsets_in(self._header)["size"], order + "u2") - begins
        counted = (block.types[chosen] == Record.COMPRESSED2) & (lengths >= 8)
        lengths[counted] = gather(block.data, begins[counted], order + "i8").clip(0, lengths[counted] - 8)
        begins[counted] += 8
        return packed(block.data, begins, lengths)

    def _unpacked_blocks(self, at_least_bytes: int) -> Iterator[Block]:
        while len(self._unpacked) >= at_least_bytes:
            data = np.frombuffer(self._unpacked[: BLOCK_BYTES + _MAX_RECORD_BYTES], np.uint8)
            block, used = self._cut(data, lambda offset, size: bytes(self._unpacked[offset : offset + size]))
            if not used:
                self._unpacking_failed = len(data) >= _MAX_RECORD_BYTES
                self._metadata.flaws["unread_bytes"] += len(self._unpacked)
                self._unpacked.clear()
                return
            del self._unpacked[:used]
            self._unpacked_records += len(block.offsets)
            self._refuse_bomb()
            yield block

    def _refuse_bomb(self) -> None:
        if (
            self._unpacked_bytes > _FREE_EXPANSION_BYTES + MAX_ZSTD_EXPANSION * self._compressed_bytes
            or self._unpacked_records > MAX_RECORDS_PER_COMPRESSED_BYTE * (self._compressed_bytes + 4096)
        ):
            raise FormatError(
                f"{self._compressed_bytes:,} packed bytes expand to {self._unpacked_bytes:,}, which no recording does"
            )
