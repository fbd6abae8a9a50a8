"""The functions of a binary, from the symbol tables of all its files."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sysprof_parsers.binary.blobs import name_at, rows_of
from sysprof_parsers.columns.arrays import Array, Bools, UInt64s
from sysprof_parsers.columns.symbol_table import SymbolTable, ends_at_next
from sysprof_parsers.elf import layouts as elf
from sysprof_parsers.elf.file import NO_ADDRESS, ElfFile
from sysprof_parsers.errors import FormatError

_DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 5, 6, 10
_USUAL_FRAME_INDEX = bytes([1, 0x1B, 0x03, 0x3B])  # version 1, with a table of 32-bit offsets from its own start


@dataclass(frozen=True)
class Symbols:
    """One symbol table as it is stored."""

    file: ElfFile
    rows: Array
    strings: bytes
    complete: bool
    """Whether it lists local functions too, unlike the table of exports."""

    def name(self, row: int) -> str:
        return name_at(self.strings, int(self.rows["name"][row]))

    def address_of(self, name: str) -> int | None:
        offsets: list[int] = []
        wanted, position = name.encode() + b"\0", -1
        while len(offsets) < 1 << 16 and (position := self.strings.find(wanted, position + 1)) >= 0:
            offsets.append(position)
        values = self.rows["value"][np.isin(self.rows["name"], offsets) & (self.rows["section"] != 0)]
        return int(values[0]) if len(values) else None


def read_symbols(file: ElfFile, section_type: int) -> Symbols | None:
    """The file's SHT_SYMTAB or SHT_DYNSYM."""
    if not file.sections and section_type == elf.SHT_DYNSYM:
        return _exports_without_sections(file)
    section = next((section for section in file.sections if section.type == section_type), None)
    if section is None:
        return None
    if section.link >= len(file.sections):
        raise FormatError(f"the names of its symbols are in section {section.link:,} of {len(file.sections):,}")
    rows, strings = rows_of(section.read(), file.layouts.symbol), file.sections[section.link].read().tobytes()
    return Symbols(file, rows, strings, complete=section_type == elf.SHT_SYMTAB)


def _exports_without_sections(file: ElfFile) -> Symbols | None:
    segment = next((segment for segment in file.segments if segment.type == elf.PT_DYNAMIC), None)
    if segment is None:
        return None
    tags = dict(
        rows_of(file.blob.read(segment.offset, min(segment.file_bytes, 1 << 16)), file.layouts.dynamic).tolist()
    )
    if not tags.keys() >= {_DT_SYMTAB, _DT_STRTAB, _DT_STRSZ}:
        return None
    # The table states no length: it ends where the next of the dynamic linker's tables begins.
    end = min((value for value in tags.values() if value > tags[_DT_SYMTAB]), default=tags[_DT_SYMTAB])
    rows = rows_of(file.read_at_address(tags[_DT_SYMTAB], end - tags[_DT_SYMTAB]), file.layouts.symbol)
    return Symbols(file, rows, file.read_at_address(tags[_DT_STRTAB], tags[_DT_STRSZ]).tobytes(), complete=False)


def function_table(tables: Sequence[Symbols], function_starts: UInt64s) -> SymbolTable:
    """By link-time address; for a kernel module, by offset from where it is loaded.

    A symbol without a size, as assembly leaves them, runs to the next symbol or the next of `function_starts`.
    """
    if not tables:
        return SymbolTable(np.zeros(0), np.zeros(0), lambda _rows: "")
    parts = [_code_symbols(table) for table in tables]
    rows, starts, sizes, limits = (np.concatenate(column) for column in zip(*parts, strict=True))
    owners = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts])
    ends, unsized = starts + sizes, np.flatnonzero(sizes == 0)
    unsized = unsized[~_covered(starts[unsized], starts, ends)]
    ends[unsized] = ends_at_next(starts[unsized], limits[unsized], np.concatenate([starts, function_starts]))

    def choose_name(aliases: list[int]) -> str:
        ranked = [_ranked(tables[owners[alias]], int(rows[alias])) for alias in aliases]
        return min(ranked, key=lambda alias: alias[:-1])[-1].partition("@")[0]

    return SymbolTable(starts, ends, choose_name)


