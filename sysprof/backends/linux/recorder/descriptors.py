"""Notes which file or socket each descriptor of a process stands for. `tables/descriptors.py` reads the notes."""

import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.recorder.access import SUDO
from sysprof.backends.linux.recorder.events import Scope, format_of, tracepoint
from sysprof.backends.linux.recorder.observer import Observer, Recording
from sysprof.backends.recorder.checks import Check

_CALLS = ("close", "close_range", "dup2", "dup3", "connect", "shutdown")
"""The first four end a descriptor's meaning. The others tell the descriptor of a connection that no look saw."""
_OTHERS_EVERY_NS = 400_000_000
_REST_PER_COST = 400
"""After a look, a process is left alone for so many times as long. One with 10,000 descriptors is seen rarely."""


@dataclass(slots=True)
class _Process:
    targets: dict[str, str] = field(default_factory=dict)
    """The links in /proc/PID/fd, as last noted."""
    cpu_ns: int | None = None
    next_look_ns: int = 0


class Descriptors(Observer):
    title = "the names of open files and sockets"
    sweep_every_ns = 50_000_000

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._processes: dict[int, _Process] = {}
        self._others_due_ns = 0

    def perf_events(self, scope: Scope) -> Iterator[str]:
        if scope.tracefs and not self.recording.request.cpu_only:
            tid = self.recording.watcher_tid
            for name in (f"syscalls:sys_enter_{call}" for call in _CALLS):
                if format_of(scope.tracefs, name):
                    yield from tracepoint(name, "none", f"common_pid != {tid}" if tid else None)

    def start(self, scope: Scope) -> Iterable[Check]:
        if self.recording.request.cpu_only:
            return ()
        are_closes_seen = bool(scope.tracefs and format_of(scope.tracefs, "syscalls:sys_enter_close"))
        detail = "Time in system calls is not tied to files, since the tracepoints of system calls are not recorded."
        fix = SUDO if os.geteuid() else ""
        return [Check("call_files", "The files of system calls", are_closes_seen, detail, fix)]

    def found(self, pid: int, in_family: bool) -> None:
        if not self.recording.request.cpu_only and (in_family or not _is_recorder(pid)):
            self._processes[pid] = _Process()

    def ended(self, pid: int) -> None:
        # At the end of the recording it is still there.
        if process := self._processes.pop(pid, None):
            self._look_if_it_ran(pid, process)

    def sweep(self, family: Collection[int], everyone: Collection[int]) -> None:
        now_ns, pids = time.monotonic_ns(), family
        if now_ns >= self._others_due_ns:
            self._others_due_ns, pids = now_ns + _OTHERS_EVERY_NS * self.recording.slowness, everyone
        for pid in pids:
            if (process := self._processes.get(pid)) and now_ns >= process.next_look_ns:
                self._look_if_it_ran(pid, process)

    def _look_if_it_ran(self, pid: int, process: _Process) -> None:
        with suppress(OSError):
            cpu_ns = time.clock_gettime_ns(_cpu_clock(pid))
            if cpu_ns != process.cpu_ns and pid != os.getpid():
                process.cpu_ns = cpu_ns
                self._look(pid, process)

    def _look(self, pid: int, process: _Process) -> None:
        from_ns, began_cpu_ns = time.monotonic_ns(), time.thread_time_ns()
        earlier, process.targets = process.targets, _targets(pid)
        time_ns, write = time.monotonic_ns(), self.recording.journal.write
        process.next_look_ns = time_ns + _REST_PER_COST * (time.thread_time_ns() - began_cpu_ns)
        write("descriptors", pid=pid, time_ns=time_ns, from_ns=from_ns)
        if earlier != process.targets:
            for number in earlier.keys() | process.targets.keys():
                if (target := process.targets.get(number)) != earlier.get(number):
                    write("descriptor", pid=pid, time_ns=time_ns, value=int(number), text=target)


def _is_recorder(pid: int) -> bool:
    """Or one of its helpers. perf holds a descriptor for each event on each CPU."""
    status = procfs.status(pid)
    return status is not None and os.getpid() in (pid, status.parent_pid)


def _cpu_clock(pid: int) -> int:
    """What clock_getcpuclockid(3) gives: the clock of the CPU time of all the process's threads."""
    return ~pid << 3 | 2


def _targets(pid: int) -> dict[str, str]:
    folder, targets = os.open(f"/proc/{pid}/fd", os.O_RDONLY | os.O_DIRECTORY), {}
    try:
        for number in os.listdir(folder):  # noqa: PTH208
            try:  # noqa: SIM105 - this loop may run 10,000 times, and `suppress` is slow
                targets[number] = os.readlink(number, dir_fd=folder)
            except OSError:
                pass
    finally:
        os.close(folder)
    return targets
