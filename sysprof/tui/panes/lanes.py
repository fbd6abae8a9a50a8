"""Rows over time with a cursor on one cell, and the first kind of them: a lane for each CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import polars as pl
from rich.segment import Segment

from sysprof import analysis, text
from sysprof.analysis.timeline_cells import busiest_first, cpu_cells
from sysprof.tui.cells import Line, bars, clipped, fit, overlaid, swatch
from sysprof.tui.host import Host, Key
from sysprof.tui.jobs import Request
from sysprof.tui.panes.charts import ruler_line, time_axis
from sysprof.tui.panes.pane import Axis, Data, Row, Title
from sysprof.tui.panes.row_list import MARGIN, Drill, Listing
from sysprof.tui.place import EVENT, Place, ViewId
from sysprof.tui.queries import Query, Source
from sysprof.tui.selection import Who
from sysprof.tui.theme import PROCESS_HUES, style
from sysprof.tui.times import seconds

_PAN = 0.25
_LONG_STEP_COLUMNS = 8
_LEAST_LABEL_CELLS = 5
_FULL = 15 / 16
_MOST_CPUS = 4096
_BUSIEST = "busiest_process_key", "busiest_process", "busiest_pid"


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

    def step(self, columns: int) -> None:
        self.move_to_column(self.column + columns)

    def commands(self) -> list[Key]:
        return [
            Key("left h", partial(self.step, -1), "move", 4, "←↑↓→"),
            Key("right l", partial(self.step, 1)),
            Key("shift+left H", partial(self.step, -_LONG_STEP_COLUMNS)),
            Key("shift+right L", partial(self.step, _LONG_STEP_COLUMNS)),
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


class _Cell(NamedTuple):
    load: float = 0
    process_key: int | None = None
    """That of the busiest process."""
    process: str | None = None
    pid: int | None = None


@dataclass(frozen=True)
class _Cpus:
    lanes: list[tuple[int | None, dict[int, _Cell]]]
    """Each CPU's number and cells."""
    leaders: dict[int, str]
    """The names of the processes that fill most of the lanes, as many as there are hues."""
    has_others: bool


def _fetch_cpus(source: Source, query: Query) -> _Cpus:
    cells = source.analyse(query.selection, cpu_cells, **dict(query.keywords))
    lanes: dict[int | None, dict[int, _Cell]] = {}
    knows_cpus = cells["cpu"].null_count() < cells.height or not cells.height
    if knows_cpus and not query.selection.who.only:
        lanes = {cpu: {} for cpu in range(min(source.trace.info.cpus or 0, _MOST_CPUS))}
    for cpu, bucket, *cell in cells.select("cpu", "bucket", "load", *_BUSIEST).rows():
        lanes.setdefault(cpu, {})[bucket] = _Cell(*cell)
    processes = busiest_first(cells)
    top = processes.head(PROCESS_HUES).with_columns(pl.col("busiest_process").is_unique().alias("is_unique"))
    leaders = {
        key: text.who(clipped(name or "", 16), None if is_unique else pid) for key, name, pid, is_unique in top.rows()
    }
    in_order = sorted(lanes.items(), key=lambda lane: -1 if lane[0] is None else lane[0])
    return _Cpus(in_order, leaders, has_others=processes.height > PROCESS_HUES)


class CpuLanes(Lanes[_Cpus]):
    """A cell is as high as its CPU was busy, in the colour of the process that used it most."""

    def __init__(self, host: Host, id: str, title: Title) -> None:
        super().__init__(host, id, title, Drill("select the process", self._select_process))

    @property
    def total(self) -> int:
        return len(self.data.lanes) if self.data else 0

    def table_query(self) -> Query:
        event = self.place.choice(EVENT)
        return Query.of(self.selection, analysis.cpu_over_time, by="cpu", buckets=self.axis().columns, event=event)

    def request(self) -> Request:
        return Request(_fetch_cpus, (self.table_query(),))

    def adapt(self, data: object) -> None:
        self.place_cursor(self.cursor)

    @property
    def current(self) -> Row | None:
        if not (self.data and self.total):
            return None
        cpu, cells = self.data.lanes[min(self.cursor, self.total - 1)]
        return {"cpu": cpu, **cells.get(self.column, _Cell())._asdict()}

    def _select_process(self, place: Place, row: Row) -> Place:
        if row["process_key"] is None:
            return place
        who = Who.process(row["process_key"], row["process"], row["pid"])
        return place.selecting(place.selection.of(who)).showing(ViewId.CPU_FLAME)

    def _colors(self, data: _Cpus) -> dict[int | None, str]:
        """No two leaders share a colour. Each has that of its dot in the tables, unless a busier one has it."""
        palette, hues = self.palette, dict[int, int]()
        for key in data.leaders:
            if palette.hue_of(key) not in hues.values():
                hues[key] = palette.hue_of(key)
        free = (hue for hue in range(PROCESS_HUES) if hue not in hues.values())
        return {key: palette.hue_color(hues[key] if key in hues else next(free)) for key in data.leaders}

    def paint(self, data: _Cpus) -> list[Line]:
        if not data.lanes:
            return self.note("Nothing ran in this selection.")
        colors, lines = self._colors(data), []
        for index in self.rows_in_view:
            cpu, cells = data.lanes[index]
            row = [cells.get(column, _Cell()) for column in range(self.axis().columns)]
            lines.append(self.lane(index, [Segment(fit(_cpu_name(cpu), self.label_width))], self._cells(row, colors)))
        return [self.heading(), *self.with_scroll_bar(lines)]

    def _cells(self, cells: Sequence[_Cell], colors: dict[int | None, str]) -> Line:
        line = []
        for (key, name, full), group in groupby(
            cells, lambda cell: (cell.process_key, cell.process, cell.load >= _FULL)
        ):
            run, color = [cell.load for cell in group], colors.get(key, self.palette.muted)
            if full and name and len(run) >= _LEAST_LABEL_CELLS:
                line.append(Segment("▏" + fit(name, len(run) - 1), self.palette.filled(color)))
            else:
                line.append(Segment(bars(run, 1)[0], style(color)))
        return line

    def legend(self) -> list[Line]:
        palette = self.palette
        items = [[Segment("▁▄█ load", palette.ink("muted"))]]
        if self.data and not palette.plain:
            colors = self._colors(self.data)
            items += [swatch(colors[key], name, palette) for key, name in self.data.leaders.items()]
            if self.data.has_others:
                items.append(swatch(palette.muted, "others", palette))
        return items

    def status(self) -> str:
        if not (row := self.current):
            return ""
        axis = self.axis()
        where = (
            f"{_cpu_name(row['cpu'])} at {seconds(axis.time_at(self.column), self.selection.span_ns // axis.columns)} s"
        )
        if row["process_key"] is None:
            return f"{where}: nothing recorded"
        timed = self.host.source.trace.info.cpu_time_from and not self.place.choice(EVENT)
        busy = f"{text.percent(row['load'])} {'busy' if timed else 'of the highest cell'}"
        return f"{where}: {busy}, mostly {text.who(row['process'], row['pid'])}"


def _cpu_name(cpu: int | None) -> str:
    return "Any CPU" if cpu is None else f"CPU {cpu}"
