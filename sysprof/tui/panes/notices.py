"""Panes that need no query."""

from collections.abc import Callable
from typing import Any

from rich.segment import Segment

from sysprof.tui.cells import Line, wrapped
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host
from sysprof.tui.panes.pane import Pane
from sysprof.tui.widgets.canvas import Buttons

_LABEL_CELLS = 15


class Absent(Pane[Any]):
    """Says that the trace lacks a table, and how to record it."""

    def __init__(self, host: Host, contents: Contents, table: str) -> None:
        super().__init__(host, f"no_{table}", "Not in this trace")
        self._contents, self._table = contents, table

    def draw(self) -> list[Line]:
        palette, contents = self.palette, self._contents
        where = ", in an elevated terminal" if contents.os == "windows" else ""
        lines: list[Line] = [[], [Segment(f"  {contents.lack(self._table)}", palette.ink("foreground", bold=True))]]
        lines += [*self.note(f"To record them{where}:"), []]
        for purpose, command in contents.remedies(self._table):
            for number, part in enumerate(wrapped(command, self.width - _LABEL_CELLS - 4)):
                label = Segment(f"  {'' if number else purpose:<{_LABEL_CELLS}}", palette.ink("muted"))
                lines.append([label, Segment(part, palette.ink("green"))])
        return [*lines, [], *self.note("Or press r to record now.")]


class Note(Pane[Any]):
    """A sentence in place of what a trace cannot show."""

    def __init__(self, host: Host, id: str, title: str, sentence: str) -> None:
        super().__init__(host, id, title)
        self._sentence = sentence

    @property
    def takes_focus(self) -> bool:
        return False

    def wanted_height(self, width: int) -> int:
        return len(wrapped(self._sentence, width - 4))

    def draw(self) -> list[Line]:
        return self.note(self._sentence, "amber")


class ButtonRow(Pane[Any]):
    @property
    def takes_focus(self) -> bool:
        return False

    def __init__(self, host: Host, build: Callable[[int], Buttons]) -> None:
        super().__init__(host, "buttons")
        self._build = build

    def draw(self) -> list[Line]:
        return [self._build(self.width).line]

    def click(self, x: int, y: int, count: int) -> None:
        self._build(self.width).click(x)
