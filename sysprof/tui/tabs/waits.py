"""Tab 3: what each thread waited for, and who ended the wait."""

from functools import partial

from rich.segment import Segment

from sysprof import analysis, text
from sysprof.errors import Error
from sysprof.tui.cells import Line, fit
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host
from sysprof.tui.layout import Layout, Part, Room, Tab, View, rows, with_details
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.columns import Column
from sysprof.tui.panes.looks import ACTIVITY_LOOKS, STATE_LOOKS, looked
from sysprof.tui.panes.pane import Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.table import Page, Table, fetch_page
from sysprof.tui.panes.thread_data import is_path_too_long, path_selection
from sysprof.tui.panes.thread_lanes import ThreadLanes, showing_span
from sysprof.tui.place import Place, TabId, ViewId
from sysprof.tui.queries import Last, Longest, Query, Select, Source, Where
from sysprof.tui.selection import Who
from sysprof.tui.stack_keys import filter_keys
from sysprof.tui.tabs.shared import (
    absent,
    alone,
    call_tree,
    flame,
    focusing,
    region_lanes,
    selected,
    stack_of,
)
from sysprof.tui.theme import Palette

# Without symbols no reason is known, but a sleeper with no user code on its stack is a kernel thread.
_IDLE = "reason = 'idle' OR (reason IS NULL AND state = 'sleeping' AND function IS NULL)"
_MOST_DELAYS = 1_000
_WAIT_KEYS = "thread", "state", "reason", "stack", "waker"
_THREAD = column.process("Thread", name="thread"), column.identifier("tid", "TID", spare=4)


def build(host: Host, contents: Contents) -> Tab:
    if not contents.has("thread_states"):
        return Tab(TabId.WAITS, "Waits", (absent(host, contents, "thread_states", ViewId.THREADS),), is_empty=True)
    off_cpu = flame(host, "off_cpu_flame", "Where threads waited", "off_cpu")
    views = (
        _threads_view(host, contents),
        _waits_view(host),
        View(ViewId.OFF_CPU_FLAME, alone(off_cpu)),
        _delay_view(host),
        _path_view(host, contents),
        View(ViewId.OFF_CPU_TREE, alone(call_tree(host, "off_cpu_tree", "Where threads waited", "off_cpu"))),
    )
    return Tab(TabId.WAITS, "Waits", views)


def _other_thread(name: str, title: str, spare: int = 0) -> Column:
    def draw(row: Row, width: int, palette: Palette) -> Line:
        tid = row[f"{name}_tid"]
        return [
            Segment(
                fit("–" if tid is None else text.who(row[name], tid), width),
                palette.ink("muted" if tid is None else "purple"),
            )
        ]

    return Column(name, title, 14, grow=2, spare=spare, searched=True, draw=draw, extra=10)


def _threads_view(host: Host, contents: Contents) -> View:
    """Below a wait stands the stack where it began, and below a run what it ran."""

    def functions_of(place: Place, row: Row | None) -> Query | None:
        if row is None:
            return None
        run = place.stack_selection.between(row["start_ns"], row["start_ns"] + row["duration_ns"])
        return Query.of(run.of(Who.thread(row["thread_key"])), analysis.top_functions, totals=False)

    lanes, regions = ThreadLanes(host, contents), region_lanes(host, contents, "thread_regions")
    stack = stack_of(lanes, "Where it waited, innermost first")
    shown = [column.share("self_share", "Self"), column.function(), column.module()]
    ran = Table(host, "ran", "What it ran", functions_of, shown, empty="No sample fell in this run.").following(lanes)

    def layout(room: Room) -> Layout:
        is_run = lanes.current and lanes.current["state"] == "running"
        return rows(
            regions if room.tall else None, Part(lanes, 3 if room.tall else 2, snug=True), ran if is_run else stack
        )

    return View(ViewId.THREADS, layout, lanes)


