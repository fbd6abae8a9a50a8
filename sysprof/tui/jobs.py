"""Work off the screen's thread, where a newer request supersedes an older one."""

import threading
import time
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from sysprof import progress
from sysprof.errors import Error

if TYPE_CHECKING:
    from sysprof.tui.host import Host
    from sysprof.tui.queries import Source

Value = TypeVar("Value")
_WORKER_NAME = "sysprof-worker"
_SLOW_S = 0.3


class Request(NamedTuple):
    """`fetch(source, *arguments)`. Equal requests have equal results, so a repeated one is not run."""

    fetch: Callable[..., Any]
    arguments: tuple[Hashable, ...] = ()


class _Job(NamedTuple):
    source: "weakref.ref[Source]"
    """A live view changes it, and a pane that is not on screen must not keep an old window alive."""
    request: Request


class _SupersededError(Exception):
    pass


class Feed(Generic[Value]):
    """The result of the newest request. Requests run one at a time; of those that queue up, only the last is run."""

    def __init__(self, host: "Host", arrived: Callable[[], object]) -> None:
        self.value: Value | None = None
        self.error: Exception | None = None
        self._host, self._arrived = host, arrived
        self._wanted: _Job | None = None
        self._answered: _Job | None = None
        self._running = self._was_slow = False
        self.held = False
        """While set, no request starts."""
        self.is_cancellable = False
        """Whether a request that is no longer wanted ends at its next report of progress, and frees the CPUs."""

    @property
    def is_loading(self) -> bool:
        return self._wanted != self._answered

    @property
    def fresh(self) -> Value | None:
        """The value, unless it answers an older request."""
        return None if self.is_loading else self.value

    def want(self, request: Request | None) -> None:
        self._wanted = None if request is None else _Job(weakref.ref(self._host.source), request)
        self._start()

    def _start(self) -> None:
        if (job := self._wanted) is None:
            self.value = self.error = self._answered = None
        elif self.is_loading and not self._running and not self.held:
            self._running = True
            in_background(partial(self._run, job, self._host.source), partial(self._finished, job), self._host.soon)

    def _run(self, job: _Job, source: "Source") -> Any:
        def listen(_stage: str, _fraction: float | None) -> None:
            if self.is_cancellable and job != self._wanted:
                raise _SupersededError

        if self.is_cancellable and self._was_slow:
            # Work cannot be ended at once, so slow work waits to see whether another key follows.
            time.sleep(_SLOW_S)
            listen("", None)
        start_s = time.monotonic()
        try:
            with progress.listening(listen):
                return job.request.fetch(source, *job.request.arguments)
        finally:
            self._was_slow |= time.monotonic() - start_s > _SLOW_S

    def rest(self) -> None:
        """Start nothing more, and drop what is under way."""
        self._wanted = self._answered

    def _finished(self, job: _Job, value: Value | None, error: Exception | None) -> None:
        self._running = False
        if job == self._wanted and not isinstance(error, _SupersededError):
            self._answered, self.value, self.error = job, value, error
            self._arrived()
        else:
            self._start()


def in_background(
    work: Callable[[], Value],
    finished: Callable[[Value | None, Exception | None], object],
    soon: Callable[[Callable[[], object]], object],
    *,
    finish: bool = False,
) -> None:
    """Run `work`, then hand its outcome to `finished` through `soon`. Quitting waits only if it must `finish`."""

    def run() -> None:
        try:
            outcome = partial(finished, work(), None)
        except Exception as error:  # Shown in place of the result: one failed query must not close the program.
            outcome = partial(finished, None, error)
        except BaseException as panic:  # A panic in polars is no Exception.
            outcome = partial(finished, None, RuntimeError(str(panic)))
        try:
            soon(outcome)
        except RuntimeError:  # The app has ended, and its event loop with it.
            return

    threading.Thread(target=run, name=_WORKER_NAME, daemon=not finish).start()


def unfinished_work() -> list[threading.Thread]:
    return [thread for thread in threading.enumerate() if thread.name == _WORKER_NAME and not thread.daemon]


def explained(error: Exception) -> str:
    """One line for the user."""
    first_line = next(iter(str(error).splitlines()), "")
    return first_line if isinstance(error, Error) else f"{type(error).__name__}: {first_line}"
