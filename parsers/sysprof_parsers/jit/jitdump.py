"""jit-PID.dump: the code that a JIT compiler loaded or moved, and when.

See tools/perf/Documentation/jitdump-specification.txt in Linux.
"""

import struct
from dataclasses import dataclass, field
from functools import cache

import construct as cs

from sysprof_parsers.binary.blobs import MAX_NAME_BYTES, Blob, name_at, parse_at
from sysprof_parsers.errors import FormatError

MAGIC = 0x4A695444
CODE_LOAD, CODE_MOVE = 0, 1
_ARCH_TIMESTAMPS = 1
_WINDOW_BYTES = 4 << 20


@dataclass(frozen=True)
class Layouts:
    header: cs.Struct
    record: cs.Struct
    load: cs.Struct
    """Followed by the name and the code."""
    move: cs.Struct


@cache
def layouts(little_endian: bool) -> Layouts:
    u32, u64 = (cs.Int32ul, cs.Int64ul) if little_endian else (cs.Int32ub, cs.Int64ub)
    who = ("pid" / u32, "tid" / u32, "vma" / u64)
    return Layouts(
        header=cs.Struct(
            cs.Const(MAGIC, u32), "version" / u32, "size_bytes" / u32, "machine" / u32, cs.Padding(4), "pid" / u32,
            "time" / u64, "flags" / u64,
        ),
        record=cs.Struct("type" / u32, "size_bytes" / u32, "time" / u64),
        load=cs.Struct(*who, "address" / u64, "code_bytes" / u64, "index" / u64),
        move=cs.Struct(*who, "old_address" / u64, "address" / u64, "code_bytes" / u64, "index" / u64),
    )  # fmt: skip


@dataclass
class Jitdump:
    monotonic: bool
    """Whether times are nanoseconds of CLOCK_MONOTONIC, and not the CPU's own counter."""
    methods: list[tuple[int, int, int, str]] = field(default_factory=list)
    """Time, address, size and name, in the order written."""
    unread_bytes: int = 0
    """From the first record that is cut or damaged."""


def read_jitdump(blob: Blob) -> Jitdump:
    layout = layouts(blob.read(0, 4).tobytes() == MAGIC.to_bytes(4, "little"))
    header = parse_at(blob, 0, layout.header)
    if not layout.header.sizeof() <= header.size_bytes <= blob.size_bytes:
        raise FormatError(f"its header claims {header.size_bytes:,} bytes")
    record, load, move = (_unpacker(part) for part in (layout.record, layout.load, layout.move))
    dump, names = Jitdump(monotonic=not header.flags & _ARCH_TIMESTAMPS), {}
    least_bytes = {CODE_LOAD: load.size, CODE_MOVE: move.size}
    position, window, window_start = header.size_bytes, b"", 0
    while position + record.size <= blob.size_bytes:
        if window_start + len(window) < min(position + 2 * MAX_NAME_BYTES, blob.size_bytes):
            window_start = position
            window = blob.read(position, min(_WINDOW_BYTES, blob.size_bytes - position)).tobytes()
        kind, size_bytes, time = record.unpack_from(window, position - window_start)
        body, body_bytes = position - window_start + record.size, size_bytes - record.size
        if body_bytes < least_bytes.get(kind, 0) or position + size_bytes > blob.size_bytes:
            break
        if kind == CODE_LOAD:
            *_, address, code_bytes, index = load.unpack_from(window, body)
            names[index] = name_at(window, body + load.size, min(body_bytes - load.size, MAX_NAME_BYTES))
            dump.methods.append((time, address, code_bytes, names[index]))
        elif kind == CODE_MOVE:
            *_, address, code_bytes, index = move.unpack_from(window, body)
            dump.methods.append((time, address, code_bytes, names.get(index, "")))
        position += size_bytes
    dump.unread_bytes = blob.size_bytes - position
    return dump


def _unpacker(layout: cs.Struct) -> struct.Struct:
    """Fifty times faster than construct, for a record that occurs a million times."""
    codes = [part.subcon.fmtstr for part in layout.subcons]  # type: ignore[attr-defined]
    return struct.Struct(codes[0][0] + "".join(code[1] for code in codes))
