""".debug_line: which unit, file and line an address belongs to. Programs are run, and no table of rows is kept."""

import posixpath
import re
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from sysprof_parsers.columns.arrays import Array, Bytes, Int64s
from sysprof_parsers.elf.dwarf import codes
from sysprof_parsers.elf.dwarf.debug_info import DebugInfo
from sysprof_parsers.elf.dwarf.numbers import Cursor, first_at_least, fixed, is_tombstone, leb128
from sysprof_parsers.errors import FormatError
from sysprof_parsers.machine_code.decorators import compiled

_PROGRAM = np.dtype(
    [
        (name, np.int64)
        for name in (
            "unit", "version", "offset_bytes", "start", "end", "instruction_bytes", "line_base", "line_range",
            "first_special", "operand_counts_at",
        )
    ]
)  # fmt: skip
_EXTENDED, _COPY, _ADVANCE, _ADVANCE_LINE, _SET_FILE, _ADVANCE_MOST, _ADVANCE_FIXED = 0, 1, 2, 3, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2
_CONTENT_PATH, _CONTENT_FOLDER = 1, 2
_ABSOLUTE = re.compile(r"/|[A-Za-z]:[/\\]")

_Row = tuple[int, int, int]
"""An entry of a table of folders or files: the form and value of its name, and the number of its folder."""


class LineTables:
    def __init__(self, info: DebugInfo) -> None:
        self._info, self._data = info, info.section("line")
        units = np.flatnonzero(info.roots.has(codes.AT_LINE_TABLE))
        # Partial units borrow the table of a unit that has code, and that one is wanted.
        units = units[np.argsort(~info.roots.has(codes.AT_LOW_PC)[units], kind="stable")]
        starts, firsts = np.unique(info.roots.values[codes.AT_LINE_TABLE][units], return_index=True)
        programs = []
        for unit, start, limit in zip(
            units[firsts].tolist(), starts.tolist(), [*starts[1:].tolist(), None], strict=False
        ):
            try:
                programs.append((unit, *_read_header(Cursor(self._data, start, limit))))
            except FormatError:
                info.damaged_parts += 1
        self._programs = np.array(programs, _PROGRAM)
        self._program_of_unit = {program[0]: index for index, program in enumerate(programs)}
        self._tables = cache(self._read_tables)

    def look_up(self, addresses: Int64s, lowest_address: int) -> Int64s:
        """For ascending addresses, rows of: unit (-1 if there is none), file number, line. The first unit wins."""
        found = np.full((len(addresses), 3), -1, np.int64)
        _run_programs(self._data, self._programs, addresses, lowest_address, found)
        return found

    def path(self, unit: int, file_number: int) -> str | None:
        folders, files = self._tables(unit)
        if not 0 <= file_number < len(files) or not (path := self._text(files[file_number], unit)):
            return None
        folder = files[file_number][2]
        for number in dict.fromkeys((folder, 0)):
            if (
                not _ABSOLUTE.match(path)
                and 0 <= number < len(folders)
                and (above := self._text(folders[number], unit))
            ):
                path = f"{above}/{path}"
        return posixpath.normpath(path)

    def _text(self, row: _Row, unit: int) -> str | None:
        form, value, _ = row
        return Cursor(self._data, value).text() if form == codes.TEXT else self._info.text(form, value, unit)

    def _read_tables(self, unit: int) -> tuple[list[_Row], list[_Row]]:
        """Numbered as in DWARF 5: folder 0 is where the compiler ran."""
        program, roots = self._programs[self._program_of_unit[unit]], self._info.roots
        cursor = Cursor(
            self._data, int(program["operand_counts_at"] + program["first_special"]) - 1, int(program["start"])
        )
        with suppress(FormatError):
            if program["version"] == 5:
                folders = _described_rows(cursor, int(program["offset_bytes"]))
                return folders, _described_rows(cursor, int(program["offset_bytes"]))
            base = int(roots.forms[codes.AT_FOLDER][unit]), int(roots.values[codes.AT_FOLDER][unit]), 0
            return [base, *_plain_rows(cursor, 0)], [(0, 0, 0), *_plain_rows(cursor, 3)]
        self._info.damaged_parts += 1
        return [], []


