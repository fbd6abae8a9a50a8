"""The compiled passes over .debug_abbrev and .debug_info."""

from typing import Any

import numpy as np

from sysprof_parsers.columns.arrays import Array, Bools, Bytes, Int64s
from sysprof_parsers.elf.dwarf import codes
from sysprof_parsers.elf.dwarf.codes import form_of
from sysprof_parsers.elf.dwarf.numbers import first_at_least, fixed, leb128
from sysprof_parsers.machine_code.decorators import compiled, helper

UNIT = np.dtype(
    [
        (name, np.int64)
        for name in ("start", "root", "end", "version", "offset_bytes", "address_bytes", "table", "first_abbreviation")
    ]
)
ABBREVIATION = np.dtype([(name, np.int64) for name in ("key", "tag", "has_children", "first", "last")])
"""`key` is the number of its table << 32 | its code. `first` and `last` enclose its attributes."""
ATTRIBUTE = np.dtype([(name, np.int64) for name in ("name", "form", "constant")])
ENTRY = np.dtype([(name, np.int64) for name in ("offset", "unit", "tag", "parent")])

MAX_ATTRIBUTES, MAX_DEPTH, MAX_TEXT_BYTES = 128, 1 << 12, 1 << 16
ATTRIBUTE_NAMES = 0x80
"""Higher names are of no interest, and read as 0."""
NO_ROOM = -1


@compiled
def read_abbreviations(data: Bytes, borders: Int64s, abbreviations: Array, attributes: Array) -> tuple[int, int]:
    """Read the tables that start at all but the last of the ascending `borders`. Returns the rows used of both."""
    count, used = 0, 0
    for table in range(len(borders) - 1):
        at, end = borders[table], borders[table + 1]
        while at + 5 <= end:
            code, at = leb128(data, at, False)
            if not 0 < code < 1 << 32:
                break
            row: Any = abbreviations[count]
            row.key, row.first = table << 32 | code, used
            row.tag, at = leb128(data, at, False)
            row.has_children, at = fixed(data, at, 1)
            while at + 2 <= end:
                attribute: Any = attributes[used]
                name, at = leb128(data, at, False)
                form, at = leb128(data, at, False)
                if name == 0 and form == 0:
                    row.last = used
                    if used - row.first <= MAX_ATTRIBUTES:
                        count += 1
                    break
                name = codes.AT_LINKAGE_NAME if name == codes.AT_OLD_LINKAGE_NAME else name
                name = codes.AT_SPLIT_FILE if name == codes.AT_OLD_SPLIT_FILE else name
                attribute.name = name if 0 <= name < ATTRIBUTE_NAMES else 0
                attribute.form, attribute.constant, used = form_of(form), 0, used + 1
                if form == codes.FORM_IMPLICIT:
                    attribute.constant, at = leb128(data, at, True)
    return count, used


@helper
def _value(data: Bytes, at: int, size: int, unit: Any) -> tuple[int, int]:
    """The value of a text is its position. The position after damage is negative."""
    if size == codes.ADDRESS or (size == codes.REFERENCE and unit.version == 2):
        size = unit.address_bytes
    elif size == codes.OFFSET or size == codes.REFERENCE:
        size = unit.offset_bytes
    if size >= 0:
        return fixed(data, at, size)
    if size == codes.UNSIGNED or size == codes.SIGNED:
        return leb128(data, at, size == codes.SIGNED)
    if size == codes.TEXT:
        for end in range(at, min(unit.end, at + MAX_TEXT_BYTES)):
            if data[end] == 0:
                return at, end + 1
    elif size != codes.UNKNOWN:
        length_bytes = 1 if size == codes.BLOCK_1 else 2 if size == codes.BLOCK_2 else 4
        length, at = leb128(data, at, False) if size == codes.BLOCK else fixed(data, at, length_bytes)
        return 0, at + (length & 0xFFFFFFFF)
    return 0, -1


@compiled
def read_entries(
    data: Bytes,
    units: Array,
    keys: Int64s,
    abbreviations: Array,
    attributes: Array,
    sizes: Int64s,
    spans: Int64s,
    whole_units: bool,
    wanted: Bools,
    columns: Int64s,
    ancestors: Int64s,
    entries: Array,
    values: Int64s,
    forms: Bytes,
) -> tuple[int, int]:
    """For each span (a unit and a position), read the entry there, or all from there on that are `wanted`.

    `wanted` goes by abbreviation. `columns` says, by name, where in `values` and `forms` it belongs;
    their last column takes the rest. An entry's parent is the nearest wanted one around it. A damaged span gives no
    rows. Returns the number of rows or NO_ROOM, and that of the damaged spans.
    """
    count, damaged = 0, 0
    for span in range(len(spans)):
        unit: Any = units[spans[span, 0]]
        at, depth, first_row = spans[span, 1], 0, count
        ancestors[0] = -1
        while 0 <= at < unit.end:
            offset = at
            code, at = leb128(data, at, False)
            if code == 0 and whole_units:
                depth = max(depth - 1, 0)
                continue
            key, index = unit.table << 32 | code & 0xFFFFFFFF, unit.first_abbreviation + code - 1
            if not 0 <= index < len(keys) or keys[index] != key:  # most compilers count their codes up from 1
                index = first_at_least(keys, key)
            if index == len(keys) or keys[index] != key or depth + 1 == len(ancestors):
                at = -1
                break
            abbreviation: Any = abbreviations[index]
            is_wanted = wanted[index] or not whole_units
            if count == len(entries):
                return NO_ROOM, 0
            for column in range(forms.shape[1] if is_wanted else 0):
                values[count, column], forms[count, column] = 0, 0
            for place in range(abbreviation.first, abbreviation.last):
                form = attributes[place].form
                if form == codes.FORM_INDIRECT:
                    form, at = leb128(data, at, False)
                    form = form_of(form)
                value, at = _value(data, at, sizes[form], unit)
                if at < 0:
                    break
                if is_wanted:
                    column = columns[attributes[place].name]
                    values[count, column], forms[count, column] = value + attributes[place].constant, form
            ancestors[depth + 1] = count if is_wanted else ancestors[depth]
            if is_wanted:
                entry: Any = entries[count]
                entry.offset, entry.unit, entry.tag = offset, spans[span, 0], abbreviation.tag
                entry.parent, count = ancestors[depth], count + 1
            if abbreviation.has_children:
                depth += 1
            if not whole_units:
                break
        if not 0 <= at <= unit.end:
            count, damaged = first_row, damaged + 1
    return count, damaged
