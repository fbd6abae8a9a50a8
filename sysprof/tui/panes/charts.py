"""Bar charts and a heat map over the selected range."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl
from rich.segment import Segment

from sysprof import analysis, text
from sysprof.tui.cells import Line, bars, fit, joined
from sysprof.tui.host import Host
from sysprof.tui.jobs import Request
from sysprof.tui.panes.pane import Axis, Data, Pane, Row, Title
from sysprof.tui.place import Place
from sysprof.tui.queries import Query, Source
from sysprof.tui.theme import blend, style
from sysprof.tui.times import ruler, seconds

_SHADES = "░▒▓█"


def time_axis(pane: Pane[Data]) -> Axis:
    """The same for every pane of one width, so that their columns line up."""
    gutter = 18 if pane.width < 110 else 26
    return Axis(pane.selection, gutter, max(pane.width - gutter - 2, 1))


def ruler_line(pane: Pane[Data], axis: Axis) -> Line:
    return [Segment(" " * axis.left + ruler(axis.selection, axis.columns), pane.palette.ink("muted"))]


def gutter(pane: Pane[Data], label: str, figure: str, role: str = "foreground") -> Line:
    """A name at the left of the axis, and a figure right against it."""
    width = time_axis(pane).left - 3
    name = fit(label, width - len(figure) - 1) + " " if figure else fit(label, width)
    return [Segment(f"  {name}", pane.palette.ink(role)), Segment(f"{figure} ", pane.palette.ink("muted"))]


def fetch_rows(source: Source, query: Query) -> list[Row]:
    return source.rows(query).collect().to_dicts()


class Series(NamedTuple):
    label: str
    column: str
    show: Callable[[float | None], str]
    role: str


class Charts(Pane[list[Row]]):
    """One chart for each series of a query over time. Each is as high as its peak."""

    def __init__(
        self,
        host: Host,
        id: str,
        title: Title,
        buckets: Callable[[Place, Row | None, int], Query | None],
        series: Sequence[Series],
    ) -> None:
        super().__init__(host, id, title)
        self._buckets, self._series = buckets, series

    def axis(self) -> Axis:
        return time_axis(self)

    def table_query(self) -> Query | None:
        return self._buckets(self.place, self.led_by, self.axis().columns)

    def request(self) -> Request | None:
        query = self.table_query()
        return Request(fetch_rows, (query,)) if query else None

    def paint(self, data: list[Row]) -> list[Line]:
        lines = [ruler_line(self, self.axis())]
        for index, series in enumerate(self._series):
            rows = max((self.height - len(lines)) // (len(self._series) - index), 1)
            values = [row[series.column] for row in data]
            peak = max((value for value in values if value), default=0)
            highest = series.show(None if all(value is None for value in values) else peak)
            labels = [(series.label, ""), ("", f"peak {highest}")] if rows > 1 else [(series.label, highest)]
            for row, glyphs in enumerate(bars(values, peak, rows)):
                label, figure = labels[row] if row < len(labels) else ("", "")
                ink = self.palette.ink(series.role)
                lines.append([*gutter(self, label, figure, series.role), Segment(glyphs, ink)])
        return lines

    def legend(self) -> list[Line]:
        has_gaps = any(row[series.column] is None for row in self.data or () for series in self._series)
        return [[Segment("blank: no reading", self.palette.ink("muted"))]] if has_gaps else []

    def click(self, x: int, y: int, count: int) -> None:
        if self.data and (column := self.axis().column(x)) < len(self.data):
            row = self.data[column]
            figures = (f"{series.label.lower()} {series.show(row[series.column])}" for series in self._series)
            self.host.say(f"At {seconds(row['start_ns'], row['end_ns'] - row['start_ns'])} s: {', '.join(figures)}")

    def status(self) -> str:
        return "Drag over a chart to select a range; click it to read its values."


def _fetch_bands(source: Source, query: Query) -> list[Row]:
    bands = (
        source.rows(query).group_by("band").agg(pl.col("low_ns", "high_ns").first(), pl.col("count").sort_by("bucket"))
    )
    return bands.sort("band", descending=True).collect().to_dicts()


class HeatMap(Pane[list[Row]]):
    """Requests by when they began and how long they took, the slowest at the top. Shades are logarithmic."""

    def axis(self) -> Axis:
        return time_axis(self)

    def table_query(self) -> Query:
        return Query.of(
            self.selection, analysis.latency_heat_map, buckets=self.axis().columns, bands=max(self.height - 1, 1)
        )

    def request(self) -> Request:
        return Request(_fetch_bands, (self.table_query(),))

    @property
    def _most(self) -> int:
        return max((max(band["count"]) for band in self.data or ()), default=0)

    def paint(self, data: list[Row]) -> list[Line]:
        if not (most := self._most):
            return self.note("No finished request in this selection.")
        palette = self.palette
        inks = [style(blend(palette.amber, palette.red, shade / 3)) for shade in range(4)]
        lines = [ruler_line(self, self.axis())]
        for band in data:
            shades = [round(3 * math.log(count, max(most, 2))) if count else None for count in band["count"]]
            cells = joined((" ", None) if shade is None else (_SHADES[shade], inks[shade]) for shade in shades)
            lines.append([*gutter(self, "", f"≤ {text.duration(band['high_ns'])}"), *cells])
        return lines

    def legend(self) -> list[Line]:
        scale = f"1 {_SHADES} {text.counted(self._most, 'request')}"
        return [[Segment(scale, self.palette.ink("muted"))]] if self._most else []

    def click(self, x: int, y: int, count: int) -> None:
        band = self.data[y - 1] if self.data and 0 < y <= len(self.data) else None
        if band and (column := self.axis().column(x)) < len(band["count"]):
            took = f"{text.duration(band['low_ns'])} to {text.duration(band['high_ns'])}"
            self.host.say(f"{text.counted(band['count'][column], 'request')} here took {took}")

    def status(self) -> str:
        return "Drag to select a range; click a cell to read its count."
