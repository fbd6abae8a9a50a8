"""A lane for each thread, coloured by state, with the critical path drawn over them."""

from dataclasses import dataclass
from itertools import groupby

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from sysprof import analysis, text
from sysprof.tui.cells import Line, clipped, fit, joined
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host, Key
from sysprof.tui.jobs import Feed, Request
from sysprof.tui.panes.lanes import Lanes
from sysprof.tui.panes.looks import STATE_LOOKS, Look, activity_look
from sysprof.tui.panes.pane import SEARCH, Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.thread_data import (
    PathCell,
    Threads,
    fetch_interval,
    fetch_path,
    fetch_states,
    fetch_threads,
    path_selection,
)
from sysprof.tui.place import Choice, PaneId, Place, ViewId
from sysprof.tui.queries import Query
from sysprof.tui.selection import Who, thread_name

_LEAST_PART_OF_RANGE = 40
_LEGEND_IN_TITLE_CELLS = 120


@dataclass(frozen=True, eq=False)
class At:
    """Where the cursor goes: to the thread that has this value in this column, and to this moment."""

    column: str
    value: int
    time_ns: int | None = None


_AT = Choice[At | None]("at", None, PaneId.THREAD_LANES, is_of_one_trace=True)


def showing_thread(place: Place, at: At) -> Place:
    return place.showing(ViewId.THREADS).choosing(_AT, at).forgetting(SEARCH.of(PaneId.THREAD_LANES))


def showing_span(place: Place, thread_key: int | None, start_ns: int, duration_ns: int) -> Place:
    """That thread at the span's last moment, among all threads, in a range where the span can be seen."""
    selection = place.selection.everyone()
    wide_enough = duration_ns * _LEAST_PART_OF_RANGE >= selection.span_ns
    if not (wide_enough and selection.holds(selection.between(start_ns, start_ns + duration_ns))):
        selection = selection.around(start_ns, duration_ns)
    at = At("thread_key", -1 if thread_key is None else thread_key, start_ns + duration_ns - 1)
    return showing_thread(place.selecting(selection), at)


