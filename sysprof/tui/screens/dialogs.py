"""Text in a box over the screen: the help, and the code behind a table."""

from typing import ClassVar, TypeAlias

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from sysprof.text import printable
from sysprof.tui.theme import Palette

Help: TypeAlias = dict[str, dict[str, str]]

_AROUND = {
    "1 2 3 …": "Go to a tab",
    "v  V": "Next or previous view of the tab",
    "tab": "Next pane of the view",
    "↑ ↓": "Move; also j, k, page up and down, home, end, the mouse",
    "enter": "Drill into what the cursor is on; also a double click",
    "esc": "Back one step",
}
_SELECT = {
    "drag": "Select a range of time, on any chart",
    "[  ]": "Move the start or the end of the range, with ← and →",
    "+  -": "Zoom; also the wheel on a chart, and ctrl+wheel on lanes",
    ",  .": "Pan; also ← and →, except in lanes, trees and flame graphs",
    "t  0": "Type a range; go back to the whole trace",
    "p": "Choose a process, a name or a cgroup from a list",
    "a": "All processes, or only those of the recorded command",
}
_TABLES = {
    "/": "Search. In flame graphs and call trees, a regular expression",
    "s  S": "Sort by the next column; reverse. Also click a heading",
    "i": "Invert the flame graph, or read the call tree bottom-up",
    "m": "Show a long name, or the whole status line, in full",
    "e": "Export the table as CSV, JSON or Parquet",
    "c": "Copy polars code that reproduces the table",
}
_FILTERS = {
    "F": "Filter: focus on or hide a function or a module, collapse recursion",
    "K": "Hide the kernel's frames",
}
_REST = {"d": "Light or dark", "ctrl+p": "Command palette", "q": "Quit"}
_COMMON: Help = {"Get around": _AROUND, "Select, for all tabs": _SELECT, "Tables and flame graphs": _TABLES}

DIFF_HELP: Help = _COMMON | {"Stacks": _FILTERS, "The rest": _REST}
TRACE_HELP: Help = _COMMON | {
    "Stacks": _FILTERS
    | {
        "*": "Open the call tree along its hot path. ← and → close and open a row",
        "b": "Split the flame graph by process",
        "n": "Show inlined functions (↳). This reads debug information",
    },
    "In one tab": {
        "f": "CPU: the function's callers. Events: only this name",
        "x": "CPU: choose the event to count",
        "space  T": "Processes: show the threads of this one, or of all",
        "w": "Events: filter by a SQL condition",
    },
    "The rest": {"o  r": "Open another trace; record one", "!": "Problems in the data"} | _REST,
}
LIVE_HELP: Help = {
    "Live": {
        "z": "Freeze the screen, or go on. Choosing a range freezes it too",
        "W": "Save the window on the screen as a trace",
    },
    **TRACE_HELP,
    "The rest": {"!": "Problems in the data, and what is not recorded"} | _REST,
}


class Dialog(ModalScreen[None]):
    DEFAULT_CSS = """
    Dialog { align: center middle; }
    Dialog > VerticalScroll {
        width: 96; max-width: 100%; height: auto; max-height: 100%; padding: 0 1; scrollbar-size-vertical: 1;
        border: round $primary; border-title-style: bold; background: $background;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,q,question_mark,backspace,ctrl+c", "dismiss")]

    def __init__(self, title: str, content: Text | Table) -> None:
        super().__init__()
        self._title, self._content = title, content

    def compose(self) -> ComposeResult:
        with VerticalScroll() as box:
            box.border_title, box.border_subtitle = self._title, "↑↓ scroll · esc close"
            yield Static(self._content)


def help_dialog(sections: Help, palette: Palette) -> Dialog:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    for number, (section, keys) in enumerate(sections.items()):
        if number:
            table.add_row()
        table.add_row("", Text(section, palette.ink("amber", bold=True)))
        for key, meaning in keys.items():
            table.add_row(Text(key, palette.ink("accent", bold=True), justify="right"), Text(meaning))
    return Dialog("Keys", table)


def code_dialog(code: str, palette: Palette) -> Dialog:
    note = Text("Sent to the clipboard. If your terminal does not allow that, select it with shift and the mouse.\n\n")
    note.stylize(palette.ink("muted"))
    return Dialog("This table in polars", note.append("\n".join(map(printable, code.splitlines()))))
