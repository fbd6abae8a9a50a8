"""The structures of an ELF file, for either word size and byte order. The C library's elf.h declares them all."""

from dataclasses import dataclass
from functools import cache

import construct as cs

IDENTITY = cs.Struct(cs.Const(b"\x7fELF"), "word_class" / cs.Int8ul, "encoding" / cs.Int8ul, cs.Padding(10))

ET_REL = 1
EM_386, EM_ARM, EM_X86_64, EM_AARCH64, EM_RISCV = 3, 40, 62, 183, 243
PT_LOAD, PT_DYNAMIC, PT_NOTE = 1, 2, 4
PF_X, PF_W = 1, 2
SHT_SYMTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_REL, SHT_DYNSYM = 2, 4, 7, 8, 9, 11
SHF_ALLOC, SHF_EXECINSTR, SHF_COMPRESSED = 2, 4, 0x800
SHN_LORESERVE, SHN_XINDEX = 0xFF00, 0xFFFF
STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_GNU_IFUNC = 0, 1, 2, 10
STB_LOCAL, STB_GLOBAL, STB_WEAK = 0, 1, 2
NT_GNU_BUILD_ID = 3
COMPRESS_ZLIB, COMPRESS_ZSTD = 1, 2


@dataclass(frozen=True)
class Layouts:
    header: cs.Struct
    segment: cs.Struct
    section: cs.Struct
    symbol: cs.Struct
    relocation: cs.Struct
    relocation_with_addend: cs.Struct
    dynamic: cs.Struct
    compression: cs.Struct
    note: cs.Struct


@cache
def layouts(word_bytes: int, little_endian: bool) -> Layouts:
    u8 = cs.Int8ul
    u16, u32, u64 = (cs.Int16ul, cs.Int32ul, cs.Int64ul) if little_endian else (cs.Int16ub, cs.Int32ub, cs.Int64ub)
    wide = word_bytes == 8
    word = u64 if wide else u32
    # The 64-bit structures of a segment and a symbol have their small fields first, to keep the words aligned.
    extent = ("offset" / word, "address" / word, "physical" / word, "file_bytes" / word, "memory_bytes" / word)
    placing = ("value" / word, "size" / word)
    traits = ("info" / u8, "other" / u8, "section" / u16)
    segment_middle = ("flags" / u32, *extent) if wide else (*extent, "flags" / u32)
    symbol_rest = (*traits, *placing) if wide else (*placing, *traits)
    return Layouts(
        header=cs.Struct(
            cs.Padding(IDENTITY.sizeof()), "type" / u16, "machine" / u16, "version" / u32, "entry" / word,
            "segments_offset" / word, "sections_offset" / word, "flags" / u32, "header_bytes" / u16,
            "segment_bytes" / u16, "segment_count" / u16, "section_bytes" / u16, "section_count" / u16,
            "names_section" / u16,
        ),
        segment=cs.Struct("type" / u32, *segment_middle, "alignment" / word),
        section=cs.Struct(
            "name" / u32, "type" / u32, "flags" / word, "address" / word, "offset" / word, "size" / word,
            "link" / u32, "info" / u32, "alignment" / word, "entry_bytes" / word,
        ),
        symbol=cs.Struct("name" / u32, *symbol_rest),
        relocation=cs.Struct("address" / word, "info" / word),
        relocation_with_addend=cs.Struct("address" / word, "info" / word, "addend" / word),
        dynamic=cs.Struct("tag" / word, "value" / word),
        compression=cs.Struct("type" / u32, cs.Padding(4 if wide else 0), "size" / word, "alignment" / word),
        note=cs.Struct("name_bytes" / u32, "content_bytes" / u32, "type" / u32),
    )  # fmt: skip
