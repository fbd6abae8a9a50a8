"""The compiled passes over .eh_frame or .debug_frame: find the entries, then run their instructions."""

from typing import Any

import numpy as np

from sysprof_parsers.columns.arrays import Array, Bytes, Int64s
from sysprof_parsers.elf.dwarf.numbers import WIDE_LENGTH, fixed, leb128
from sysprof_parsers.elf.dwarf.rules import (
    CFA_PLUS_OFFSET,
    COLUMNS,
    COMPUTED,
    FROM_REGISTER,
    IN_REGISTER,
    SAVED_AT_COMPUTED,
    SAVED_AT_OFFSET,
    UNDEFINED,
    UNKNOWN_COLUMN,
    parts_of,
    word_of,
)
from sysprof_parsers.machine_code.decorators import compiled, helper

CIE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "code_factor", "data_factor", "head", "pointer_bytes", "is_signed", "is_relative", "has_augmentation",
            "begin", "end",
        )
    ]
)  # fmt: skip
"""What FDEs share. `begin` and `end` enclose the first instructions."""

MAX_RULE_WORDS = COLUMNS + 2
STATES = 66
"""Rows of `states`: the rules in force, those that the CIE left, and the remembered ones."""
STATE_WORDS = COLUMNS + 3
_CFA, _CFA_BEFORE_EXPRESSION = UNKNOWN_COLUMN + 1, UNKNOWN_COLUMN + 2

_ADVANCE, _OFFSET, _RESTORE = 0x40, 0x80, 0xC0  # these hold an operand in their low six bits
_NOP, _SET_LOCATION, _ADVANCE_1, _ADVANCE_4, _RESTORE_EXTENDED, _SAME_VALUE = 0x00, 0x01, 0x02, 0x04, 0x06, 0x08
_REMEMBER, _RECALL, _CFA_REGISTER, _CFA_OFFSET, _CFA_EXPRESSION = 0x0A, 0x0B, 0x0D, 0x0E, 0x0F
_SIGNED_OFFSET, _SIGNED_CFA, _SIGNED_CFA_OFFSET, _SIGNED_VALUE_OFFSET = 0x11, 0x12, 0x13, 0x15
_TOGGLE_SIGNING_WITH_PC, _TOGGLE_SIGNING, _ARGUMENTS_SIZE, _NEGATIVE_OFFSET = 0x2C, 0x2D, 0x2E, 0x2F


def _set_of(*instructions: int) -> int:
    """A set that compiled code can test: `SET >> instruction & 1`. These say which operands an instruction has."""
    return sum(1 << instruction for instruction in instructions)


_WITH_SIGNED = _set_of(_SIGNED_OFFSET, _SIGNED_CFA, _SIGNED_CFA_OFFSET, _SIGNED_VALUE_OFFSET)
_WITH_BLOCK = _set_of(_CFA_EXPRESSION, SAVED_AT_COMPUTED, COMPUTED)
_WITH_FACTOR = _WITH_SIGNED | _set_of(SAVED_AT_OFFSET, CFA_PLUS_OFFSET, _NEGATIVE_OFFSET)
_WITH_NUMBER = _WITH_FACTOR | _WITH_BLOCK | _set_of(IN_REGISTER, FROM_REGISTER, _CFA_OFFSET, _ARGUMENTS_SIZE)
_WITH_COLUMN = (_WITH_NUMBER | _set_of(_RESTORE_EXTENDED, UNDEFINED, _SAME_VALUE, _CFA_REGISTER)) & ~_set_of(
    _CFA_OFFSET, _SIGNED_CFA_OFFSET, _CFA_EXPRESSION, _ARGUMENTS_SIZE
)
_IGNORED = _set_of(_NOP, _TOGGLE_SIGNING_WITH_PC, _TOGGLE_SIGNING, _ARGUMENTS_SIZE)


@compiled
def find_fdes(data: Bytes, is_eh_frame: bool, fdes: Int64s) -> int:
    """Fill rows of: where the FDE's CIE starts, where its own fields start, and its end."""
    count, at = 0, 0
    while at + 8 <= len(data):
        length, at = fixed(data, at, 4)
        id_bytes = 4
        if length == WIDE_LENGTH:
            length, at = fixed(data, at, 8)
            id_bytes = 4 if is_eh_frame else 8
        if length < 0 or length > len(data) - at:
            break
        pointer, fields_at = fixed(data, at, id_bytes)
        is_cie = pointer == 0 if is_eh_frame else pointer == -1 or pointer == WIDE_LENGTH
        if length > id_bytes and not is_cie:
            fdes[count, 0], fdes[count, 1], fdes[count, 2] = (
                at - pointer if is_eh_frame else pointer,
                fields_at,
                at + length,
            )
            count += 1
        at += length
    return count


@helper
def _address(data: Bytes, at: int, cie: Any, section_address: int) -> tuple[int, int]:
    value, after = fixed(data, at, cie.pointer_bytes)
    unused_bits = 64 - 8 * cie.pointer_bytes if cie.is_signed else 0
    return ((value << unused_bits) >> unused_bits) + (section_address + at if cie.is_relative else 0), after


@compiled
def read_bounds(data: Bytes, fdes: Int64s, cies: Array, section_address: int, begins: Int64s, ends: Int64s) -> None:
    for row in range(len(fdes)):
        cie = cies[fdes[row, 0]]
        begins[row], at = _address(data, fdes[row, 1], cie, section_address)
        ends[row] = begins[row] + fixed(data, at, cie.pointer_bytes)[0]


