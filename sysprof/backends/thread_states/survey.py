"""A first look at all the switches, for what the state machine must know before it comes to it."""

from typing import Any

import numpy as np
import polars as pl

from sysprof.backends.thread_states.state_machine import NONE, Switches
from sysprof_parsers.columns.arrays import Array, Columns, Int32s, Int64s
from sysprof_parsers.machine_code.decorators import compiled

# CPU numbers come from the file, and size an array.
MOST_CPUS = 1 << 16

_LAST_SWITCH = np.dtype([("time_ns", "i8"), ("event_id", "i8"), ("comer", "i4"), ("is_known", "?")], align=True)
_SPAN = {"cpu": pl.Int32, "thread_key": pl.Int32, "who_id": pl.Int32, "from_ns": pl.Int64, "to_ns": pl.Int64}


class Survey:
    def __init__(self, thread_of: Int32s, thread_count: int) -> None:
        self.first_ns, self.last_ns = np.full(thread_count + 1, 2**63 - 1), np.full(thread_count + 1, -1)
        """Of each thread's switches. The spare last entry is for what is no thread."""
        self.cpus = np.zeros(MOST_CPUS + 2, _LAST_SWITCH)
        """Each CPU's last switch, and the thread that it brought. The spare last entry is for those without a CPU."""
        self._thread_of = thread_of
        self._spans = [pl.DataFrame(schema=_SPAN)]

    def add(self, switches: Columns) -> None:
        """Takes the windows in their order, with every column of Switches."""
        places, from_ns = np.empty((2, len(switches["time_ns"])), np.int64)
        tallies = self.first_ns, self.last_ns, self.cpus
        if count := _survey(Switches(**switches), self._thread_of, *tallies, places, from_ns):
            odd = {name: switches[name][places[:count]] for name in ("cpu", "prev", "time_ns")}
            columns = (odd["cpu"], self._thread_of[odd["prev"]], odd["prev"], from_ns[:count].copy(), odd["time_ns"])
            self._spans.append(pl.DataFrame(dict(zip(_SPAN, columns, strict=True))))

    def unseen_arrivals(self) -> pl.DataFrame:
        """The spans between two switches of a CPU where the thread that leaves is not the one that came."""
        return pl.concat(self._spans)


@compiled
def _survey(
    switches: Switches,
    thread_of: Int32s,
    first_ns: Int64s,
    last_ns: Int64s,
    cpus: Array,
    places: Int64s,
    from_ns: Int64s,
) -> int:
    """Returns the number of unseen arrivals. Of each, `places` gets the switch that ends it and `from_ns` its start."""
    count = 0
    for at in range(len(switches.time_ns)):
        now_ns, leaver, comer = switches.time_ns[at], thread_of[switches.prev[at]], thread_of[switches.next[at]]
        first_ns[leaver], last_ns[leaver] = min(first_ns[leaver], now_ns), now_ns
        first_ns[comer], last_ns[comer] = min(first_ns[comer], now_ns), now_ns
        last: Any = cpus[switches.cpu[at]]
        if last.is_known and leaver != last.comer and min(leaver, switches.cpu[at]) > NONE:
            places[count], from_ns[count] = at, last.time_ns
            count += 1
        last.time_ns, last.event_id, last.comer, last.is_known = now_ns, switches.event_id[at], comer, True
    return count
