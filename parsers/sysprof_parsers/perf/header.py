"""The start of a perf.data, and the tables that it points to."""

import io
from typing import Any, BinaryIO

import numpy as np

from sysprof_parsers.errors import FormatError
from sysprof_parsers.perf.attrs import parse_attr
from sysprof_parsers.perf.codes import Feature, Record
from sysprof_parsers.perf.layouts import layouts
from sysprof_parsers.perf.metadata import MAX_ATTRS, MAX_METADATA_BYTES, Metadata
from sysprof_parsers.perf.signature import BYTE_ORDERS

_EVENT_TYPE_BYTES = 72
_HEADER_BYTES_WITHOUT_FEATURES = 72
_USED_FEATURES = frozenset(Feature)


def read_header(file: BinaryIO) -> tuple[Metadata, range]:
    """The metadata, and where in the file the records lie."""
    file_bytes = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(4096)
    if head[:8] not in BYTE_ORDERS:
        raise FormatError(f"it starts with {head[:8]!r}, not with perf's magic")
    metadata = Metadata(layouts(BYTE_ORDERS[head[:8]]))
    pipe_header, file_header = metadata.layouts.pipe_header, metadata.layouts.file_header
    size = pipe_header.parse(head.ljust(pipe_header.sizeof(), b"\xff")).size
    if size == pipe_header.sizeof():
        return metadata, range(size, file_bytes)
    if not _HEADER_BYTES_WITHOUT_FEATURES <= size <= len(head):
        raise FormatError(f"its header is cut short or damaged ({file_bytes:,} bytes in the file)")
    header = file_header.parse(head[:size].ljust(file_header.sizeof(), b"\0"))

    sections = _Sections(file, file_bytes)
    _read_attrs(metadata, header, sections)
    event_types = sections.read(header.event_types) or b""
    for at in range(0, min(len(event_types), MAX_ATTRS * _EVENT_TYPE_BYTES), _EVENT_TYPE_BYTES):
        metadata.add_record(Record.EVENT_TYPE, 0, event_types[at : at + _EVENT_TYPE_BYTES])

    start, end = header.data.offset, header.data.offset + header.data.size
    if header.data.size == 0:
        metadata.flaws["unfinished"] += 1
    elif end > file_bytes:
        metadata.flaws["cut_bytes"] += end - file_bytes
    else:
        _read_features(metadata, header.features, end, sections)
        return metadata, range(start, end)
    return metadata, range(min(start, file_bytes), file_bytes)


class _Sections:
    """Reads (offset, size) pairs. Overlapping ones cannot make it read much more than the file holds."""

    def __init__(self, file: BinaryIO, file_bytes: int) -> None:
        self._file, self._file_bytes = file, file_bytes
        self._allowance_bytes = min(2 * file_bytes, 2 * MAX_METADATA_BYTES)

    def read(self, section: Any) -> bytes | None:
        return self.read_at(section.offset, section.size)

    def read_at(self, offset: int, size: int) -> bytes | None:
        if offset + size > self._file_bytes or size > min(self._allowance_bytes, MAX_METADATA_BYTES):
            return None
        self._allowance_bytes -= size
        self._file.seek(offset)
        return self._file.read(size)


def _read_attrs(metadata: Metadata, header: Any, sections: _Sections) -> None:
    section_layout, stride = metadata.layouts.section, header.attr_stride
    table = sections.read(header.attrs)
    if not table or not section_layout.sizeof() < stride <= len(table):
        raise FormatError(
            f"its table of events is cut short or damaged ({header.attrs.size:,} bytes at {header.attrs.offset:,})"
        )
    for end in range(stride, len(table) + 1, stride):
        ids_at = end - section_layout.sizeof()
        ids = sections.read(section_layout.parse(table[ids_at:end]))
        metadata.flaws["damaged_metadata"] += ids is None
        metadata.add_attr(parse_attr(metadata.layouts, table[end - stride : ids_at], ids or b""))


def _read_features(metadata: Metadata, bitmap: bytes, table_at: int, sections: _Sections) -> None:
    layout = metadata.layouts.section
    for index, feature in enumerate(_features_in(bitmap, metadata.layouts.order)):
        if feature in _USED_FEATURES:
            entry = sections.read_at(table_at + index * layout.sizeof(), layout.sizeof())
            body = None if entry is None else sections.read(layout.parse(entry))
            metadata.flaws["damaged_metadata"] += body is None
            metadata.add_feature(feature, body or b"")


def _features_in(bitmap: bytes, order: str) -> list[int]:
    """The bitmap is an array of longs, whose width the file does not state. perf always sets the host name's bit."""
    for word in ("u8", "u4"):
        little_endian = np.frombuffer(bitmap, order + word).astype("<" + word).view(np.uint8)
        features: list[int] = np.flatnonzero(np.unpackbits(little_endian, bitorder="little")).tolist()
        if Feature.HOSTNAME in features:
            break
    return features
