"""What `sysprof record` shows while it runs."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from sysprof import progress
from sysprof.backends.recorder.request import Request
from sysprof.cli import terminal

_CLEAR_LINE = "\r\x1b[K"
_SAVE_CURSOR, _RESTORE_CURSOR = "\x1b7", "\x1b8"


class Status:
    """The command owns the terminal. So the time and size stand in the top right corner, and the cursor goes back to
    where the command left it. Without a command they have a line of their own.
    """

    def __init__(self, request: Request, stack: ExitStack) -> None:
        self.warnings: list[str] = []
        self._request, self._stack = request, stack
        self._live = terminal.is_interactive(sys.stderr)
        self._in_corner = bool(request.command)
        self._announced = False
        self._shown = ""

    def report(self, stage: str, _fraction: float | None) -> None:
        # A terminal that has hung up must not cost the trace.
        with suppress(OSError):
            if stage == "Starting":
                return
            if stage.startswith("Reading"):
                self.clear()
                self._stack.enter_context(terminal.progress_bar())
            elif not self._announced and not self._request.command:
                self._announced = True
                until = f" for {self._request.duration_s:g} s" if self._request.duration_s else ""
                subject = f"process {self._request.pid}" if self._request.pid else "the machine"
                terminal.note(f"Recording {subject}{until}. Ctrl-C stops and saves.")
            elif self._live:
                self._draw(stage)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        with suppress(OSError):
            self.clear()
            terminal.warn(message)

    def clear(self) -> None:
        if self._shown:
            with suppress(OSError):
                self._draw("")

    def _draw(self, stage: str) -> None:
        stage, before = terminal.showable(stage), self._shown
        if os.name == "nt":
            # An old console shows escape codes as text, and has no other way to reach its corner.
            code = "" if self._in_corner else f"\r{stage:{len(before)}}\r"
            _set_console_title(stage)
        elif not _may_draw():
            return
        elif self._in_corner:
            label = f"{stage and f' {stage} ':>{len(before) + 2}}"
            column = max(os.get_terminal_size(sys.stderr.fileno()).columns - len(label), 1)
            code = f"{_SAVE_CURSOR}\x1b[1;{column}H{label}{_RESTORE_CURSOR}"
        else:
            code = _CLEAR_LINE + stage
        self._shown = stage
        sys.stderr.write(code)
        sys.stderr.flush()


@contextmanager
def showing(request: Request) -> Iterator[Status]:
    with ExitStack() as stack:
        status = Status(request, stack)
        stack.enter_context(progress.listening(status.report))
        stack.callback(status.clear)
        yield status


def _may_draw() -> bool:
    """Not from the background, and not over a program that has taken the whole screen or edits a line."""
    if sys.platform != "win32":
        import termios

        with suppress(OSError, termios.error):
            descriptor = sys.stderr.fileno()
            is_plain = termios.tcgetattr(descriptor)[3] & termios.ICANON
            return bool(is_plain) and os.tcgetpgrp(descriptor) == os.getpgrp()
    return False


def _set_console_title(title: str) -> None:
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetConsoleTitleW(title or "sysprof")
