"""From addresses to the file, the line and the inlined functions at each."""

from dataclasses import dataclass

import numpy as np

from sysprof_parsers.columns.arrays import Int64s, UInt64s, positions_of
from sysprof_parsers.elf.dwarf import codes
from sysprof_parsers.elf.dwarf.call_frames import lowest_code_address
from sysprof_parsers.elf.dwarf.debug_info import DebugInfo
from sysprof_parsers.elf.dwarf.lines import LineTables
from sysprof_parsers.elf.dwarf.names import Name, function_names
from sysprof_parsers.elf.dwarf.numbers import is_tombstone
from sysprof_parsers.elf.dwarf.ranges import RANGE_ATTRIBUTES, ranges_of
from sysprof_parsers.errors import FormatError

MAX_INLINED_DEPTH = 256
_ADDRESS, _LEVEL, _ENTRY, _UNIT, _FILE, _LINE = range(6)
_NOT_INLINED = -1


@dataclass(frozen=True)
class Locations:
    """Columns, with a row for each function at an address: level 0 is the innermost, and the last is not inlined."""

    addresses: UInt64s
    levels: Int64s
    functions: Int64s
    """Indexes into `names`; -1 for the function that is not inlined."""
    files: Int64s
    """Indexes into `paths`."""
    lines: Int64s
    """0 where the compiler could not say."""
    names: list[Name | None]
    paths: list[str | None]
    is_split: bool
    """Whether some of the units keep their inlined functions in .dwo files."""


def locate(info: DebugInfo, link_addresses: UInt64s) -> Locations:
    """Addresses that no line table covers get no rows. Only the units that hold the others are read."""
    addresses, lowest = np.unique(link_addresses.view(np.int64)), lowest_code_address(info.elf)
    tables = LineTables(info)
    places = tables.look_up(addresses, lowest)
    addresses, places = addresses[places[:, 0] >= 0], places[places[:, 0] >= 0]
    parts = [np.zeros((0, 6), np.int64)]
    for units in info.batches(np.unique(places[:, 0])):
        chosen = (places[:, 0] >= units[0]) & (places[:, 0] <= units[-1])
        parts += _levels(info, units, addresses[chosen], places[chosen], lowest)
    rows = np.concatenate(parts)

    inlined = rows[:, _ENTRY] != _NOT_INLINED
    entries, functions = np.unique(rows[inlined, _ENTRY], return_inverse=True)
    names = function_names(info, entries)
    rows[inlined, _ENTRY] = functions
    files, file_indexes = np.unique(
        rows[:, _UNIT] << 32 | rows[:, _FILE].clip(-1, 1 << 31) & 0xFFFFFFFF, return_inverse=True
    )
    return Locations(
        addresses=rows[:, _ADDRESS].astype(np.uint64),
        levels=rows[:, _LEVEL],
        functions=rows[:, _ENTRY],
        files=file_indexes,
        lines=rows[:, _LINE],
        names=[names.get(offset) for offset in entries.tolist()],
        paths=[tables.path(file >> 32, file & 0xFFFFFFFF) for file in files.tolist()],
        is_split=bool(info.roots.has(codes.AT_SPLIT_FILE)[places[:, 0]].any()),
    )


def _levels(info: DebugInfo, units: Int64s, addresses: Int64s, places: Int64s, lowest: int) -> list[Int64s]:
    """The line table says where the innermost function is. Each inlined one says where the next one called it."""
    attributes = (*RANGE_ATTRIBUTES, codes.AT_CALL_FILE, codes.AT_CALL_LINE)
    scopes = info.entries_in(units, (codes.TAG_INLINED, codes.TAG_SUBPROGRAM), attributes, RANGE_ATTRIBUTES)
    ranges = ranges_of(info, scopes)
    ranges = ranges[(ranges[:, 1] >= lowest) & ~is_tombstone(ranges[:, 1])]
    scope = _innermost(ranges, scopes.rows["unit"][ranges[:, 0]], addresses, places[:, 0])
    entry_of = np.append(
        np.where(scopes.rows["tag"] == codes.TAG_INLINED, scopes.rows["offset"], _NOT_INLINED), _NOT_INLINED
    )
    call_files = np.where(scopes.has(codes.AT_CALL_FILE), scopes.values[codes.AT_CALL_FILE], -1)
    levels: list[Int64s] = []
    while len(addresses):
        entries = entry_of[scope] if len(levels) < MAX_INLINED_DEPTH else np.full(len(scope), _NOT_INLINED)
        levels.append(np.column_stack([addresses, np.full(len(scope), len(levels)), entries, places]))
        inlined = entries != _NOT_INLINED
        addresses, scope = addresses[inlined], scope[inlined]
        places = np.column_stack([places[inlined, 0], call_files[scope], scopes.values[codes.AT_CALL_LINE][scope]])
        scope = scopes.rows["parent"][scope]
    return levels


def _innermost(ranges: Int64s, range_units: Int64s, addresses: Int64s, address_units: Int64s) -> Int64s:
    """The last scope of its own unit that covers each address, or -1. An inner scope follows the one around it."""
    keys = address_units << 32 | np.arange(len(addresses))
    order = np.argsort(keys)
    firsts, lasts = (
        np.searchsorted(keys[order], range_units << 32 | np.searchsorted(addresses, ranges[:, side])) for side in (1, 2)
    )
    counts = np.maximum(lasts - firsts, 0)
    if counts.sum() > MAX_INLINED_DEPTH * (len(addresses) + 1024):
        raise FormatError(f"{len(addresses):,} addresses claim to lie in {counts.sum():,} functions")
    scopes = np.full(len(addresses), -1, np.int64)
    np.maximum.at(scopes, order[positions_of(firsts, counts)], np.repeat(ranges[:, 0], counts))
    return scopes
