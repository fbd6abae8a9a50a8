"""The value that a key had at a moment."""

import numpy as np

from sysprof_parsers.columns.arrays import Array, Int32s, Int64s, plain
from sysprof_parsers.machine_code.decorators import compiled

_RECENT_KEYS = 1 << 10
_EARLIEST_NS, _LATEST_NS = -(2**63), 2**63 - 1


class History:
    """Each (key, time, value) holds from its time until the key's next. Of equal times, the last given wins."""

    def __init__(self, keys: Array, times_ns: Array, values: Array, before_first: int = -1) -> None:
        order = np.lexsort((times_ns, keys))
        self._entries = keys[order].astype(np.int64), times_ns[order].astype(np.int64), values[order].astype(np.int32)
        self._before_first = before_first

    def at(self, keys: Array, times_ns: Array) -> Int32s:
        found, recent = np.empty(len(keys), np.int32), np.zeros((_RECENT_KEYS, 4), np.int64)
        _look_up(*self._entries, self._before_first, plain(keys, np.int64), plain(times_ns, np.int64), recent, found)
        return found


@compiled
def _look_up(
    keys: Int64s,
    times: Int64s,
    values: Int32s,
    before_first: int,
    wanted: Int64s,
    wanted_times: Int64s,
    recent: Int64s,
    found: Int32s,
) -> None:
    """`recent` has, for each hash of a key, the last answer: its key, from when until when it holds, and its value."""
    for row in range(len(found)):
        key, time = wanted[row], wanted_times[row]
        slot = (key ^ key >> 29) & (_RECENT_KEYS - 1)
        if recent[slot, 0] != key or not recent[slot, 1] <= time < recent[slot, 2]:
            after, high = 0, len(keys)
            while after < high:
                middle = (after + high) >> 1
                if keys[middle] < key or (keys[middle] == key and times[middle] <= time):
                    after = middle + 1
                else:
                    high = middle
            has_begun, will_change = after > 0 and keys[after - 1] == key, after < len(keys) and keys[after] == key
            recent[slot, 0], recent[slot, 3] = key, values[after - 1] if has_begun else before_first
            recent[slot, 1] = times[after - 1] if has_begun else _EARLIEST_NS
            recent[slot, 2] = times[after] if will_change else _LATEST_NS
        found[row] = recent[slot, 3]
