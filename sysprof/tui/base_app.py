"""What the explorer and the comparison share: themes, the command palette, and the need for a terminal."""

import os
import sys
from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from sysprof.errors import Error
from sysprof.tui.jobs import unfinished_work
from sysprof.tui.theme import DARK, LIGHT, PALETTES, PLAIN

_LIGHT_BACKGROUNDS = ("7", "15")


class BaseApp(App[None]):
    TITLE = "sysprof"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit")]

    def __init__(self) -> None:
        # Else Textual answers NO_COLOR with shades of grey.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        for palette in PALETTES.values():
            self.register_theme(palette.theme())
        light = os.environ.get("COLORFGBG", "").rpartition(";")[2] in _LIGHT_BACKGROUNDS
        self.theme = (PLAIN if self.no_color else LIGHT if light else DARK).name

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        from sysprof.tui.screens.workbench import Workbench

        if not isinstance(screen, Workbench):
            yield SystemCommand("Quit", "", self.exit)
            return
        for key in screen.commands():
            if key.title:
                yield SystemCommand(key.title, f"Key: {key.keys.split()[0]}", partial(screen.press, key))
        for number, tab in enumerate(screen.tabs, 1):
            for view in tab.views:
                title = f"{tab.title}: {view.title}" if len(tab.views) > 1 else tab.title
                yield SystemCommand(f"View {title}", f"Tab {number}", partial(screen.show_tab, tab, view))

    def run_in_terminal(self) -> None:
        if not (sys.stdout and sys.stdout.isatty()):
            raise Error("The interactive view needs a terminal. `sysprof report` works without one.")
        _take_keys_from_terminal()
        self.run()
        # Not left to Python's own exit, during which no thread or thread pool may start.
        for thread in unfinished_work():
            print("Saving what was under way…", file=sys.stderr)
            thread.join()
        if self.return_code:
            raise SystemExit(self.return_code)


def _take_keys_from_terminal() -> None:
    """Textual reads keys from stdin. If that is a pipe, it stays `sys.stdin`, and the terminal takes its descriptor."""
    if os.isatty(0):
        return
    try:
        terminal = os.open("CONIN$" if sys.platform == "win32" else "/dev/tty", os.O_RDWR)
    except OSError as error:
        raise Error("There is no terminal to take keys from. `sysprof report` works without one.") from error
    if sys.stdin is not None:
        sys.stdin = os.fdopen(os.dup(0))
    os.dup2(terminal, 0)
    os.close(terminal)
