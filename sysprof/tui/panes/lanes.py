"""Rows over time with a cursor on one cell, and the first kind of them: a lane for each CPU."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import groupby

import polars as pl
from rich.segment import Segment

from sysprof import analysis, text
from sysprof.tui.cells import Line, bars, clipped, fit, overlaid
from sysprof.tui.history import Place
from sysprof.tui.host import Host, Key
from sysprof.tui.jobs import Request
from sysprof.tui.panes.charts import ruler_line, time_axis
from sysprof.tui.panes.pane import Axis, Data, Row, Title
from sysprof.tui.panes.row_list import MARGIN, Drill, Listing
from sysprof.tui.queries import Query, Source
from sysprof.tui.selection import named
from sysprof.tui.theme import style
from sysprof.tui.times import seconds

_PAN = 0.25
_LONG_STEP_COLUMNS = 8
_LEAST_LABEL_CELLS = 5
_FULL = 15 / 16

_Cell = tuple[float, int | None, str | None]
"""How busy, and the key and name of the busiest process."""
_Cpus = dict[int | None, dict[int, _Cell]]


class Lanes(Listing[Data]):
    heading_rows = 1

    def __init__(self, host: Host, id: str, title: Title, drill: Drill) -> None:
        super().__init__(host, id, title, drill)
        self.time_ns: int | None = None

    def axis(self) -> Axis:
        return time_axis(self)

    @property
    def column(self) -> int:
        """The cursor's. It stays at its moment, for as long as that is in the range."""
        axis = self.axis()
        if self.time_ns is None:
            return axis.columns // 2
        return axis.column(axis.left + self.selection.column_of(self.time_ns, axis.columns))

    def zoom_anchor(self) -> float:
        if self.time_ns is None:
            return 0.5
        return min(max((self.time_ns - self.selection.start_ns) / max(self.selection.span_ns, 1), 0), 1)

    def move_to_column(self, column: int) -> None:
        axis = self.axis()
        self.time_ns = (axis.time_at(column) + axis.time_at(column + 1)) // 2
        if not 0 <= column < axis.columns:
            self.host.go(self.place.selecting(self.selection.panned(_PAN if column > 0 else -_PAN)), "pan")
        self.reload()

    def point_at(self, x: int, y: int) -> bool:
        if x >= self.axis().left:
            self.move_to_column(self.axis().column(x))
        return super().point_at(x, y)

    def _step(self, columns: int) -> None:
        self.move_to_column(self.column + columns)

    def commands(self) -> list[Key]:
        return [
            Key("left h", partial(self._step, -1), "move", 4, "←↑↓→"),
            Key("right l", partial(self._step, 1)),
            Key("shift+left H", partial(self._step, -_LONG_STEP_COLUMNS)),
            Key("shift+right L", partial(self._step, _LONG_STEP_COLUMNS)),
            *super().commands(),
        ]

    def heading(self) -> Line:
        line, x = ruler_line(self, self.axis()), self.axis().left + self.column
        return overlaid(line, x, x + 1, self.palette.ink("accent"), "▼") if self.focused else line

    def lane(self, index: int, label: Line, cells: Line) -> Line:
        """`label` fills the gutter, less the margin."""
        on = index == self.cursor
        left = Segment.adjust_line_length(self.with_cursor(label, on), self.axis().left)
        if on and self.focused:
            cells = overlaid(cells, self.column, self.column + 1, self.palette.inverse, "┃")
        return [*left, *cells]

    @property
    def label_width(self) -> int:
        return self.axis().left - MARGIN - 1


def _fetch_cpus(source: Source, query: Query) -> _Cpus:
    busy = pl.col("utilization").fill_null(pl.col("weight") / pl.col("weight").max()).fill_nan(0)
    cells = source.rows(query).select("cpu", "bucket", busy, "busiest_process_key", "busiest_process").collect()
    known = cells["cpu"].null_count() < cells.height or not cells.height
    lanes: _Cpus = {}
    if known and not query.selection.only:
        lanes = {cpu: {} for cpu in range(min(source.trace.info.cpus or 0, 4096))}
    for cpu, bucket, *cell in cells.iter_rows():
        lanes.setdefault(cpu, {})[bucket] = tuple(cell)
    return dict(sorted(lanes.items(), key=lambda lane: -1 if lane[0] is None else lane[0]))


