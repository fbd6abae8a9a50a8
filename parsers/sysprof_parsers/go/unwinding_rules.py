"""Unwinding rules for Go's functions, from the sizes of their frames.

These follow the runtime's own walk (`resolveInternal` in runtime/traceback.go). They are better than the .debug_frame
of an unstripped program, which marks neither the root of a stack nor a switch to another one.
"""

import numpy as np

from sysprof_parsers.elf.dwarf import rules
from sysprof_parsers.elf.dwarf.machines import Machine
from sysprof_parsers.elf.dwarf.rules import RuleTable
from sysprof_parsers.go import layouts as go
from sysprof_parsers.go.function_table import GoFunctions

# mcall leaves its goroutine for good and runs the scheduler, which works for no goroutine in particular.
_ROOTS = ("runtime.mcall",)
# A signal handler fakes a call of these, so what looks like a return address is none.
_INJECTED = ("runtime.asyncPreempt", "runtime.sigpanic0")
_MAX_FRAME_BYTES = 1 << 31


def go_rules(functions: GoFunctions, machine: Machine) -> RuleTable:
    flags = functions.rows["flags"]
    is_root, is_dead_end = flags & go.TOP_FRAME != 0, flags & go.WRITES_STACK_POINTER != 0
    for marks, names in ((is_root, _ROOTS), (is_dead_end, _INJECTED)):
        for name in names:
            marks[functions.named(name)] = True
    sizes_bytes = functions.ends - functions.entries
    roots = RuleTable.of_ranges(functions.entries[is_root], sizes_bytes[is_root], machine.outermost_rule())
    dead_ends = RuleTable.of_ranges(functions.entries[is_dead_end], sizes_bytes[is_dead_end], machine.dead_end_rule())
    return roots.over(dead_ends).over(_frame_rules(functions, machine))


def _frame_rules(functions: GoFunctions, machine: Machine) -> RuleTable:
    frames = functions.pc_values(np.arange(len(functions.entries)), functions.rows["frame_sizes"])
    known = (frames.values >= 0) & (frames.values < _MAX_FRAME_BYTES)
    words: list[int] = []
    distinct_sizes, positions = np.unique(frames.values[known]), []
    for size_bytes in distinct_sizes.tolist():
        positions.append(len(words))
        words += machine.go_rule(size_bytes)
    found = np.full(len(known), rules.NO_RULE, np.int64)
    found[known] = np.array(positions, np.int64)[np.searchsorted(distinct_sizes, frames.values[known])]
    return RuleTable.of_rows(frames.starts, found, np.array(words, np.int64))
