"""What `sysprof record` shows while it runs."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sysprof import progress
from sysprof.backends.recorder.request import Request
from sysprof.cli.output import terminal

_QUIET_S = 0.5
"""Long enough for a brief command to end, and for a full-screen one to show itself."""
_SAVE_CURSOR, _RESTORE_CURSOR, _CLEAR_LINE = "\x1b7", "\x1b8", "\x1b[2K"
_SCROLL_IF_AT_BOTTOM, _SCROLL_ALL_ROWS = "\x1bD\x1b[A", "\x1b[r"


class Status:
    """The command owns the terminal, so the time and size get its last row, which is kept from scrolling."""

    def __init__(self, request: Request, stack: ExitStack) -> None:
        self.warnings: list[str] = []
        self._request, self._stack = request, stack
        self._live = terminal.is_interactive(sys.stderr)
        self._first_report_s: float | None = None
        self._rows = 0
        """Of the terminal, while its last is ours."""

    def report(self, stage: str, _fraction: float | None) -> None:
        # A terminal that has hung up must not cost the trace.
        with suppress(OSError):
            if stage.startswith("Reading"):
                self.clear()
                self._stack.enter_context(terminal.progress_bar())
                progress.report(stage)
            elif stage.startswith("Recording") and self._first_report_s is None:
                self._first_report_s = time.monotonic()
                self._announce()
            elif self._live and self._first_report_s and time.monotonic() > self._first_report_s + _QUIET_S:
                self._draw(terminal.showable(f"sysprof: {stage}"))

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        with suppress(OSError):
            terminal.warn(message)

    def name_raw_folder(self, raw: Path) -> None:
        self.clear()
        with suppress(OSError, ValueError):
            raw = raw.relative_to(Path.cwd())
        with suppress(OSError):
            terminal.show(
                [[(f"Saving. If that is cut short, {raw} has the recording and opens too.", "dim")]], err=True
            )

    def clear(self) -> None:
        rows, self._rows = self._rows, 0
        if rows:
            _write(f"{_SAVE_CURSOR}{_SCROLL_ALL_ROWS}\x1b[{rows};1H{_CLEAR_LINE}{_RESTORE_CURSOR}")

    def _announce(self) -> None:
        if not self._request.command:
            until = f" for {self._request.duration_s:g} s" if self._request.duration_s else ""
            subject = f"process {self._request.pid}" if self._request.pid else "the machine"
            until += f", keeping the last {self._request.last_s:g} s" if self._request.last_s else ""
            terminal.note(f"Recording {subject}{until}. Ctrl-C stops and saves.")

    def _draw(self, label: str) -> None:
        if sys.platform == "win32":
            import ctypes

            # An old console shows escape codes as text.
            ctypes.windll.kernel32.SetConsoleTitleW(label)
            return
        columns, rows = os.get_terminal_size(sys.stderr.fileno())
        may_draw = rows > 2 and _is_plain_foreground()
        if rows != self._rows or not may_draw:
            self.clear()
        if may_draw:
            room = "" if self._rows else _SCROLL_IF_AT_BOTTOM
            self._rows = rows
            last_row = f"\x1b[1;{rows - 1}r\x1b[{rows};1H\x1b[m{_CLEAR_LINE}{label[: columns - 1]}"
            _write(room + _SAVE_CURSOR + last_row + _RESTORE_CURSOR)


@contextmanager
def showing(request: Request) -> Iterator[Status]:
    with ExitStack() as stack:
        status = Status(request, stack)
        stack.enter_context(progress.listening(status.report))
        stack.callback(status.clear)
        yield status


def _write(codes: str) -> None:
    """In one piece, so that the command's output cannot land in the middle."""
    with suppress(OSError):
        os.write(sys.stderr.fileno(), codes.encode(sys.stderr.encoding, "replace"))


def _is_plain_foreground() -> bool:
    """Not in the background, and not under a program that has taken the whole screen or edits a line."""
    if sys.platform != "win32":
        import termios

        with suppress(OSError, termios.error):
            descriptor = sys.stderr.fileno()
            is_plain = termios.tcgetattr(descriptor)[3] & termios.ICANON
            return bool(is_plain) and os.tcgetpgrp(descriptor) == os.getpgrp()
    return False
