"""A file's .debug_info: its units, and chosen attributes of chosen entries as columns."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sysprof_parsers.columns.arrays import Array, Bools, Bytes, Int64s
from sysprof_parsers.elf.dwarf import codes
from sysprof_parsers.elf.dwarf import entries_loop as loop
from sysprof_parsers.elf.dwarf.numbers import Cursor, numbers_at, wrapped
from sysprof_parsers.elf.file import ElfFile
from sysprof_parsers.errors import FormatError

MAX_UNITS, MAX_ENTRIES_AT_ONCE = 1 << 20, 1 << 24
_BATCH_BYTES = 8 << 20
_USUAL_BYTES_PER_ENTRY = 32
_EXTRA_HEADER_BYTES = {1: 0, 3: 0, 4: 8, 5: 8}  # by unit type; type units hold no code and no functions that have any
_ROOT_ATTRIBUTES = (
    codes.AT_LOW_PC, codes.AT_LINE_TABLE, codes.AT_FOLDER, codes.AT_LANGUAGE, codes.AT_STRINGS_BASE,
    codes.AT_ADDRESSES_BASE, codes.AT_RANGES_BASE, codes.AT_SPLIT_FILE,
)  # fmt: skip


@dataclass(frozen=True)
class Entries:
    """Rows of `loop.ENTRY`, and for each attribute a column of raw values and one of forms, 0 where it is absent."""

    rows: Array
    values: dict[int, Int64s]
    forms: dict[int, Bytes]

    def has(self, attribute: int) -> Bools:
        present: Bools = self.forms[attribute] != 0
        return present

    def __getitem__(self, chosen: Array) -> "Entries":
        values, forms = ({name: column[chosen] for name, column in part.items()} for part in (self.values, self.forms))
        return Entries(self.rows[chosen], values, forms)  # type: ignore[arg-type]


class DebugInfo:
    def __init__(self, elf: ElfFile, supplement: "Callable[[], DebugInfo | None]" = lambda: None) -> None:
        """`supplement` finds the file into which dwz has moved what several binaries share."""
        self.elf, self._find_supplement = elf, supplement
        self.damaged_parts = 0
        self._sections: dict[str, Bytes] = {}
        self._choices: dict[tuple[tuple[int, ...], tuple[int, ...]], Bools] = {}
        self.units = self._read_units()
        tables, self.units["table"] = np.unique(self.units["table"], return_inverse=True)
        self._abbreviations, self._attributes = self._read_abbreviations(tables)
        self._keys = self._abbreviations["key"].copy()
        self.units["first_abbreviation"] = np.searchsorted(self._keys, self.units["table"] << 32)
        self.roots = self.entries_at(self.units["root"], _ROOT_ATTRIBUTES)
        """The entry of each unit."""
        self.units = self.units[self.roots.rows["unit"]]
        self.roots.rows["unit"] = np.arange(len(self.units))

    @cached_property
    def supplement(self) -> "DebugInfo | None":
        return self._find_supplement()

    def section(self, name: str) -> Bytes:
        """The content of `.debug_NAME`; empty if there is none. It is kept only as long as this object."""
        if name not in self._sections:
            section = self.elf.section(f".debug_{name}")
            self._sections[name] = section.read() if section else np.zeros(0, np.uint8)
        return self._sections[name]

    def entries_at(self, offsets: Int64s, attributes: Sequence[int]) -> Entries:
        """The entries at these offsets, in the same order, less those that cannot be read."""
        units = self.units_of(offsets)
        spans = np.column_stack([units, offsets])[units >= 0]
        return self._read(spans, None, attributes, len(spans))

    def units_of(self, offsets: Int64s) -> Int64s:
        """-1 for an offset in none."""
        units = np.searchsorted(self.units["root"], offsets, "right") - 1
        return np.where(offsets < np.append(self.units["end"], -(2**63))[units], units, -1)

    def batches(self, units: Int64s) -> list[Int64s]:
        """These units, in groups whose entries fit in memory."""
        read_bytes = np.cumsum(self.units["end"][units] - self.units["root"][units])
        return np.split(units, np.flatnonzero(np.diff(read_bytes // _BATCH_BYTES)) + 1) if len(units) else []

    def entries_in(
        self, units: Int64s, tags: tuple[int, ...], attributes: Sequence[int], having_any: tuple[int, ...] = ()
    ) -> Entries:
        """The entries of these units that have one of the tags, and one of `having_any` if that is given."""
        starts, ends = self.units["root"][units], self.units["end"][units]
        guess = int((ends - starts).sum()) // _USUAL_BYTES_PER_ENTRY
        return self._read(np.column_stack([units, starts]), self._wanted(tags, having_any), attributes, guess)

    def addresses(self, entries: Entries, attribute: int) -> Int64s:
        values, units = entries.values[attribute].copy(), entries.rows["unit"]
        if (indexed := np.isin(entries.forms[attribute], codes.FORMS_ADDRESS_INDEX)).any():
            sizes = self.units["address_bytes"][units[indexed]]
            positions = self.roots.values[codes.AT_ADDRESSES_BASE][units[indexed]] + values[indexed] * sizes
            values[indexed] = numbers_at(self.section("addr"), positions, sizes)
        return values

    def texts(self, entries: Entries, attribute: int) -> list[str | None]:
        columns = (entries.forms[attribute], entries.values[attribute], entries.rows["unit"])
        return [self.text(*row) if row[0] else None for row in zip(*(c.tolist() for c in columns), strict=True)]

    def text(self, form: int, value: int, unit: int) -> str | None:
        with suppress(FormatError):
            if form in codes.FORMS_SUPPLEMENT_STRING:
                return self.supplement.text(codes.FORM_STRING_OFFSET, value, 0) if self.supplement else None
            if form in codes.FORMS_STRING_INDEX:
                base, size = int(self.roots.values[codes.AT_STRINGS_BASE][unit]), int(self.units["offset_bytes"][unit])
                form = codes.FORM_STRING_OFFSET
                value = Cursor(self.section("str_offsets"), base + value * size).fixed(size)
            sections = {codes.FORM_STRING: "info", codes.FORM_STRING_OFFSET: "str", codes.FORM_LINE_STRING: "line_str"}
            if form in sections:
                return Cursor(self.section(sections[form]), value).text() or None
        return None

    def _wanted(self, tags: tuple[int, ...], having_any: tuple[int, ...]) -> Bools:
        if (tags, having_any) not in self._choices:
            wanted = self._choices[tags, having_any] = np.isin(self._abbreviations["tag"], tags)
            if having_any:
                counts = np.append(0, np.cumsum(np.isin(self._attributes["name"], having_any)))
                wanted &= counts[self._abbreviations["last"]] > counts[self._abbreviations["first"]]
        return self._choices[tags, having_any]

    def _read(self, spans: Int64s, wanted: Bools | None, attributes: Sequence[int], guessed_rows: int) -> Entries:
        columns = np.full(loop.ATTRIBUTE_NAMES, len(attributes), np.int64)
        columns[list(attributes)] = range(len(attributes))
        choice = wanted is not None, np.zeros(len(self._keys), np.bool_) if wanted is None else wanted
        tables = self.section("info"), self.units, self._keys, self._abbreviations, self._attributes, codes.FORM_SIZES
        count, room = loop.NO_ROOM, min(guessed_rows + 16, MAX_ENTRIES_AT_ONCE)
        ancestors = np.zeros(loop.MAX_DEPTH, np.int64)
        while count == loop.NO_ROOM:
            if room > MAX_ENTRIES_AT_ONCE:
                raise FormatError(f"a unit has over {room // 2:,} functions")
            shape, room = (room, len(attributes) + 1), 2 * room
            rows, values, forms = np.empty(shape[0], loop.ENTRY), np.empty(shape, np.int64), np.empty(shape, np.uint8)
            count, damaged = loop.read_entries(*tables, spans, *choice, columns, ancestors, rows, values, forms)
        self.damaged_parts += damaged
        by_attribute = (dict(zip(attributes, table[:count].T, strict=False)) for table in (values, forms))
        return Entries(rows[:count], *by_attribute)

    def _read_units(self) -> Array:
        data, units, start = self.section("info"), [], 0
        for _ in range(MAX_UNITS):
            if start >= len(data):
                break
            cursor = Cursor(data, start)
            try:
                offset_bytes = cursor.enter_record()
                if cursor.at < cursor.end and (header := _unit_header(cursor, offset_bytes)):
                    units.append((start, cursor.at, cursor.end, *header, 0))
            except FormatError:
                self.damaged_parts += 1
            start = cursor.end
        return np.array(units, loop.UNIT)

    def _read_abbreviations(self, tables: Int64s) -> tuple[Array, Array]:
        data = self.section("abbrev")
        borders = np.append(tables, len(data)).clip(0, len(data))
        abbreviations = np.empty(len(data) // 3 + 1, loop.ABBREVIATION)
        attributes = np.empty(len(data) // 2 + 1, loop.ATTRIBUTE)
        count, used = loop.read_abbreviations(data, borders, abbreviations, attributes)
        return abbreviations[np.argsort(abbreviations["key"][:count], kind="stable")], attributes[:used]


def _unit_header(cursor: Cursor, offset_bytes: int) -> tuple[int, int, int, int] | None:
    """Version, the sizes of offsets and addresses, and the offset of the abbreviations."""
    version = cursor.fixed(2)
    if version == 5:
        unit_type, address_bytes, table = cursor.fixed(1), cursor.fixed(1), cursor.fixed(offset_bytes)
        if unit_type not in _EXTRA_HEADER_BYTES:
            return None
        cursor.take(_EXTRA_HEADER_BYTES[unit_type])
    else:
        table, address_bytes = cursor.fixed(offset_bytes), cursor.fixed(1)
    if not 2 <= version <= 5 or address_bytes not in (4, 8):
        raise FormatError(f"a unit has DWARF version {version} and addresses of {address_bytes} bytes")
    return version, offset_bytes, address_bytes, wrapped(table)
