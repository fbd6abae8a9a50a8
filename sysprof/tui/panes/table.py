"""A table of any length that sorts and searches. Of a lazy one, only a page around the view is ever fetched."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl
from rich.segment import Segment

from sysprof.text import counted, percent
from sysprof.tui.cells import Line, clipped, fit
from sysprof.tui.host import Host, Key
from sysprof.tui.jobs import Request
from sysprof.tui.panes.columns import GAP, Column, laid_out
from sysprof.tui.panes.pane import SEARCH, Row, Title
from sysprof.tui.panes.row_list import MARGIN, Drill, Listing
from sysprof.tui.place import Choice, Place
from sysprof.tui.queries import Query, Search, Sort, Source

_PAGE_ROWS = 2_000
_MEASURED_ROWS = 500
_CURSORS_KEPT = 200


class Seek:
    """As a table's SEEK, puts its cursor on the row that has these values. Each one does so anew."""

    def __init__(self, **values: object) -> None:
        self.values = values


SEEK = Choice[Seek | None]("seek", None, is_of_one_trace=True)
SORT = Choice[Sort | None]("sort", None)


@dataclass(frozen=True)
class Page:
    query: Query
    rows: pl.DataFrame
    first: int
    total: int
    needs: dict[str, int]
    """The cells that each column's text takes, or 0 if it has no value at all."""

    def row(self, index: int) -> Row | None:
        return self.rows.row(index - self.first, named=True) if 0 <= index - self.first < self.rows.height else None

    def index_of(self, wanted: Row) -> int:
        rows, values = self.rows.select(*wanted).rows(), tuple(wanted.values())
        return self.first + rows.index(values) if values in rows else 0


def fetch_page(source: Source, query: Query, first: int, paged: bool) -> Page:
    if paged:
        rows = source.rows(query).slice(first, _PAGE_ROWS).collect()
        total = rows.height if rows.height < _PAGE_ROWS and not first else source.count(query)
    else:
        rows = source.shown_rows(query).collect()
        total = rows.height
    return Page(query, rows, first, total, text_widths(rows))


def text_widths(rows: pl.DataFrame) -> dict[str, int]:
    needs = {column.name: 0 for column in rows if column.null_count() == rows.height}
    # Bytes, because no character takes more cells than bytes.
    texts = pl.col(pl.String).head(_MEASURED_ROWS).str.len_bytes().max()
    digits = pl.col(pl.Int64).max().cast(pl.String).str.len_bytes()
    if (lengths := rows.select(texts.fill_null(1), digits.fill_null(1))).width:
        needs = lengths.row(0, named=True) | needs
    return needs


Rows: TypeAlias = Callable[[Place, Row | None], Query | None]
"""Makes a table's query from the place and, for a table of details, from the leading row."""


