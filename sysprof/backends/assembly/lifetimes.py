"""Replays starts, exits, renames and sightings into distinct processes and threads, although ids are reused.

Changes are taken in time order, and each id stands for one life at a time. A start always begins a new life. So does
a new name for one that has ended, and a thread's turning up in another process. Anything else after an exit is taken
for the last of the old life, because samples can follow a thread's exit.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from sysprof.backends.assembly.capture import LIFECYCLE

ALWAYS = -(2**63)


class Change(NamedTuple):
    """A row of LIFECYCLE."""

    time_ns: int
    action: str
    pid: int | None
    tid: int | None
    parent_pid: int | None
    parent_tid: int | None
    name: str | None
    command_line: str | None
    exit_code: int | None


@dataclass(slots=True, eq=False)
class Life:
    key: int
    id: int
    since_ns: int
    """From when on the id means this one."""
    start_ns: int | None = None
    end_ns: int | None = None
    names: list[tuple[int, str | None]] = field(default_factory=lambda: [(ALWAYS, None)])

    @property
    def name(self) -> str | None:
        return self.names[-1][1]

    def rename(self, time_ns: int, name: str | None) -> None:
        if name != self.name:
            self.names.append((time_ns, name))

    def name_if_nameless(self, name: str | None) -> None:
        if self.name is None:
            self.names[-1] = (self.names[-1][0], name)


@dataclass(slots=True, eq=False)
class Process(Life):
    parent_key: int | None = None
    parent_pid: int | None = None
    command_line: str | None = None
    exit_code: int | None = None
    living_threads: set["Thread"] = field(default_factory=set)


@dataclass(slots=True, eq=False)
class Thread(Life):
    process: Process | None = None


class Lives:
    """`unix` means that a new task inherits its creator's name, and that a process ends with its last thread."""

    def __init__(self, lifecycle: pl.DataFrame, *, unix: bool) -> None:
        self.processes: list[Process] = []
        self.threads: list[Thread] = []
        self._unix = unix
        self._process_of: dict[int, Process] = {}
        self._thread_of: dict[int, Thread] = {}
        for row in lifecycle.select(*LIFECYCLE).sort("time_ns", maintain_order=True).iter_rows():
            change = Change(*row)
            subject, _, verb = change.action.partition("_")
            if change.action == "process_exec":
                self._exec(change)
            elif subject == "process" and change.pid is not None:
                self._change_process(verb, change.pid, change)
            elif subject == "thread" and change.tid is not None:
                self._change_thread(verb, change.tid, change)

    def _exec(self, change: Change) -> None:
        """A thread that calls exec takes over the id of the main thread, and its own id never exits."""
        if change.pid is None or (process := self._process_of.get(change.pid)) is None:
            return
        for thread in [thread for thread in process.living_threads if thread.id != process.id]:
            thread.end_ns = change.time_ns
            process.living_threads.remove(thread)

    def _change_process(self, verb: str, pid: int, change: Change) -> None:
        known = self._process_of.get(pid)
        ended = known is not None and known.end_ns is not None
        other_name = known is not None and None not in (known.name, change.name) and known.name != change.name
        if known is None or verb == "start" or (ended and (verb == "name" or other_name)):
            known = self._new_process(pid, _since_ns(known, verb, change.time_ns))
        if known.parent_pid is None and change.parent_pid is not None:
            known.parent_pid = change.parent_pid
        if verb == "start":
            known.start_ns = change.time_ns
            parent = self._process(change.parent_pid) if change.parent_pid not in (None, pid) else None
            known.parent_key = parent.key if parent else None
        elif verb == "exit":
            known.end_ns, known.exit_code = change.time_ns, change.exit_code
        known.command_line = known.command_line or change.command_line
        self._name(known, verb, change)

    def _change_thread(self, verb: str, tid: int, change: Change) -> None:
        known = self._thread_of.get(tid)
        if self._unix and tid == 0 and change.pid:
            # Old kernels report a task that is almost gone as thread 0 of its process. perf calls it as it calls idle.
            names = [(ALWAYS, known.name if known else None)]
            self.threads.append(Thread(len(self.threads), tid, ALWAYS, names=names, process=self._process(change.pid)))
            return
        moved = known is not None and known.process is not None and change.pid not in (None, known.process.id)
        reborn = known is not None and known.end_ns is not None and verb == "name" and self._unix
        if known is None or verb == "start" or moved or reborn:
            known = Thread(len(self.threads), tid, _since_ns(known, verb, change.time_ns))
            self.threads.append(known)
        if known.process is None and (process := self._process(change.pid)):
            known.process = process
            if known.end_ns is None:
                process.living_threads.add(known)
        self._name(known, verb, change)
        if self._unix and known.process and known.process.id == tid:
            known.process.name_if_nameless(known.name)
        self._thread_of[tid] = known
        if verb == "start" or reborn:
            known.start_ns = change.time_ns
        elif verb == "exit" and known.end_ns is None:
            known.end_ns = change.time_ns
            if known.process:
                known.process.living_threads.discard(known)
                if self._unix and not known.process.living_threads and self._main_thread_ended(known.process):
                    known.process.end_ns = change.time_ns

    def _main_thread_ended(self, process: Process) -> bool:
        main = self._thread_of.get(process.id)
        return main is not None and main.end_ns is not None

    def _name(self, life: Life, verb: str, change: Change) -> None:
        if verb == "name":
            life.rename(change.time_ns, change.name)
        elif verb == "start" and self._unix and change.name is None and change.parent_tid in self._thread_of:
            life.name_if_nameless(self._thread_of[change.parent_tid].name)
        else:
            life.name_if_nameless(change.name)

    def _process(self, pid: int | None) -> Process | None:
        return None if pid is None else self._process_of.get(pid) or self._new_process(pid, ALWAYS)

    def _new_process(self, pid: int, since_ns: int) -> Process:
        process = self._process_of[pid] = Process(len(self.processes), pid, since_ns)
        self.processes.append(process)
        return process


def _since_ns(previous: Life | None, verb: str, time_ns: int) -> int:
    if previous is None:
        return ALWAYS
    # A rundown or an exit is late news: the id has meant the newcomer since its last owner ended.
    if verb in ("alive", "exit") and previous.end_ns is not None:
        return min(previous.end_ns + 1, time_ns)
    return time_ns
