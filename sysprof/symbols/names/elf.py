"""Names addresses from the matching ELF files of one module."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from sysprof.symbols.modules import Doubt, Lack, Module, Naming, enclosing_starts
from sysprof.symbols.problems import UNVERIFIED
from sysprof.symbols.search.elf_files import ElfMatch
from sysprof.symbols.table_cache import TableCache, version_of
from sysprof_parsers.binary.blobs import FileBlob
from sysprof_parsers.columns.arrays import Int64s, UInt64s
from sysprof_parsers.columns.symbol_table import Hits, SymbolTable, no_hits
from sysprof_parsers.elf import layouts as elf
from sysprof_parsers.elf import plt
from sysprof_parsers.elf.debug_links import mini_debug_info
from sysprof_parsers.elf.dwarf.call_frames import function_bounds
from sysprof_parsers.elf.file import NO_ADDRESS, ElfFile
from sysprof_parsers.elf.symbols import Symbols, function_table, read_symbols, unwind_table_starts
from sysprof_parsers.errors import FormatError
from sysprof_parsers.go.function_table import go_functions

Value = TypeVar("Value")

_SUPPLY = "Give the recorded build, its debug file or a copy of that machine's root with --symbols"
_INSTALL = "Install its debug symbols, give them with --symbols, or fetch them with --symbol-servers"


def name_from_elf(module: Module, match: ElfMatch, offsets: Int64s, cache: TableCache | None = None) -> Naming:
    if not match.files:
        wanted = f" with build id {module.known_id}" if module.known_id else ""
        reason = match.objection or f"{module.path}{wanted} is not on this machine"
        return Naming(no_hits(len(offsets)), Lack(reason, _SUPPLY))
    reader = _reader_of(match.files, cache)
    addresses = link_addresses(module, match.files, offsets)
    hits, function_offsets = reader.look_up(addresses), None
    if (hits.indexes < 0).any():
        depths = reader.bytes_into_functions(addresses)
        function_offsets = np.where(depths >= 0, offsets - depths, -1)
    if reader.damage:
        lack = Lack(reader.damage, "Give an intact copy with --symbols")
    elif any(table.complete for table in reader.tables):
        lack = Lack("no symbol covers these addresses", "If it was partly stripped, give its debug file with --symbols")
    elif module.kind == "vdso":
        lack = Lack("the kernel strips it down to its exports", "Give the kernel's vdso64.so.dbg with --symbols")
    else:
        lack = Lack("it is stripped" + (f", and {match.objection}" if match.objection else ""), _INSTALL)
    if not match.on_trust:
        return Naming(hits, lack, None, function_offsets)
    message = (
        f"whose names come from {match.on_trust}. The trace has no build id to check that file against: "
        "if it is another build, the names are wrong."
    )
    return Naming(hits, lack, Doubt(UNVERIFIED, message), function_offsets)


def link_addresses(module: Module, files: list[ElfFile], offsets: Int64s) -> UInt64s:
    """What the module's symbols and debug information call these module offsets; NO_ADDRESS where that is unknown."""
    if files and module.kind in ("elf", "vdso"):
        return files[0].address_of_offset(offsets)
    if files and module.kind == "kernel_module":
        return offsets.view(np.uint64)
    for table in _Reader(files).tables if files else ():
        if (anchor := table.address_of(module.anchor_symbol or "_text")) is not None:
            return offsets.view(np.uint64) + np.uint64(anchor)
    return np.full(len(offsets), NO_ADDRESS, np.uint64)


def _reader_of(files: list[ElfFile], cache: TableCache | None) -> "_Reader":
    on_disk = [file.blob for file in files if isinstance(file.blob, FileBlob)]
    if cache is None or len(on_disk) < len(files):
        return _Reader(files)
    return cache.get(tuple((blob.path, version_of(blob.status)) for blob in on_disk), lambda: _Reader(files))


class _Reader:
    """A damaged part costs only the names that it held."""

    def __init__(self, files: list[ElfFile]) -> None:
        self._binary = binary = files[0]
        self.damage: str | None = None
        self.tables: list[Symbols] = []
        for file in files:
            self._add_table(file, elf.SHT_SYMTAB)
        if not self.tables and (packed := self._attempt(binary, lambda: mini_debug_info(binary))):
            self._add_table(packed, elf.SHT_SYMTAB)
        self._add_table(binary, elf.SHT_DYNSYM)

    def look_up(self, addresses: UInt64s) -> Hits:
        binary, functions = self._binary, self._functions
        hits = functions.look_up(addresses)
        if (hits.indexes < 0).any() and (go := self._attempt(binary, lambda: go_functions(binary))):
            hits = hits.or_else(go.symbols().look_up(addresses))
        in_stub = np.zeros(len(addresses), np.bool_)
        for section in filter(None, map(binary.section, plt.SECTIONS)):
            in_stub |= addresses - np.uint64(section.address) < np.uint64(section.size)
        if binary.relocatable or not in_stub.any():
            return hits
        stubs = self._attempt(binary, lambda: plt.plt_table(binary, functions))
        return stubs.look_up(addresses).or_else(hits) if stubs else hits

    def bytes_into_functions(self, addresses: UInt64s) -> Int64s:
        """How far each address lies behind the start of its function, by the unwind tables; or -1."""
        signed, bounds = addresses.view(np.int64), self._bounds
        starts = enclosing_starts(*bounds, signed) if bounds else np.full(len(signed), -1)
        return np.where(starts >= 0, signed - starts, -1)

    @cached_property
    def _functions(self) -> SymbolTable:
        starts = self._attempt(self._binary, lambda: unwind_table_starts(self._binary))
        return function_table(self.tables, np.zeros(0, np.uint64) if starts is None else starts)

    @cached_property
    def _bounds(self) -> tuple[Int64s, Int64s] | None:
        return self._attempt(self._binary, lambda: function_bounds(self._binary))

    def _add_table(self, file: ElfFile, section_type: int) -> None:
        if table := self._attempt(file, lambda: read_symbols(file, section_type)):
            self.tables.append(table)

    def _attempt(self, file: ElfFile, read: Callable[[], Value]) -> Value | None:
        try:
            return read()
        except FormatError as error:
            self.damage = self.damage or f"{file.path or 'its symbol table'} is damaged: {error}"
            return None
