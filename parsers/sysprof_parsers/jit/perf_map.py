"""perf-PID.map: lines of `START SIZE NAME` in hex, appended as code is compiled, with no times.

See tools/perf/Documentation/jit-interface.txt in Linux.
"""

import re
from dataclasses import dataclass

import numpy as np

from sysprof_parsers.binary.blobs import MAX_NAME_BYTES
from sysprof_parsers.binary.text import decoded
from sysprof_parsers.columns.arrays import Array, Bools, UInt64s
from sysprof_parsers.columns.symbol_table import Hits, hits_of

_HEX = r"(?:0[xX])?([0-9a-fA-F]{1,16})"
_LINE = re.compile(rf"^[^\S\n]*{_HEX}[^\S\n]+{_HEX}[^\S\n]+(\S.*)", re.MULTILINE)


@dataclass(frozen=True)
class PerfMap:
    starts: UInt64s
    sizes: UInt64s
    names: list[str]

    def name(self, row: int) -> str:
        return self.names[row][:MAX_NAME_BYTES]

    def look_up(self, addresses: Array) -> tuple[Hits, Bools]:
        """The last line that covers each address names it. Also: whether an earlier one gave it another name."""
        wanted, inverse = np.unique(addresses.astype(np.uint64), return_inverse=True)
        firsts, lasts = np.searchsorted(wanted, self.starts), np.searchsorted(wanted, self.starts + self.sizes)
        rows = np.flatnonzero(lasts > firsts)
        ids: dict[str, int] = {}
        name_ids = np.array([ids.setdefault(self.names[row], len(ids)) for row in rows.tolist()], np.int64)

        def greatest(values: Array) -> Array:
            return _greatest_cover(values, firsts[rows], lasts[rows], len(wanted))[inverse]

        latest, greatest_id, least_id = greatest(rows), greatest(name_ids), len(ids) - greatest(len(ids) - name_ids)
        return hits_of(latest, self.name), (latest >= 0) & (greatest_id != least_id)


def read_perf_map(content: bytes) -> PerfMap:
    """Lines of any other form are passed over."""
    lines = _LINE.findall(decoded(content))
    starts, sizes = (np.array([int(line[column], 16) for line in lines], np.uint64) for column in (0, 1))
    return PerfMap(starts, sizes, [line[2].rstrip() for line in lines])


def _greatest_cover(values: Array, firsts: Array, lasts: Array, count: int) -> Array:
    """For each position: the greatest value among the ranges that cover it, or -1.

    Two blocks of a power of two cover any range. Each round marks the blocks of one size, then halves them all.
    """
    greatest = np.full(count, -1, np.int64)
    levels = np.frexp(lasts - firsts)[1] - 1
    for level in range(levels.max(initial=-1), -1, -1):
        chosen = levels == level
        np.maximum.at(greatest, firsts[chosen], values[chosen])
        np.maximum.at(greatest, lasts[chosen] - (1 << level), values[chosen])
        if half := 1 << level >> 1:
            greatest[half:] = np.maximum(greatest[half:], greatest[:-half])
    return greatest