class ThreadLanes(Lanes[Threads]):
    heading_rows = 2

    def __init__(self, host: Host, contents: Contents) -> None:
        super().__init__(host, PaneId.THREAD_LANES, "Threads", Drill("go to the waker", self._follow))
        self._states: Feed[dict[int, list[str | None]]] = Feed(host, self.reload)
        self._contents = contents
        self._path: Feed[list[PathCell | None] | None] = Feed(host, self.reload)
        self._path.is_cancellable = True
        self._interval: Feed[Row] = Feed(host, self.reload)
        self.side_feeds += [self._states, self._path, self._interval]
        self._adapted: Threads | None = None
        self._at: At | None = None

    @property
    def total(self) -> int:
        return len(self.data.keys) if self.data else 0

    @property
    def thread(self) -> Row | None:
        return self.data.rows.row(self.cursor, named=True) if self.data and self.cursor < self.total else None

    @property
    def current(self) -> Row | None:
        return self._interval.value

    @property
    def has_current(self) -> bool:
        return not (self.is_loading or self._interval.is_loading)

    def table_query(self) -> Query:
        return Query.of(self.selection, analysis.state_times, by="thread")

    def request(self) -> Request:
        # Asked for before the threads arrive, so that the two queries overlap.
        path_of = path_selection(self.selection, self._contents)
        self._path.want(Request(fetch_path, (self.selection, path_of, self.axis().columns)))
        return Request(fetch_threads, (self.selection, self.choice(SEARCH)))

    def adapt(self, data: Threads) -> None:
        if (old := self._adapted) is not data:
            self._adapted = data
            kept = old.rows["tid"][self.cursor] if old and self.cursor < len(old.keys) and self.cursor else None
            self.cursor = data.index_of("tid", kept) or 0
        if (at := self.choice(_AT)) != self._at:
            self._at = at
            if at:
                self._go_to(data, at)
        self.place_cursor(self.cursor)
        axis, near, thread = self.axis(), self.rows_near_view, self.thread
        keys = tuple(data.keys[near.start : near.stop])
        self._states.want(Request(fetch_states, (self.selection, keys, axis.columns)) if keys else None)
        start_ns, end_ns = axis.time_at(self.column), axis.time_at(self.column + 1)
        if self._at and self.time_ns is not None and self.time_ns == self._at.time_ns and self._in_range(self.time_ns):
            start_ns, end_ns = self.time_ns, self.time_ns
        end_ns = max(end_ns, start_ns + 1)
        self._interval.want(Request(fetch_interval, (thread["thread_key"], start_ns, end_ns)) if thread else None)

    def _in_range(self, time_ns: int) -> bool:
        return self.selection.start_ns <= time_ns <= self.selection.end_ns

    def _go_to(self, data: Threads, at: At) -> None:
        self.time_ns = at.time_ns
        if (index := data.index_of(at.column, at.value)) is not None:
            self.cursor = index
        elif at.value >= 0:
            self.host.say("That thread's own states are not in this trace.")

    def _follow(self, place: Place, interval: Row) -> Place:
        return showing_span(place, interval["waker_key"], interval["start_ns"], interval["duration_ns"])

    def drill(self) -> None:
        if not (interval := self.current):
            return
        here = self.chosen(_AT, At("thread_key", interval["thread_key"], self.time_ns))
        if interval["waker_key"] is not None:
            self.host.go(self._follow(self.place, interval), leaving=here)
            self.host.say(f"{text.who(interval['waker'], interval['waker_tid'])} woke {_name(interval)} here.")
        elif interval["state"] == "running":
            ran = self.selection.between(interval["start_ns"], interval["start_ns"] + interval["duration_ns"])
            ran = ran.of(Who.thread(interval["thread_key"], thread_name(interval), interval["tid"]))
            self.host.go(self.place.selecting(ran).showing(ViewId.CPU_FLAME), leaving=here)
        else:
            self.host.say("No thread is known to have ended this. It may have been a timer or a device.")

    def commands(self) -> list[Key]:
        label = "what it ran" if self.current and self.current["state"] == "running" else "go to the waker"
        keys = [key._replace(label=label) if key.keys == "enter" else key for key in super().commands()]
        return [*keys, self.search_key("part of a name, a PID or a TID")]

    def paint(self, data: Threads) -> list[Line]:
        if not data.keys:
            return self.note("No thread matches." if self.choice(SEARCH) else "No thread lived in this selection.")
        # A cell that is out of date says nothing, once it has been so for long enough to be read.
        states = (self._states.fresh if self.is_slow else self._states.value) or {}
        path = (self._path.fresh if self.is_slow else self._path.value) or []
        lanes = [self._lane(index, data.rows.row(index, named=True), states, path) for index in self.rows_in_view]
        lines = [self.heading(), self._path_lane(path), *self.with_scroll_bar(lanes)]
        if _legend_rows(self.width):
            lines.append([segment for item in self._glyphs() for segment in (Segment("  "), *item)])
        return lines

    def _lane(self, index: int, thread: Row, states: dict[int, list[str | None]], path: list[PathCell | None]) -> Line:
        palette, key = self.palette, thread["thread_key"]
        on_path = {column for column, cell in enumerate(path) if cell and cell.thread_key == key}
        looks = {(state, on): self._cell(look, on) for state, look in STATE_LOOKS.items() for on in (False, True)}
        row = enumerate(states.get(key, ()))
        cells = joined(looks[state, column in on_path] if state else (" ", None) for column, state in row)
        tid = f" {thread['tid']}"
        label = [
            Segment(fit(thread_name(thread), self.label_width - len(tid) - 1)),
            Segment(tid, palette.ink("muted")),
            Segment("◆" if on_path else " ", palette.ink("purple")),
        ]
        return self.lane(index, label, cells)

    def _cell(self, look: Look, on_path: bool) -> tuple[str, Style]:
        palette = self.palette
        if not on_path:
            return look.glyph, palette.ink(look.role)
        glyph = "█" if palette.plain and look == STATE_LOOKS["running"] else look.glyph
        return glyph, palette.ink(look.role, bold=True) + palette.tint("purple", 0.6)

    def _path_lane(self, path: list[PathCell | None]) -> Line:
        palette = self.palette
        line = [Segment(fit("  Critical path", self.axis().left - 2) + "◆ ", palette.ink("purple"))]
        if self._path.is_loading and not path:
            return [*line, Segment("Working…" if self.is_slow else "", palette.ink("muted"))]
        if self._path.value is None and not self._path.error:
            return [*line, Segment("too many steps to draw here: zoom in", palette.ink("muted"))]
        for cell, run in groupby(path):
            look = activity_look(cell.activity) if cell else Look(" ", "faint")
            label = f"{cell.thread} {cell.activity.replace('_', ' ')}".strip() if cell else ""
            line.append(_labelled(label, look.glyph, len(list(run)), palette.ink(look.role)))
        return line

    def _glyphs(self) -> list[Line]:
        """What the glyphs in the lanes mean."""
        palette, shown = self.palette, {state for lane in (self._states.value or {}).values() for state in lane}
        return [
            [Segment(look.glyph, palette.ink(look.role)), Segment(f" {state}", palette.ink("muted"))]
            for state, look in STATE_LOOKS.items()
            if state in shown
        ]

    def legend(self) -> list[Line]:
        palette = self.palette
        on_path = [Segment(" ", palette.tint("purple", 0.6)), Segment(" on the critical path", palette.ink("muted"))]
        return [on_path] if _legend_rows(self.width) else [*self._glyphs(), on_path]

    @property
    def rows(self) -> int:
        return max(self.height - self.heading_rows - _legend_rows(self.width), 1)

    def wanted_height(self, width: int) -> int:
        return super().wanted_height(width) + _legend_rows(width)

    def status(self) -> str:
        if not (thread := self.thread):
            return ""
        if not self.has_current or not (interval := self.current):
            return f"{_name(thread)} of {text.who(thread['process'], thread['pid'])}"
        return describe(interval)


def _legend_rows(width: int) -> int:
    """A narrow title has no room for the legend."""
    return 1 if width < _LEGEND_IN_TITLE_CELLS else 0


def describe(interval: Row) -> str:
    words = f"{_name(interval)} {interval['state']} for {text.duration(interval['duration_ns'])}"
    if interval["state"] == "running" and interval["cpu"] is not None:
        words += f" on CPU {interval['cpu']}"
    if interval["reason"]:
        words += f" ({interval['reason']})"
    if interval["waker_tid"] is not None:
        words += f", woken by {text.who(interval['waker'], interval['waker_tid'])}"
    return words


def _name(thread: Row) -> str:
    return text.who(thread_name(thread), thread["tid"])


def _labelled(label: str, glyph: str, cells: int, ink: Style) -> Segment:
    """A run of one glyph, with the label inside where it fits."""
    label = clipped(label, cells)
    room = cells - cell_len(label) - 3
    return Segment(f"{glyph} {label} {glyph * room}" if label and room > 0 else glyph * cells, ink)
