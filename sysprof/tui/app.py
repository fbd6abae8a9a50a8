"""The explorer: from the start screen or a file, through a progress bar, to the tabs.

polars and the tabs are imported by the worker that loads, so the first screen is up at once.
"""

import gc
import os
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from subprocess import DEVNULL
from typing import TYPE_CHECKING, Any

from textual.screen import Screen

import sysprof
from sysprof.tui.base_app import BaseApp
from sysprof.tui.first_selection import FirstSelection
from sysprof.tui.jobs import explained
from sysprof.tui.screens.progress_bar import WaitingScreen
from sysprof.tui.screens.start import FORM_CSS, OpenDialog, RecordDialog, Recording, StartScreen, expanded

if TYPE_CHECKING:
    from sysprof.trace.trace import Trace

MakeScreen = Callable[[], Screen[Any]]
_OpenedWith = Callable[[str], Mapping[str, object]]


class Explorer(BaseApp):
    CSS = FORM_CSS

    def __init__(
        self,
        path: str | None = None,
        *,
        load: "Callable[[str], Trace] | None" = None,
        name: str | None = None,
        first: FirstSelection | None = None,
        opened_with: _OpenedWith | None = None,
    ) -> None:
        """`opened_with` gives the keywords with which `sysprof.open` does what `load` does, for the copied code."""
        super().__init__()
        self._opened_with = opened_with or (lambda _path: {})
        self._path, self._shown_name, self._first = path, name, first or FirstSelection()
        self._load = load or (lambda path: sysprof.open(path))
        self.failure: Exception | None = None
        """Why the file that it was started with did not open."""

    def on_mount(self) -> None:
        self.begin()

    def begin(self) -> None:
        if self._path is None:
            self.push_screen(StartScreen())
        else:
            self._open(self._path, self.give_up, self._shown_name, self._first)

    def on_unmount(self) -> None:
        gc.unfreeze()

    def give_up(self, error: Exception | None) -> None:
        self.failure = error
        self.exit()

    def wait_for(
        self,
        title: str,
        work: Callable[[], MakeScreen],
        failed: Callable[[Exception | None], object],
        stop: threading.Event | None = None,
    ) -> None:
        def finished(make_screen: MakeScreen | None, error: Exception | None) -> None:
            self.pop_screen()
            if make_screen is None:
                failed(error)
                return
            while len(self.screen_stack) > 1:
                self.pop_screen()
            # A full collection of all that was imported takes longer than a key may. A second trace frees the first.
            if gc.get_freeze_count():
                gc.unfreeze()
            else:
                gc.freeze()
            self.push_screen(make_screen())

        self.push_screen(WaitingScreen(title, work, finished, stop))

    def _open(
        self,
        path: str,
        failed: Callable[[Exception | None], object],
        name: str | None = None,
        first: FirstSelection | None = None,
    ) -> None:
        name = name or ("stdin" if path == "-" else Path(path).name or path)
        self.wait_for(
            f"Opening {name}", lambda: self._prepare(self._load(path), path, name, first or FirstSelection()), failed
        )

    def _prepare(self, trace: "Trace", path: str, name: str, first: FirstSelection) -> MakeScreen:
        """Runs in the worker."""
        from sysprof.tui.host import Key
        from sysprof.tui.opening import opened
        from sysprof.tui.queries import Source
        from sysprof.tui.screens.trace import TraceScreen

        keys = [
            Key("o", self.action_open, title="Open another trace"),
            Key("r", self.action_record, "record", 7, title="Record a new trace"),
        ]
        return partial(TraceScreen, opened(Source(trace, path, self._opened_with(path)), name, first), keys)

    def _ask_again(self, ask: Callable[[Any, str], None], typed: object, error: Exception | None) -> None:
        if error:
            ask(typed, explained(error))

    def action_open(self, typed: str = "", failure: str = "") -> None:
        def chosen(path: str | None) -> None:
            if path:
                self._open(path, partial(self._ask_again, self.action_open, path))

        self.push_screen(OpenDialog(typed, failure), chosen)

    def action_demo(self) -> None:
        from sysprof.backends.inputs.demo import demo_path

        path = str(demo_path())
        self._open(path, partial(self._ask_again, self.action_open, path), "demo")

    def action_record(self, typed: tuple[str, str, str] = ("", "", ""), failure: str = "") -> None:
        def chosen(recording: Recording | None) -> None:
            if recording:
                stop, subject = threading.Event(), recording.typed[0] or "the whole machine"
                work = partial(self._record, recording, stop)
                self.wait_for(
                    f"Recording {subject}",
                    work,
                    partial(self._ask_again, self.action_record, recording.typed),
                    stop,
                )

        self.push_screen(RecordDialog(typed, failure), chosen)

    def _record(self, recording: Recording, stop: threading.Event) -> MakeScreen:
        from sysprof.backends.recorder.record import free_name, record

        output = expanded(recording.output) if recording.output else free_name(recording.command, recording.pid)
        # The terminal is ours, so the command has none.
        trace = record(
            recording.command or None, output=output, duration_s=recording.duration_s, pid=recording.pid, stop=stop,
            stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL,
        )  # fmt: skip
        return self._prepare(trace, os.fspath(output), output.name, FirstSelection())


def run(
    path: str | None = None,
    *,
    load: "Callable[[str], Trace] | None" = None,
    name: str | None = None,
    first: FirstSelection | None = None,
    opened_with: _OpenedWith | None = None,
) -> None:
    """Explore `path`, or show the start screen. Raises what opening raised."""
    explorer = Explorer(path, load=load, name=name, first=first, opened_with=opened_with)
    explorer.run_in_terminal()
    if explorer.failure:
        raise explorer.failure
