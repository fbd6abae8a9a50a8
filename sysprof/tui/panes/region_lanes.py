"""Lanes of regions: collections, compilations, an application's activities, marks and log lines."""

from itertools import groupby

import polars as pl
from rich.segment import Segment

from sysprof import text
from sysprof.analysis.region_cells import region_cells
from sysprof.tui.cells import Line, fit
from sysprof.tui.host import Host
from sysprof.tui.jobs import Request
from sysprof.tui.panes.lanes import Lanes
from sysprof.tui.panes.pane import Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.place import Place
from sysprof.tui.queries import Query, Source
from sysprof.tui.selection import Selection
from sysprof.tui.theme import blend
from sysprof.tui.times import seconds

_ROLES = {"gc": "red", "jit": "amber", "activity": "accent", "mark": "purple", "log": "green"}
_MOMENT_ZOOM = 8
_LEAST_LABEL_CELLS = 4


def selecting_region(place: Place, region: Row) -> Place:
    """Its time. A mark or a log line has none, so the range closes in on it."""
    selection, start_ns, duration_ns = place.selection, region["start_ns"], region["duration_ns"]
    if duration_ns is None:
        return place.selecting(selection.between(start_ns, None))
    if duration_ns:
        return place.selecting(selection.between(start_ns, start_ns + duration_ns))
    margin_ns = selection.span_ns // (2 * _MOMENT_ZOOM)
    return place.selecting(selection.between(start_ns - margin_ns, start_ns + margin_ns))


def _fetch(source: Source, selection: Selection, columns: int) -> list[pl.DataFrame]:
    return source.analyse(selection, region_cells, buckets=columns).partition_by("lane")


class RegionLanes(Lanes[list[pl.DataFrame]]):
    """A cell shows the longest region that touches it. The cursor moves from region to region."""

    def __init__(self, host: Host, id: str) -> None:
        super().__init__(host, id, "Regions", Drill("select the region", selecting_region))

    @property
    def total(self) -> int:
        return len(self.data or ())

    def table_query(self) -> Query:
        return Query.of(self.selection, "regions")

    def request(self) -> Request:
        return Request(_fetch, (self.selection, self.axis().columns))

    def adapt(self, data: object) -> None:
        self.place_cursor(self.cursor)

    def _cells(self, lane: int) -> dict[int, Row]:
        return {cell["bucket"]: cell for cell in self.data[lane].to_dicts()} if self.data and lane < self.total else {}

    @property
    def column(self) -> int:
        """That of the nearest region, so that the cursor is always on one."""
        wanted = super().column
        return min(self._cells(self.cursor), key=lambda column: abs(column - wanted), default=wanted)

    @property
    def current(self) -> Row | None:
        return self._cells(self.cursor).get(self.column)

    def step(self, columns: int) -> None:
        cells, here, region = self._cells(self.cursor), self.column, _identity(self.current)
        ahead = [column for column in cells if (column - here) * columns > 0 and _identity(cells[column]) != region]
        if ahead:
            self.move_to_column(min(ahead, key=lambda column: abs(column - here - columns)))
        else:
            self.move_to_column(self.axis().columns if columns > 0 else -1)

    def paint(self, data: list[pl.DataFrame]) -> list[Line]:
        if not data:
            return self.note("No region in this selection.")
        lines = []
        for index in self.rows_in_view:
            label = [Segment(fit(data[index]["lane"][0], self.label_width, keep_end=True))]
            lines.append(self.lane(index, label, self._boxes(self._cells(index))))
        return [self.heading(), *self.with_scroll_bar(lines)]

    def _boxes(self, cells: dict[int, Row]) -> Line:
        """A filled box would overstate a region that is much shorter than a cell, so that is a thin line."""
        palette, cell_ns, line = self.palette, self.selection.span_ns / self.axis().columns, []
        for _, group in groupby(map(cells.get, range(self.axis().columns)), _identity):
            region, *rest = group
            width = 1 + len(rest)
            if region is None:
                line.append(Segment(" " * width))
                continue
            role = _ROLES.get(region["kind"], "muted")
            if region["duration_ns"] == 0:
                line.append(Segment("◆" * width, palette.ink(role)))
            elif (region["duration_ns"] or cell_ns) < cell_ns / 2:
                line.append(Segment("│" * width, palette.ink(role)))
            else:
                label = (region["name"] or "") if width >= _LEAST_LABEL_CELLS else ""
                color = getattr(palette, role) if palette.dark else blend(getattr(palette, role), "#ffffff", 0.45)
                line.append(Segment("▏" + fit(label, width - 1), palette.filled(color)))
        return line

    def legend(self) -> list[Line]:
        return [[Segment("│ brief  ◆ a moment", self.palette.ink("muted"))]]

    def status(self) -> str:
        if not (region := self.current):
            return ""
        when = f"at {seconds(region['start_ns'], self.selection.span_ns // 1000)} s"
        if region["duration_ns"] is None:
            when += ", never ended"
        elif region["duration_ns"]:
            when = f"{text.duration(region['duration_ns'])} {when}"
        if region["regions"] > 1:
            when += (
                f", the longest of {region['regions']:,} here"
                if region["duration_ns"]
                else f", 1 of {region['regions']:,} here"
            )
        who = "" if region["pid"] is None else text.who(region["process"], region["pid"])
        return " · ".join(part for part in (when, region["name"], who, region["detail"]) if part)


def _identity(region: Row | None) -> tuple[int, str] | None:
    return None if region is None else (region["start_ns"], region["name"])
