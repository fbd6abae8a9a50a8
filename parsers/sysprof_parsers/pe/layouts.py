"""The structures of a Windows image that identify it and name its functions."""

import re
from uuid import UUID

import construct as cs

u8, u16, u32 = cs.Int8ul, cs.Int16ul, cs.Int32ul

X86, X64, ARM64 = 0x14C, 0x8664, 0xAA64
DOS_HEADER = cs.Struct(cs.Const(b"MZ"), cs.Padding(58), "header_offset" / u32)
HEADER = cs.Struct(
    cs.Const(b"PE\0\0"), "machine" / u16, "sections" / u16, "link_time" / u32, cs.Padding(8), "optional_bytes" / u16,
    cs.Padding(2),
)  # fmt: skip
OPTIONAL_HEADER = cs.Struct("magic" / u16, cs.Padding(54), "image_bytes" / u32)
DIRECTORIES_OFFSET = {0x10B: 96, 0x20B: 112}
"""In the optional header, by its magic."""
DIRECTORY = cs.Struct("address" / u32, "size" / u32)
EXPORTS, EXCEPTIONS, DEBUG = 0, 3, 6
SECTION = cs.Struct(
    cs.Padding(8), "size" / u32, "address" / u32, "file_bytes" / u32, "offset" / u32, cs.Padding(12), "flags" / u32
)
EXECUTABLE = 0x20000000

DEBUG_ENTRY = cs.Struct(
    cs.Padding(10), "minor_version" / u16, "type" / u32, "size" / u32, cs.Padding(4), "offset" / u32
)
CODEVIEW, PORTABLE_PDB_VERSION = 2, 0x504D
PDB_LINK = cs.Struct("magic" / cs.Bytes(4), "guid" / cs.Bytes(16), "age" / u32)
"""Followed by the PDB's path."""

EXPORT_HEADER = cs.Struct(
    cs.Padding(20), "functions" / u32, "names" / u32, "functions_address" / u32, "names_address" / u32,
    "ordinals_address" / u32,
)  # fmt: skip
X64_FUNCTION = cs.Struct("start" / u32, "end" / u32, "unwind_address" / u32)
X64_UNWIND = cs.Struct("version_and_flags" / u8, "prologue_bytes" / u8, "codes" / u8, "frame" / u8)
"""Followed by an even number of 2-byte codes, and then by the X64_FUNCTION that it continues, if it is CHAINED."""
CHAINED = 4 << 3
ARM64_FUNCTION = cs.Struct("start" / u32, "unwind" / u32)


def undecorated(name: str) -> str:
    """On x86, a C function's linker name also spells its calling convention: `_open`, `_Sleep@4`, `@Swap@8`."""
    plain = re.fullmatch(r"[_@](\w+)(@\d+)?", name)
    return plain[1] if plain else name


def pdb_identity(guid: bytes, age: int) -> str:
    """As symbol servers spell it, in lower case."""
    return f"{UUID(bytes_le=guid).hex}{age:x}"
