"""Progress of long work, for whichever screen listens. Without a listener, reports cost nothing and print nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float | None], None]

COMPILING = "Compiling the parsers (first run only)"
NO_WORKERS = "Waiting, since the cluster has no worker"

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


def report(stage: str, fraction: float | None = None) -> None:
    """Say what is being done, and how much of it is done where that is known."""
    if listener := _listener.get():
        listener(stage, fraction)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send this thread's reports to `listener`. It may raise to abandon the work."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
