"""Work off the screen's thread, where a newer request supersedes an older one."""

import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from sysprof.errors import Error

if TYPE_CHECKING:
    from sysprof.tui.host import Host

Value = TypeVar("Value")
_WORKER_NAME = "sysprof-worker"


class Request(NamedTuple):
    """`fetch(source, *arguments)`. Equal requests have equal results, so a repeated one is not run."""

    fetch: Callable[..., Any]
    arguments: tuple[Hashable, ...] = ()


class Feed(Generic[Value]):
    """The result of the newest request. Requests run one at a time; of those that queue up, only the last is run."""

    def __init__(self, host: "Host", arrived: Callable[[], object]) -> None:
        self.value: Value | None = None
        self.error: Exception | None = None
        self._host, self._arrived = host, arrived
        self._wanted: Request | None = None
        self._answered: Request | None = None
        self._running = False
        self.held = False
        """While set, no request starts."""

    @property
    def is_loading(self) -> bool:
        return self._wanted != self._answered

    @property
    def fresh(self) -> Value | None:
        """The value, unless it answers an older request."""
        return None if self.is_loading else self.value

    def want(self, request: Request | None) -> None:
        self._wanted = request
        if request is None:
            self.value = self.error = self._answered = None
        elif self.is_loading and not self._running and not self.held:
            self._running = True
            work = partial(request.fetch, self._host.source, *request.arguments)
            in_background(work, partial(self._finished, request), self._host.soon)

    def rest(self) -> None:
        """Start nothing more, and drop what is under way."""
        self._wanted = self._answered

    def _finished(self, request: Request, value: Value | None, error: Exception | None) -> None:
        self._running = False
        if request == self._wanted:
            self._answered, self.value, self.error = request, value, error
            self._arrived()
        else:
            self.want(self._wanted)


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