def _read_header(cursor: Cursor) -> tuple[int, ...]:
    offset_bytes, version = cursor.enter_record(), cursor.fixed(2)
    cursor.take(2 if version == 5 else 0)
    start = cursor.fixed(offset_bytes) + cursor.at
    instruction_bytes = cursor.fixed(1)
    cursor.take(2 if version >= 4 else 1)
    line_base, line_range, first_special = cursor.fixed(1, signed=True), cursor.fixed(1), cursor.fixed(1)
    if not (
        2 <= version <= 5 and line_range and first_special and cursor.at + first_special - 1 <= start <= cursor.end
    ):
        raise FormatError(f"the line table before offset {cursor.at:,} is damaged")
    return version, offset_bytes, start, cursor.end, instruction_bytes, line_base, line_range, first_special, cursor.at


def _plain_rows(cursor: Cursor, numbers_per_row: int) -> list[_Row]:
    rows: list[_Row] = []
    while True:
        name_at = cursor.at
        if not cursor.text():
            return rows
        numbers = [cursor.leb128() for _ in range(numbers_per_row)]
        rows.append((codes.TEXT, name_at, numbers[0] if numbers else 0))


def _described_rows(cursor: Cursor, offset_bytes: int) -> list[_Row]:
    fields = [(cursor.leb128(), codes.form_of(cursor.leb128())) for _ in range(cursor.fixed(1))]
    rows = []
    for _ in range(cursor.leb128() if fields else 0):
        read = {content: _field(cursor, form, offset_bytes) for content, form in fields}
        rows.append((*read.get(_CONTENT_PATH, (0, 0)), read.get(_CONTENT_FOLDER, (0, 0))[1]))
    return rows


def _field(cursor: Cursor, form: int, offset_bytes: int) -> tuple[int, int]:
    """Each takes at least a byte, so a wrong count ends with the header."""
    size, at = int(codes.FORM_SIZES[form]), cursor.at
    if size > 0 or size == codes.OFFSET:
        return form, cursor.fixed(size if size > 0 else offset_bytes)
    if size == codes.UNSIGNED:
        return form, cursor.leb128()
    if size == codes.TEXT:
        cursor.text()
    elif size == codes.BLOCK:
        cursor.take(cursor.leb128())
    else:
        raise FormatError(f"form {form:#x} has no place in a line table")
    return size, at


@compiled
def _run_programs(data: Bytes, programs: Array, addresses: Int64s, lowest_address: int, found: Int64s) -> None:
    """For each of the ascending `addresses`, fill a row of `found` with its unit, file and line.

    A program drives a machine whose registers are an address, a file and a line. Some opcodes emit them as a row, which
    holds up to the address of the next row. Rows ascend within a sequence, so `following`, the first address that no
    row has reached, mostly just steps on. The first row to cover an address keeps it.
    """
    following = 0
    for index in range(len(programs)):
        program: Any = programs[index]
        at, address, file, line = program.start, 0, 1, 1
        row_address, row_file, row_line, first_address, in_sequence = 0, 0, 0, 0, False
        while at < program.end:
            opcode, at = fixed(data, at, 1)
            is_row, is_end = opcode == _COPY, False
            if opcode >= program.first_special or opcode == _ADVANCE_MOST:
                is_row = opcode >= program.first_special
                special = (opcode if is_row else 255) - program.first_special
                address += special // program.line_range * program.instruction_bytes
                line += program.line_base + special % program.line_range if is_row else 0
            elif opcode == _EXTENDED:
                length, at = leb128(data, at, False)
                extended = fixed(data, at, 1)[0] if length else 0
                if extended == _SET_ADDRESS:
                    address = fixed(data, at + 1, length - 1)[0]
                is_row = is_end = extended == _END_SEQUENCE
                at += length & 0xFFFFFFFF
            elif opcode == _ADVANCE_FIXED:
                operand, at = fixed(data, at, 2)
                address += operand
            else:
                operand = 0
                for _ in range(fixed(data, program.operand_counts_at + opcode - 1, 1)[0]):
                    operand, at = leb128(data, at, opcode == _ADVANCE_LINE)
                if opcode == _ADVANCE:
                    address += operand * program.instruction_bytes
                elif opcode == _ADVANCE_LINE:
                    line += operand
                elif opcode == _SET_FILE:
                    file = operand
            if not is_row:
                continue
            if not in_sequence:
                first_address = address
            elif row_address < address and not (is_tombstone(first_address) or first_address < lowest_address):
                is_late = following > 0 and addresses[following - 1] >= row_address
                if is_late or (following < len(addresses) and addresses[following] < row_address):
                    following = first_at_least(addresses, row_address)
                while following < len(addresses) and addresses[following] < address and found[following, 0] < 0:
                    found[following, 0], found[following, 1], found[following, 2] = program.unit, row_file, row_line
                    following += 1
            row_address, row_file, row_line, in_sequence = address, file, line, not is_end
            if is_end:
                address, file, line = 0, 1, 1
