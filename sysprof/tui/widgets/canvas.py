"""The base of every widget: lines of Segments, in the colours of the app's theme."""

from collections.abc import Callable

from textual import events
from textual.app import App
from textual.strip import Strip
from textual.widget import Widget

from sysprof.tui.cells import Line, width_of
from sysprof.tui.theme import DARK, LIGHT, PALETTES, Palette


def palette_of(app: App[None]) -> Palette:
    return PALETTES.get(app.theme, DARK)


def switch_theme(app: App[None]) -> None:
    if not palette_of(app).plain:
        app.theme = (LIGHT if palette_of(app).dark else DARK).name


class Canvas(Widget):
    ALLOW_SELECT = False

    @property
    def palette(self) -> Palette:
        return palette_of(self.app)

    def line(self, y: int) -> Line:
        raise NotImplementedError

    def render_line(self, y: int) -> Strip:
        return Strip(self.line(y)).adjust_cell_length(self.size.width).apply_style(self.palette.base)


class Buttons:
    """A line whose parts can be clicked."""

    def __init__(self) -> None:
        self.line: Line = []
        self._spans: list[tuple[int, int, Callable[[], object]]] = []

    def add(self, part: Line, run: Callable[[], object] | None = None) -> None:
        start = width_of(self.line)
        self.line += part
        if run:
            self._spans.append((start, start + width_of(part), run))

    def click(self, x: int) -> None:
        for start, end, run in self._spans:
            if start <= x < end:
                run()


class LineBar(Canvas):
    """One line, which `build` makes for a width."""

    DEFAULT_CSS = "LineBar { height: 1; }"

    def __init__(self, build: Callable[[int], Buttons]) -> None:
        super().__init__()
        self._build = build
        self._buttons = Buttons()

    def line(self, y: int) -> Line:
        self._buttons = self._build(self.size.width)
        return self._buttons.line

    def on_click(self, event: events.Click) -> None:
        self._buttons.click(event.x)
