"""Finds the records that repeat an earlier one byte for byte, as nearly all of a scheduler's do."""

import numpy as np

from sysprof_parsers.binary.reads import i64, prefetch, wide
from sysprof_parsers.columns.arrays import Array, Bytes, Int32s, plain
from sysprof_parsers.machine_code.decorators import compiled

_SLOTS = 1 << 14
_ROWS_AHEAD = 12


def first_alike(data: Bytes, begins: Array, sizes: Array) -> Int32s:
    """For each range, the number of an earlier one with the same bytes, or else its own.

    That earlier one always has its own number. Only one range is remembered for each hash, so a repeat may be missed.
    """
    found = np.empty(len(begins), np.int32)
    _find(data, plain(begins, np.int32), plain(sizes, np.int32), np.full(_SLOTS, -1, np.int32), found)
    return found


@compiled
def _find(data: Bytes, begins: Int32s, sizes: Int32s, slots: Int32s, found: Int32s) -> None:
    for row in range(len(found)):
        prefetch(data, begins[min(row + _ROWS_AHEAD, len(begins) - 1)])
        begin, last = wide(begins[row]), wide(sizes[row]) - 8
        found[row] = row
        if last < 0:
            continue
        # The last word may overlap the one before it.
        mixed = i64(data, begin + last)
        for at in range(0, last, 8):
            mixed = mixed * 31 + i64(data, begin + at)
        slot = ((mixed ^ mixed >> 29) * 0x5851F42D4C957F2D >> 40) & (len(slots) - 1)
        other = slots[slot]
        if other >= 0 and sizes[other] == sizes[row]:
            theirs = wide(begins[other])
            difference = i64(data, begin + last) ^ i64(data, theirs + last)
            for at in range(0, last, 8):
                difference |= i64(data, begin + at) ^ i64(data, theirs + at)
            if not difference:
                found[row] = other
                continue
        slots[slot] = row
