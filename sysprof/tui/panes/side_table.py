"""A table whose last column is fetched for the rows in view alone: a chart over time, or an event's fields."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from rich.segment import Segment

from sysprof.tui.cells import Line, fit
from sysprof.tui.jobs import Feed, Request
from sysprof.tui.panes.columns import GAP, Column
from sysprof.tui.panes.pane import Axis, Row
from sysprof.tui.panes.row_list import MARGIN
from sysprof.tui.panes.table import Page, Table
from sysprof.tui.queries import Source
from sysprof.tui.selection import Selection
from sysprof.tui.theme import style
from sysprof.tui.times import ruler

_SIDE = "(side)"


def side_column(title: str = "", width: int = 16, *, spare: int = 0) -> Column:
    """Its place among the columns. Without a title it stands for time, and has a ruler."""
    return Column(_SIDE, title, width, grow=2, spare=spare)


@dataclass(frozen=True)
class Side:
    key: Callable[[Row], Hashable]
    fetch: Callable[[Source, Selection, tuple[Any, ...], int], Mapping[Any, str]]
    """The text of each key, for a selection and a width."""
    role: Callable[[Row], str] | None = None
    """The colour of a row's text, if it is not that of its process."""


class SideTable(Table):
    def beside(self, side: Side) -> Self:
        self._side = side
        self._texts: Feed[Mapping[Hashable, str]] = Feed(self.host, self.reload)
        self.side_feeds.append(self._texts)
        return self

    def _side_cells(self) -> tuple[Column, int, int] | None:
        """The column, where it starts, and its width."""
        if not self.layout or self.layout[-1][0].name != _SIDE:
            return None
        return self.layout[-1][0], MARGIN + sum(width + GAP for _, width in self.layout[:-1]), self.layout[-1][1]

    def axis(self) -> Axis | None:
        cells = self._side_cells()
        return Axis(self.selection, *cells[1:]) if cells and not cells[0].title else None

    def adapt(self, data: Page) -> None:
        super().adapt(data)
        keys = tuple(self._side.key(row) for index in self.rows_near_view if (row := data.row(index)))
        cells = self._side_cells()
        self._texts.want(Request(self._side.fetch, (self.selection, keys, cells[2])) if cells and keys else None)

    def heading_cell(self, column: Column, width: int) -> Segment:
        if column.name == _SIDE and not column.title:
            return Segment(ruler(self.selection, width), self.palette.ink("muted"))
        return super().heading_cell(column, width)

    def cell(self, column: Column, row: Row, width: int) -> Line:
        if column.name != _SIDE:
            return super().cell(column, row, width)
        text = fit((self._texts.value or {}).get(self._side.key(row), ""), width)
        if self._texts.is_loading and self.is_slow:
            return [Segment(text, self.palette.ink("faint"))]
        if self._side.role:
            return [Segment(text, self.palette.ink(self._side.role(row)))]
        return [Segment(text, style(self.palette.process_color(row["process_key"])))]
