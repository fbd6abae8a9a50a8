"""Files, lines and inlined functions for frames, from Go's tables and DWARF. Only `stacks` and saving need them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from sysprof import progress, text
from sysprof.symbols.names.demangling import demangled
from sysprof.symbols.symbolizer import Symbolizer
from sysprof.trace.schema import KEYED, conform
from sysprof_parsers.columns.arrays import UInt64s
from sysprof_parsers.elf.dwarf.debug_info import DebugInfo
from sysprof_parsers.elf.dwarf.locations import Locations, locate
from sysprof_parsers.elf.file import NO_ADDRESS, ElfFile
from sysprof_parsers.errors import FormatError
from sysprof_parsers.go.function_table import go_functions, may_be_go
from sysprof_parsers.go.locations import locate_in_go

_KINDS = ("elf", "vdso", "kernel")
_MAX_LINE = 2**31
_REPLACE, _UNSPLIT = "Give an intact copy with --symbols", "Build it without -gsplit-dwarf"


def source_lines(symbolizer: Symbolizer, frames: pl.DataFrame) -> pl.DataFrame:
    """The keyed `source_lines` of the keyed `frames`."""
    module_keys = symbolizer.modules["kind"].is_in(_KINDS).arg_true().to_list()
    groups = (
        frames.with_row_index("frame_id")
        .filter(pl.col("module_key").is_in(module_keys), pl.col("module_offset").is_not_null())
        # A return address lies after the call, and often on the next line or outside the inlined function.
        .select(
            "frame_id", "module_key", "function", offset=pl.col("module_offset") - pl.col("is_return").fill_null(False)
        )
        .partition_by("module_key")
    )
    parts = [pl.DataFrame(schema=KEYED["source_lines"])]
    for number, group in enumerate(groups):
        progress.report("Reading source lines", number / len(groups))
        parts += (conform(rows, KEYED["source_lines"]).collect() for rows in _module_lines(symbolizer, group))
    return pl.concat(parts).sort("frame_id", "level")


def _module_lines(symbolizer: Symbolizer, frames: pl.DataFrame) -> Iterator[pl.LazyFrame]:
    module_key = frames["module_key"][0]
    files = [file for file in symbolizer.elf_files(module_key) if file.little_endian and not file.relocatable]
    go_binaries = [file for file in files if may_be_go(file)]
    debug_files = [file for file in files if file.section(".debug_info")]
    if not go_binaries and not debug_files:
        return
    addresses = symbolizer.link_addresses(module_key, frames["offset"].to_numpy())
    wanted = addresses[addresses != NO_ADDRESS]
    for read, holders in ((_from_go, go_binaries), (partial(_from_dwarf, symbolizer), debug_files)):
        try:
            found = read(holders[0], wanted) if holders and len(wanted) else None
        except FormatError as error:
            _report(symbolizer, holders[0], f"is damaged ({error}), so its frames lack lines and inlined functions")
            continue
        if found:
            wanted = wanted[~np.isin(wanted, found.addresses)]
            rows = frames.with_columns(address=addresses).lazy().join(_table(found).lazy(), on="address")
            yield rows.with_columns(function=pl.when("inlined").then("inlined_function").otherwise("function"))


def _from_go(file: ElfFile, addresses: UInt64s) -> Locations | None:
    functions = go_functions(file)
    return locate_in_go(functions, addresses) if functions else None


def _from_dwarf(symbolizer: Symbolizer, file: ElfFile, addresses: UInt64s) -> Locations:
    info = DebugInfo(file, partial(_supplement, symbolizer, file))
    found = locate(info, addresses)
    if info.damaged_parts:
        _report(symbolizer, file, "is partly damaged, so some of its frames lack lines and inlined functions")
    if found.is_split:
        _report(symbolizer, file, "is split into .dwo files, so its frames lack inlined functions", _UNSPLIT)
    return found


def _supplement(symbolizer: Symbolizer, file: ElfFile) -> DebugInfo | None:
    shared = symbolizer.supplement(file)
    try:
        if shared:
            return DebugInfo(shared)
    except FormatError:
        pass
    _report(symbolizer, file, "refers to a dwz file that is missing or damaged, so inlined functions may lack names")
    return None


def _report(symbolizer: Symbolizer, file: ElfFile, flaw: str, remedy: str = _REPLACE) -> None:
    message = f"The debug information in {file.path or 'the vdso'} {flaw}. {remedy}."
    symbolizer.problems.add("debug_information", 1, text.printable(message))


def _table(found: Locations) -> pl.DataFrame:
    distinct = [name for name in dict.fromkeys(found.names) if name]
    firsts = demangled(first for first, _ in distinct)
    spelled = {name: first + name[1] for name, first in zip(distinct, firsts, strict=True)}
    names = pl.Series([*(name and spelled[name] for name in found.names), None], dtype=pl.String)
    lines = pl.Series(found.lines)
    return pl.DataFrame(
        {
            "address": found.addresses,
            "level": found.levels,
            "inlined_function": names.gather(np.where(found.functions < 0, len(found.names), found.functions)),
            "file": pl.Series(found.paths, dtype=pl.String).gather(found.files),
            "line": lines.set(~lines.is_between(1, _MAX_LINE), None),
            "inlined": found.functions >= 0,
        }
    )
