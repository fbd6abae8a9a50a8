"""Dense ids for pairs of integers, in order of first appearance."""

import numpy as np

from sysprof_parsers.columns.arrays import Array, Int32s, Int64s, plain, with_room
from sysprof_parsers.machine_code.decorators import compiled, helper


class PairIds:
    """Compiled code may add pairs through `pair_id`, as long as `count` stays below the length of `table`."""

    def __init__(self) -> None:
        self.count = 0
        self.table = np.zeros((1 << 8, 2), np.int64)
        self.slots = np.zeros(1 << 9, np.int32)

    @property
    def pairs(self) -> Int64s:
        """The pair of each id."""
        return self.table[: self.count]

    def ids(self, firsts: Array, seconds: Array) -> Int32s:
        firsts, seconds = (plain(column, np.int64) for column in (firsts, seconds))
        ids, done = np.empty(len(firsts), np.int32), 0
        while done < len(ids):
            self.reserve(1)
            done, self.count = _intern(firsts, seconds, done, self.table, self.slots, self.count, ids)
        return ids

    def reserve(self, more: int) -> None:
        if self.count + more > len(self.table):
            self.table = with_room(self.table, 1 << (self.count + more).bit_length())
            self.slots = np.zeros(2 * len(self.table), np.int32)
            known = self.pairs.T.copy()
            _intern(known[0], known[1], 0, self.table, self.slots, 0, np.empty(self.count, np.int32))


@helper
def pair_hash(first: int, second: int) -> int:
    mixed = (first * 0x5851F42D4C957F2D + second) * 0x2545F4914F6CDD1D
    return (mixed ^ (mixed >> 32)) * 0x5851F42D4C957F2D >> 32


@helper
def pair_id(table: Int64s, slots: Int32s, count: int, first: int, second: int) -> int:
    """An id equal to `count` is new, and the caller must count it."""
    mask = len(slots) - 1
    slot = pair_hash(first, second) & mask
    while slots[slot] and (table[slots[slot] - 1, 0] != first or table[slots[slot] - 1, 1] != second):
        slot = (slot + 1) & mask
    if not slots[slot]:
        table[count, 0], table[count, 1], slots[slot] = first, second, count + 1
    return int(slots[slot] - 1)


@compiled
def _intern(
    firsts: Int64s, seconds: Int64s, row: int, table: Int64s, slots: Int32s, count: int, ids: Int32s
) -> tuple[int, int]:
    while row < len(ids) and count < len(table):
        if row and firsts[row] == firsts[row - 1] and seconds[row] == seconds[row - 1]:
            ids[row] = ids[row - 1]
        else:
            ids[row] = pair_id(table, slots, count, firsts[row], seconds[row])
            count += ids[row] == count
        row += 1
    return row, count
