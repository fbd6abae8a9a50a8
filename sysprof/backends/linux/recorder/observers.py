"""The observers of a Linux recording, and the way to call them so that one's failure spoils nothing else."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from sysprof.backends.linux.recorder.cgroups import Cgroups
from sysprof.backends.linux.recorder.descriptors import Descriptors
from sysprof.backends.linux.recorder.disk_files import DiskFiles
from sysprof.backends.linux.recorder.jvm_maps import JvmMaps
from sysprof.backends.linux.recorder.observer import Observer, Recording
from sysprof.backends.linux.recorder.python_stacks import PythonStacks
from sysprof.backends.linux.recorder.sockets import Sockets
from sysprof.backends.linux.recorder.task_counters import TaskCounters

OBSERVERS: list[type[Observer]] = [TaskCounters, Cgroups, PythonStacks, JvmMaps, Descriptors, Sockets, DiskFiles]

Answer = TypeVar("Answer")


class Observers:
    def __init__(self, recording: Recording, kinds: Sequence[type[Observer]] | None = None) -> None:
        self._journal = recording.journal
        self._unstopped = [kind(recording) for kind in (OBSERVERS if kinds is None else kinds)]
        self._unclosed = list(self._unstopped)
        self.working = list(self._unstopped)

    def call(self, observer: Observer, action: Callable[[Observer], Answer]) -> list[Answer]:
        """Gives the answer in a list, which is empty if the observer fails or has failed."""
        return self._guarded(observer, action) if observer in self.working else []

    def call_each(self, action: Callable[[Observer], Answer]) -> list[Answer]:
        return [answer for observer in self.working for answer in self._guarded(observer, action)]

    def stop(self) -> None:
        while self._unstopped:
            self._guarded(self._unstopped.pop(), lambda observer: observer.stop())
        self.working = []

    def close(self) -> None:
        while self._unclosed:
            self._guarded(self._unclosed.pop(), lambda observer: observer.close())

    def _guarded(self, observer: Observer, action: Callable[[Observer], Answer]) -> list[Answer]:
        try:
            return [action(observer)]
        except Exception as error:
            self.working = [other for other in self.working if other is not observer]
            message = f"Recording {observer.title} failed ({error!r}), so they are missing from then on."
            self._journal.problem("watching_failed", 1, message)
            return []
