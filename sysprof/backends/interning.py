"""Dense ids for pairs of integers, in order of first appearance."""

import numpy as np

from sysprof_parsers.arrays import Array, Int32s, Int64s, with_room
from sysprof_parsers.compiled import compiled

_NO_PATHS = np.zeros(0, np.int64)


class PairIds:
    def __init__(self) -> None:
        self.count = 0
        self._pairs = np.zeros((1 << 8, 2), np.int64)
        self._slots = np.zeros(1 << 10, np.int32)

    @property
    def pairs(self) -> Int64s:
        """The pair of each id."""
        return self._pairs[: self.count]

    def ids(self, firsts: Array, seconds: Array) -> Int32s:
        return self._add(firsts.astype(np.int64, copy=False), seconds, _NO_PATHS)

    def path_ends(self, above_roots: Array, steps: Array, starts: Int64s) -> Int32s:
        """Treat pairs as (parent id, step), and walk each run of `steps` backwards from what is above its root."""
        return self._add(above_roots.astype(np.int64, copy=False), steps, starts)

    def _add(self, firsts: Int64s, seconds: Array, starts: Int64s) -> Int32s:
        most = self.count + len(seconds)
        self._pairs = with_room(self._pairs, most)
        if 2 * most > len(self._slots):
            self._slots = np.zeros(1 << (2 * most).bit_length(), np.int32)
            known = self.pairs.T.copy()
            _intern(known[0], known[1], _NO_PATHS, self._pairs, self._slots, 0, np.empty(self.count, np.int32))
        ids = np.empty(len(firsts), np.int32)
        firsts, seconds = np.require(firsts, requirements="CW"), np.require(seconds, np.int64, "CW")
        self.count = _intern(firsts, seconds, starts, self._pairs, self._slots, self.count, ids)
        return ids


@compiled
def _intern(
    firsts: Int64s, seconds: Int64s, starts: Int64s, pairs: Int64s, slots: Int32s, count: int, ids: Int32s
) -> int:
    mask = len(slots) - 1
    for row in range(len(ids)):
        begin, end = (starts[row], starts[row + 1]) if len(starts) else (row, row + 1)
        first = firsts[row]
        for position in range(end - 1, begin - 1, -1):
            second = seconds[position]
            mixed = (first * 0x5851F42D4C957F2D + second) * 0x2545F4914F6CDD1D
            slot = ((mixed ^ (mixed >> 32)) * 0x5851F42D4C957F2D >> 32) & mask
            while slots[slot] and (pairs[slots[slot] - 1, 0] != first or pairs[slots[slot] - 1, 1] != second):
                slot = (slot + 1) & mask
            if not slots[slot]:
                pairs[count, 0], pairs[count, 1] = first, second
                count += 1
                slots[slot] = count
            first = slots[slot] - 1
        ids[row] = first
    return count
