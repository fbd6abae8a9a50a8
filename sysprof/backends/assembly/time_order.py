"""Puts spooled events in time order, a window of time at a time, so that memory stays bounded.

A recorder writes each CPU's buffer in turn, so chunks overlap in time:

    chunk 0  |--------|
    chunk 1      |--------|
    chunk 2               |-----|
    windows  [   0   )[   1   )[   2

A window is sorted as soon as no later chunk reaches back into it, and a chunk is dropped with its last window. So
few chunks wait at any moment, and those that do not fit in memory wait in a file. Equal times keep their order, and
always share a window.
"""

from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import pairwise

import numpy as np

from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.assembly.event_windows import NULLABLE, EventWindows
from sysprof.backends.assembly.spool import Spool
from sysprof_parsers.columns.arrays import Array, Columns
from sysprof_parsers.columns.prefetch import one_ahead

WINDOW_ROWS = 1 << 18
IN_MEMORY_WINDOWS = 12
"""A trace with more keeps its events in a temporary file."""

_PROBE_STRIDE = 64
_EARLIEST_NS, _LATEST_NS = -(2**63), 2**63 - 1


class TimeOrder:
    """Chooses the windows from the times alone, which can be done while other work looks at the same spool."""

    def __init__(self, events: Spool, origin_ns: int) -> None:
        extents, probes = [], [np.zeros(0, np.int64)]
        for times_ns in filter(len, events.column("time_ns")):
            extents.append((times_ns.min() - origin_ns, times_ns.max() - origin_ns))
            probes.append(times_ns[::_PROBE_STRIDE] - origin_ns)
        self._firsts_ns, self._lasts_ns = np.array(extents, np.int64).reshape(-1, 2).T
        step = max(WINDOW_ROWS // _PROBE_STRIDE, 1)
        self._cuts_ns = np.unique(np.sort(np.concatenate(probes))[step::step]).tolist()

    def sorted(self, chunks: Iterable[Columns]) -> EventWindows:
        """`chunks` are the spool's that are not empty, with `origin_ns` taken from their times."""
        windows = EventWindows(in_memory=len(self._cuts_ns) < IN_MEMORY_WINDOWS)
        with closing(one_ahead(self._parts_of_windows(chunks))) as ready:
            for parts in ready:
                windows.append(_merged(parts))
        windows.spool.flush()
        return windows

    def _parts_of_windows(self, chunks: Iterable[Columns]) -> Generator[list[Columns], None, None]:
        waiting, coming = Spool(), iter(chunks)
        for begin_ns, end_ns in pairwise([_EARLIEST_NS, *self._cuts_ns, _LATEST_NS]):
            parts = []
            for index in np.flatnonzero((self._firsts_ns < end_ns) & (self._lasts_ns >= begin_ns)).tolist():
                while len(waiting) <= index:
                    waiting.append(next(coming))
                chunk = waiting.take(index) if self._lasts_ns[index] < end_ns else waiting.read(index)
                if self._firsts_ns[index] < begin_ns or self._lasts_ns[index] >= end_ns:
                    inside = np.flatnonzero((chunk["time_ns"] >= begin_ns) & (chunk["time_ns"] < end_ns))
                    chunk = {name: column.take(inside) for name, column in chunk.items()}
                if len(chunk["time_ns"]):
                    parts.append(chunk)
            if parts:
                yield parts


def _merged(parts: list[Columns]) -> Columns:
    dtypes = {name: column.dtype for part in parts for name, column in part.items()}

    def joined(name: str) -> Array:
        missing = np.array(ABSENT if name in NULLABLE else 0, dtypes[name])
        return np.concatenate([part.get(name, np.broadcast_to(missing, len(part["time_ns"]))) for part in parts])

    times_ns = joined("time_ns")
    if (times_ns[1:] >= times_ns[:-1]).all():
        return {name: joined(name) for name in dtypes}
    order = np.argsort(times_ns, kind="stable")
    return {name: joined(name).take(order) for name in dtypes}
