"""The tabs on the last seconds of a rolling recording. Each new window of it is an ordinary trace."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

from rich.segment import Segment

from sysprof import text
from sysprof.backends.recorder.record import free_name
from sysprof.errors import Error
from sysprof.files import check_output
from sysprof.tui.cells import clipped, width_of
from sysprof.tui.history import History
from sysprof.tui.host import Key, Question
from sysprof.tui.jobs import explained, in_background
from sysprof.tui.live_windows import LiveWindows, lasting
from sysprof.tui.opening import Opened
from sysprof.tui.place import Place
from sysprof.tui.queries import Source
from sysprof.tui.screens.dialogs import LIVE_HELP
from sysprof.tui.screens.start import expanded
from sysprof.tui.screens.trace import TraceScreen

_RETRY_S = 0.1


class LiveScreen(TraceScreen):
    """The next window is asked for only when this one has been drawn, so the screen skips windows and never lags."""

    help_sections = LIVE_HELP
    patience_s = 2.0

    def __init__(self, windows: LiveWindows, opened: Opened) -> None:
        super().__init__(opened, [])
        self._windows = windows
        self.is_frozen = False
        self._is_fetching = False

    def on_mount(self) -> None:
        self.soon(self._fetch_when_drawn, _RETRY_S)

    @property
    def place(self) -> Place:
        """A step that Esc restores was taken on a window of another length."""
        place = self.history.place
        return place.selecting(replace(place.selection, duration_ns=self.source.trace.info.duration_ns))

    def go(self, place: Place, gesture: str | None = None, *, leaving: Place | None = None) -> None:
        """A range or a row means something in this window only, so choosing one freezes it."""
        if not self.is_frozen:
            carried = lasting(place, self.source.trace)
            if carried.choices == place.choices and not place.selection.is_narrowed_in_time:
                place = carried
            else:
                self._freeze()
        super().go(place, gesture, leaving=leaving)

    def _fetch_next(self) -> None:
        if not (self.is_frozen or self._is_fetching):
            self._is_fetching = True
            in_background(partial(self._windows.next, self.opened), self._fetched, self.soon)

    def _fetched(self, opened: Opened | None, error: Exception | None) -> None:
        self._is_fetching = False
        if error:
            self._freeze()
            self.say(f"{explained(error)} This is the last window.", failed=True)
        elif opened and not self.is_frozen:
            # A prompt's options name things of the window that it was opened on.
            if not (self.prompt and self.prompt.question.options):
                self.show_trace(opened)
                if opened.greeting:
                    self.say(opened.greeting)
            self._fetch_when_drawn()

    def _fetch_when_drawn(self) -> None:
        if any(pane.is_busy for pane in self.panes):
            self.soon(self._fetch_when_drawn, _RETRY_S)
        else:
            self._fetch_next()

    def _freeze(self) -> None:
        self.is_frozen = True
        self.lay_out()

    def _resume(self) -> None:
        self.is_frozen, self.history = False, History(lasting(self.place, self.source.trace))
        self.lay_out()
        self._fetch_next()

    def _ask_to_save(self) -> None:
        self._freeze()
        self.ask(Question("Save this window as", self._save, str(free_name(pid=self._windows.pid))))

    def _save(self, typed: str) -> None:
        if not typed:
            raise Error("Give a name for the trace's folder.")
        path = expanded(typed)
        check_output(path, folder=True)
        self.say(f"Saving {path}…")
        in_background(
            partial(self.source.trace.save, path), partial(self._saved, self.source, path), self.soon, finish=True
        )

    def _saved(self, source: Source, path: Path, _nothing: None, error: Exception | None) -> None:
        if error:
            self.say(explained(error), failed=True)
        else:
            source.path = str(path)
            self.say(f"Saved {path}. z goes on live.")

    def copy_code(self) -> None:
        if self.source.path:
            super().copy_code()
        else:
            self.say("The code needs a file to open. Save this window with W first.")

    def header_left(self, width: int) -> list[Segment]:
        palette, info = self.palette, self.source.trace.info
        state = (
            Segment(" ❚❚ frozen ", palette.inverse)
            if self.is_frozen
            else Segment(" ● live ", palette.ink("red", bold=True))
        )
        end = info.start and (info.start + timedelta(microseconds=info.duration_ns // 1000)).astimezone()
        window = f" {text.duration(info.duration_ns)}" + (f" up to {end:%H:%M:%S}" if end else "")
        name = Segment(clipped(f" {self.opened.name}", width // 3), palette.ink("foreground", bold=True))
        when = Segment(window, palette.ink("muted"))
        return [state, name, when] if width_of([state, name, when]) < width else [state, when]

    def own_commands(self) -> list[Key]:
        freeze = (
            Key("z", self._resume, "go live", 0, title="Go on live")
            if self.is_frozen
            else Key("z", self._freeze, "freeze", 0, title="Freeze the screen")
        )
        return [
            freeze,
            Key("W", self._ask_to_save, "save", 0, title="Save this window as a trace"),
            *super().own_commands(),
        ]
