"""Finishes the perf.data of a perf that died.

perf describes its tracepoints, its clock and the machine only at a clean end, and without that most events cannot be
decoded. An empty recording with the same arguments has the same descriptions, so they are taken from there.
"""

import io
from typing import Any, BinaryIO

from sysprof_parsers.perf.layouts import layouts
from sysprof_parsers.perf.signature import BYTE_ORDERS


def is_unfinished(file: BinaryIO) -> bool:
    header = _header(file)
    return header is not None and header.data.size == 0


def end_of_records(file: BinaryIO) -> int:
    """Until perf has finished its file, that is the file's end."""
    file_bytes, header = file.seek(0, io.SEEK_END), _header(file)
    return int(header.data.offset + header.data.size) if header and header.data.size else file_bytes


def finish(file: BinaryIO, twin: BinaryIO) -> None:
    """The header changes last, so a failure leaves the file as readable as it was."""
    header, model = _header(file), _header(twin)
    if header is None or model is None or not model.data.size:
        return
    formats = layouts(BYTE_ORDERS[header.magic])
    end = _end_of_whole_records(file, header.data.offset, formats.record_header)
    twin_end = twin.seek(model.data.offset + model.data.size)
    features = twin.read()
    table = formats.section[int.from_bytes(model.features).bit_count()]
    moved: list[Any] = [
        {"offset": entry.offset - twin_end + end, "size": entry.size} for entry in table.parse(features)
    ]
    file.truncate(file.seek(end))
    try:
        file.write(table.build(moved) + features[table.sizeof() :])
        file.flush()
    except OSError:
        file.truncate(end)
        raise
    header.data.size, header.features = end - header.data.offset, model.features
    file.seek(0)
    file.write(formats.file_header.build(header))
    file.flush()


def _header(file: BinaryIO) -> Any:
    file.seek(0)
    head = file.read(4096)
    layout = layouts(BYTE_ORDERS[head[:8]]).file_header if head[:8] in BYTE_ORDERS else None
    return layout.parse(head) if layout and len(head) >= layout.sizeof() else None


def _end_of_whole_records(file: BinaryIO, at: int, record_header: Any) -> int:
    file_bytes, header_bytes = file.seek(0, io.SEEK_END), record_header.sizeof()
    parse = record_header.compile().parse
    while file.seek(at) + header_bytes <= file_bytes:
        size = parse(file.read(header_bytes)).size
        if size < header_bytes or at + size > file_bytes:
            break
        at += size
    return at
