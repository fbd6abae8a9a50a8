"""Two traces compared: a red and blue flame graph, and the tables of what changed."""

from collections.abc import Callable
from typing import Any

from rich.segment import Segment

from sysprof import analysis, text
from sysprof.trace.trace import Trace
from sysprof.tui.base_app import BaseApp
from sysprof.tui.cells import Line, clipped, fit
from sysprof.tui.history import Place
from sysprof.tui.host import Host
from sysprof.tui.layout import Part, Tab, View, rows
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.columns import Column
from sysprof.tui.panes.flame import Flame
from sysprof.tui.panes.pane import Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.table import Rows, Table
from sysprof.tui.queries import Query, Source
from sysprof.tui.screens.dialogs import COMMON_HELP
from sysprof.tui.screens.workbench import Workbench
from sysprof.tui.selection import Selection
from sysprof.tui.tabs.shared import alone, selected
from sysprof.tui.theme import Palette
from sysprof.tui.widgets import bars
from sysprof.tui.widgets.canvas import Buttons


class Pair(Source):
    def __init__(self, before: Trace, after: Trace) -> None:
        super().__init__(after, "")
        self._before = before

    def compute(self, query: Query) -> Any:
        assert callable(query.origin)
        return query.origin(self._before, self.trace, **dict(query.keywords))


def _signed(ns: int | None) -> str:
    return ("+" if ns and ns > 0 else "") + text.duration(ns)


def _arrow(change: float | None, within_noise: bool | None) -> str:
    return "" if within_noise or not change else "▲" if change > 0 else "▼"


class DiffFlame(Flame):
    """A box is as wide as its part of both traces. An arrow repeats what its colour says."""

    def label(self, box: Row) -> str:
        return _arrow(box["change_score"], box["within_noise"]) + super().label(box)

    def caption(self, box: Row) -> str:
        return "" if box["change_ns"] is None or box["within_noise"] else _signed(box["change_ns"])

    def color(self, box: Row) -> str:
        return self.palette.change_color(0 if box["within_noise"] else box["change_score"] or 0)

    def color_legend(self) -> list[Line]:
        meanings = {"▲ slower": 1, "▼ faster": -1, "same, or noise": 0}
        return [self.swatch(self.palette.change_color(change), meaning) for meaning, change in meanings.items()]

    def figures(self, box: Row) -> str:
        noise = ", within noise" * bool(box["within_noise"])
        if box["change_ns"] is None:
            return f"{text.percent(box['before_share'])} → {text.percent(box['after_share'])}{noise}"
        change = f"{_signed(box['change_ns'])}, self {_signed(box['self_change_ns'])}{noise}"
        return f"{text.duration(box['before_ns'])} → {text.duration(box['after_ns'])} ({change})"


def _draw_change(row: Row, width: int, palette: Palette) -> Line:
    change_ns = row["change_ns"]
    mark = _arrow(change_ns, row.get("within_noise")) or ("≈" if row.get("within_noise") else " ")
    ink = palette.ink({"▲": "red", "▼": "accent"}.get(mark, "muted"))
    return [Segment(fit(f"{_signed(change_ns)} {mark}", width, right=True), ink)]


_CHANGE = (
    Column("change_ns", "Change", 11, right=True, draw=_draw_change),
    column.duration("before_ns", "Before", spare=1),
    column.duration("after_ns", "After", spare=1),
)


def _both(name: str, title: str, show: Callable[[Any], str], spare: int = 2) -> Column:
    def draw(row: Row, width: int, _palette: Palette) -> Line:
        before, after = (
            text.MISSING if row[key] is None else show(row[key]) for key in (f"before_{name}", f"after_{name}")
        )
        return [Segment(fit(f"{before} → {after}", width, right=True))]

    return Column(f"after_{name}", title, 15 if show is text.percent else 21, right=True, spare=spare, draw=draw)


def _table_tab(host: Host, title: str, query: Rows, shown: list[Column], drill: Drill | None = None) -> Tab:
    heading = f"{title}, largest change first"
    table = Table(
        host, f"diff_{title.lower()}", heading, query, [*_CHANGE, *shown], drill, empty="Neither trace has any."
    )
    return Tab(title.lower(), title, (View("table", title, alone(table)),))


def _flame_tab(host: Host, event: str | None) -> Tab:
    ratio = column.figure("change_ratio", "Ratio", lambda ratio: text.MISSING if ratio is None else f"{ratio:+.0%}")
    shown = [column.words("measure", "Measure"), *_CHANGE, ratio]
    totals = Table(host, "totals", "Totals", selected(analysis.diff_totals, event=event), shown)
    flame = DiffFlame(
        host, "diff_flame", "CPU samples", lambda place: Query.of(place.selection, analysis.diff_call_tree, event=event)
    )
    return Tab(
        "flame", "Flame graph", (View("flame", "", lambda _room: rows(Part(totals, snug=True), Part(flame, 2)), flame),)
    )


def _finding_in_flame(place: Place, row: Row) -> Place:
    return place.showing("flame").choosing({"diff_flame.search": row["function"], "diff_flame.under": None})


def _tabs(host: Host, event: str | None) -> list[Tab]:
    process, number = column.words("process", "Process", 15), "{:,}".format
    functions = [column.function(), column.module(spare=3), _both("share", "Share", text.percent)]
    waits = [
        process,
        column.words("state", "State", 8),
        column.words("reason", "Reason", 9),
        _both("count", "Waits", number),
    ]
    disk = [
        process,
        column.words("op", "Op", 5),
        _both("bytes", "Bytes", text.size),
        _both("count", "Requests", number, 3),
    ]
    find = Drill("find in the flame graph", _finding_in_flame)
    return [
        _flame_tab(host, event),
        _table_tab(host, "Functions", selected(analysis.diff_functions, event=event), functions, find),
        _table_tab(
            host,
            "Processes",
            selected(analysis.diff_processes, event=event),
            [process, _both("count", "How many", number)],
        ),
        _table_tab(host, "Waits", selected(analysis.diff_waits), waits),
        _table_tab(host, "Disk", selected(analysis.diff_disk), disk),
        _table_tab(
            host, "Calls", selected(analysis.diff_calls), [column.function(), _both("count", "Calls", number, 0)]
        ),
    ]


class DiffScreen(Workbench):
    help_sections = COMMON_HELP

    def __init__(self, before: Trace, after: Trace, names: tuple[str, str], event: str | None) -> None:
        super().__init__(Pair(before, after), Place(Selection(0), "flame"))
        self._names = names
        self.tabs = _tabs(self, event)

    def header(self, width: int) -> Buttons:
        palette, buttons = self.palette, Buttons()
        for word, name in zip((" before ", "  →  after "), self._names, strict=True):
            shown = clipped(name, width // 2 - 10, keep_end=True)
            buttons.add([Segment(word, palette.ink("muted")), Segment(shown, palette.ink("foreground", bold=True))])
        return bars.filled_to(buttons, width, palette.bar)


class Comparison(BaseApp):
    def __init__(self, before: Trace, after: Trace, names: tuple[str, str], event: str | None = None) -> None:
        super().__init__()
        self._arguments = before, after, names, event

    def on_mount(self) -> None:
        self.push_screen(DiffScreen(*self._arguments))


def run_diff(
    before: Trace, after: Trace, *, names: tuple[str, str] = ("before", "after"), event: str | None = None
) -> None:
    Comparison(before, after, names, event).run_in_terminal()
