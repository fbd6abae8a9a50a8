"""Labelled sentences that wrap: findings, problems, and the facts of a trace, a process or an event."""

from collections.abc import Callable
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment

from sysprof.tui.cells import Line, fit, wrapped
from sysprof.tui.host import Host
from sysprof.tui.jobs import Request
from sysprof.tui.panes.pane import Row, Title
from sysprof.tui.panes.row_list import MARGIN, Drill, Listing
from sysprof.tui.place import Place
from sysprof.tui.queries import Query


class Entry(NamedTuple):
    label: str
    text: str
    role: str = "muted"
    """The label's colour."""
    row: Row | None = None


class _Text(NamedTuple):
    entry: int
    label: str
    text: str


class Entries(Listing[list[Entry]]):
    """The cursor is on a line. With a drill, it covers that line's whole entry and moves by entries."""

    def __init__(
        self,
        host: Host,
        id: str,
        title: Title,
        request: Callable[[Place, Row | None], Request | None],
        drill: Drill | None = None,
        *,
        query: Callable[[Place], Query] | None = None,
        empty: str = "",
    ) -> None:
        super().__init__(host, id, title, drill)
        self._request, self._query, self._empty = request, query, empty
        self._texts: list[_Text] = []
        self._wrapped: tuple[list[Entry], int] = [], 0

    @property
    def takes_focus(self) -> bool:
        """Not while it is empty, so that the keys go to a pane where they do something."""
        return self.data != [] or not self._drill

    def request(self) -> Request | None:
        return self._request(self.place, self.led_by)

    def table_query(self) -> Query | None:
        return self._query(self.place) if self._query else None

    def _wrap(self, entries: list[Entry], width: int) -> list[_Text]:
        if (entries, width) != self._wrapped:
            label_width = min(max((cell_len(entry.label) for entry in entries), default=0), width // 3)
            self._wrapped = entries, width
            self._texts = [
                _Text(index, fit("" if number else entry.label, label_width), line)
                for index, entry in enumerate(entries)
                for number, line in enumerate(wrapped(entry.text, width - label_width - MARGIN - 4))
            ]
        return self._texts

    @property
    def total(self) -> int:
        return len(self._texts) if self.data else 0

    def wanted_height(self, width: int) -> int:
        return len(self._wrap(self.data, width) if self.data else wrapped(self._empty, width - 4))

    @property
    def current(self) -> Row | None:
        return self.data[self._texts[self.cursor].entry].row if self.data and self.cursor < self.total else None

    def adapt(self, data: list[Entry]) -> None:
        self._wrap(data, self.width)
        self.place_cursor(self.cursor)

    def legend(self) -> list[Line]:
        if not (self.data and self._drill and self.total > self.rows):
            return []
        position = f"{self._texts[self.cursor].entry + 1} of {len(self.data)}"
        return [[Segment(position, self.palette.ink("muted"))]]

    def move(self, rows: int) -> None:
        if not (self._drill and self.total):
            return self.scroll(rows)
        entry = self._texts[self.cursor].entry + rows
        if lines := [index for index, text in enumerate(self._texts) if text.entry == entry]:
            self.place_cursor(lines[-1])
            return self.move_to(lines[0])
        return self.scroll(rows)

    def paint(self, data: list[Entry]) -> list[Line]:
        if not data:
            return self.note(self._empty)
        texts, lines = self._wrap(data, self.width), []
        under_cursor = texts[min(self.cursor, len(texts) - 1)].entry if self._drill else None
        for index in self.rows_in_view:
            entry, label, text = texts[index]
            line = [Segment(label, self.palette.ink(data[entry].role)), Segment(f"  {text}")]
            lines.append(
                self.with_cursor(line, entry == under_cursor, mark=not index or texts[index - 1].entry != entry)
            )
        return self.with_scroll_bar(lines)
