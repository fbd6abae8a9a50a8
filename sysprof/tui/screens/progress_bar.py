"""The progress bar of a load or a recording."""

import threading
from collections.abc import Callable
from functools import partial
from typing import ClassVar, Generic, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import Label, ProgressBar

from sysprof import progress
from sysprof.errors import Error
from sysprof.text import printable
from sysprof.tui.jobs import in_background

Value = TypeVar("Value")
_UPDATE_S = 0.1


class WaitingScreen(Screen[None], Generic[Value]):
    """Runs `work` in a worker. Esc abandons it or, given `stop`, asks it to wind up and keep what it has."""

    DEFAULT_CSS = """
    WaitingScreen { align: center middle; }
    WaitingScreen > Vertical { width: 64; max-width: 100%; height: auto; padding: 1 2; border: round $primary; }
    WaitingScreen > Vertical > Label { width: 100%; text-wrap: nowrap; text-overflow: ellipsis; }
    WaitingScreen #title { text-style: bold; margin-bottom: 1; }
    WaitingScreen ProgressBar, WaitingScreen Bar { width: 1fr; }
    WaitingScreen #keys { margin-top: 1; color: $text-muted; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,ctrl+c", "end"), Binding("enter", "wind_up")]

    def __init__(
        self,
        title: str,
        work: Callable[[], Value],
        finished: Callable[[Value | None, Exception | None], object],
        stop: threading.Event | None = None,
    ) -> None:
        """`finished` gets neither a value nor an error if the work was abandoned."""
        super().__init__()
        self._heading, self._work, self._finished, self._stop = title, work, finished, stop
        self._report: tuple[str, float | None] = "Starting", None
        self._abandoned = False

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Label(printable(self._heading), id="title", markup=False)
            yield Label("Starting", id="stage", markup=False)
            yield ProgressBar(show_eta=False)
            yield Label("enter: stop and open the trace" if self._stop else "esc: cancel", id="keys")

    def on_mount(self) -> None:
        self.set_interval(_UPDATE_S, self._update)
        work = partial(in_background, self._listened_work, self._done, self.app.call_later, finish=bool(self._stop))
        # After the first paint, with which the work would compete.
        self.call_after_refresh(work)

    def on_unmount(self) -> None:
        """A recording must not outlive the program."""
        self._abandoned = True
        if self._stop:
            self._stop.set()

    def _listened_work(self) -> Value:
        with progress.listening(self._listen):
            return self._work()

    def _listen(self, stage: str, fraction: float | None) -> None:
        if self._abandoned and not self._stop:
            raise Error("Cancelled.")
        self._report = stage, fraction

    def _update(self) -> None:
        stage, fraction = self._report
        self.query_one("#stage", Label).update(printable(stage), layout=False)
        self.query_one("#percentage").visible = fraction is not None
        self.query_one(ProgressBar).update(total=None if fraction is None else 1, progress=fraction or 0)

    def _done(self, value: Value | None, error: Exception | None) -> None:
        if not self._abandoned:
            self._abandoned = True
            self._finished(value, error)

    def action_wind_up(self) -> None:
        if self._stop:
            self._stop.set()
            self.query_one("#keys", Label).update("Stopping…")

    def action_end(self) -> None:
        if self._stop:
            self.action_wind_up()
        else:
            self._done(None, None)
