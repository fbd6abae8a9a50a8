"""What several tabs are made of."""

from collections.abc import Callable, Hashable
from pathlib import PureWindowsPath
from typing import Any

import polars as pl
from rich.segment import Segment

from sysprof import analysis
from sysprof.tui.cells import Line, fit
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host, Key
from sysprof.tui.layout import Layout, Part, Room, View
from sysprof.tui.panes import columns
from sysprof.tui.panes.call_tree import CallTree
from sysprof.tui.panes.columns import Column
from sysprof.tui.panes.flame import ZOOMED_TO, Flame, time_amount
from sysprof.tui.panes.notices import Absent
from sysprof.tui.panes.pane import Pane, Row, Title
from sysprof.tui.panes.region_lanes import RegionLanes
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.table import Rows, Table
from sysprof.tui.place import EVENT, INLINED, Choice, PaneId, Place, TabId, ViewId
from sysprof.tui.queries import Query, Step
from sysprof.tui.selection import Selection, Who, thread_name
from sysprof.tui.stack_keys import inlined_key, stack_keys
from sysprof.tui.theme import Palette

_BY_PROCESS = Choice("by_process", False)


def selected(origin: Callable[..., Any] | str, *steps: Step, **keywords: Hashable) -> Rows:
    """The rows of an analysis or a table, for whatever is selected."""
    return lambda place, _row: Query.of(place.selection, origin, **keywords).then(*steps)


def alone(pane: Pane[Any]) -> Callable[[Room], Layout]:
    return lambda _room: pane


def absent(host: Host, contents: Contents, table: str, id: ViewId) -> View:
    return View(id, alone(Absent(host, contents, table)))


def with_process(place: Place, row: Row) -> Place:
    if row["process_key"] is None:
        return place
    return place.selecting(place.selection.of(Who.process(row["process_key"], row["process"], row["pid"])))


def with_thread(place: Place, row: Row) -> Place:
    if row["thread_key"] is None:
        return with_process(place, row)
    return place.selecting(place.selection.of(Who.thread(row["thread_key"], thread_name(row), row["tid"])))


def showing_its_work(place: Place, contents: Contents) -> Place:
    """The first view that has something on the selected process or thread."""
    views = {"samples": ViewId.CPU_FLAME, "thread_states": ViewId.THREADS, "disk_io": ViewId.DISK_REQUESTS}
    for table, view in views.items():
        if contents.has(table):
            return place.showing(view).forgetting(ZOOMED_TO.of(PaneId.CPU_FLAME))
    return place.showing(TabId.EVENTS)


def focusing(pane: Pane[Any], label: str) -> Drill:
    """Enter goes on to the pane that has the row's details."""

    def move(place: Place, _row: Row) -> Place:
        pane.host.focus_on(pane)
        return place

    return Drill(label, move)


def region_lanes(host: Host, contents: Contents, id: str) -> Part | None:
    """To go above other lanes, where the trace has regions."""
    return Part(RegionLanes(host, id), snug=True) if contents.has("regions") else None


def profile_query(place: Place, origin: Callable[..., Any], of: str = "cpu", **keywords: Hashable) -> Query:
    """An analysis of stacks, for the chosen event and with inlined functions if they are shown."""
    measure = {"event": place.choice(EVENT)} if of == "cpu" else {"of": of}
    return Query.of(place.stack_selection, origin, **measure, inlined=place.choice(INLINED) or None, **keywords)


def flame(host: Host, id: str, title: Title, of: str, amount: Callable[[Row], str] = time_amount) -> Flame:
    def tree(place: Place) -> Query:
        return profile_query(place, analysis.call_tree, of, by_process=graph.choice(_BY_PROCESS) or None)

    def split() -> None:
        host.go(graph.chosen(_BY_PROCESS, not graph.choice(_BY_PROCESS)).forgetting(graph.own(ZOOMED_TO)))

    graph = Flame(host, id, title, tree, amount).with_keys(stack_keys)
    return graph.with_keys(lambda _pane: [Key("b", split, "by process", 6, title="Split the flame graph by process")])


def call_tree(host: Host, id: str, title: Title, of: str) -> CallTree:
    return CallTree(host, id, title, lambda place: profile_query(place, analysis.call_tree, of)).with_keys(stack_keys)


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
    return Query.of(whole, analysis.stack, stack_id=row["stack_id"], inlined=place.choice(INLINED))


def stack_of(leader: Pane[Any], title: Title = "Stack, innermost first") -> Table:
    table = Table(
        leader.host, f"{leader.id}_stack", title, _stack_query, _STACK_COLUMNS, empty="No stack was recorded."
    )
    # A wait has a screenful of the kernel's frames, and perhaps the interpreter's, before the user's own.
    table.start_at = pl.when("is_python").then(2).when(~pl.col("kernel")).then(1).otherwise(0)
    return table.following(leader).with_keys(lambda pane: [inlined_key(pane)])
