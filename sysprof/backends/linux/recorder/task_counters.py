"""What each thread read, dirtied and waited during the recording: its counters at the end, less those at the start.

taskstats sends a thread's counters as it exits, but rounds those of its calls down to a multiple of 1,024. The same
figures are exact in /proc, which still shows the thread for a moment then. So that is read first, where we are in time.
"""

import select
import time
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.recorder.events import Scope
from sysprof.backends.linux.recorder.observer import Observer, Recording
from sysprof.backends.linux.recorder.process_events import Usage
from sysprof.backends.linux.recorder.procfs import Calls
from sysprof.backends.recorder.checks import Check

if TYPE_CHECKING:
    from sysprof.backends.linux.recorder.netlink import Taskstats

_NO_USAGE, _NO_CALLS = Usage._make([0] * len(Usage._fields)), Calls(0, 0, 0, 0)
_MOST_WAKE_UPS_PER_SWEEP = 200
"""Where threads end faster, their counters wait for the next sweep."""


class TaskCounters(Observer):
    title = "the counters of processes"
    sweep_every_ns = 50_000_000

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._counts_disk_delay = procfs.counts_delays()
        self._taskstats: Taskstats | None = None
        self._alarm = select.epoll()
        self._wake_ups = 0
        self._began = False
        self._from_ns = time.monotonic_ns()
        self._usage_at_start: dict[int, Usage] = {}
        self._calls_at_start: dict[tuple[str, int], Calls] = {}
        self._polled: dict[tuple[str, int], tuple[int, Calls]] = {}

    def start(self, scope: Scope) -> Iterable[Check]:
        from sysprof.backends.linux.recorder.netlink import Taskstats

        try:
            self._taskstats = Taskstats()
        except OSError as error:
            return [self.recording.access.taskstats(error.strerror)]
        self._alarm.register(self._taskstats.socket, select.EPOLLIN)
        self.sweep_every_ns = 200_000_000  # there is nothing to poll
        return [self.recording.access.taskstats(None)]

    def descriptors(self) -> Iterable[int]:
        return [self._alarm.fileno()]

    def ended(self, pid: int) -> None:
        for kind in ("thread_calls", "process_calls"):
            if polled := self._polled.pop((kind, pid), None):
                self._note_calls(kind, pid, *polled, exact=False)
        if procfs.is_running(pid):  # so the recording is over
            self._note_living(pid)

    def readable(self, descriptor: int) -> None:
        self._note_exits()
        self._wake_ups += 1
        if self._taskstats and self._wake_ups == _MOST_WAKE_UPS_PER_SWEEP:
            self._alarm.modify(self._taskstats.socket, 0)

    def sweep(self, family: Collection[int], everyone: Collection[int]) -> None:
        if not self._began:
            self._began = True
            self._take_start(everyone)
        elif self._taskstats:
            self._note_exits()
            self._wake_ups = 0
            self._alarm.modify(self._taskstats.socket, select.EPOLLIN)
        else:
            # Without root nothing tells of an exit in time, so the last reading before it is the best to be had.
            for pid in family:
                self._polled |= {place: (time.monotonic_ns(), calls) for place, calls in _calls_of(pid, pid).items()}

    def stop(self) -> None:
        if self._taskstats:
            self.recording.journal.problem(
                "lost_counters",
                self._taskstats.socket.overflows,
                "Threads ended faster than their counters could be read, so some processes show too few calls, too few "
                "bytes read or dirtied, and too little delay.",
            )
            self._taskstats.close()
        self._alarm.close()

    def _take_start(self, pids: Iterable[int]) -> None:
        for pid in pids:
            for tid in procfs.numbered(f"/proc/{pid}/task"):
                self._calls_at_start |= _calls_of(tid, pid)
                if self._taskstats and (usage := self._taskstats.of_thread(tid)):
                    self._usage_at_start[tid] = usage
        # Whoever has ended by now has no start to subtract, and would show its whole life.
        for _ in self._taskstats.exits() if self._taskstats else ():
            pass

    def _note_exits(self) -> None:
        ended = list(self._taskstats.exits()) if self._taskstats else []
        # Nothing else comes first: the race is with the parent that reaps them.
        readings = [_calls_of(usage.tid) for usage in ended]
        for usage, exact_calls in zip(ended, readings, strict=True):
            self._note_thread(usage.tid, usage, exact_calls)

    def _note_living(self, pid: int) -> None:
        for tid in procfs.numbered(f"/proc/{pid}/task"):
            self._note_thread(tid, self._taskstats.of_thread(tid) if self._taskstats else None, _calls_of(tid, pid))

    def _note_thread(self, tid: int, usage: Usage | None, exact_calls: dict[tuple[str, int], Calls]) -> None:
        now_ns = time.monotonic_ns()
        for (kind, _), calls in exact_calls.items():
            self._note_calls(kind, tid, now_ns, calls, exact=True)
        if usage and ("thread_calls", tid) not in exact_calls:
            rounded = Calls(usage.read_call_bytes, usage.write_call_bytes, usage.read_calls, usage.write_calls)
            self._note_calls("thread_calls", tid, now_ns, rounded, exact=False)
        for kind in ("thread_calls", "process_calls"):
            self._calls_at_start.pop((kind, tid), None)  # the id may be used again
        if usage:
            self._note_usage(usage, now_ns)

    def _note_calls(self, kind: str, tid: int, time_ns: int, calls: Calls, exact: bool) -> None:
        start = self._calls_at_start.get((kind, tid), _NO_CALLS)
        rises = {name: max(now - then, 0) for name, now, then in zip(Calls._fields, calls, start, strict=True)}
        self.recording.journal.write(kind, tid=tid, from_ns=self._from_ns, time_ns=time_ns, exact=exact, **rises)

    def _note_usage(self, usage: Usage, time_ns: int) -> None:
        start = self._usage_at_start.pop(usage.tid, _NO_USAGE)
        self.recording.journal.write(
            "usage",
            tid=usage.tid,
            time_ns=time_ns,
            read_bytes=max(usage.read_bytes - start.read_bytes, 0),
            dirtied_bytes=max(usage.dirtied_bytes - start.dirtied_bytes, 0),
            peak_resident_bytes=usage.peak_resident_kib * 1024 or None,
            cpu_delay_ns=max(usage.cpu_delay_ns - start.cpu_delay_ns, 0),
            disk_delay_ns=max(usage.disk_delay_ns - start.disk_delay_ns, 0) if self._counts_disk_delay else None,
        )


def _calls_of(tid: int, pid: int | None = None) -> dict[tuple[str, int], Calls]:
    """A thread's own calls and, if it is the main thread, its process's. Those include the threads that have ended,
    and the children that it has reaped.
    """
    own = procfs.calls(f"/proc/{tid}/task/{tid}/io")
    is_main = own and (tid == pid if pid else procfs.is_main_thread(tid))
    readings = {"thread_calls": own, "process_calls": procfs.calls(f"/proc/{tid}/io") if is_main else None}
    return {(kind, tid): calls for kind, calls in readings.items() if calls}
