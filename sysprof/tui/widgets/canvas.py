"""The base of every widget: lines of Segments, in the colours of the app's theme."""

from collections.abc import Callable
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.app import App
from textual.geometry import Region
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
    """Only the rows that changed are painted again, which also keeps what goes over a slow link small."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._painted: dict[int, tuple[Line, Style]] = {}
        self._redraw_due = False

    @property
    def palette(self) -> Palette:
        return palette_of(self.app)

    def line(self, y: int) -> Line:
        raise NotImplementedError

    def redraw(self) -> None:
        """Once, after whatever else the current key does."""
        if not self._redraw_due:
            self._redraw_due = self.call_later(self._refresh_changed_rows)

    def _refresh_changed_rows(self) -> None:
        self._redraw_due = False
        width, height = self.size
        base = self.palette.base
        if changed := [y for y in range(height) if (self.line(y), base) != self._painted.get(y)]:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        line, base = self._painted[y] = self.line(y), self.palette.base
        return Strip(Segment.simplify(Segment.apply_style(Segment.adjust_line_length(line, width), base)), width)


class Button(NamedTuple):
    part: Line
    run: Callable[[], object] | None = None


class Buttons:
    """A line whose parts can be clicked."""

    def __init__(self, *buttons: Button) -> None:
        self.line: Line = []
        self._spans: list[tuple[int, int, Callable[[], object]]] = []
        for button in buttons:
            self.add(*button)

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
