"""Follows processes while perf records: command lines, exit codes, resident sizes, counters and binaries."""

import mmap
import os
import select
import socket
import threading
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.recorder.file_maps import FileMaps
from sysprof.backends.linux.recorder.observer import Observer, Recording
from sysprof.backends.linux.recorder.observers import Observers
from sysprof.backends.linux.recorder.process_events import Exec, Exit, Fork
from sysprof.backends.linux.recorder.sweep_timer import Paced
from sysprof.backends.linux.recorder.symbol_files import SymbolFiles

if TYPE_CHECKING:
    from sysprof.backends.linux.recorder.netlink import ProcConnector

_FAMILY_EVERY_NS, _OTHERS_EVERY_NS = 50_000_000, 500_000_000
_NEWBORN_NS = 20_000_000
"""Until its exec, a child shows its parent's memory."""
_FORK_LAG_NS = 1_000_000
"""perf stamps a fork a little later than the connector does."""
_LONGEST_BETWEEN_LOOKS_NS = 10_000_000_000
_FAMILIAR_LOOK_NS = 500_000_000
"""A build runs its compiler thousands of times, with the same libraries. Only a run that lasts is looked at."""


@dataclass(slots=True)
class _Process:
    in_family: bool
    """The subject, or a descendant of it."""
    seen_ns: int
    readable_ns: int = 0
    name: str | None = None
    command_line: str | None = None
    cpu_ticks: int = 0
    hard_faults: int = 0
    file_maps: FileMaps | None = None
    next_look_ns: int = 0
    pages: int = 0
    unchanged_at_ns: int = 0


