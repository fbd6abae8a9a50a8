"""What several tabs are made of."""

from collections.abc import Callable, Hashable
from pathlib import PureWindowsPath
from typing import Any

from rich.segment import Segment

from sysprof import analysis
from sysprof.tui.cells import Line, fit
from sysprof.tui.contents import Contents
from sysprof.tui.history import Place
from sysprof.tui.host import Host, Key
from sysprof.tui.layout import Layout, Room, View
from sysprof.tui.panes import columns
from sysprof.tui.panes.columns import Column
from sysprof.tui.panes.flame import Flame, time_amount
from sysprof.tui.panes.notices import Absent
from sysprof.tui.panes.pane import Pane, Row, Title
from sysprof.tui.panes.table import Rows, Table
from sysprof.tui.queries import Query, Step
from sysprof.tui.selection import Selection, thread_name
from sysprof.tui.theme import Palette


def selected(origin: Callable[..., Any] | str, *steps: Step, **keywords: Hashable) -> Rows:
    """The rows of an analysis or a table, for whatever is selected."""
    return lambda place, _row: Query.of(place.selection, origin, **keywords).then(*steps)


def alone(pane: Pane[Any]) -> Callable[[Room], Layout]:
    return lambda _room: pane


def absent(host: Host, contents: Contents, table: str, id: str = "absent", title: str = "") -> View:
    return View(id, title, alone(Absent(host, contents, table)))


def with_process(place: Place, row: Row) -> Place:
    if row["process_key"] is None:
        return place
    return place.selecting(place.selection.process(row["process_key"], row["process"], row["pid"]))


def with_thread(place: Place, row: Row) -> Place:
    if row["thread_key"] is None:
        return with_process(place, row)
    return place.selecting(place.selection.thread(row["thread_key"], thread_name(row), row["tid"]))


def showing_its_work(place: Place, contents: Contents) -> Place:
    """The first view that has something on the selected process or thread."""
    for table, tab, view in (
        ("samples", "cpu", "flame"),
        ("thread_states", "waits", "threads"),
        ("disk_io", "disk", "slowest"),
    ):
        if contents.has(table):
            return place.showing(tab, view).choosing({"cpu_flame.under": None})
    return place.showing("events")


def inlined_key(pane: Pane[Any]) -> Key:
    place, shown = pane.place, "inlined" in pane.place.choices
    label = "hide inlined" if shown else "inlined"
    return Key(
        "n",
        lambda: pane.host.go(place.choosing({"inlined": not shown})),
        label,
        3,
        title="Show or hide inlined functions",
    )


def flame(host: Host, id: str, title: Title, of: str, amount: Callable[[Row], str] = time_amount) -> Flame:
    def tree(place: Place) -> Query:
        chosen = {"inlined": place.choices.get("inlined"), "by_process": place.choices.get(f"{id}.by_process")}
        source = {"event": place.choices.get("event")} if of == "cpu" else {"of": of}
        return Query.of(place.selection, analysis.call_tree, **source, **chosen)

    def keys(pane: Flame) -> list[Key]:
        split = pane.chosen({"by_process": not pane.choice("by_process"), "under": None})
        return [
            inlined_key(pane),
            Key("b", lambda: host.go(split), "by process", 6, title="Split the flame graph by process"),
        ]

    return Flame(host, id, title, tree, amount).with_keys(keys)


def _draw_place(row: Row, width: int, palette: Palette) -> Line:
    # Windows paths take both kinds of slash.
    where = f"{PureWindowsPath(row['file']).name}:{row['line']}" if row["file"] else ""
    return [Segment(fit(where, width, keep_end=True), palette.ink("muted"))]


PLACE = Column("file", "Source", 14, grow=1, spare=1, searched=True, draw=_draw_place, extra=6)
_STACK_COLUMNS = (columns.function(), PLACE, columns.module())


def _stack_query(place: Place, row: Row | None) -> Query | None:
    if row is None or row["stack_id"] is None:
        return None
    whole = Selection(place.selection.duration_ns)
    return Query.of(whole, analysis.stack, stack_id=row["stack_id"], inlined="inlined" in place.choices)


def stack_of(leader: Pane[Any], title: Title = "Stack, innermost first") -> Table:
    table = Table(
        leader.host, f"{leader.id}_stack", title, _stack_query, _STACK_COLUMNS, empty="No stack was recorded."
    )
    return table.following(leader).with_keys(lambda pane: [inlined_key(pane)])
