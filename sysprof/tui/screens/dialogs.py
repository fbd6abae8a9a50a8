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
_TABLES = {
    "/": "Search",
    "s  S": "Sort by the next column; reverse. Also click a heading",
    "i": "Invert the flame graph",
    "m": "Show a long name, or the whole status line, in full",
    "e": "Export the table as CSV, JSON or Parquet",
}
_REST = {"d": "Light or dark", "ctrl+p": "Command palette", "q": "Quit"}

COMMON_HELP: Help = {"Get around": _AROUND, "Tables and flame graphs": _TABLES, "The rest": _REST}
TRACE_HELP: Help = {
    "Get around": _AROUND,
    "Select, for all tabs": {
        "drag": "Select a range of time, on any chart",
        "[  ]": "Move the start or the end of the range, with ← and →",
        "+  -": "Zoom; also the wheel on a chart, and ctrl+wheel on lanes",
        ",  .": "Pan; also ← and →, except in lanes and flame graphs",
        "t  0": "Type a range; go back to the whole trace",
        "p": "Choose processes by name or PID",
        "a": "All processes, or only those of the recorded command",
    },
    "Tables and flame graphs": _TABLES
    | {
        "c": "Copy polars code that reproduces the table",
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


class Dialog(ModalScreen[None]):
    DEFAULT_CSS = """
    Dialog { align: center middle; }
    Dialog > VerticalScroll {
        width: 96; max-width: 100%; height: auto; max-height: 100%; padding: 0 1; scrollbar-size-vertical: 1;
        border: round $primary; border-title-style: bold; background: $background;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,q,question_mark,backspace", "dismiss")]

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
