"""The form in which unwinding rules reach the stack walker.

A *rule* says how to get from a frame to its caller. It is a run of 64-bit words, each of them
`value << 16 | how << 8 | column`, where a column is a DWARF register number:

    head        value: the number of register words; how: flags; column: where the return address ends up
    CFA         the caller's stack pointer: FROM_REGISTER or COMPUTED
    registers   one word for each register that does not simply keep its value

The value of a word that has an expression is the distance to that expression's steps (see `expressions`).
"""

from dataclasses import dataclass

import numpy as np

from sysprof_parsers.columns.arrays import Int64s
from sysprof_parsers.machine_code.decorators import helper

# Numbered like the DW_CFA instructions that set them.
SAVED_AT_OFFSET, UNDEFINED, IN_REGISTER, FROM_REGISTER = 0x05, 0x07, 0x09, 0x0C
SAVED_AT_COMPUTED, CFA_PLUS_OFFSET, COMPUTED = 0x10, 0x14, 0x16

SIGNAL_FRAME = 1
"""A flag: the caller was interrupted, so its address is exact."""

COLUMNS = 33
UNKNOWN_COLUMN = COLUMNS
"""Stands for every register that samples do not hold."""

NO_RULE, DAMAGED = -1, -2


@helper
def word_of(how: int, column: int, value: int) -> int:
    return value << 16 | how << 8 | column


@helper
def parts_of(word: int) -> tuple[int, int, int]:
    return word >> 8 & 0xFF, word & 0xFF, word >> 16


@dataclass(frozen=True)
class RuleTable:
    """From `starts[i]` up to the next start, the rule at `words[rules[i]]` holds, or NO_RULE or DAMAGED."""

    starts: Int64s
    rules: Int64s
    words: Int64s

    @classmethod
    def of_rows(cls, starts: Int64s, rules: Int64s, words: Int64s) -> "RuleTable":
        """Rows may come in any order. At one address a rule wins over the end of another, and else the last row."""
        kept = (starts >= 0) & (starts < 1 << 62)
        starts, rules = starts[kept], rules[kept]
        # One key sorts several times faster than two.
        order = np.argsort(2 * starts + (rules != NO_RULE), kind="stable")
        order = order[np.diff(starts[order], append=-1) != 0]
        return cls(starts[order], rules[order], words)

    @classmethod
    def of_ranges(cls, starts: list[int] | Int64s, size_bytes: int | Int64s, rule: list[int]) -> "RuleTable":
        """One rule for all these ranges."""
        begins = np.array(starts, np.int64)
        rules = np.repeat(np.array([0, NO_RULE], np.int64), len(begins))
        return cls.of_rows(np.concatenate([begins, begins + size_bytes]), rules, np.array(rule, np.int64))

    def rules_at(self, addresses: Int64s) -> Int64s:
        return np.append(self.rules, NO_RULE)[np.searchsorted(self.starts, addresses, "right") - 1]

    def over(self, other: "RuleTable") -> "RuleTable":
        """This table, and the other wherever this one has no rule."""
        if not len(other.starts) or not len(self.starts):
            return self if len(self.starts) else other
        starts = np.sort(np.concatenate([self.starts, other.starts]), kind="stable")
        own, others = self.rules_at(starts), other.rules_at(starts)
        others[others >= 0] += len(self.words)
        rules = np.where((own >= 0) | (others == NO_RULE), own, others)
        return RuleTable(starts, rules, np.concatenate([self.words, other.words]))


EMPTY = RuleTable(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64))