class CpuLanes(Lanes[_Cpus]):
    """A cell is as high as its CPU was busy, in the colour of the process that used it most."""

    def __init__(self, host: Host, id: str, title: Title) -> None:
        super().__init__(host, id, title, Drill("select the process", self._select_process))

    @property
    def total(self) -> int:
        return len(self.data or ())

    def table_query(self) -> Query:
        event = self.place.choices.get("event")
        return Query.of(self.selection, analysis.cpu_over_time, by="cpu", buckets=self.axis().columns, event=event)

    def request(self) -> Request:
        return Request(_fetch_cpus, (self.table_query(),))

    def adapt(self, data: object) -> None:
        self.place_cursor(self.cursor)

    @property
    def current(self) -> Row | None:
        if not self.data:
            return None
        cpu, cells = list(self.data.items())[min(self.cursor, self.total - 1)]
        busy, key, name = cells.get(self.column, (0, None, None))
        return {"cpu": cpu, "busy": busy, "process_key": key, "process": name}

    def _select_process(self, place: Place, row: Row) -> Place:
        if row["process_key"] is None:
            return place
        return place.selecting(place.selection.process(row["process_key"], row["process"], None)).showing(
            "cpu", "flame"
        )

    def paint(self, data: _Cpus) -> list[Line]:
        if not data:
            return self.note("Nothing ran in this selection.")
        lanes, lines = list(data.items()), []
        for index in self.rows_in_view:
            cpu, cells = lanes[index]
            row = [cells.get(column, (0, None, None)) for column in range(self.axis().columns)]
            lines.append(self.lane(index, [Segment(fit(_cpu_name(cpu), self.label_width))], self._cells(row)))
        return [self.heading(), *self.with_scroll_bar(lines)]

    def _cells(self, cells: Sequence[_Cell]) -> Line:
        line = []
        for (key, name, full), group in groupby(cells, lambda cell: (cell[1], cell[2], (cell[0] or 0) >= _FULL)):
            run, color = [cell[0] for cell in group], self.palette.process_color(key or 0)
            if full and name and len(run) >= _LEAST_LABEL_CELLS:
                line.append(Segment("▏" + fit(name, len(run) - 1), self.palette.filled(color)))
            else:
                line.append(Segment(bars(run, 1)[0], style(color)))
        return line

    def legend(self) -> list[Line]:
        if self.palette.plain:
            return []
        busy: Counter[tuple[int, str]] = Counter()
        for cells in list((self.data or {}).values())[self.top : self.top + self.rows]:
            for share, key, name in cells.values():
                if key is not None:
                    busy[key, name or "unnamed"] += round((share or 0) * 100)
        return [
            [
                Segment("■ ", style(self.palette.process_color(key))),
                Segment(clipped(name, 16), self.palette.ink("muted")),
            ]
            for (key, name), _ in busy.most_common(8)
        ]

    def status(self) -> str:
        if not (row := self.current):
            return ""
        axis = self.axis()
        where = (
            f"{_cpu_name(row['cpu'])} at {seconds(axis.time_at(self.column), self.selection.span_ns // axis.columns)} s"
        )
        if row["process_key"] is None:
            return f"{where}: nothing recorded"
        timed = self.host.source.trace.info.cpu_time_from and "event" not in self.place.choices
        busy = f"{text.percent(row['busy'])} {'busy' if timed else 'of the highest cell'}"
        return f"{where}: {busy}, mostly {named(row['process'], None)}"


def _cpu_name(cpu: int | None) -> str:
    return "Any CPU" if cpu is None else f"CPU {cpu}"
