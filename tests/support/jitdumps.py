"""Builds jitdump files, from the specification in the kernel's tree and apart from our own layouts."""

import struct

import polars as pl

from sysprof.backends.assembly.capture import MAPPINGS

# Process 7 announces its jitdump, makes data executable, maps an arena in the place of a library, and execs.
_CHANGES = [
    (5, "map", 0x9000, 0), (40, "unmap", 0x1000, None), (50, "map", 0x1000, 1), (60, "map", 0x5000, 2),
    (70, "map", 0x5000, 1), (80, "clear", None, None), (90, "map", 0x1000, 1),
]  # fmt: skip
MODULES = pl.DataFrame(
    {"path": ["/srv/jit-7.dump", "/tmp/perf-7.map", "/lib/plugin.so"], "kind": ["elf", "anonymous", "elf"]}
)
MAPPED = pl.DataFrame(
    [
        {"time_ns": time_ns, "action": action, "pid": 7, "start": start, "size_bytes": 0x1000, "module_key": key}
        for time_ns, action, start, key in _CHANGES
    ],
    MAPPINGS,
)


def jitdump(*records, order="<", flags=0):
    """A record is ("load", time, address, size, index, name), ("move", time, address, size, index) or ("other",)."""
    content = struct.pack(f"{order}6I2Q", 0x4A695444, 1, 40, 62, 0, 7, 0, flags)
    for kind, *fields in records:
        time, address, size, index, *name = fields or (0, 0, 0, 0)
        if kind == "load":
            body = struct.pack(f"{order}2I4Q", 7, 7, address, address, size, index) + name[0].encode() + b"\0"
            body += b"\x90" * size
        else:
            body = struct.pack(f"{order}2I5Q", 7, 7, address, 0, address, size, index)
        content += struct.pack(f"{order}2IQ", {"load": 0, "move": 1, "other": 4}[kind], 16 + len(body), time) + body
    return content
