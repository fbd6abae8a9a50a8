"""The last seconds of a rolling recording as a Trace, again and again: what `sysprof top` shows."""

import os
import shutil
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sysprof.backends.recorder.journal import Journal
from sysprof.backends.recorder.request import Request
from sysprof.errors import Error
from sysprof.symbols.options import SymbolOptions
from sysprof.symbols.table_cache import TableCache

if TYPE_CHECKING:
    from sysprof.backends.linux.recorder.rolling import RollingRecorder
    from sysprof.trace.trace import Trace

_TICK_S = 0.2
_PREFIX = "sysprof-live-"
_LEFT_OUT = "Sockets, files, limits, counters and Python's functions are not followed live. `sysprof record` has them."


class Live:
    """Any thread may call it."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._lock, self._running = threading.Lock(), ExitStack()
        self._recorder: RollingRecorder | None = None
        self._symbols = SymbolOptions(cache=TableCache())
        self._failure = "The recording has ended."

    def latest(self, seconds: float) -> "Trace":
        """It stays readable for as long as it is held. Raises Error once the subject or perf is gone."""
        from sysprof.backends.inputs.open import open_for
        from sysprof.trace.trace import view_of

        folder = Path(tempfile.mkdtemp(prefix=_own_prefix()))
        try:
            with self._lock:
                self._working().write_latest(folder, round(seconds * 1e9))
            trace = open_for(folder, self._symbols)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        weakref.finalize(view_of(trace).store, shutil.rmtree, folder, ignore_errors=True)
        return trace

    def record_less(self) -> bool:
        """Begin again with cheaper settings. False if there are none."""
        request = self._request
        if request.stacks == "dwarf":
            self._request, given_up = replace(request, stacks="fp"), "Stacks follow frame pointers only"
        elif not request.cpu_only:
            self._request, given_up = replace(request, cpu_only=True), "Only CPU samples are recorded"
        else:
            return False
        self.begin(f"{given_up}, in order to keep up. `sysprof record` has everything.")
        return True

    def begin(self, given_up: str | None = None) -> None:
        if sys.platform != "linux":
            raise Error("A live view needs Linux. Use `sysprof record`, and open the trace.")
        from sysprof.backends.linux.recorder.rolling import RollingRecorder

        request = self._request
        with self._lock:
            self._end()
            with ExitStack() as stack:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=_own_prefix())))
                journal = stack.enter_context(closing(Journal(folder)))
                recorder = RollingRecorder(request, folder, journal, kinds=())
                stack.callback(recorder.wait_until_gone)
                stack.callback(recorder.close)
                if request.pid is not None and not recorder.is_running(request.pid):
                    raise Error(f"No process has the id {request.pid}.")
                recorder.start(None)
                for gap in recorder.gaps:
                    journal.problem(f"not_recorded_{gap.code}", 1, gap.message)
                journal.problem("not_recorded_live", 1, _LEFT_OUT)
                if given_up:
                    journal.problem("not_recorded_detail", 1, given_up)
                journal.write("recorder", pid=os.getpid(), time_ns=time.monotonic_ns())
                if request.pid is not None:
                    journal.write("subject", pid=request.pid, time_ns=time.monotonic_ns())
                self._recorder, self._running = recorder, stack.pop_all()

    def roll_until(self, stopping: threading.Event) -> None:
        while not stopping.wait(_TICK_S):
            with self._lock:
                try:
                    if self._recorder:
                        self._working().tick()
                except (Error, OSError) as error:
                    self._failure = str(error)
                    self._end()
        with self._lock:
            self._end()

    def _working(self) -> "RollingRecorder":
        if self._recorder is None:
            raise Error(self._failure)
        if self._request.pid is not None and not self._recorder.is_running(self._request.pid):
            raise Error(f"Process {self._request.pid} has ended.")
        if failure := self._recorder.failure():
            raise Error(failure)
        return self._recorder

    def _end(self) -> None:
        self._recorder = None
        self._running.close()


@contextmanager
def live(pid: int | None = None, keep_s: float = 10, stacks: str = "dwarf") -> Iterator[Live]:
    """Record the machine or a process until the block ends. perf ends by itself if we are killed."""
    rolling, stopping = Live(Request(pid=pid, last_s=keep_s, stacks=stacks)), threading.Event()
    rolling.begin()
    _remove_abandoned()
    thread = threading.Thread(target=rolling.roll_until, args=(stopping,), name="sysprof-live")
    thread.start()
    try:
        yield rolling
    finally:
        stopping.set()
        thread.join()


def _own_prefix() -> str:
    return f"{_PREFIX}{os.getpid()}-"


def _remove_abandoned() -> None:
    """This user's folders of live views that were killed."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*-*"):
        pid = folder.name.removeprefix(_PREFIX).partition("-")[0]
        with suppress(OSError):
            is_own = folder.lstat().st_uid == Path("/proc/self").stat().st_uid
            if is_own and pid.isdecimal() and not Path("/proc", pid).exists():
                shutil.rmtree(folder)
