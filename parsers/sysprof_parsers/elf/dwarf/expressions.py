"""DWARF expressions, as call frame information uses them: simplified to steps of two words, operation and operand.

Steps only run forwards. An expression that branches, or uses anything else that is not listed here, always fails.
"""

from sysprof_parsers.columns.arrays import Bytes
from sysprof_parsers.elf.dwarf.numbers import Cursor, low_bits, wrapped
from sysprof_parsers.elf.dwarf.rules import COLUMNS
from sysprof_parsers.errors import FormatError
from sysprof_parsers.machine_code.decorators import helper

# Numbered like their DW_OP.
END, FAIL, CONSTANT, DROP, PICK, SWAP, REGISTER, LOAD = 0x00, 0x01, 0x11, 0x13, 0x15, 0x16, 0x92, 0x94
AND, MINUS, TIMES, OR, PLUS, SHIFT_LEFT, SHIFT_RIGHT, SHIFT_SIGNED = 0x1A, 0x1C, 0x1E, 0x21, 0x22, 0x24, 0x25, 0x26
XOR, EQUAL, AT_LEAST, ABOVE, AT_MOST, BELOW, UNEQUAL = 0x27, 0x29, 0x2A, 0x2B, 0x2C, 0x2D, 0x2E

MAX_EXPRESSION_BYTES = 64
MAX_STACK = MAX_EXPRESSION_BYTES + 2

_DEREF, _FIRST_FIXED, _UNSIGNED, _DUP, _OVER, _NEGATE, _NOT, _PLUS_UNSIGNED = 6, 8, 0x10, 0x12, 0x14, 0x1F, 0x20, 0x23
_FIRST_LITERAL, _FIRST_REGISTER, _NOP = 0x30, 0x70, 0x96
_PLAIN = (
    DROP, SWAP, AND, MINUS, TIMES, OR, PLUS, SHIFT_LEFT, SHIFT_RIGHT, SHIFT_SIGNED, XOR, EQUAL, AT_LEAST, ABOVE,
    AT_MOST, BELOW, UNEQUAL,
)  # fmt: skip
_WITHOUT_OPERANDS = {
    **{operation: [operation, 0] for operation in _PLAIN},
    **{_FIRST_LITERAL + value: [CONSTANT, value] for value in range(32)},
    _DEREF: [LOAD, 8],
    _DUP: [PICK, 0],
    _OVER: [PICK, 1],
    _NEGATE: [CONSTANT, -1, TIMES, 0],
    _NOT: [CONSTANT, -1, XOR, 0],
    _NOP: [],
}


@helper
def combined(operation: int, left: int, right: int) -> int:
    """The result of an operation from AND to UNEQUAL."""
    if operation == PLUS:
        return left + right
    if operation == MINUS:
        return left - right
    if operation == TIMES:
        return left * right
    if operation == AND:
        return left & right
    if operation == OR:
        return left | right
    if operation == XOR:
        return left ^ right
    if operation == SHIFT_LEFT:
        return left << (right % 64)
    if operation == SHIFT_SIGNED:
        return left >> (right % 64)
    if operation == SHIFT_RIGHT:
        return (left >> (right % 64)) & low_bits(64 - right % 64)
    if left < right:
        return int(operation in (BELOW, AT_MOST, UNEQUAL))
    if left > right:
        return int(operation in (ABOVE, AT_LEAST, UNEQUAL))
    return int(operation in (EQUAL, AT_MOST, AT_LEAST))


def steps_of(data: Bytes, at: int) -> list[int]:
    """The steps of the expression whose length stands at this position."""
    cursor, steps = Cursor(data, at), []
    try:
        size_bytes = cursor.leb128()
        if not 0 <= size_bytes <= min(MAX_EXPRESSION_BYTES, cursor.end - cursor.at):
            raise FormatError(f"an expression claims {size_bytes:,} bytes")
        cursor.end = cursor.at + size_bytes
        while cursor.at < cursor.end:
            steps += _next_steps(cursor)
    except FormatError:
        return [FAIL, 0]
    return [*steps, END, 0]


def _next_steps(cursor: Cursor) -> list[int]:
    operation = cursor.fixed(1)
    if operation in _WITHOUT_OPERANDS:
        return _WITHOUT_OPERANDS[operation]
    if _FIRST_FIXED <= operation < _UNSIGNED:
        size_step, is_signed = divmod(operation - _FIRST_FIXED, 2)  # 1, 2, 4 and 8 bytes, each unsigned and signed
        return [CONSTANT, wrapped(cursor.fixed(2**size_step, signed=bool(is_signed)))]
    if operation in (_UNSIGNED, CONSTANT):
        return [CONSTANT, cursor.leb128(signed=operation == CONSTANT)]
    if operation == _PLUS_UNSIGNED:
        return [CONSTANT, cursor.leb128(), PLUS, 0]
    if operation in (PICK, LOAD):
        return [operation, cursor.fixed(1)]
    column = cursor.leb128() if operation == REGISTER else operation - _FIRST_REGISTER
    if not 0 <= column < (COLUMNS if operation == REGISTER else 32):
        raise FormatError(f"operation {operation:#x} cannot be evaluated on a sample")
    return [REGISTER, column, CONSTANT, cursor.leb128(signed=True), PLUS, 0]
