"""Turns Ctrl-C and its kin into a request to stop, so that no signal cuts a clean-up short."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_ALWAYS = ("SIGINT", "SIGTERM")
_UNLESS_IGNORED = ("SIGHUP", "SIGQUIT", "SIGBREAK")  # as under nohup


class Interrupts:
    def __init__(self, stop: threading.Event | None = None) -> None:
        self.signals: list[int] = []
        self.wants_snapshot = False
        """SIGUSR2 has come, and is yet to be served."""
        self._stop = stop
        self._patience: int | None = None

    @property
    def requested(self) -> bool:
        return bool(self.signals) or (self._stop is not None and self._stop.is_set())

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Only the main thread can catch signals; elsewhere `stop` is the one way."""
        names = (*_ALWAYS, *_UNLESS_IGNORED) if threading.current_thread() is threading.main_thread() else ()
        previous = {}
        try:
            for name in names:
                number = getattr(signal, name, None)
                if number and (name in _ALWAYS or signal.getsignal(number) != signal.SIG_IGN):
                    previous[number] = signal.signal(number, self._receive)
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextmanager
    def catching_snapshots(self) -> Iterator[None]:
        if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = signal.signal(signal.SIGUSR2, lambda *_: setattr(self, "wants_snapshot", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGUSR2, signal.SIG_DFL if previous is None else previous)

    @contextmanager
    def abandonable(self) -> Iterator[None]:
        """The second Ctrl-C in this block raises KeyboardInterrupt. The first may have been meant for the command."""
        self._patience = 1
        try:
            yield
        finally:
            self._patience = None

    def _receive(self, number: int, _frame: FrameType | None) -> None:
        self.signals.append(number)
        if self._patience is not None and number == signal.SIGINT:
            self._patience -= 1
            if self._patience < 0:
                self._patience = None
                raise KeyboardInterrupt
