"""A recording that runs for as long as it is left, and keeps only its end.

perf's events roll in a `RecordRing`. The notes cannot be cut at any moment, since they hold baselines and counters. So
the watcher and the observers start afresh every so often, and each such *shift* is a small whole recording of notes. A
trace is made of whole shifts, and old shifts are dropped together with their events.

    shifts     |---------|---------|---------|-----|
    asked for                   |------------------|
    saved                |-------------------------|
"""

import gc
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from sysprof.backends.linux.recorder.observer import Helpers, Observer
from sysprof.backends.linux.recorder.perf_run import scratch_file
from sysprof.backends.linux.recorder.record_ring import RecordRing
from sysprof.backends.linux.recorder.recorder import PerfRecorder
from sysprof.backends.linux.recorder.watch import Watch
from sysprof.backends.recorder.journal import NOTES, Journal, create_private
from sysprof.backends.recorder.request import Request
from sysprof.errors import Error
from sysprof.symbols.search.folders import KEPT_BINARIES

_SHIFTS = "shifts"
_SHORTEST_SHIFT_NS = 2_000_000_000
_SHIFTS_PER_FRESH_COPY = 40
_READS_PER_LENGTH, _SHORTEST_READ_PAUSE_NS = 10, 1_000_000_000
_MOST_UNREAD_BYTES = 8 << 20
_MARGIN_NS = 100_000_000
"""A trace runs from its first event to its last, which lie a little inside the stretch."""
_FOREVER_NS = 2**62


@dataclass
class _Shift:
    watch: Watch
    began_ns: int


