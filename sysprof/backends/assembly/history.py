"""The value that a key had at a moment."""

import numpy as np

from sysprof_parsers.columns.arrays import Array, Int32s, Int64s, plain
from sysprof_parsers.machine_code.decorators import compiled

_RECENT_KEYS = 1 << 10


class History:
    """Each (key, time, value) holds from its time until the key's next. Of equal times, the last given wins."""

    def __init__(self, keys: Array, times_ns: Array, values: Array, before_first: int = -1) -> None:
        order = np.lexsort((times_ns, keys))
        self._keys, self._times_ns = keys[order].astype(np.int64), times_ns[order].astype(np.int64)
        self._values = values[order].astype(np.int32)
        self._before_first = before_first

    def at(self, keys: Array, times_ns: Array) -> Int32s:
        found = np.full(len(keys), self._before_first, np.int32)
        keys, times_ns = plain(keys, np.int64), plain(times_ns, np.int64)
        _look_up(self._keys, self._times_ns, self._values, keys, times_ns, np.zeros(_RECENT_KEYS, np.int64), found)
        return found


@compiled
def _look_up(
    keys: Int64s, times: Int64s, values: Int32s, wanted: Int64s, wanted_times: Int64s, recent: Int64s, found: Int32s
) -> None:
    """`recent` remembers, by a hash of the key, the entry that answered last. It mostly answers again."""
    for row in range(len(found)):
        key, time = wanted[row], wanted_times[row]
        slot = (key ^ key >> 29) & (len(recent) - 1)
        low = recent[slot]  # the first entry after the wanted one
        still_after = low > 0 and keys[low - 1] == key and times[low - 1] <= time
        if not (still_after and (low == len(keys) or keys[low] != key or times[low] > time)):
            low, high = 0, len(keys)
            while low < high:
                middle = (low + high) >> 1
                if keys[middle] < key or (keys[middle] == key and times[middle] <= time):
                    low = middle + 1
                else:
                    high = middle
            recent[slot] = low
        if low > 0 and keys[low - 1] == key:
            found[row] = values[low - 1]
