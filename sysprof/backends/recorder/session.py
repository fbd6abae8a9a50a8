"""Runs a recorder and the command side by side, until one of the many reasons to stop."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from sysprof import progress, text
from sysprof.backends.recorder.checks import Check
from sysprof.backends.recorder.command import Command
from sysprof.backends.recorder.journal import Journal
from sysprof.backends.recorder.mark_inbox import MarkInbox
from sysprof.backends.recorder.owner import invoking_user
from sysprof.backends.recorder.request import Request, command_line
from sysprof.backends.recorder.signals import Interrupts
from sysprof.backends.recorder.triggers import Trigger, parse_trigger
from sysprof.errors import Error

_TICK_S = 0.2
_AFTER_TRIGGER_S = 0.3
"""So that the trace also holds the end of what fired."""
RESERVE_BYTES = 32 << 20
"""A recording stops when the disk has less free than this plus the recording's own size, which its tables need."""


class Recorder(Protocol):
    gaps: list[Check]
    cautions: list[str]

    def start(self, launcher_tid: int | None) -> None:
        """Returns once events are being recorded."""

    def tick(self) -> int:
        """Called a few times a second. Gives the size so far, in bytes."""

    def failure(self) -> str | None:
        """Why the recording has ended by itself, if it has."""

    def distortion(self) -> str | None:
        """A warning, if events now come fast enough to slow the workload."""

    def is_running(self, pid: int) -> bool: ...

    def descendants(self, pid: int) -> Iterable[int]: ...

    def stop(self) -> None:
        """End the recording and undo every change to the system. Safe at any point, and more than once."""

    def close(self) -> None:
        """Keep what the command may have written as it ended, and let go of everything."""

    def wait_until_gone(self) -> None:
        """After `close` the files are whole, but the system's recorder may still be on its way out."""


@runtime_checkable
class Rolling(Protocol):
    def write_so_far(self, folder: Path) -> None:
        """Fill another raw folder with what is kept, and go on."""


@dataclass
class Result:
    began: bool = False
    """There is something to keep."""
    status: int | None = None
    """The command's, as `subprocess` gives it. None if there is none, or the duration ended it."""
    gaps: list[Check] = field(default_factory=list)
    trigger: str | None = None
    """What happened, if a rule of `until` ended the recording."""