@helper
def _copy_state(states: Int64s, source: int, target: int) -> None:
    for column in range(STATE_WORDS):
        states[target, column] = states[source, column]


@helper
def _run_until_advance(data: Bytes, at: int, end: int, factor: int, states: Int64s, depth: int) -> tuple[int, int]:
    """Change `states[0]`. Returns the position, -1 after damage, and the row of the last remembered state."""
    while at < end:
        instruction, column, value = int(np.int64(data[at])), 0, 0
        if _ADVANCE <= instruction < _OFFSET or _SET_LOCATION <= instruction <= _ADVANCE_4:
            break
        at += 1
        if instruction >= _OFFSET:
            column, instruction = instruction & 0x3F, _RESTORE_EXTENDED if instruction >= _RESTORE else SAVED_AT_OFFSET
        elif _WITH_COLUMN >> instruction & 1:
            column, at = leb128(data, at, False)
        column = column if 0 <= column < COLUMNS else UNKNOWN_COLUMN
        if _WITH_NUMBER >> instruction & 1:
            number, after = leb128(data, at, _WITH_SIGNED >> instruction & 1 == 1)
            if _WITH_BLOCK >> instruction & 1:
                value, at = at, after + (number & 0xFFFFFFFF)
            else:
                value, at = number * factor if _WITH_FACTOR >> instruction & 1 else number, after

        if instruction in (SAVED_AT_OFFSET, _SIGNED_OFFSET, _NEGATIVE_OFFSET):
            states[0, column] = word_of(SAVED_AT_OFFSET, column, -value if instruction == _NEGATIVE_OFFSET else value)
        elif instruction in (FROM_REGISTER, _SIGNED_CFA, _CFA_REGISTER, _CFA_OFFSET, _SIGNED_CFA_OFFSET):
            _, old_column, old_value = parts_of(states[0, _CFA_BEFORE_EXPRESSION])
            column = column if _WITH_COLUMN >> instruction & 1 else old_column
            word = word_of(FROM_REGISTER, column, old_value if instruction == _CFA_REGISTER else value)
            states[0, _CFA] = states[0, _CFA_BEFORE_EXPRESSION] = word
        elif instruction == _CFA_EXPRESSION:
            states[0, _CFA] = word_of(COMPUTED, 0, value)
        elif instruction in (_RESTORE_EXTENDED, _SAME_VALUE):
            states[0, column] = states[1, column] if instruction == _RESTORE_EXTENDED else 0
        elif instruction in (
            UNDEFINED,
            IN_REGISTER,
            SAVED_AT_COMPUTED,
            CFA_PLUS_OFFSET,
            _SIGNED_VALUE_OFFSET,
            COMPUTED,
        ):
            how = CFA_PLUS_OFFSET if instruction == _SIGNED_VALUE_OFFSET else instruction
            states[0, column] = word_of(how, column, value)
        elif instruction == _REMEMBER and depth + 1 < STATES:
            depth += 1
            _copy_state(states, 0, depth)
        elif instruction == _RECALL and depth > 1:
            _copy_state(states, depth, 0)
            depth -= 1
        elif not _IGNORED >> instruction & 1:
            return -1, depth
    return at if at <= end else -1, depth


@compiled
def run_fdes(
    data: Bytes,
    fdes: Int64s,
    cies: Array,
    section_address: int,
    lowest_address: int,
    states: Int64s,
    addresses: Int64s,
    starts: Int64s,
    words: Int64s,
) -> int:
    """Write a row wherever a rule starts to hold: its address, and its words at `words[starts[row]:]`.

    The first column of `fdes` is an index into `cies`. A row without words ends an FDE, and one with just a head
    stands for damage. Returns the number of rows.
    """
    rows, used = 0, 0
    for fde in range(len(fdes)):
        cie: Any = cies[fdes[fde, 0]]
        end = fdes[fde, 2]
        address, at = _address(data, fdes[fde, 1], cie, section_address)
        size_bytes, at = fixed(data, at, cie.pointer_bytes)
        if cie.has_augmentation:
            skipped, at = leb128(data, at, False)
            at += skipped & 0xFFFFFFFF
        last_address = address + size_bytes
        if at > end or not lowest_address <= address < last_address:
            continue  # the linker dropped the function
        for column in range(STATE_WORDS):
            states[0, column] = states[1, column] = 0
        stop, depth = _run_until_advance(data, cie.begin, cie.end, cie.data_factor, states, 1)
        _copy_state(states, 0, 1)
        while address < last_address:
            at, depth = _run_until_advance(data, at, end, cie.data_factor, states, depth)
            first, used = used, used + 1
            if at >= 0 and stop == cie.end and states[0, _CFA]:
                words[used], used = states[0, _CFA], used + 1
                for column in range(COLUMNS):
                    if states[0, column]:
                        words[used], used = states[0, column], used + 1
            words[first] = cie.head | word_of(0, 0, max(used - first - 2, 0))
            addresses[rows], starts[rows + 1], rows = address, used, rows + 1
            if not 0 <= at < end:
                break
            instruction = int(np.int64(data[at]))
            if instruction == _SET_LOCATION:
                target, at = _address(data, at + 1, cie, section_address)
            elif instruction >= _ADVANCE:
                target, at = address + (instruction - _ADVANCE) * cie.code_factor, at + 1
            else:
                distance, at = fixed(data, at + 1, 1 << (instruction - _ADVANCE_1))
                target = address + distance * cie.code_factor
            address = max(address, target)
        addresses[rows], starts[rows + 1], rows = last_address, used, rows + 1
    return rows
