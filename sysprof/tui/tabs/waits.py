"""Tab 3: what each thread waited for, and who ended the wait."""

from rich.segment import Segment

from sysprof import analysis
from sysprof.tui.cells import Line, fit
from sysprof.tui.contents import Contents
from sysprof.tui.history import Place
from sysprof.tui.host import Host
from sysprof.tui.layout import Layout, Part, Room, Tab, View, rows, with_details
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.columns import Column
from sysprof.tui.panes.listing import Drill
from sysprof.tui.panes.pane import Row
from sysprof.tui.panes.table import Page, Table
from sysprof.tui.panes.thread_lanes import ACTIVITY_LOOKS, STATE_LOOKS, Look, ThreadLanes, showing_span
from sysprof.tui.queries import Query, Sort, Where
from sysprof.tui.selection import named
from sysprof.tui.tabs.shared import (
    STACK_COLUMNS,
    absent,
    alone,
    flame,
    inlined_key,
    selected,
    stack_of,
    stack_query,
    time_amount,
)
from sysprof.tui.theme import Palette

_THREAD = column.process("Thread", name="thread"), column.identifier("tid", "TID", spare=4)


def build(host: Host, contents: Contents) -> Tab:
    if not contents.has("thread_states"):
        return Tab("waits", "Waits", (absent(host, contents, "thread_states"),), is_empty=True)
    off_cpu = flame(host, "off_cpu_flame", "Where threads waited", "off_cpu", time_amount)
    views = (
        _threads_view(host),
        _waits_view(host),
        View("flame", "Off-CPU flame", alone(off_cpu)),
        _delay_view(host),
        _path_view(host),
    )
    return Tab("waits", "Waits", views)


def _looked(name: str, title: str, looks: dict[str, Look], width: int, spare: int = 0) -> Column:
    def draw(row: Row, width: int, palette: Palette) -> Line:
        look = looks.get(row[name], STATE_LOOKS["unknown"])
        return [Segment(f"{look.glyph} ", palette.ink(look.role)), Segment(fit(row[name], width - 2))]

    return Column(name, title, width, spare=spare, searched=True, draw=draw)


def _other_thread(name: str, title: str, spare: int = 0) -> Column:
    def draw(row: Row, width: int, palette: Palette) -> Line:
        tid = row[f"{name}_tid"]
        return [
            Segment(
                fit("–" if tid is None else named(row[name], tid), width),
                palette.ink("muted" if tid is None else "purple"),
            )
        ]

    return Column(name, title, 14, grow=2, spare=spare, searched=True, draw=draw, extra=10)


def _threads_view(host: Host) -> View:
    """Beside a wait stands the stack where it began, and beside a run what it ran."""

    def is_run(row: Row | None) -> bool:
        return row is not None and row["state"] == "running"

    def query(place: Place, row: Row | None) -> Query | None:
        if not (row and is_run(row)):
            return stack_query(place, row)
        run = place.selection.between(row["start_ns"], row["start_ns"] + row["duration_ns"])
        return Query.of(run.thread(row["thread_key"], None, None), analysis.top_functions, totals=False)

    def shown(page: Page) -> list[Column]:
        ran = [column.share("self_share", "Self"), column.function(), column.module()]
        return ran if "self_share" in page.rows.columns else list(STACK_COLUMNS)

    lanes = ThreadLanes(host)
    details = Table(
        host,
        "interval",
        lambda _place, row: "What it ran" if is_run(row) else "Where it waited, innermost first",
        query,
        shown,
        empty="No stack or sample was recorded here.",
    )
    details.following(lanes).with_keys(lambda pane: [inlined_key(pane)])
    return View("threads", "Threads", lambda _room: rows(Part(lanes, 2, snug=True), details))


def _waits_view(host: Host) -> View:
    def follow(place: Place, row: Row) -> Place:
        thread_key = row["thread_key"] if row["waker_key"] is None else row["waker_key"]
        return showing_span(place, thread_key, row["max_start_ns"], row["max_ns"])

    waits = Table(
        host,
        "waits",
        "Waits, but for idle workers",
        selected(
            analysis.top_waits,
            Where("reason IS NULL OR reason <> 'idle'"),
            by=("thread", "state", "reason", "stack", "waker"),
        ),
        [
            *_THREAD,
            column.duration("wait_ns", "Total"),
            column.figure("waits", "Waits", "{:,}".format, 7, spare=3),
            column.duration("max_ns", "Longest", spare=6),
            _looked("state", "State", STATE_LOOKS, 10, spare=5),
            column.words("reason", "Reason", 7, spare=1),
            _other_thread("waker", "Woken by"),
            column.words("function", "In", 12, grow=3, spare=2),
        ],
        Drill("go to the waker", follow),
    )
    stack = stack_of(waits)

    def layout(room: Room) -> Layout:
        return rows(Part(waits, 2), stack)

    return View("waits", "Top waits", layout)


def _delay_view(host: Host) -> View:
    def longest(place: Place, row: Row | None) -> Query | None:
        if row is None:
            return None
        thread = place.selection.thread(row["thread_key"], None, None)
        return Query.of(thread, "thread_states").then(Where("state = 'runnable'"), Sort("duration_ns", True))

    threads = Table(
        host,
        "delays",
        "Time in the queue for a CPU",
        selected(analysis.scheduling_delays, by="thread"),
        [*_THREAD, column.count("delays", "Delays"), *column.latencies()],
        Drill("its longest delays", lambda place, _row: _focused(host, delays, place)),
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
    ).following(threads)
    return View("delay", "CPU delay", lambda room: with_details(threads, delays, room))


def _focused(host: Host, pane: Table, place: Place) -> Place:
    host.focus_on(pane)
    return place


def _showing_row(place: Place, row: Row) -> Place:
    return showing_span(place, row["thread_key"], row["start_ns"], row["duration_ns"])


def _path_view(host: Host) -> View:
    steps = Table(
        host,
        "critical_path",
        "What the wall-clock time went to, step by step",
        selected(analysis.critical_path),
        [
            column.moment("start_ns", "Start (s)"),
            column.duration("duration_ns", "Time"),
            _looked("activity", "Activity", ACTIVITY_LOOKS, 11),
            *_THREAD,
            column.words("reason", "Reason", 8, spare=2),
            column.figure("waiter_tid", "Waiter", lambda tid: "–" if tid is None else str(tid), 7, spare=3),
        ],
        Drill("show in the lanes", _showing_row),
    )
    stack = stack_of(steps)
    return View("path", "Critical path", lambda room: with_details(steps, stack, room))
