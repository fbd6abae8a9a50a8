"""Everything that runs beside perf: the watcher, the observers, and the keeping of files for symbols."""

import threading
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain

from sysprof.backends.linux.recorder.events import Scope
from sysprof.backends.linux.recorder.observer import Observer, Recording
from sysprof.backends.linux.recorder.observers import Observers
from sysprof.backends.linux.recorder.symbol_files import SymbolFiles
from sysprof.backends.linux.recorder.watcher import Watcher
from sysprof.backends.recorder.checks import Check


class Watch:
    """An ordinary recording has one. A rolling recording has one after another, all on the same `thread`, since perf
    was told to leave out that thread's own reading.
    """

    def __init__(
        self, recording: Recording, thread: ThreadPoolExecutor, kinds: Sequence[type[Observer]] | None = None
    ) -> None:
        """`kinds` replaces the usual list of observers."""
        self.recording = recording
        recording.watcher_tid = thread.submit(threading.get_native_id).result()
        self.symbol_files = SymbolFiles(recording.folder, recording.journal)
        self._observers = Observers(recording, kinds)
        self.watcher = Watcher(recording, self.symbol_files, self._observers, thread)
        self._sockets = ExitStack()

    def perf_events(self, scope: Scope) -> Iterator[str]:
        return chain(*self._observers.call_each(lambda observer: list(observer.perf_events(scope))))

    def start(self, scope: Scope, roots: Collection[int]) -> list[Check]:
        from sysprof.backends.linux.recorder.netlink import ProcConnector

        access, request = self.recording.access, self.recording.request
        self.symbol_files.by_build_id = self.recording.has_build_ids
        checks = list(chain(*self._observers.call_each(lambda observer: list(observer.start(scope)))))
        connector = None
        try:
            if access.in_container:
                raise OSError(0, "it does not answer in a container")
            connector = self._sockets.enter_context(closing(ProcConnector()))
            checks.append(access.connector(None))
        except OSError as error:
            checks.append(access.connector(error.strerror))
        self.watcher.begin(set(roots), scope.system_wide or not (request.command or request.pid), connector)
        return checks

    def stop(self) -> None:
        with ExitStack() as steps:  # last to first, whichever fails
            steps.callback(self._observers.stop)
            steps.callback(self._sockets.close)
            steps.callback(self.watcher.stop)

    def close(self) -> None:
        self.stop()
        self._observers.close()

    def keep_symbol_files(self) -> None:
        self.symbol_files.keep(self.watcher.pids_seen)
