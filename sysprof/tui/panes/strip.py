"""CPU and disk over time, above every tab, with a bracket under the selected range."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from rich.segment import Segment

from sysprof import analysis, text
from sysprof.analysis.timeline_cells import throttled_over_time
from sysprof.tui.cells import Line, bars, clipped
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host, Key
from sysprof.tui.jobs import Feed, Request, explained
from sysprof.tui.panes.charts import gutter, ruler_line, time_axis
from sysprof.tui.panes.pane import Axis, Pane
from sysprof.tui.queries import Source
from sysprof.tui.selection import SHORTEST_RANGE_NS, Selection
from sysprof.tui.theme import blend, style
from sysprof.tui.times import rate

_LONG_STEP_COLUMNS = 8


class Track(NamedTuple):
    """One chart: a column of an analysis over time."""

    label: str
    role: str
    over_time: Callable[..., Any]
    column: str
    show: Callable[[float], str] | None = None
    has_peak: bool = True
    """False for a sum, whose peak depends on the width of a cell."""
    side: Source | None = None
    """In a comparison, the trace to chart."""


_Values = dict[Track, list[float | None]]


def cpu_track(source: Source, label: str) -> Track:
    if source.trace.info.cpu_time_from:
        return Track(label, "green", analysis.cpu_over_time, "utilization", _percent)
    return Track(label, "green", analysis.cpu_over_time, "weight")


def tracks_of(source: Source, contents: Contents) -> list[Track]:
    tracks = []
    if source.trace.info.cpu_time_from:
        tracks.append(cpu_track(source, "CPU"))
    elif contents.has("samples"):
        tracks.append(cpu_track(source, "Samples"))
    if contents.was_throttled:
        tracks.append(Track("Throttle", "amber", throttled_over_time, "throttled_ns", text.duration, False))
    if contents.has("disk_io"):
        tracks.append(Track("Disk", "amber", analysis.disk_over_time, "bytes_per_s", rate))
    return tracks


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else text.percent(share)


def _fetch(source: Source, selection: Selection, buckets: int, tracks: tuple[Track, ...]) -> _Values:
    values: _Values = {}
    for track in tracks:
        charted = track.side or source
        # In a comparison, the shorter trace ends before the axis does.
        filled = min(selection.column_of(charted.trace.info.duration_ns - 1, buckets) + 1, buckets)
        if filled > 0:
            values[track] = charted.analyse(selection, track.over_time, buckets=filled)[track.column].to_list()
    return values


def _figure(track: Track, value: float | None) -> str:
    return "" if value is None or track.show is None else track.show(value)


class Strip(Pane[_Values]):
    @property
    def takes_focus(self) -> bool:
        return False

    def __init__(self, host: Host, tracks: list[Track]) -> None:
        super().__init__(host, "strip")
        self.tracks = tuple(tracks)
        self._means: Feed[_Values] = Feed(host, self.reload)
        self.side_feeds.append(self._means)
        self.tall = False
        self.held_edge: str | None = None
        """The end of the range that the arrow keys move, if any."""
        self._held_window: Selection | None = None

    @property
    def _rows_each(self) -> int:
        return 2 if self.tall and len(self.tracks) <= 2 else 1

    def wanted_height(self, width: int) -> int:
        return 2 + len(self.tracks) * self._rows_each

    def axis(self) -> Axis:
        held = self._held_window
        window = held if held and held.holds(self.selection) else self.selection.surroundings()
        return time_axis(self)._replace(selection=window)

    def request(self) -> Request:
        self._means.want(Request(_fetch, (self.selection, 1, self.tracks)))
        axis = self.axis()
        return Request(_fetch, (axis.selection, axis.columns, self.tracks))

    def hold(self, edge: str | None) -> None:
        self._held_window = self.axis().selection if edge else None
        self.held_edge = edge
        self.reload()

    def edge_keys(self) -> list[Key]:
        """The keys while an edge is held."""
        other, edge = ("]", "end") if self.held_edge == "start" else ("[", "start")
        return [
            Key("left h", partial(self._move_edge, -1), f"move the {self.held_edge}", 0, "←→"),
            Key("right l", partial(self._move_edge, 1)),
            Key("shift+left H", partial(self._move_edge, -_LONG_STEP_COLUMNS), "faster", 2, "shift ←→"),
            Key("shift+right L", partial(self._move_edge, _LONG_STEP_COLUMNS)),
            Key(other, partial(self.hold, edge), f"the {edge}", 0),
            Key("enter", partial(self.hold, None), "done", 0),
        ]

    def _move_edge(self, columns: int) -> None:
        axis, start_ns, end_ns = self.axis(), self.selection.start_ns, self.selection.end_ns
        step_ns = max(math.ceil(axis.selection.span_ns / axis.columns), 1)
        least_ns = max(min(step_ns, end_ns - start_ns), SHORTEST_RANGE_NS)
        if self.held_edge == "start":
            start_ns = min(start_ns + columns * step_ns, end_ns - least_ns)
        else:
            end_ns = max(end_ns + columns * step_ns, start_ns + least_ns)
        self.host.go(self.place.selecting(self.selection.between(start_ns, end_ns)), "edge")

    def draw(self) -> list[Line]:
        """The ruler and the bracket never wait for a query."""
        axis = self.axis()
        first = min(axis.selection.column_of(self.selection.start_ns, axis.columns), axis.columns - 1)
        end = max(axis.selection.column_of(self.selection.end_ns - 1, axis.columns) + 1, first + 1)
        if failure := explained(self.feed.error) if self.feed.error else self.side_failure:
            return [ruler_line(self, axis), *self.note(failure, "red")]
        lines = [ruler_line(self, axis)]
        for track in self.tracks:
            lines += self._track_lines(track, first, end)
        return [*lines, self._bracket(axis, first, end)]

    def _track_lines(self, track: Track, first: int, end: int) -> list[Line]:
        palette = self.palette
        values = ((self.feed.fresh if self.is_slow else self.data) or {}).get(track, [])
        means = ((self._means.fresh if self.is_slow else self._means.value) or {}).get(track) or [None]
        peak = max((value for value in values if value), default=0)
        labels = [
            (track.label, _figure(track, means[0])),
            ("", f"peak {_figure(track, peak)}" if peak and track.show and track.has_peak else ""),
        ]
        outside = style(blend(palette.background, getattr(palette, track.role), 0.3), dim=palette.plain)
        lines = []
        for (label, figure), glyphs in zip(labels, bars(values, peak, self._rows_each), strict=False):
            parts = (glyphs[:first], outside), (glyphs[first:end], palette.ink(track.role)), (glyphs[end:], outside)
            lines.append([*gutter(self, label, figure, track.role), *(Segment(*part) for part in parts)])
        return lines

    def _bracket(self, axis: Axis, first: int, end: int) -> Line:
        palette = self.palette
        if self.selection.is_whole_time and not self.held_edge:
            advice = clipped(" drag here, or press [ or ], to select a range ", axis.columns - 2)
            before = (axis.columns - 2 - len(advice)) // 2
            after = axis.columns - 2 - len(advice) - before
            rule = palette.ink("faint")
            left, right = Segment(f"{' ' * axis.left}╰{'─' * before}", rule), Segment(f"{'─' * after}╯", rule)
            return [left, Segment(advice, palette.ink("muted")), right]
        ink = palette.ink("accent", bold=True)
        ends = {edge: palette.inverse if edge == self.held_edge else ink for edge in ("start", "end")}
        bracket = [Segment("╰", ends["start"]), Segment("─" * (end - first - 2), ink), Segment("╯", ends["end"])]
        bracket = bracket if end - first > 1 else [Segment("▲", palette.inverse if self.held_edge else ink)]
        window = "" if axis.selection.is_whole_time else "zoomed in"
        return [*gutter(self, "", window), Segment(" " * first), *bracket]
