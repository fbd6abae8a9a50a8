"""`.gopclntab`: every Go function with its name, and where its other tables are. Any call may raise FormatError."""

import re
from functools import cached_property
from typing import Any

import numpy as np

from sysprof_parsers.binary.blobs import MemoryBlob, name_at, parse_at, rows_at, rows_of
from sysprof_parsers.columns.arrays import Array, Bytes, Int64s
from sysprof_parsers.columns.symbol_table import SymbolTable
from sysprof_parsers.elf import layouts as elf
from sysprof_parsers.elf.file import ElfFile
from sysprof_parsers.errors import FormatError
from sysprof_parsers.go import layouts as go
from sysprof_parsers.go import pc_tables
from sysprof_parsers.go.pc_tables import PcValues

_HEADER_START = re.compile(rb"[\xf0\xf1]\xff\xff\xff\x00\x00[\x01\x02\x04][\x04\x08]")
# In a position-independent program, the system's linker merges the table into the last of these.
_TABLE_SECTIONS = (".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro")
_MODULE_SECTIONS = (".go.module", ".noptrdata")
_MOST_CANDIDATES = 16
_HIGHEST_ADDRESS = 1 << 62


def may_be_go(file: ElfFile) -> bool:
    return file.little_endian and file.section(".noptrdata") is not None


def go_functions(file: ElfFile) -> "GoFunctions | None":
    """None unless Go 1.18 or later built the file."""
    if not may_be_go(file):
        return None
    for section in filter(None, map(file.section, _TABLE_SECTIONS)):
        content = section.read()
        if found := _HEADER_START.search(content.data):
            return GoFunctions(file, content[found.start() :], section.address + found.start())
    return None


class GoFunctions:
    """The functions are numbered in order of address. All addresses are link-time ones."""

    def __init__(self, file: ElfFile, content: Bytes, address: int) -> None:
        self.file, self._content = file, content
        self.layouts = go.layouts(int.from_bytes(content[:4].tobytes(), "little"), file.word_bytes)
        self._header = header = parse_at(MemoryBlob(content[:128].tobytes()), 0, self.layouts.header)
        self.module = self._read_module(address)
        self._structures = content[header.functions :]
        index = rows_of(self._structures, go.FUNCTION_INDEX)[: header.function_count + 1]
        offsets = index["entry"].astype(np.int64)
        is_whole = len(index) == header.function_count + 1 and self.module.text < _HIGHEST_ADDRESS
        if not is_whole or (np.diff(offsets) < 0).any() or offsets[-1] > file.blob.size_bytes:
            raise FormatError(f"its table of {header.function_count:,} Go functions is cut or out of order")
        self.entries: Int64s = self.module.text + offsets[:-1]
        self.ends: Int64s = self.module.text + offsets[1:]
        self._structure_offsets = index["structure"][:-1].astype(np.int64)
        self.rows = rows_at(self._structures, self._structure_offsets, self.layouts.function)

    def symbols(self) -> SymbolTable:
        return SymbolTable(self.entries, self.ends, lambda numbers: self.name(int(self.rows["name"][numbers[0]])))

    def name(self, offset: int) -> str:
        return name_at(self._names, offset)

    def named(self, name: str) -> Int64s:
        """The numbers of the functions with this name. Assembly and its wrapper share one."""
        offsets = [found.start() + 1 for found in re.finditer(re.escape(f"\0{name}".encode()) + b"(?=\0)", self._names)]
        return np.flatnonzero(np.isin(self.rows["name"], offsets))

    def paths(self, places: Int64s) -> list[str | None]:
        """A place is a function's `unit` plus the value of its table of `files`."""
        header = self._header
        offsets = _numbers(self._content[header.units : header.paths], 4 * places)
        paths = self._content[header.paths : header.pc_tables].tobytes()
        return [name_at(paths, offset) or None if offset >= 0 else None for offset in offsets.tolist()]

    def pc_values(self, numbers: Int64s, table_offsets: Array) -> PcValues:
        """One table of each of these functions, whose numbers ascend."""
        data, step_bytes = self._content[self._header.pc_tables :], self._header.instruction_bytes
        return pc_tables.decode(data, table_offsets, self.entries[numbers], self.ends[numbers], step_bytes)

    def inlining(self, numbers: Int64s) -> tuple[Int64s, Int64s]:
        """Each function's table of inlined calls (0 for none), and where in the function data they are (-1)."""
        rows = self.rows[numbers]
        tables_at = self._structure_offsets[numbers] + self.layouts.function.sizeof()
        data_at = tables_at + 4 * rows["table_count"].astype(np.int64)
        tables = _numbers(self._structures, tables_at + 4 * go.INLINE_INDEX_TABLE)
        trees = _numbers(self._structures, data_at + 4 * go.INLINE_TREE_DATA)
        present = (rows["table_count"] > go.INLINE_INDEX_TABLE) & (rows["data_count"] > go.INLINE_TREE_DATA)
        present &= (tables > 0) & (trees >= 0)
        return np.where(present, tables, 0), np.where(present, trees, -1)

    @cached_property
    def _names(self) -> bytes:
        return self._content[self._header.names : self._header.units].tobytes()

    def _read_module(self, header_address: int) -> Any:
        """The runtime's `moduledata` is known by its first two words, which point to the header and the names."""
        layout = self.layouts.module
        for section in filter(None, map(self.file.section, _MODULE_SECTIONS)):
            words = _relocated_words(self.file, section.read(), section.address)
            for place in np.flatnonzero(words == header_address % 2**64)[:_MOST_CANDIDATES].tolist():
                module = parse_at(MemoryBlob(words[place:].tobytes()), 0, layout)
                if module.names == header_address + self._header.names:
                    return module
        raise FormatError("nothing refers to its table of Go functions")


def _numbers(content: Bytes, offsets: Int64s) -> Int64s:
    """Signed 32-bit numbers at aligned offsets; -1 outside the content."""
    numbers = np.append(content[: len(content) & ~3].view("<i4"), -1)
    inside = (offsets >= 0) & (offsets // 4 < len(numbers))
    return numbers[np.where(inside, offsets // 4, -1)].astype(np.int64)


def _relocated_words(file: ElfFile, content: Bytes, address: int) -> Array:
    """As if loaded at address 0. Some linkers leave a pointer's value in its relocation alone."""
    words = content[: len(content) - len(content) % file.word_bytes].view(f"<u{file.word_bytes}")
    for section in file.sections:
        if section.type == elf.SHT_RELA and section.flags & elf.SHF_ALLOC:
            relocations = rows_of(section.read(), file.layouts.relocation_with_addend)
            places = (relocations["address"].astype(np.uint64) - np.uint64(address)) // np.uint64(file.word_bytes)
            inside = places < len(words)
            words[places[inside]] = relocations["addend"][inside]
    return words