def _waits_view(host: Host) -> View:
    def follow(place: Place, row: Row) -> Place:
        thread_key = row["thread_key"] if row["waker_key"] is None else row["waker_key"]
        return showing_span(place, thread_key, row["max_start_ns"], row["max_ns"])

    waits = Table(
        host,
        "waits",
        "Waits, most time first and idle workers last",
        lambda place, _row: Query.of(place.stack_selection, analysis.top_waits, by=_WAIT_KEYS).then(Last(_IDLE)),
        [
            *_THREAD,
            column.duration("wait_ns", "Total"),
            column.figure("waits", "Waits", "{:,}".format, 7, spare=3),
            column.duration("max_ns", "Longest", spare=6),
            looked("state", "State", STATE_LOOKS, 10, spare=5),
            column.words("reason", "Reason", 7, spare=1),
            _other_thread("waker", "Woken by"),
            column.function("In", spare=2),
        ],
        Drill("go to the waker", follow),
    ).with_keys(filter_keys)
    stack = stack_of(waits)

    def layout(room: Room) -> Layout:
        return rows(Part(waits, 2), stack)

    return View(ViewId.TOP_WAITS, layout)


def _delay_view(host: Host) -> View:
    def longest(place: Place, row: Row | None) -> Query | None:
        if row is None:
            return None
        thread = place.selection.of(Who.thread(row["thread_key"]))
        return Query.of(thread, "thread_states").then(
            Where("state = 'runnable'"),
            Select(("thread_key", "start_ns", "duration_ns", "reason")),
            Longest(_MOST_DELAYS),
        )

    delays = Table(
        host,
        "longest_delays",
        "Its longest delays",
        longest,
        [
            column.moment("start_ns", "Start (s)"),
            column.duration("duration_ns", "Delay"),
            column.words("reason", "Reason"),
        ],
        Drill("show in the lanes", _showing_row),
    )
    threads = Table(
        host,
        "delays",
        "Time in the queue for a CPU",
        selected(analysis.scheduling_delays, by="thread"),
        [*_THREAD, column.count("delays", "Delays"), *column.latencies()],
        focusing(delays, "its longest delays"),
    )
    delays.following(threads)
    return View(ViewId.CPU_DELAY, lambda room: with_details(threads, delays, room))


def _showing_row(place: Place, row: Row) -> Place:
    return showing_span(place, row["thread_key"], row["start_ns"], row["duration_ns"])


def _path_in_range(contents: Contents, place: Place, _row: Row | None) -> Query:
    """The steps of the same path as in the lanes."""
    selection = place.selection
    overlap = Where(f"start_ns < {selection.end_ns} AND start_ns + duration_ns > {selection.start_ns}")
    path = Query.of(path_selection(selection, contents), analysis.critical_path)
    return path.then(None if selection.is_whole_time else overlap)


def _fetch_path_page(source: Source, query: Query, first: int, paged: bool) -> Page:
    if is_path_too_long(source, query.selection):
        raise Error("The critical path has too many steps to list. Zoom in, or see its main steps on the Overview.")
    return fetch_page(source, query, first, paged)


def _path_view(host: Host, contents: Contents) -> View:
    steps = Table(
        host,
        "critical_path",
        "What the wall-clock time went to, step by step",
        partial(_path_in_range, contents),
        [
            column.moment("start_ns", "Start (s)"),
            column.duration("duration_ns", "Time"),
            looked("activity", "Activity", ACTIVITY_LOOKS, 11),
            *_THREAD,
            column.words("reason", "Reason", 8, spare=2),
            column.figure("waiter_tid", "Waiter", lambda tid: "–" if tid is None else str(tid), 7, spare=3),
        ],
        Drill("show in the lanes", _showing_row),
        paged=True,
    )
    steps.fetch, steps.feed.is_cancellable = _fetch_path_page, True
    stack = stack_of(steps)
    return View(ViewId.CRITICAL_PATH, lambda room: with_details(steps, stack, room))
