"""Named address ranges, whichever format they came from. Only the names that are hit get decoded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sysprof_parsers.columns.arrays import Array, Int64s

_MAX_ALIASES = 256


@dataclass(frozen=True)
class Hits:
    names: Sequence[str]
    indexes: Int64s
    """For each address: its index in `names`, or -1."""

    def per_address(self) -> list[str | None]:
        return [self.names[index] if index >= 0 else None for index in self.indexes.tolist()]

    def or_else(self, other: "Hits") -> "Hits":
        fallback = np.where(other.indexes < 0, -1, other.indexes + len(self.names))
        return Hits([*self.names, *other.names], np.where(self.indexes < 0, fallback, self.indexes))


def no_hits(count: int) -> Hits:
    return Hits((), np.full(count, -1, np.int64))


def hits_of(rows: Array, name_of: Callable[[int], str]) -> Hits:
    """From each address's row in some table, or -1. An empty name is no name."""
    distinct, inverse = np.unique(rows, return_inverse=True)
    names = [name_of(row) if row >= 0 else "" for row in distinct.tolist()]
    named = np.array([bool(name) for name in names], np.bool_)
    return Hits(names, np.where(named[inverse], inverse, -1))


class SymbolTable:
    def __init__(self, starts: Array, ends: Array, choose_name: Callable[[list[int]], str]) -> None:
        """`choose_name` gets the rows that share a start and the longest size, in their given order."""
        rows = np.flatnonzero(ends > starts)
        self._rows = rows[np.lexsort((ends[rows], starts[rows]))]
        self._starts, self._ends = starts[self._rows].astype(np.uint64), ends[self._rows].astype(np.uint64)
        self._choose_name = choose_name

    def __len__(self) -> int:
        return len(self._rows)

    def look_up(self, addresses: Array) -> Hits:
        """An address past the end of a symbol has no name, unless an earlier, longer symbol encloses it."""
        if not len(self):
            return no_hits(len(addresses))
        addresses = addresses.astype(np.uint64)
        nearest = np.searchsorted(self._starts, addresses, "right") - 1
        reaches_furthest = self._ends == np.maximum.accumulate(self._ends)
        enclosing = np.maximum.accumulate(np.where(reaches_furthest, np.arange(len(self)), 0))
        found = np.where(addresses < self._ends[nearest], nearest, enclosing[nearest])
        return hits_of(np.where((nearest >= 0) & (addresses < self._ends[found]), found, -1), self._name)

    def _name(self, last: int) -> str:
        first = last
        while first and self._starts[first - 1] == self._starts[last] and self._ends[first - 1] == self._ends[last]:
            first -= 1
        return self._choose_name(self._rows[first : last + 1][:_MAX_ALIASES].tolist())


def ends_at_next(starts: Array, limits: Array, boundaries: Array) -> Array:
    """For symbols that state no size: each ends at the next of the boundaries, or at its limit."""
    edges = np.append(np.sort(boundaries.astype(np.uint64)), np.uint64(2**64 - 1))
    following = edges[np.minimum(np.searchsorted(edges, starts.astype(np.uint64), "right"), len(edges) - 1)]
    ends: Array = np.minimum(following, limits.astype(np.uint64))
    return ends
