"""The distinct raw call chains of a recording.

A chain is a run of 64-bit words, leaf first. A marker word says where the addresses after it lie. The first address
after a marker is exact, and the others are return addresses. The markers are perf's, so that its chains need no
translation; those that are not named here lead to addresses of a guest or a hypervisor.

    KERNEL_FRAMES  leaf  return  return  USER_FRAMES  exact  return  [TRUNCATED]
"""

import os

import numpy as np

from sysprof_parsers.binary.reads import copy, prefetch
from sysprof_parsers.columns.arrays import Array, Int32s, Int64s, UInt64s, plain, positions_of, starts_of, with_room
from sysprof_parsers.machine_code.decorators import compiled

FIRST_MARKER = 2**64 - 4095
KERNEL_FRAMES = 2**64 - 128
USER_FRAMES = 2**64 - 512
TRUNCATED = 2**64 - 4094

_ROWS_AHEAD = _WORDS_PER_LINE = 8
# A sum of products has no step that waits for the one before. Random factors leave a file no way to aim collisions.
_FACTORS = np.frombuffer(os.urandom(8 << 13), np.int64) | 1


def signed(word: int) -> int:
    """A word as compiled loops see it."""
    return word - 2**64 if word >= 2**63 else word


class Chains:
    """Gives equal chains one id. Ids count up from 0; an empty chain has -1."""

    def __init__(self) -> None:
        self.count = 0
        self._words = np.zeros(1 << 12, np.int64)
        self._starts = np.zeros(1 << 8, np.int64)
        self._slots = np.zeros(1 << 10, np.int64)

    def intern(self, words: Array, starts: Int64s) -> Int32s:
        """The ids of the chains `words[starts[i] : starts[i + 1]]`."""
        most = self.count + len(starts)
        self._words = with_room(self._words, self._starts[self.count] + len(words))
        self._starts = with_room(self._starts, most + 1)
        if 2 * most > len(self._slots):
            self._slots, old_slots = np.zeros(1 << (2 * most).bit_length(), np.int64), self._slots
            _rehash(old_slots, self._slots)
        ids = np.empty(len(starts) - 1, np.int32)
        words = plain(words.view(np.int64), np.int64)
        starts = plain(starts, np.int64)
        self.count = _intern(words, starts, _FACTORS, self._words, self._starts, self._slots, self.count, ids)
        return ids

    def words_of(self, ids: Array) -> tuple[UInt64s, Int64s]:
        """These chains, in the form that `intern` takes."""
        begins, lengths = self.extents(ids)
        return self.words[positions_of(begins, lengths)], starts_of(lengths)

    def joined(self, inner_ids: Array, outer_ids: Array) -> Int32s:
        """The ids of each inner chain continued by its outer one. Either may be -1."""
        begins, lengths = self.extents(np.column_stack([inner_ids, outer_ids]).ravel())
        return self.intern(self.words[positions_of(begins, lengths)], starts_of(lengths)[::2])

    @property
    def words(self) -> UInt64s:
        return self._words.view(np.uint64)

    @property
    def storage(self) -> tuple[Int64s, Int64s]:
        """For compiled loops: all the words, and where each chain starts."""
        return self._words, self._starts

    def extents(self, ids: Array) -> tuple[Int64s, Int64s]:
        """Where each chain begins in `words`, and its length."""
        begins = self._starts[np.maximum(ids, 0)]
        return begins, self._starts[ids + 1] - begins


# A slot holds 31 bits of a chain's hash above its id + 1, so that a probe seldom has to look at the words.


@compiled
def _rehash(old_slots: Int64s, slots: Int64s) -> None:
    mask = len(slots) - 1
    for entry in old_slots:
        if entry:
            slot = (entry >> 32) & mask
            while slots[slot]:
                slot = (slot + 1) & mask
            slots[slot] = entry


@compiled
def _intern(
    words: Int64s,
    starts: Int64s,
    factors: Int64s,
    kept: Int64s,
    kept_starts: Int64s,
    slots: Int64s,
    count: int,
    ids: Int32s,
) -> int:
    mask, last_row = len(slots) - 1, len(ids) - 1
    for row in range(len(ids)):
        chain, mixed = words[starts[row] : starts[row + 1]], 0
        for index in range(min(len(chain), len(factors))):
            mixed += (chain[index] ^ chain[index] >> 32) * factors[index]
        ids[row] = (mixed >> 33) & 0x7FFFFFFF
    for row in range(len(ids)):
        # A look-up is three cache misses in a row. Each is started a few rows ahead of the next.
        prefetch(slots, ids[min(row + 3 * _ROWS_AHEAD, last_row)] & mask)
        prefetch(kept_starts, (slots[ids[min(row + 2 * _ROWS_AHEAD, last_row)] & mask] & 0xFFFFFFFF) - 1)
        soon = slots[ids[min(row + _ROWS_AHEAD, last_row)] & mask] & 0xFFFFFFFF
        if soon:
            for at in range(kept_starts[soon - 1], kept_starts[soon] + _WORDS_PER_LINE - 1, _WORDS_PER_LINE):
                prefetch(kept, at)
        begin, length, hashed = starts[row], starts[row + 1] - starts[row], np.int64(ids[row])
        chain, found, slot = words[begin : begin + length], -1, hashed & mask
        while length > 0 and found < 0:
            entry = slots[slot]
            if entry == 0:
                at = kept_starts[count]
                copy(kept, at, words, begin, length)
                found, count = count, count + 1
                kept_starts[count] = at + length
                slots[slot] = hashed << 32 | count
            elif entry >> 32 == hashed:
                other = (entry & 0xFFFFFFFF) - 1
                at = kept_starts[other]
                if kept_starts[other + 1] - at == length:
                    difference = 0
                    place = kept[at : at + length]
                    for index in range(min(len(place), len(chain))):
                        difference |= place[index] ^ chain[index]
                    found = -1 if difference else other
            slot = (slot + 1) & mask
        ids[row] = found
    return count
