"""Standard output and error: colour, width, encoding, and the progress bar."""

import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO, TypeAlias

from sysprof import progress
from sysprof.text import printable

Line: TypeAlias = list[tuple[str, str]]
"""Pieces of text, each with its Rich style. The text is never read as markup."""

_NARROWEST_COLUMNS = 30
_PROGRESS_DELAY_S = 0.4
_IN_ASCII = str.maketrans("▁▂▃▄▅▆▇█·–−…µ→×", "_.:-=+*#|--~u>x")


def columns() -> int | None:
    """The width to fit. None for a pipe or a file, which gets whole names and one line for each sentence."""
    with suppress(ValueError):
        if (wanted := int(os.environ.get("COLUMNS", ""))) > 0:
            return max(wanted, _NARROWEST_COLUMNS)
    try:
        return max(os.get_terminal_size(sys.stdout.fileno()).columns or 80, _NARROWEST_COLUMNS)
    except (OSError, ValueError):
        return None


def showable(text: str) -> str:
    """Text that the terminal shows and does not obey, in characters that its encoding has."""
    text, encoding = printable(text), sys.stdout.encoding or "utf-8"
    if text.isascii() or encoding.lower().startswith("utf"):
        return text
    return text.translate(_IN_ASCII).encode(encoding, "backslashreplace").decode(encoding)


def show(lines: Iterable[Line], *, err: bool = False, wrap: bool = False) -> None:
    """With `wrap`, a terminal gets long lines broken between words."""
    stream = sys.stderr if err else sys.stdout
    if _takes_styles(stream):
        from rich.console import Console
        from rich.text import Text

        text = Text("\n").join(Text.assemble(*((showable(part), style) for part, style in line)) for line in lines)
        Console(file=stream).print(text, soft_wrap=not wrap)
    else:
        stream.writelines("".join(showable(part) for part, _ in line) + "\n" for line in lines)
    stream.flush()


def note(message: str) -> None:
    show([[(message, "")]], err=True)


def warn(message: str) -> None:
    show([[("warning: ", "yellow"), (message, "")]], err=True, wrap=True)


def command(*words: str | os.PathLike[str]) -> str:
    """A command that the user can paste into this system's shell."""
    plain = [os.fspath(word) for word in words]
    return subprocess.list2cmdline(plain) if os.name == "nt" else shlex.join(plain)


def is_interactive(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _takes_styles(stream: TextIO) -> bool:
    return not os.environ.get("NO_COLOR") and (is_interactive(stream) or bool(os.environ.get("FORCE_COLOR")))


@contextmanager
def progress_bar(*, to_stdout: bool = False) -> Iterator[None]:
    """Draws the progress of the block on a terminal, unless it ends at once.

    Print results after it, or else say `to_stdout`, so that the bar is not drawn over them.
    """
    if not is_interactive(sys.stderr) or (to_stdout and sys.stdout.isatty()):
        with progress.listening(_Notices()):
            yield
        return
    bar = _Bar()
    drawing = threading.Thread(target=bar.draw, daemon=True)
    drawing.start()
    try:
        with progress.listening(bar.update):
            yield
    finally:
        bar.done.set()
        drawing.join()


class _Notices:
    """A log gets no bar, but is told once of a wait that would look like a hang."""

    def __init__(self) -> None:
        self._untold = {progress.COMPILING, progress.NO_WORKERS}

    def __call__(self, stage: str, _fraction: float | None) -> None:
        if stage in self._untold:
            self._untold.remove(stage)
            note(stage)


class _Bar:
    def __init__(self) -> None:
        self.done = threading.Event()
        self._latest: tuple[str, float | None] = ("Working", None)

    def update(self, stage: str, fraction: float | None) -> None:
        self._latest = (stage, fraction)

    def draw(self) -> None:
        if self.done.wait(_PROGRESS_DELAY_S):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        parts = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        console = Console(stderr=True, color_system="auto" if _takes_styles(sys.stderr) else None)
        bar = Progress(
            *parts, console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        with suppress(OSError), bar:
            bar.add_task("")
            task = bar.tasks[0]
            while not self.done.is_set():
                stage, fraction = self._latest
                task.description, task.completed = showable(stage), fraction or 0
                task.total = None if fraction is None else 1
                bar.refresh()
                self.done.wait(0.15)
