"""What each thread read, dirtied and waited during the recording: its taskstats at the end, less those at the start."""

import time
from collections.abc import Iterable, Iterator

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.recorder.netlink import Taskstats, Usage
from sysprof.backends.recorder.journal import Journal

_NOTHING = Usage(0, 0, 0, 0, 0, 0)


class Accounting:
    def __init__(self, taskstats: Taskstats, journal: Journal, pids: Iterable[int]) -> None:
        self._taskstats, self._journal = taskstats, journal
        self._counts_disk_delay = procfs.setting("task_delayacct") == 1
        self._at_start = {usage.tid: usage for usage in self._living(pids)}
        # Whoever has ended by now has no start to subtract, and would show its whole life.
        for _ in taskstats.exits():
            pass

    def note_exits(self) -> None:
        for usage in self._taskstats.exits():
            self._note(usage)

    def finish(self, pids: Iterable[int]) -> None:
        living = {usage.tid: usage for usage in self._living(pids)}
        for usage in self._taskstats.exits():
            living[usage.tid] = usage
        for usage in living.values():
            self._note(usage)
        self._journal.problem(
            "lost_counters",
            self._taskstats.socket.overflows,
            "Threads ended faster than their counters could be read, so some processes show too few bytes read or "
            "dirtied, and too little delay.",
        )

    def _living(self, pids: Iterable[int]) -> Iterator[Usage]:
        tids = (tid for pid in pids for tid in procfs.numbered(f"/proc/{pid}/task"))
        return filter(None, map(self._taskstats.of_thread, tids))

    def _note(self, usage: Usage) -> None:
        start = self._at_start.pop(usage.tid, _NOTHING)
        self._journal.write(
            "usage",
            tid=usage.tid,
            time_ns=time.monotonic_ns(),
            read_bytes=max(usage.read_bytes - start.read_bytes, 0),
            dirtied_bytes=max(usage.dirtied_bytes - start.dirtied_bytes, 0),
            peak_resident_bytes=usage.peak_resident_kib * 1024 or None,
            cpu_delay_ns=max(usage.cpu_delay_ns - start.cpu_delay_ns, 0),
            disk_delay_ns=max(usage.disk_delay_ns - start.disk_delay_ns, 0) if self._counts_disk_delay else None,
        )
