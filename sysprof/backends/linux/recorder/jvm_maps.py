"""Asks the subject's JVMs for the names of their compiled methods, which needs no flag at their start.

A JVM lists only the methods that it holds at that moment, and may end at any time. So it is asked again and again, ever
more rarely, and once more at the end. Other JVMs on the machine are left alone.
"""

import os
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.recorder.jvm_attach import AttachError, Jvm, is_hotspot
from sysprof.backends.linux.recorder.observer import Observer, Recording
from sysprof.backends.recorder.journal import create_private

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 10.0
_PAUSE_PER_ANSWER = 50
"""The JVM compiles nothing while it lists its methods. This keeps that to 2% of the time."""


@dataclass
class _Process:
    seen_s: float = field(default_factory=time.monotonic)
    due_s: float = 0
    jvm: Jvm | None = None
    has_refused: bool = False
    lines: dict[bytes, None] = field(default_factory=dict)
    """Of all its maps, each where it came last."""

    def remember(self, perf_map: bytes) -> None:
        for line in perf_map.splitlines(keepends=True):
            if line.endswith(b"\n"):
                self.lines.pop(line, None)
                self.lines[line] = None


class JvmMaps(Observer):
    title = "the names of Java methods"
    sweep_every_ns = int(_SHORTEST_PAUSE_S * 1e9)

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._processes: dict[int, _Process] = {}
        self._jvms: list[tuple[Jvm, _Process]] = []
        self._asking: threading.Thread | None = None

    def executed(self, pid: int, in_family: bool) -> None:
        self._processes.pop(pid, None)

    def mapped(self, pid: int, paths: Collection[str]) -> None:
        if pid not in self._processes and any("/libjvm.so" in path for path in paths):
            self._processes[pid] = _Process()

    def sweep(self, family: Collection[int], everyone: Collection[int]) -> None:
        now_s = time.monotonic()
        self._processes = {pid: process for pid, process in self._processes.items() if pid in family}
        due = {pid: process for pid, process in self._processes.items() if process.due_s <= now_s}
        if due and not (self._asking and self._asking.is_alive()):
            self._asking = threading.Thread(target=self._ask_each, args=(due,), name="sysprof-jvm", daemon=True)
            self._asking.start()

    def stop(self) -> None:
        if self._asking:
            self._asking.join()
        self._ask_each(self._processes)

    def close(self) -> None:
        for jvm, process in self._jvms:
            process.remember(jvm.read_perf_map())  # from -XX:+DumpPerfMapAtExit
            jvm.close()
            if process.lines:
                path = self.recording.folder / f"perf-{jvm.pid}.map"
                path.unlink(missing_ok=True)
                with os.fdopen(create_private(path), "wb") as file:
                    file.writelines(process.lines)

    def _ask_each(self, processes: dict[int, _Process]) -> None:
        for pid, process in list(processes.items()):
            answering_s = 0.0
            try:
                answering_s = self._ask(pid, process)
            except (AttachError, OSError) as error:
                process.has_refused = True
                if procfs.is_running(pid) and not process.lines:
                    why = error if isinstance(error, AttachError) else f"cannot be reached ({error.strerror or error})"
                    message = f"The JVM {pid} {why}, so its methods may have no names. Java 17 or later can list them."
                    self.recording.journal.problem("symbols_not_kept", 1, message)
            now_s = time.monotonic()
            by_age_s = min(max((now_s - process.seen_s) / 4, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)
            process.due_s = now_s + max(by_age_s, _PAUSE_PER_ANSWER * answering_s)

    def _ask(self, pid: int, process: _Process) -> float:
        """Gives the seconds that the JVM spent on the answer."""
        if process.has_refused or not procfs.is_running(pid):
            return 0
        if process.jvm is None:
            if not is_hotspot(pid):
                return 0
            process.jvm = Jvm(pid)
            self._jvms.append((process.jvm, process))
        was_there = os.path.lexists(process.jvm.perf_map)
        answering_s = process.jvm.run("Compiler.perfmap")
        process.remember(process.jvm.read_perf_map())
        if not was_there:
            with suppress(OSError):
                process.jvm.perf_map.unlink()
        return answering_s
