"""The structures of a PDB that name functions."""

import construct as cs

u16, u32, i32 = cs.Int16ul, cs.Int32ul, cs.Int32sl

MAGIC = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0"
SUPERBLOCK = cs.Struct(
    cs.Const(MAGIC), "block_bytes" / u32, "free_map" / u32, "blocks" / u32, "directory_bytes" / u32, cs.Padding(4)
)
"""Followed by the numbers of the blocks that list the directory's blocks."""

INFO_STREAM, DEBUG_STREAM = 1, 3
NO_STREAM = 0xFFFF
INFO = cs.Struct("version" / u32, "signature" / u32, "age" / u32, "guid" / cs.Bytes(16))
DEBUG_HEADER = cs.Struct(
    cs.Const(-1, i32), "version" / u32, "age" / u32, "globals_stream" / u16, "build" / u16, "publics_stream" / u16,
    "dll_version" / u16, "records_stream" / u16, "dll_build" / u16, "modules_bytes" / u32,
    "contributions_bytes" / u32, "section_map_bytes" / u32, "files_bytes" / u32, "type_servers_bytes" / u32,
    "mfc_server" / u32, "extras_bytes" / u32, "edits_bytes" / u32, "flags" / u16, "machine" / u16, cs.Padding(4),
)  # fmt: skip
DEBUG_PARTS = ("modules", "contributions", "section_map", "files", "type_servers", "edits", "extras")
"""In the order in which they follow the header. `extras` lists the numbers of further streams:"""
EXTRA_TO_SOURCE, EXTRA_SECTIONS, EXTRA_SOURCE_SECTIONS = 3, 5, 10

CONTRIBUTION = cs.Struct(
    "section" / u16, cs.Padding(2), "offset" / u32, "size" / u32, "flags" / u32, "module" / u16, cs.Padding(10)
)
LONG_CONTRIBUTION = cs.Struct(*CONTRIBUTION.subcons, cs.Padding(4))
LONG_CONTRIBUTIONS = 0xEFFE0000 + 20140516
MODULE = cs.Struct(cs.Padding(6 + CONTRIBUTION.sizeof()), "stream" / u16, "symbols_bytes" / u32, cs.Padding(24))
"""Followed by two names, and padding to 4 bytes."""
MAPPED_SECTION = cs.Struct("flags" / u16, cs.Padding(4), "frame" / u16, cs.Padding(4), "offset" / u32, "size" / u32)
IS_ABSOLUTE = 0x200
TRANSLATION = cs.Struct("address" / u32, "target" / u32)
PUBLICS_HEADER = cs.Struct("hash_bytes" / u32, "addresses_bytes" / u32, cs.Padding(20))

RECORD = cs.Struct("length" / u16, "kind" / u16)
"""`length` leaves itself out."""
S_PUB32, S_THUNK32, S_SEPCODE = 0x110E, 0x1102, 0x1132
S_PROCEDURES = (0x110F, 0x1110, 0x1146, 0x1147, 0x1155, 0x1156)
PUBLIC = cs.Struct(*RECORD.subcons, "flags" / u32, "offset" / u32, "section" / u16)
PUBLIC_IS_CODE = 3
_SCOPE = (*RECORD.subcons, "parent" / u32, "end" / u32)
PROCEDURE = cs.Struct(
    *_SCOPE, "next" / u32, "size" / u32, cs.Padding(12), "offset" / u32, "section" / u16, cs.Padding(1)
)
THUNK = cs.Struct(*_SCOPE, "next" / u32, "offset" / u32, "section" / u16, "size" / u16, cs.Padding(1))
SEPARATED_CODE = cs.Struct(
    *_SCOPE, "size" / u32, "flags" / u32, "offset" / u32, "parent_offset" / u32, "section" / u16,
    "parent_section" / u16,
)  # fmt: skip
"""A cold part of a function. The others are followed by a name."""