class Table(Listing[Page]):
    heading_rows = 1
    is_sortable = True

    def __init__(
        self,
        host: Host,
        id: str,
        title: Title,
        rows: Rows,
        columns: Sequence[Column],
        drill: Drill | None = None,
        *,
        empty: str = "Nothing in this selection.",
        paged: bool = False,
    ) -> None:
        """`paged` is for an analysis that may give millions of rows."""
        super().__init__(host, id, title, drill)
        self._make_query, self._columns, self._empty, self._paged = rows, columns, empty, paged
        self.layout: list[tuple[Column, int]] = []
        self._shown: tuple[Query, Hashable] | None = None
        self._page: Page | None = None
        self._cursors: dict[Hashable, int] = {}
        self._page_first = 0
        self.fetch = fetch_page
        self.start_at: pl.Expr | None = None
        """The first row with the largest value of this has the cursor at first, where the top row says little."""

    @property
    def total(self) -> int:
        return self.data.total if self.data else 0

    @property
    def current(self) -> Row | None:
        return self.data.row(self.cursor) if self.data else None

    def table_query(self) -> Query | None:
        if (query := self._make_query(self.place, self.led_by)) is None:
            return None
        text = self.choice(SEARCH)
        searched = tuple(column.name for column in self._columns if column.searched)
        return query.then(Search(searched, text) if text and searched else None, self.choice(SORT))

    def request(self) -> Request | None:
        if (query := self.table_query()) is None:
            return None
        if paged := self._paged or query.is_lazy:
            shown = query, self.choice(SEEK)
            top = self.top if shown == self._shown else self._cursors.get(shown, 0)
            if not self._page_first <= top <= self._page_first + _PAGE_ROWS - self.rows:
                self._page_first = max(top - _PAGE_ROWS // 2, 0)
        return Request(self.fetch, (query, self._page_first, paged))

    def once_listed(self, move: Callable[[], object]) -> Callable[[], object]:
        paging = self._shown and self._shown[0] == self.table_query()
        return move if paging else super().once_listed(move)

    def adapt(self, data: Page) -> None:
        if (shown := (data.query, at := self.choice(SEEK))) != self._shown:
            self._remember_cursor()
            if self._shown and self._shown[0] != data.query:
                self.top = 0
            self._shown = shown
            self.cursor = self._cursors.pop(shown, 0) or self._first_row(data, at)
        elif self._page is not data and self._page and self.cursor:
            self._keep_cursor_on(self._page.row(self.cursor), data)
        self._page = data
        self.layout = laid_out(self._columns, self.width - MARGIN - GAP, data.needs)
        self.place_cursor(self.cursor)

    def _keep_cursor_on(self, row: Row | None, data: Page) -> None:
        """In a live view the rows come in a new order, and the cursor follows the one that it was on."""
        names = {column.name: row[column.name] for column in self._columns if row and column.searched}
        now = data.row(self.cursor)
        if names and now and not data.query.is_lazy and any(now[name] != value for name, value in names.items()):
            self.cursor = data.index_of(names) or self.cursor

    def _first_row(self, data: Page, seek: Seek | None) -> int:
        if seek:
            return data.index_of(seek.values)
        if self.start_at is None:
            return 0
        row: int = data.rows.select(self.start_at.arg_max()).item() or 0
        self.top = max(row - 1, 0)
        return row

    def _remember_cursor(self) -> None:
        """So that Esc comes back to the row that it left."""
        if self._shown and self.cursor:
            self._cursors[self._shown] = self.cursor
            if len(self._cursors) > _CURSORS_KEPT:
                del self._cursors[next(iter(self._cursors))]

    def draw(self) -> list[Line]:
        if self.data is None and not self.is_loading and not self.feed.error:
            return self.note(self._empty)
        return super().draw()

    def paint(self, data: Page) -> list[Line]:
        if not data.total:
            searched = self.choice(SEARCH)
            return self.note(f"Nothing matches “{searched}”. Esc goes back." if searched else self._empty)
        lines = [self.with_cursor(self._line(data.row(index)), index == self.cursor) for index in self.rows_in_view]
        return [self._heading(), *self.with_scroll_bar(lines)]

    def _heading(self) -> Line:
        line = [Segment(" " * MARGIN)]
        for column, width in self.layout:
            line += [self.heading_cell(column, width), Segment(" " * GAP)]
        return line

    def heading_cell(self, column: Column, width: int) -> Segment:
        sort = self.choice(SORT)
        arrow = ""
        if sort and sort.column == column.name:
            arrow = "▾" if sort.descending else "▴"
        title = fit(column.title + arrow, width, right=column.right)
        return Segment(title, self.palette.ink("accent" if arrow else "muted", bold=True))

    def cell(self, column: Column, row: Row, width: int) -> Line:
        return column.cell(row, width, self.palette)

    def _line(self, row: Row | None) -> Line:
        if row is None:
            return [Segment("…", self.palette.ink("faint"))]
        gap = Segment(" " * GAP)
        return [segment for column, width in self.layout for segment in (*self.cell(column, row, width), gap)]

    def _sortable(self) -> dict[str, Column]:
        schema = self.data.rows.schema if self.data and self.is_sortable else pl.Schema()
        return {column.name: column for column, _ in self.layout if column.name in schema and column.title}

    def point_at(self, x: int, y: int) -> bool:
        if y >= 0:
            return super().point_at(x, y)
        for column, width in self.layout:
            x -= width + GAP
            if x < MARGIN:
                if (sort := self.choice(SORT)) and sort.column == column.name:
                    self._reverse()
                elif column.name in self._sortable():
                    self._sort_by(column)
                break
        return False

    def _sort_by(self, column: Column | None) -> None:
        # Figures start with the largest, names with A.
        sort = Sort(column.name, descending=column.right or not column.searched) if column else None
        self.host.go(self.chosen(SORT, sort).forgetting(self.own(SEEK)), "sort")

    def _sort_by_next(self) -> None:
        """Each column in turn, then the table's own order again."""
        columns, sort = self._sortable(), self.choice(SORT)
        names = list(columns)
        following = names.index(sort.column) + 1 if sort and sort.column in names else 0
        self._sort_by(columns[names[following]] if following < len(names) else None)

    def _reverse(self) -> None:
        if sort := self.choice(SORT):
            self.host.go(self.chosen(SORT, Sort(sort.column, not sort.descending)), "sort")
        else:
            self._sort_by_next()

    def legend(self) -> list[Line]:
        items = []
        if search := self.choice(SEARCH):
            items.append([Segment(clipped(f"/{search}", 24), self.palette.ink("purple"))])
        if self.total > self.rows:
            items.append([Segment(counted(self.total, "row"), self.palette.ink("muted"))])
        return items

    def status(self) -> str:
        if (row := self.current) is None:
            return ""
        # The names in full, which the columns may have cut.
        names = dict.fromkeys(row[column.name] for column in self._columns if column.grow and column.searched)
        parts = [f"{self.cursor + 1:,} of {self.total:,}", *(str(name) for name in names if name)]
        if row.get("unnamed_share"):
            parts.insert(
                1, f"{percent(row['unnamed_share'])} is in code without names, whose nearest named caller this is"
            )
        return " · ".join(parts)

    def commands(self) -> list[Key]:
        sorting = [
            Key("s", self._sort_by_next, "sort", 5, title="Sort by the next column"),
            Key("S", self._reverse, title="Reverse the order"),
        ]
        return [*super().commands(), self.search_key(), *sorting] if self.is_sortable else super().commands()