class RollingRecorder(PerfRecorder):
    def __init__(
        self, request: Request, folder: Path, journal: Journal, kinds: Sequence[type[Observer]] | None = None
    ) -> None:
        """`kinds` replaces the usual list of observers."""
        assert request.last_s
        self._last_ns = round(request.last_s * 1e9) + _MARGIN_NS
        self._kinds, self._shift_count = kinds, 0
        self._files = ExitStack()
        self._shifts: list[_Shift] = []
        self._ring: RecordRing | None = None
        self._read_ns = self._read_bytes = self._tick_ended_ns = self._calm_ns = 0
        super().__init__(request, folder, journal)

    def start(self, launcher_tid: int | None) -> None:
        self._shifts.append(_Shift(self._watch, 0))
        super().start(launcher_tid)
        twin = self._files.enter_context(scratch_file())
        if complaint := self._record_twin(twin):
            raise Error(f"A rolling recording cannot begin: perf says: {complaint}.")
        self._ring = RecordRing(self._files.enter_context(self._data.open("r+b", buffering=0)), twin)
        self._ring.read()
        self._change_shift()  # the time taken so far is of no interest

    def tick(self) -> int:
        """Rules are checked after each tick, and a tick can take a second. So the length that is kept counts back from
        the last check that found nothing, and a rule that is noticed late still has its cause in the trace.
        """
        assert self._ring
        self._calm_ns = self._tick_ended_ns
        written_bytes, now_ns = self._look(), time.monotonic_ns()
        is_due = now_ns - self._read_ns >= max(self._last_ns // _READS_PER_LENGTH, _SHORTEST_READ_PAUSE_NS)
        if is_due or written_bytes - self._read_bytes >= _MOST_UNREAD_BYTES:
            self._read_ns, self._read_bytes = now_ns, written_bytes
            if self._run:
                self._run.drain()
            self._ring.read()
            self._watch.recording.journal.flush()
            if now_ns - self._shifts[-1].began_ns >= max(self._last_ns // 2, _SHORTEST_SHIFT_NS):
                self._change_shift()
            self._drop_old_shifts()
        self._tick_ended_ns = time.monotonic_ns()
        return self._ring.size_bytes

    def write_so_far(self, folder: Path) -> None:
        """Fill another raw folder with what is kept, and go on."""
        self._change_shift()
        self._write(folder, self._shifts[:-1], self._shifts[0].began_ns, self._shifts[-1].began_ns)

    def write_latest(self, folder: Path, length_ns: int) -> None:
        """Quicker, since no shift ends. So it lacks whatever an observer notes only at its end."""
        now_ns = time.monotonic_ns()
        self._write(folder, self._shifts, max(now_ns - length_ns, self._shifts[0].began_ns), now_ns)

    def stop(self) -> None:
        if self._ring and self._run and not self._run.is_running():
            self._ring.read()  # before the repair, which cuts the file where we have freed it
        super().stop()

    def close(self) -> None:
        with self._files, ExitStack() as steps:
            steps.callback(shutil.rmtree, self._folder / _SHIFTS, ignore_errors=True)
            steps.callback(self._discard_all)
            steps.callback(self._thread.shutdown)
            self.stop()
            self._finish_watch(self._watch)
            if self._ring:
                self._drop_old_shifts()
                self._write(self._folder, self._shifts, self._shifts[0].began_ns, _FOREVER_NS)

    def _new_watch(self) -> Watch:
        self._shift_count += 1
        folder = self._folder / _SHIFTS / str(self._shift_count)
        folder.mkdir(0o700, parents=True)
        journal = Journal(folder)
        recording = replace(self._recording, folder=folder, journal=journal, helpers=Helpers(journal))
        return Watch(recording, self._thread, self._kinds)

    def _new_data_file(self) -> BinaryIO:
        self._files.close()  # that of an attempt that failed
        file = self._files.enter_context(scratch_file())
        self._data = Path(f"/proc/self/fd/{file.fileno()}")
        return self._data.open("wb")

    def _change_shift(self) -> None:
        """The old observers finish after the new ones have begun, since that can take a while."""
        assert self._scope
        old = self._watch
        old.watcher.stop()
        self._watch = self._new_watch()
        self._shifts.append(_Shift(self._watch, time.monotonic_ns()))
        list(self._watch.perf_events(self._scope))  # an observer learns from this what perf records
        self._watch.start(self._scope, old.watcher.last_family)
        self._finish_watch(old)
        if not self._shifts[0].began_ns:
            _discard(self._shifts.pop(0))

    def _finish_watch(self, watch: Watch) -> None:
        """Binaries that the shift before it copied are not copied again, except now and then to drop the unused."""
        watch.close()
        earlier = [shift.watch for shift in self._shifts if shift.watch not in (watch, self._watch)]
        if earlier and self._shift_count % _SHIFTS_PER_FRESH_COPY:
            _link_all(earlier[-1].recording.folder, watch.recording.folder, only=f"{KEPT_BINARIES}/*")
        watch.keep_symbol_files()

    def _discard_all(self) -> None:
        while self._shifts:
            _discard(self._shifts.pop())

    def _drop_old_shifts(self) -> None:
        assert self._ring
        while len(self._shifts) > 1 and self._calm_ns - self._shifts[1].began_ns >= self._last_ns:
            _discard(self._shifts.pop(0))
            gc.collect()  # a watch is full of cycles, and the command line sets the collector to run rarely
        self._ring.forget_before(self._shifts[0].began_ns)

    def _write(self, folder: Path, shifts: list[_Shift], from_ns: int, to_ns: int) -> None:
        assert self._ring
        if self._run:
            self._run.drain()
        self._ring.read()
        os.close(create_private(folder / "perf.data"))
        with (folder / "perf.data").open("r+b") as data:
            self._ring.write(data, from_ns, to_ns)
        with ExitStack() as closing:
            journal = self._journal
            if folder != self._folder:
                journal = Journal(folder)
                closing.callback(journal.close)
                journal.append(self._journal)
                _link_all(self._folder, folder, only="kallsyms")
            for shift in shifts:
                journal.append(shift.watch.recording.journal)
                _link_all(shift.watch.recording.folder, folder)
            journal.problem(
                "rolling_seams",
                len(shifts) - 1 if self._kinds is None else 0,
                "The watching of processes began afresh this many times, each with a gap of some milliseconds. "
                "No event is lost there, but a command line, a Python stack, or a few counted calls and bytes may be.",
            )


def _discard(shift: _Shift) -> None:
    shift.watch.recording.journal.close()
    shutil.rmtree(shift.watch.recording.folder, ignore_errors=True)


def _link_all(source: Path, target: Path, only: str = "**/*") -> None:
    """A file replaces an older one of the same name, such as a JIT compiler's map."""
    for path in source.glob(only):
        if path.is_file() and path.name != NOTES:
            link = target / path.relative_to(source)
            link.parent.mkdir(0o700, exist_ok=True)
            link.unlink(missing_ok=True)
            try:
                link.hardlink_to(path)
            except OSError:
                shutil.copy(path, link)
