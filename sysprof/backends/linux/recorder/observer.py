"""An observer notes what perf's events do not tell, such as limits or sockets. `observers.py` lists them."""

import subprocess
import threading
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sysprof.backends.linux.recorder.access import Access
from sysprof.backends.linux.recorder.events import Scope
from sysprof.backends.recorder.checks import Check
from sysprof.backends.recorder.journal import Journal
from sysprof.backends.recorder.request import Request


class Helpers:
    """The programs that the recorder starts for its own ends, which must not be taken for the command."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._pids: set[int] = set()
        self._lock = threading.Lock()

    def start(self, arguments: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        """Like `subprocess.Popen`. In a session of its own, a helper never gets the terminal's signals."""
        options = {"stdin": subprocess.DEVNULL, "start_new_session": True, **options}
        # The watcher hears of the fork before we know the id, and waits for the lock.
        with self._lock:
            process = subprocess.Popen(arguments, **options)
            self._pids.add(process.pid)
        self._journal.write("recorder_tree", pid=process.pid, time_ns=time.monotonic_ns())
        return process

    def __contains__(self, pid: int) -> bool:
        with self._lock:
            return pid in self._pids


@dataclass
class Recording:
    """What an observer may use."""

    request: Request
    folder: Path
    """The raw folder, which a saved trace keeps. Make files in it with `journal.create_private`."""
    journal: Journal
    """Stamp each note with `time_ns=time.monotonic_ns()`. `tables/keyed_notes.py` reads them back."""
    access: Access
    helpers: Helpers
    watcher_tid: int | None = None
    """For a perf filter that leaves out the observers' own system calls."""
    has_build_ids: bool = False
    """Whether perf records the build id of each mapped file. Known from `start` on."""

    @property
    def slowness(self) -> int:
        """A rolling recording is left running for days, so it polls this many times more rarely."""
        return 4 if self.request.last_s else 1


class Observer:
    """Override what is needed. The methods are listed in the order of their calls.

    The *family* is the subject, which is the command or the process of `--pid`, with all its descendants.

    From `found` to `sweep`, calls come on the watcher's one thread, which also has to read each command line before its
    process ends. So they must be quick: slow work belongs in a helper. If a method raises, the recording goes on
    without this observer, and `problems` says so.
    """

    title = ""
    """What would be missing without it, such as "limits"."""
    sweep_every_ns: int | None = None
    """Sweeps are spaced further apart if they would take more than `sweep_timer.CPU_SHARE` of a CPU."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    def perf_events(self, scope: Scope) -> Iterable[str]:
        """More arguments for `perf record`. Asked again for each narrower scope that is tried."""
        return ()

    def start(self, scope: Scope) -> Iterable[Check]:
        """perf is recording, and the command is yet to start. `doctor` shows the checks, and each one that is not ok
        becomes the problem `not_recorded_<code>`.
        """
        return ()

    def descriptors(self) -> Iterable[int]:
        """Those to wait on. Asked once, after `start`."""
        return ()

    def found(self, pid: int, in_family: bool) -> None:
        """A process that was running already, or has just been forked and still has its parent's program."""

    def executed(self, pid: int, in_family: bool) -> None:
        """It has a new program."""

    def mapped(self, pid: int, paths: Collection[str]) -> None:
        """The files whose code a process of the family has mapped by now. The looks grow rarer with its age."""

    def ended(self, pid: int) -> None:
        """It is gone, or the recording is over."""

    def readable(self, descriptor: int) -> None:
        """One of `descriptors` has something to read."""

    def sweep(self, family: Collection[int], everyone: Collection[int]) -> None:
        """Gets the ids of living processes. The first sweep is before the command starts, and the last at the end."""

    def stop(self) -> None:
        """The recording is over: write the last notes, and let go of everything. Called once, even without `start`."""

    def close(self) -> None:
        """The command has ended too, so whatever it writes as it exits is there. Called once, after `stop`."""
