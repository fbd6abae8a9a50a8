"""One open trace and its tabs."""

from rich.segment import Segment

from sysprof import text
from sysprof.tui.cells import clipped, width_of
from sysprof.tui.host import Key
from sysprof.tui.opening import Opened
from sysprof.tui.panes.strip import tracks_of
from sysprof.tui.place import ViewId
from sysprof.tui.screens.dialogs import TRACE_HELP
from sysprof.tui.screens.selecting import SelectingScreen
from sysprof.tui.tabs import cpu, disk, dotnet, events, memory, network, overview, processes, waits
from sysprof.tui.widgets import bars
from sysprof.tui.widgets.canvas import Button

_TABS = overview, cpu, waits, disk, processes, memory, events, network, dotnet
"""A tab's key is its place here, so a new one goes last."""


class TraceScreen(SelectingScreen):
    help_sections = TRACE_HELP

    def __init__(self, opened: Opened, more_keys: list[Key]) -> None:
        tracks = tracks_of(opened.source, opened.contents)
        super().__init__(opened.source, opened.place, opened.processes, tracks, opened.contents.has_times)
        self.opened, self._more_keys = opened, more_keys
        self._build_tabs()

    def _build_tabs(self) -> None:
        self.tabs = [tab for module in _TABS if (tab := module.build(self, self.opened.contents))]

    def show_trace(self, opened: Opened) -> None:
        """Another trace under the same place. The panes keep their cursors, unless it has a table that this lacks."""
        has_more = opened.contents.tables != self.opened.contents.tables
        self.opened, self.source = opened, opened.source
        self.offer(opened.processes)
        self.strip.tracks = tuple(tracks_of(opened.source, opened.contents))
        if has_more:
            self._build_tabs()
        self.lay_out()

    def on_mount(self) -> None:
        self.say(self.opened.greeting)

    def header_left(self, width: int) -> list[Segment]:
        palette, info = self.palette, self.source.trace.info
        name = clipped(self.opened.name, width - 3, keep_end=True)
        line = [Segment(f" {name}", palette.ink("foreground", bold=True))]
        system = " ".join(part for part in (info.os.title(), (info.os_version or "").split("-")[0], info.arch) if part)
        if info.os == "unknown":
            system = info.recorder or ""
        cpus = text.counted(info.cpus, "CPU") if info.cpus else ""
        length = text.duration(info.duration_ns) if info.duration_ns else ""
        facts = [fact for fact in (clipped(system, 40), cpus, length) if fact]
        while facts and width_of(line) + sum(len(fact) + 3 for fact in facts) + 2 > width:
            del facts[0]
        for fact in facts:
            line += [bars.dot(palette), Segment(fact, palette.ink("muted"))]
        return line

    def header_right(self, width: int) -> list[Button]:
        buttons = super().header_right(width)
        if problems := self.opened.contents.problems:
            warning = Segment(f"⚠ {problems}", self.palette.ink("amber", bold=True))
            buttons.append(Button([bars.dot(self.palette), warning], self._show_problems))
        return buttons

    def _show_problems(self) -> None:
        self.go(self.place.showing(ViewId.FACTS))

    def own_commands(self) -> list[Key]:
        problems = Key("!", self._show_problems, title="Show the problems in the data")
        return [*super().own_commands(), problems, *self._more_keys]