def _ranked(table: Symbols, row: int) -> tuple[bool, bool, int, int, str]:
    """Among aliases perf's choice is the one that people know: strong, global, fewest underscores, longest."""
    name, binding = table.name(row), int(table.rows["info"][row]) >> 4
    return binding == elf.STB_WEAK, binding != elf.STB_GLOBAL, len(name) - len(name.lstrip("_")), -len(name), name


def _covered(addresses: UInt64s, starts: UInt64s, ends: UInt64s) -> Bools:
    if not len(addresses):
        return np.zeros(0, np.bool_)
    order = np.argsort(starts)
    reach = np.maximum.accumulate(ends[order])
    covered: Bools = addresses < reach[np.searchsorted(starts[order], addresses, "right") - 1]
    return covered


def _code_symbols(table: Symbols) -> tuple[Array, UInt64s, UInt64s, UInt64s]:
    """Rows, starts, sizes, and how far each may run if it has no size."""
    file, symbols = table.file, table.rows
    kinds, sections = symbols["info"] & 0xF, np.minimum(symbols["section"], len(file.sections))
    bases = np.array([*_section_addresses(file), NO_ADDRESS], np.uint64)
    section_ends = bases + np.array([*(section.size for section in file.sections), 0], np.uint64)
    in_code = (bases != NO_ADDRESS)[sections]
    initials = np.frombuffer(table.strings + b"\0", np.uint8)[np.minimum(symbols["name"], len(table.strings))]
    # `$x` and `$d` mark where ARM code and data alternate; `.L` labels are the assembler's own.
    is_label = (kinds == elf.STT_NOTYPE) & in_code & (initials != ord("$")) & (initials != ord("."))
    is_function = ((kinds == elf.STT_FUNC) | (kinds == elf.STT_GNU_IFUNC)) & (symbols["section"] != 0)
    if file.relocatable:
        is_function &= in_code
    wanted = (is_function | is_label) & (initials != 0)
    rows = np.flatnonzero(wanted & ((symbols["size"] > 0) | (in_code & table.complete)))
    starts = symbols["value"][rows].astype(np.uint64)
    if file.machine == elf.EM_ARM:
        starts &= ~np.uint64(1)  # the lowest bit selects Thumb
    if file.relocatable:
        starts += bases[sections[rows]]
    return rows, starts, symbols["size"][rows].astype(np.uint64), section_ends[sections[rows]]


def _section_addresses(file: ElfFile) -> list[int]:
    """NO_ADDRESS for what is not code. The kernel lays a module's lasting code out in the order of its sections."""
    addresses, end, code = [], 0, elf.SHF_ALLOC | elf.SHF_EXECINSTR
    for section in file.sections:
        if section.flags & code != code or (file.relocatable and section.name.startswith(".init")):
            addresses.append(NO_ADDRESS)
        elif file.relocatable:
            padding_bytes = -end % max(section.alignment, 1)
            addresses.append(min(end + padding_bytes, NO_ADDRESS))
            end = addresses[-1] + section.size
        else:
            addresses.append(section.address)
    return addresses


def unwind_table_starts(file: ElfFile) -> UInt64s:
    """Where functions begin, named or not, by the index of the unwind tables. Stripping leaves that alone."""
    index = file.section(".eh_frame_hdr")
    if index is None or index.data[:4].tobytes() != _USUAL_FRAME_INDEX:
        return np.zeros(0, np.uint64)
    entries = index.data[12:]
    offsets = entries[: len(entries) & ~7].view("<i4" if file.little_endian else ">i4")[::2]
    return offsets.astype(np.int64).view(np.uint64) + np.uint64(index.address)
