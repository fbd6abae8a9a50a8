"""A pane with a cursor on one of many rows, of which it draws only those in view."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from rich.segment import Segment

from sysprof.tui.cells import Line, restyled, scroll_mark
from sysprof.tui.host import Host, Key
from sysprof.tui.panes.pane import Data, Pane, Row, Title
from sysprof.tui.place import Place

MARGIN = 2
_WHEEL_ROWS = 3


@dataclass(frozen=True)
class Drill:
    """Where Enter on a row leads."""

    label: str
    move: Callable[[Place, Row], Place]


class Listing(Pane[Data]):
    heading_rows = 0

    def __init__(self, host: Host, id: str, title: Title, drill: Drill | None = None) -> None:
        super().__init__(host, id, title)
        self.cursor = self.top = 0
        self._drill = drill

    @property
    def total(self) -> int:
        raise NotImplementedError

    @property
    def rows(self) -> int:
        """How many fit."""
        return max(self.height - self.heading_rows, 1)

    @property
    def rows_in_view(self) -> range:
        return range(self.top, min(self.top + self.rows, self.total))

    @property
    def rows_near_view(self) -> range:
        """The rows in view and some more. It changes once a screenful, so scrolling seldom asks for anything."""
        first = self.top // self.rows * self.rows
        return range(first, min(first + 2 * self.rows, self.total))

    def wanted_height(self, width: int) -> int:
        return self.heading_rows + max(self.total, 1)

    def commands(self) -> list[Key]:
        moves: dict[str, Callable[[], object]] = {
            "up k": partial(self.move, -1),
            "down j": partial(self.move, 1),
            "pageup": partial(self.scroll, -self.rows, carry=True),
            "pagedown": partial(self.scroll, self.rows, carry=True),
            "home g": partial(self.move_to, 0),
            "end G": lambda: self.move_to(self.total - 1),
        }
        label = self._drill.label if self._drill and self.total else ""
        drill = [Key("enter", self.once_current(self.drill), label, 0)]
        return [*drill, *(Key(keys, self.once_listed(move)) for keys, move in moves.items()), *super().commands()]

    def once_listed(self, move: Callable[[], object]) -> Callable[[], object]:
        """A move waits for the rows to move in."""
        return self.once_current(move) if self.feed.is_loading else move

    def drill(self) -> None:
        if self._drill and (row := self.current):
            self.host.go(self._drill.move(self.place, row))

    def move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def move_to(self, row: int) -> None:
        self.place_cursor(row)
        self.reload()

    def place_cursor(self, row: int) -> None:
        self.cursor = max(min(row, self.total - 1), 0)
        self.top = max(min(self.top, self.cursor, self.total - self.rows), self.cursor - self.rows + 1, 0)

    def scroll(self, rows: int, *, carry: bool = False) -> None:
        """`carry` takes the cursor along. Otherwise it moves only to stay in view."""
        self.top = max(min(self.top + rows, self.total - self.rows), 0)
        self.move_to(self.cursor + rows if carry else max(min(self.cursor, self.top + self.rows - 1), self.top))

    def wheel(self, x: int, notches: int) -> None:
        self.scroll(notches * _WHEEL_ROWS)

    def click(self, x: int, y: int, count: int) -> None:
        y -= self.heading_rows
        if y >= 0 and x == self.width - 1 and self.total > self.rows:
            self.move_to(round(y / max(self.rows - 1, 1) * (self.total - 1)))
        elif self.point_at(x, y) and count == 2:
            self.once_current(self.drill)()

    def point_at(self, x: int, y: int) -> bool:
        """Put the cursor on what is at this cell below the headings, and say whether there is anything."""
        found = self.top + y in self.rows_in_view
        if found:
            self.move_to(self.top + y)
        return found

    def with_cursor(self, line: Line, on: bool, *, mark: bool = True) -> Line:
        """The line behind a margin, which holds the cursor's mark."""
        if not on or not (self.focused or self.followers):
            return [Segment(" " * MARGIN), *line]
        pointer = Segment("▸ " if self.focused and mark else "  ", self.palette.ink("accent"))
        return restyled(Segment.adjust_line_length([pointer, *line], self.width - 1), self.palette.cursor(self.focused))

    def with_scroll_bar(self, lines: list[Line]) -> list[Line]:
        ink = self.palette.ink("faint")
        marks = (Segment(scroll_mark(row, self.rows, self.top, self.total), ink) for row in range(len(lines)))
        return [
            [*Segment.adjust_line_length(line, self.width - 1), mark] for line, mark in zip(lines, marks, strict=True)
        ]
