"""Repeats a sweep at a steady rate, unless that would take more than a small share of a CPU."""

import time
from collections.abc import Callable

from sysprof.backends.linux.recorder.machine_load import has_spare_cpu

CPU_SHARE = 0.01
CROWDED_CPU_SHARE = 0.002
"""While every CPU is wanted, whatever a sweep takes is taken from the workload."""
_SAVINGS_NS = 3_000_000_000
"""So much unused time can be saved up, so that one costly sweep does not delay the next."""
_MOST_DELAY = 20


class Paced:
    def __init__(self, sweep: Callable[[], object], every_ns: int, *, gives_way: bool = True) -> None:
        """Without `gives_way` it keeps its usual share on a crowded machine."""
        self._sweep, self._every_ns, self._gives_way = sweep, every_ns, gives_way
        self.due_ns = self._beat_after(time.monotonic_ns())
        self._paid_off_ns = 0

    def run_if_due(self) -> bool:
        if time.monotonic_ns() < self.due_ns:
            return False
        began_ns = time.thread_time_ns()
        self._sweep()
        share = CROWDED_CPU_SHARE if self._gives_way and not has_spare_cpu() else CPU_SHARE
        cost_ns, now_ns = round((time.thread_time_ns() - began_ns) / share), time.monotonic_ns()
        paid_off_ns = max(self._paid_off_ns, now_ns - _SAVINGS_NS) + cost_ns
        self._paid_off_ns = min(paid_off_ns, now_ns + _MOST_DELAY * self._every_ns)
        self.due_ns = self._beat_after(max(now_ns, self._paid_off_ns))
        return True

    def _beat_after(self, time_ns: int) -> int:
        """Sweeps that fall on the same beats share a wake-up, which costs as much as a small sweep."""
        return (time_ns // self._every_ns + 1) * self._every_ns