class Session:
    def __init__(
        self, request: Request, folder: Path, interrupts: Interrupts, warn: Callable[[str], None] = lambda _: None
    ) -> None:
        self.result = Result()
        self.take_snapshot: Callable[[Callable[[Path], None]], None] | None = None
        """Called after SIGUSR2, with a function that fills a raw folder."""
        self._asked_to_end = False
        self._triggers: list[Trigger] = []
        self._marks_trimmed_s = time.monotonic()
        self._marks: MarkInbox
        self._request, self._folder, self._interrupts, self._warn = request, folder, interrupts, warn

    def run(
        self, make_recorder: Callable[[Request, Path, Journal], Recorder], then: Callable[[], None] = lambda: None
    ) -> None:
        """Fill the folder with the raw file and the notes, and call `then` as soon as they are whole."""
        request = self._request
        if (free_bytes := self._free_bytes()) < RESERVE_BYTES:
            raise Error(f"{self._folder.parent} has only {text.size(free_bytes)} free. Record elsewhere with -o.")
        with ExitStack() as last_of_all:
            with ExitStack() as stack:
                command = stack.enter_context(closing(Command(request, invoking_user()))) if request.command else None
                journal = stack.enter_context(closing(Journal(self._folder)))
                self._marks = stack.enter_context(closing(MarkInbox(self._folder, journal)))
                recorder = stack.enter_context(closing(make_recorder(request, self._folder, journal)))
                last_of_all.callback(recorder.wait_until_gone)
                self._start_and_record(recorder, command, journal)
            then()
        if command and self.result.trigger:
            self._outlast(command, recorder)

    def _start_and_record(self, recorder: Recorder, command: Command | None, journal: Journal) -> None:
        if self._request.pid is not None and not recorder.is_running(self._request.pid):
            raise Error(f"No process has the id {self._request.pid}.")
        self._triggers = [parse_trigger(rule, recorder.is_running) for rule in self._request.until]
        try:
            progress.report("Starting")
            recorder.start(command.launcher_tid if command else None)
            self._record(recorder, command, journal)
        except BaseException:
            if command:
                command.end(None, recorder.descendants)
            raise
        finally:
            recorder.stop()

    def _record(self, recorder: Recorder, command: Command | None, journal: Journal) -> None:
        request, interrupts = self._request, self._interrupts
        if interrupts.requested:
            raise Error("Stopped before the recording began.")
        self.result.gaps = recorder.gaps
        for gap in recorder.gaps:
            journal.problem(f"not_recorded_{gap.code}", 1, gap.message)
        for caution in recorder.cautions:
            self._warn(caution)
        subject = command.start() if command else request.pid
        self.result.began = True
        journal.write("recorder", pid=os.getpid(), time_ns=time.monotonic_ns())
        if subject is not None:
            line = command_line(request.command) if command else None
            journal.write("subject", pid=subject, time_ns=time.monotonic_ns(), text=line)

        cut = self._watch(recorder, command, journal)
        if command and interrupts.requested:
            self._end(command, recorder)  # first, so that its exit is in the trace
        if command and command.status is not None:
            journal.write("exit", pid=subject, time_ns=time.monotonic_ns(), value=command.status)
        recorder.stop()
        late = not cut and (cause := recorder.failure()) and f"The recording lacks its last moments: {cause}"
        if message := cut or late:
            journal.problem("recording_cut_short", 1, message)
            self._warn(message)
        if command is None or self.result.trigger:
            return
        # A recording's trouble is no reason to end the user's work.
        while cut and not interrupts.requested and not command.wait(_TICK_S):
            progress.report("Waiting for the command to end")
        ended_by_us = not (cut or interrupts.requested or command.wait(0))
        self._end(command, recorder)
        self.result.status = None if ended_by_us else command.status

    def _watch(self, recorder: Recorder, command: Command | None, journal: Journal) -> str | None:
        """Returns at the end of the recording, with the reason if that came too early."""
        request, began_s, warned = self._request, time.monotonic(), False
        while not self._interrupts.requested:
            elapsed_s, size_bytes = (
                time.monotonic() - began_s,
                recorder.tick() + journal.size_bytes + self._marks.collect(),
            )
            left_s = _TICK_S if request.duration_s is None else request.duration_s - elapsed_s
            if left_s <= 0 or (request.pid is not None and not recorder.is_running(request.pid)):
                break
            if cause := self._limit(size_bytes) or recorder.failure():
                return f"The recording ends early, after {elapsed_s:.1f} s: {cause}"
            if not warned and (warning := recorder.distortion()):
                warned = True
                self._warn(warning)
            if self._has_fired():
                break
            self._roll(recorder)
            journal.flush()
            fraction = elapsed_s / request.duration_s if request.duration_s else None
            progress.report(f"Recording {elapsed_s:.1f} s, {text.size(size_bytes)}", fraction)
            if command is None:
                time.sleep(min(left_s, _TICK_S))
            elif command.wait(min(left_s, _TICK_S)):
                break
        return None

    def _has_fired(self) -> bool:
        self.result.trigger = next(filter(None, (trigger.check() for trigger in self._triggers)), None)
        if self.result.trigger:
            self._marks.add_mark(f"until: {self.result.trigger}")
            time.sleep(_AFTER_TRIGGER_S)
        return bool(self.result.trigger)

    def _roll(self, recorder: Recorder) -> None:
        last_s = self._request.last_s
        if last_s and time.monotonic() - self._marks_trimmed_s > last_s:
            self._marks_trimmed_s = time.monotonic()
            # A trace can reach further back than was asked for.
            self._marks.forget_before(time.perf_counter_ns() - round((2 * last_s + 10) * 1e9))
        if self._interrupts.wants_snapshot and self.take_snapshot and isinstance(recorder, Rolling):
            self._interrupts.wants_snapshot = False
            self._marks.add_mark("SIGUSR2")

            def fill(folder: Path) -> None:
                recorder.write_so_far(folder)
                self._marks.copy_to(folder)

            self.take_snapshot(fill)

    def _outlast(self, command: Command, recorder: Recorder) -> None:
        """A rule that fires is no reason to end the user's work."""
        if not command.wait(0):
            self._warn(f"The trace is saved. {self._request.command[0]} runs on; Ctrl-C ends it.")
        while not self._interrupts.requested and not command.wait(_TICK_S):
            pass
        self._end(command, recorder)
        self.result.status = command.status

    def _limit(self, size_bytes: int) -> str | None:
        if size_bytes >= self._request.max_size_bytes:
            return f"it reached {text.size(self._request.max_size_bytes)}. Raise --max-size, or lower -F."
        if self._free_bytes() < RESERVE_BYTES + size_bytes:
            return "the disk is nearly full. Record elsewhere with -o."
        return None

    def _free_bytes(self) -> int:
        try:
            usage = shutil.disk_usage(self._folder)
        except OSError:
            return sys.maxsize
        # Some network and FUSE file systems report no sizes at all.
        return usage.free if usage.total else sys.maxsize

    def _end(self, command: Command, recorder: Recorder) -> None:
        if not self._asked_to_end and not command.wait(0):
            self._asked_to_end = True
            command.end(next(iter(self._interrupts.signals), None), recorder.descendants)
            if command.status is None:
                self._warn(f"{self._request.command[0]} did not end when asked to, and still runs.")