class Watcher:
    def __init__(
        self, recording: Recording, symbol_files: SymbolFiles, observers: Observers, thread: ThreadPoolExecutor
    ) -> None:
        self.pids_seen: set[int] = set()
        self.last_family: set[int] = set()
        """Those of it that were alive at the end."""
        self._slowness = recording.slowness
        self._journal, self._helpers = recording.journal, recording.helpers
        self._symbol_files, self._observers = symbol_files, observers
        self._processes: dict[int, _Process] = {}
        self._family: dict[int, _Process] = {}
        self._passed_over: set[int] = set()
        self._roots: Collection[int] = ()
        self._everyone = False
        self._connector: ProcConnector | None = None
        self._go, self._ready, self._stopping = (threading.Event() for _ in range(3))
        self._alarm, self._alarm_bell = socket.socketpair()
        """The bell wakes the watcher, so that it stops at once."""
        self._done = thread.submit(self._run)

    def begin(self, roots: Collection[int], everyone: bool, connector: "ProcConnector | None") -> None:
        """The family is `roots` and our own children, with all that they start. Returns after a first full sweep."""
        self._roots, self._everyone, self._connector = roots, everyone, connector
        self._go.set()
        self._ready.wait()

    def stop(self) -> None:
        self._stopping.set()
        self._go.set()
        with self._alarm, self._alarm_bell:
            with suppress(OSError):  # it has been stopped before
                self._alarm_bell.send(b"!")
            self._done.result()

    def _run(self) -> None:
        self._go.wait()
        try:
            if not self._stopping.is_set():
                self._watch()
        except Exception as error:
            message = (
                f"Reading about processes failed ({error!r}): later command lines, sizes and counters are missing."
            )
            self._journal.problem("watching_failed", 1, message)
        finally:
            self._ready.set()

    def _watch(self) -> None:
        # A command line can be read only while its process lives, which may be a millisecond.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), -15)
        self._discover()
        self._sweep_others()
        self._sweep_family()
        self._observers.call_each(self._let_sweep)
        self._ready.set()
        sweeps = [
            # What this sweep misses is lost: the files of hard faults, and without the connector command lines.
            Paced(self._sweep_family, _FAMILY_EVERY_NS * self._slowness, gives_way=False),
            Paced(self._sweep_others, _OTHERS_EVERY_NS * self._slowness),
        ]
        for observer in self._observers.working:
            if observer.sweep_every_ns:
                sweeps.append(
                    Paced(
                        partial(self._observers.call, observer, self._let_sweep),
                        observer.sweep_every_ns * self._slowness,
                    )
                )
        self._serve(sweeps)
        self._finish()

    def _serve(self, sweeps: list[Paced]) -> None:
        """Until the end: read whatever is ready, and run the sweeps that are due."""
        poller = select.poll()
        owners = dict(pair for pairs in self._observers.call_each(_descriptors) for pair in pairs)
        sockets = [self._alarm.fileno(), *([self._connector.socket.fileno()] if self._connector else ())]
        for descriptor in (*owners, *sockets):
            poller.register(descriptor, select.POLLIN)
        while not self._stopping.is_set():
            wait_ns = min(sweep.due_ns for sweep in sweeps) - time.monotonic_ns()
            for descriptor, _ in poller.poll(max(wait_ns, 0) / 1e6):
                if descriptor not in owners:
                    self._follow_events()
                elif not self._observers.call(owners[descriptor], methodcaller("readable", descriptor)):
                    poller.unregister(descriptor)
            for sweep in sweeps:
                sweep.run_if_due()

    def _let_sweep(self, observer: Observer) -> None:
        observer.sweep(self._family.keys(), self._processes.keys())

    def _finish(self) -> None:
        self._follow_events()
        for process in self._processes.values():
            process.next_look_ns = 0
        self._sweep_family()
        self._sweep_others()
        self._observers.call_each(self._let_sweep)
        self.last_family = set(self._family)
        for pid in list(self._processes):
            self._forget(pid)
        self._journal.problem(
            "lost_process_events",
            self._connector.socket.overflows if self._connector else 0,
            "Processes came and went faster than they could be followed, so some lack an exit code, or show their "
            "parent's command line.",
        )

    def _follow_events(self) -> None:
        for event in self._connector.events() if self._connector else ():
            if isinstance(event, Fork):
                if event.tid == event.pid:
                    self._forked(event)
            elif process := self._processes.get(event.pid):
                if isinstance(event, Exec):
                    self._executed(event, process)
                else:
                    self._exited(event)

    def _forked(self, fork: Fork) -> None:
        parent = self._processes.get(fork.parent_pid)
        if fork.pid in self._processes or fork.parent_pid in self._passed_over:
            return
        if process := self._add(fork.pid, fork.parent_pid):
            process.readable_ns = fork.time_ns + _NEWBORN_NS
            # Our own child is about to become the command, and never is what we are.
            process.command_line = parent.command_line if parent and fork.parent_pid != os.getpid() else None
            if process.command_line:
                self._note_command_line(fork.pid, fork.time_ns + _FORK_LAG_NS, process.command_line)

    def _executed(self, event: Exec, process: _Process) -> None:
        process.command_line = procfs.command_line(event.pid)
        self._note_command_line(event.pid, event.time_ns, process.command_line)
        self._close_file_maps(process, event.time_ns)
        process.seen_ns, process.readable_ns, process.next_look_ns = event.time_ns, 0, 0
        if process.command_line and self._symbol_files.hold_program(event.pid):
            process.next_look_ns = event.time_ns + _FAMILIAR_LOOK_NS
        self._observers.call_each(lambda observer: observer.executed(event.pid, process.in_family))

    def _exited(self, event: Exit) -> None:
        # A process that outlives its main thread gets its code from a later one.
        if event.tid == event.pid or event.wait_status:
            with suppress(ValueError):
                code = os.waitstatus_to_exitcode(event.wait_status)
                self._journal.write("exit", pid=event.pid, time_ns=event.time_ns, value=code)
        if event.tid == event.pid and not procfs.is_running(event.pid):
            self._forget(event.pid)

    def _discover(self) -> None:
        living = set(procfs.numbered("/proc"))
        self._follow_events()  # the last words of those that are gone, and the first of the new
        self._passed_over &= living
        for pid in self._processes.keys() - living:
            if not procfs.is_running(pid):
                self._forget(pid)
        for pid in sorted(living - self._processes.keys() - self._passed_over):
            status = procfs.status(pid)
            if status and not status.kernel_thread and not status.ended and (new := self._add(pid, status.parent_pid)):
                if not self._ready.is_set():
                    new.cpu_ticks, new.hard_faults = status.cpu_ticks, status.hard_faults
                self._read_command_line(pid, new, status.name)
            else:
                self._passed_over.add(pid)

    def _add(self, pid: int, parent_pid: int) -> _Process | None:
        ours = parent_pid == os.getpid()
        is_command = ours and self._ready.is_set() and pid not in self._helpers
        in_family = pid in self._roots or parent_pid in self._family or is_command
        if not (in_family or ours or self._everyone or pid == os.getpid()):
            return None
        process = self._processes[pid] = _Process(in_family, time.monotonic_ns())
        self._passed_over.discard(pid)
        self.pids_seen.add(pid)
        if in_family:
            self._family[pid] = process
        self._observers.call_each(lambda observer: observer.found(pid, in_family))
        return process

    def _forget(self, pid: int) -> None:
        self._family.pop(pid, None)
        process = self._processes.pop(pid)
        self._note_plateau(pid, process)
        self._close_file_maps(process, time.monotonic_ns())
        self._observers.call_each(lambda observer: observer.ended(pid))

    def _sweep_family(self) -> None:
        if not self._connector:
            self._discover()
        for pid, process in list(self._family.items()):
            if status := procfs.status(pid):
                self._visit(pid, process, status)
                self._look_at_files(pid, process)

    def _sweep_others(self) -> None:
        self._discover()
        for pid, process in list(self._processes.items()):
            if not process.in_family and (status := procfs.status(pid)):
                self._visit(pid, process, status)
                # What has not run has no samples to name.
                if status.cpu_ticks != process.cpu_ticks:
                    process.cpu_ticks = status.cpu_ticks
                    self._look_at_files(pid, process)

    def _visit(self, pid: int, process: _Process, status: procfs.Status) -> None:
        if not self._connector:
            self._check_name(pid, process, status)
        self._read_size(pid, process)
        if status.hard_faults != process.hard_faults:
            process.hard_faults = status.hard_faults
            process.file_maps = process.file_maps or FileMaps(self._journal, pid, process.seen_ns)
            process.file_maps.look()

    def _close_file_maps(self, process: _Process, end_ns: int) -> None:
        if process.file_maps:
            process.file_maps.close(end_ns)
            process.file_maps = None

    def _check_name(self, pid: int, process: _Process, status: procfs.Status) -> None:
        """Without the connector, a new name is the one sign of an exec."""
        young = time.monotonic_ns() - process.seen_ns < _OTHERS_EVERY_NS
        if not status.ended and (status.name != process.name or young):
            self._read_command_line(pid, process, status.name)

    def _read_command_line(self, pid: int, process: _Process, name: str) -> None:
        line = procfs.command_line(pid)
        if line and (name, line) != (process.name, process.command_line):
            if process.name is not None and not self._connector:
                self._observers.call_each(lambda observer: observer.executed(pid, process.in_family))
            process.name, process.command_line = name, line
            self._note_command_line(pid, time.monotonic_ns(), line, None if self._connector else name)

    def _note_command_line(self, pid: int, time_ns: int, line: str | None, name: str | None = None) -> None:
        self._journal.write("command_line", pid=pid, time_ns=time_ns, text=line, name=name)

    def _read_size(self, pid: int, process: _Process) -> None:
        now_ns = time.monotonic_ns()
        if now_ns < process.readable_ns or not (pages := procfs.resident_pages(pid)):
            return
        if pages == process.pages:
            process.unchanged_at_ns = now_ns
        else:
            self._note_plateau(pid, process)
            process.pages = pages
            self._journal.write("resident", pid=pid, time_ns=now_ns, value=pages * mmap.PAGESIZE)

    def _note_plateau(self, pid: int, process: _Process) -> None:
        """Of a run of equal readings, the first and the last say it all."""
        if process.unchanged_at_ns:
            size_bytes = process.pages * mmap.PAGESIZE
            self._journal.write("resident", pid=pid, time_ns=process.unchanged_at_ns, value=size_bytes)
            process.unchanged_at_ns = 0

    def _look_at_files(self, pid: int, process: _Process) -> None:
        """Most libraries are loaded early, so the looks grow rarer with age."""
        now_ns = time.monotonic_ns()
        if now_ns >= max(process.next_look_ns, process.readable_ns):
            process.next_look_ns = now_ns + min(2 * (now_ns - process.seen_ns), _LONGEST_BETWEEN_LOOKS_NS)
            mappings = procfs.file_mappings(pid, only_code=True)
            self._symbol_files.hold_mapped(pid, mappings)
            if process.in_family:
                paths = [mapping.path for mapping in mappings]
                self._observers.call_each(lambda observer: observer.mapped(pid, paths))


def _descriptors(observer: Observer) -> list[tuple[int, Observer]]:
    return [(descriptor, observer) for descriptor in observer.descriptors()]
