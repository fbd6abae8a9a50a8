"""Go's tables from a program counter to a value, such as a line or the size of a frame.

A table belongs to one function. It is a run of pairs of varints: by how much the value changes (zigzag-coded), and for
how many instructions it then holds. The value starts at -1, and a change of 0 ends the table, except in the first
pair. See `step` in Go's runtime/symtab.go.
"""

from dataclasses import dataclass

import numpy as np

from sysprof_parsers.columns.arrays import Array, Bytes, Int64s
from sysprof_parsers.elf.dwarf.numbers import leb128
from sysprof_parsers.machine_code.decorators import compiled

NO_VALUE = -1


@dataclass(frozen=True)
class PcValues:
    """From `starts[i]` up to the next start, `values[i]` holds."""

    starts: Int64s
    values: Int64s

    def at(self, addresses: Int64s) -> Int64s:
        return np.append(self.values, NO_VALUE)[np.searchsorted(self.starts, addresses, "right") - 1]


def decode(data: Bytes, offsets: Array, entries: Int64s, ends: Int64s, instruction_bytes: int) -> PcValues:
    """The tables at `offsets`, of functions that are in order of address. Offset 0 stands for no table."""
    functions = np.column_stack([offsets.astype(np.int64), entries, ends])
    count = _decode(data, functions, instruction_bytes, np.zeros((0, 2), np.int64))
    rows = np.zeros((count, 2), np.int64)
    _decode(data, functions, instruction_bytes, rows)
    return PcValues(rows[:, 0], rows[:, 1])


@compiled
def _decode(data: Bytes, functions: Int64s, instruction_bytes: int, rows: Int64s) -> int:
    """Counts the rows, and writes as many as there is room for."""
    count = 0
    for function in range(len(functions)):
        at, entry, end = functions[function, 0], functions[function, 1], functions[function, 2]
        address, value = entry, NO_VALUE
        while at and address < end:
            change, at = leb128(data, at, False)
            instructions, at = leb128(data, at, False)
            if (change == 0 and address > entry) or not 0 < instructions <= end - address:
                break
            value += -(change & 1) ^ change >> 1
            if count < len(rows):
                rows[count, 0], rows[count, 1] = address, value
            address, count = address + instructions * instruction_bytes, count + 1
        if count < len(rows):
            rows[count, 0], rows[count, 1] = min(address, end), NO_VALUE
        count += 1
    return count
