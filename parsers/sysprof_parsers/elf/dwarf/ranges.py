"""The address ranges of debugging entries: low and high PC, .debug_ranges and .debug_rnglists."""

import numpy as np

from sysprof_parsers.columns.arrays import Bytes, Int64s
from sysprof_parsers.elf.dwarf import codes
from sysprof_parsers.elf.dwarf.debug_info import DebugInfo, Entries
from sysprof_parsers.elf.dwarf.numbers import fixed, is_tombstone, leb128, low_bits, numbers_at
from sysprof_parsers.errors import FormatError
from sysprof_parsers.machine_code.decorators import compiled, helper

RANGE_ATTRIBUTES = (codes.AT_LOW_PC, codes.AT_HIGH_PC, codes.AT_RANGES)
_MOST_SHARING = 16  # how often, on average, entries may use the same list
_NO_ROOM = -1
# The DW_RLE kinds of entry.
_END_OF_LIST, _BASE_INDEX, _INDEX_INDEX, _INDEX_LENGTH, _OFFSETS, _BASE, _START_END, _START_LENGTH = range(8)


def ranges_of(info: DebugInfo, entries: Entries) -> Int64s:
    """Rows of: the entry's row, start, end."""
    lows, highs = info.addresses(entries, codes.AT_LOW_PC), info.addresses(entries, codes.AT_HIGH_PC)
    is_length = ~np.isin(entries.forms[codes.AT_HIGH_PC], (codes.FORM_ADDRESS, *codes.FORMS_ADDRESS_INDEX))
    single = np.column_stack([np.arange(len(lows)), lows, np.where(is_length, lows + highs, highs)])
    single = single[entries.has(codes.AT_LOW_PC) & entries.has(codes.AT_HIGH_PC)]

    rows = np.flatnonzero(entries.has(codes.AT_RANGES))
    units, offsets = entries.rows["unit"][rows], entries.values[codes.AT_RANGES][rows]
    headers, roots = info.units[units], info.roots.values
    old, new, addresses = (info.section(name) for name in ("ranges", "rnglists", "addr"))
    indexed = entries.forms[codes.AT_RANGES][rows] == codes.FORM_RANGES_INDEX
    tables, sizes = roots[codes.AT_RANGES_BASE][units[indexed]], headers["offset_bytes"][indexed]
    offsets[indexed] = tables + numbers_at(new, tables + offsets[indexed] * sizes, sizes)
    bases = info.addresses(info.roots, codes.AT_LOW_PC)[units]
    lists = np.column_stack(
        [rows, offsets, headers["version"], headers["address_bytes"], bases, roots[codes.AT_ADDRESSES_BASE][units]]
    )
    room = 8 * len(rows) + 16
    while (count := _read_lists(old, new, addresses, lists, found := np.empty((room, 3), np.int64))) == _NO_ROOM:
        if room > _MOST_SHARING * (len(old) // 8 + len(new) // 3):
            raise FormatError(f"{len(rows):,} entries claim over {room:,} address ranges")
        room *= 2
    return np.concatenate([single, found[:count]])


@helper
def _address(data: Bytes, at: int, is_index: bool, addresses: Bytes, table: int, size: int) -> tuple[int, int]:
    if not is_index:
        return fixed(data, at, size)
    index, at = leb128(data, at, False)
    return fixed(addresses, table + (index & 0xFFFFFFFF) * size, size)[0], at


@compiled
def _read_lists(old: Bytes, new: Bytes, addresses: Bytes, lists: Int64s, found: Int64s) -> int:
    """A change of base gives an empty range, so that the room bounds the time."""
    count = 0
    for index in range(len(lists)):
        at, size, base, table = lists[index, 1], lists[index, 3], lists[index, 4], lists[index, 5]
        is_old, is_dropped = lists[index, 2] < 5, False
        while 0 <= at < len(old if is_old else new):
            if is_old:
                start, at = fixed(old, at, size)
                end, at = fixed(old, at, size)
                kind = _OFFSETS
                if start == 0 and end == 0:
                    kind = _END_OF_LIST
                elif start == low_bits(8 * size):  # before DWARF 5, a start of all ones announces a new base
                    kind, start = _BASE, end
            else:
                kind, at = fixed(new, at, 1)
                if kind == _OFFSETS:
                    start, at = leb128(new, at, False)
                else:
                    start, at = _address(new, at, kind < _OFFSETS, addresses, table, size)
                end = start
                if kind in (_INDEX_INDEX, _START_END):
                    end, at = _address(new, at, kind < _OFFSETS, addresses, table, size)
                elif kind != _BASE and kind != _BASE_INDEX:
                    end, at = leb128(new, at, False)
                    end += 0 if kind == _OFFSETS else start
            if not _END_OF_LIST < kind <= _START_LENGTH:
                break
            if kind in (_BASE, _BASE_INDEX):
                base, end, is_dropped = start, start, is_tombstone(start)
            elif kind == _OFFSETS:
                start, end = (0, 0) if is_dropped else (base + start, base + end)
            if count == len(found):
                return _NO_ROOM
            found[count, 0], found[count, 1], found[count, 2] = lists[index, 0], start, end
            count += 1
    return count
