"""Two traces compared: a red and blue flame graph, and the tables of what changed."""

from collections.abc import Callable, Mapping
from typing import Any

from rich.segment import Segment

from sysprof import analysis, text
from sysprof.trace.trace import Trace
from sysprof.tui.base_app import BaseApp
from sysprof.tui.cells import Line, clipped, fit, swatch
from sysprof.tui.first_selection import FirstSelection
from sysprof.tui.host import Host
from sysprof.tui.layout import Part, Tab, View, rows
from sysprof.tui.opening import first_place
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.columns import Column
from sysprof.tui.panes.flame import Flame, marking
from sysprof.tui.panes.pane import Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.strip import cpu_track
from sysprof.tui.panes.table import Rows, Table
from sysprof.tui.place import EVENT, PaneId, Place, TabId, ViewId
from sysprof.tui.process_list import ProcessList
from sysprof.tui.queries import IMPORTS, Query, Source
from sysprof.tui.screens.dialogs import DIFF_HELP
from sysprof.tui.screens.selecting import SelectingScreen
from sysprof.tui.stack_keys import filter_keys
from sysprof.tui.tabs.shared import alone, selected
from sysprof.tui.theme import Palette


class Pair(Source):
    """Runs the analyses that take two traces, under one selection."""

    def __init__(self, before: Source, after: Source) -> None:
        super().__init__(after.trace, after.path)
        self.sides = {"before": before, "after": after}

    def compute(self, query: Query) -> Any:
        assert callable(query.origin)
        traces = (query.selection.narrow(side.trace) for side in self.sides.values())
        return query.origin(*traces, **dict(query.keywords))

    def code(self, query: Query) -> str:
        openings = "".join(f"{name} = {side.opening(query.selection)}\n" for name, side in self.sides.items())
        return f"{IMPORTS}{openings}table = {query.code(*self.sides)}\n"


def _signed(ns: int | None) -> str:
    return ("+" if ns and ns > 0 else "") + text.duration(ns)


def _arrow(change: float | None, within_noise: bool | None) -> str:
    if within_noise or not change:
        return ""
    return "▲" if change > 0 else "▼"


class DiffFlame(Flame):
    """A box is as wide as its part of both traces. An arrow repeats what its colour says."""

    def mark(self, box: Row) -> str:
        return _arrow(box["change_score"], box["within_noise"]) + super().mark(box)

    def caption(self, box: Row) -> str:
        return "" if box["change_ns"] is None or box["within_noise"] else _signed(box["change_ns"])

    def color(self, box: Row) -> str:
        return self.palette.change_color(0 if box["within_noise"] else box["change_score"] or 0)

    def color_legend(self) -> list[Line]:
        meanings = {"▲ slower": 1, "▼ faster": -1, "same, or noise": 0}
        return [
            swatch(self.palette.change_color(change), meaning, self.palette) for meaning, change in meanings.items()
        ]

    def figures(self, box: Row) -> str:
        noise = ", within noise" if box["within_noise"] else ""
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


def _table_tab(
    host: Host, view: ViewId, title: str, query: Rows, shown: list[Column], drill: Drill | None = None
) -> Tab:
    heading = f"{title}, largest change first"
    table = Table(
        host, f"diff_{title.lower()}", heading, query, [*_CHANGE, *shown], drill, empty="Neither trace has any."
    )
    if view == ViewId.CHANGED_FUNCTIONS:
        table.with_keys(filter_keys)
    return Tab(view.tab, title, (View(view, alone(table)),))


def _flame_tab(host: Host, event: str | None) -> Tab:
    ratio = column.figure("change_ratio", "Ratio", lambda ratio: text.MISSING if ratio is None else f"{ratio:+.0%}")
    shown = [column.words("measure", "Measure"), *_CHANGE, ratio]
    totals = Table(host, "totals", "Totals", selected(analysis.diff_totals, event=event), shown)
    flame = DiffFlame(
        host,
        PaneId.CPU_FLAME,
        "CPU samples",
        lambda place: Query.of(place.stack_selection, analysis.diff_call_tree, event=event),
    )
    flame.with_keys(filter_keys)
    view = View(ViewId.CPU_FLAME, lambda _room: rows(Part(totals, snug=True), Part(flame, 2)), flame)
    return Tab(TabId.CPU, "Flame graph", (view,))


def _finding_in_flame(place: Place, row: Row) -> Place:
    return marking(place, PaneId.CPU_FLAME, row["function"]).showing(TabId.CPU)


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
        _table_tab(
            host,
            ViewId.CHANGED_FUNCTIONS,
            "Functions",
            lambda place, _row: Query.of(place.stack_selection, analysis.diff_functions, event=event),
            functions,
            find,
        ),
        _table_tab(
            host,
            ViewId.PROCESS_TREE,
            "Processes",
            selected(analysis.diff_processes, event=event),
            [process, _both("count", "How many", number)],
        ),
        _table_tab(host, ViewId.TOP_WAITS, "Waits", selected(analysis.diff_waits), waits),
        _table_tab(host, ViewId.DISK_PROCESSES, "Disk", selected(analysis.diff_disk), disk),
        _table_tab(
            host,
            ViewId.CHANGED_CALLS,
            "Calls",
            selected(analysis.diff_calls),
            [column.function(), _both("count", "Calls", number, 0)],
        ),
    ]


class DiffScreen(SelectingScreen):
    help_sections = DIFF_HELP

    def __init__(self, pair: Pair, place: Place, processes: ProcessList) -> None:
        tracks = [cpu_track(side, name.title())._replace(side=side) for name, side in pair.sides.items()]
        has_times = all(side.trace.info.has_times for side in pair.sides.values())
        super().__init__(pair, place, processes, tracks, has_times)
        self._pair = pair
        self.tabs = _tabs(self, place.choice(EVENT))

    def header_left(self, width: int) -> Line:
        palette, line = self.palette, []
        for word, side in zip((" before ", " → after "), self._pair.sides.values(), strict=True):
            name = clipped(side.path, (width - 18) // 2, keep_end=True)
            line += [Segment(word, palette.ink("muted")), Segment(name, palette.ink("foreground", bold=True))]
        return line


class Comparison(BaseApp):
    def __init__(
        self,
        before: Trace,
        after: Trace,
        names: tuple[str, str],
        first: FirstSelection | None = None,
        opened_with: Mapping[str, object] | None = None,
    ) -> None:
        """`names` are the traces' paths."""
        super().__init__()
        processes = ProcessList(before, after)
        place = first_place(first or FirstSelection(), processes, before, after).showing(TabId.CPU)
        pair = Pair(Source(before, names[0], opened_with), Source(after, names[1], opened_with))
        self._arguments = pair, place, processes

    def on_mount(self) -> None:
        self.push_screen(DiffScreen(*self._arguments))
