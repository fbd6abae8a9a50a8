"""With no file: open one, record one, or try the demo."""

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen, Screen
from textual.widgets import Input, Label, OptionList
from textual.widgets.option_list import Option

from sysprof.text import printable, size

_LOGO = """\
┏━┓╻ ╻┏━┓┏━┓┏━┓┏━┓┏━╸
┗━┓┗┳┛┗━┓┣━┛┣┳┛┃ ┃┣╸
┗━┛ ╹ ┗━┛╹  ╹┗╸┗━┛╹"""
_CHOICES = {
    "open": ("o", "Open a trace", "perf.data, ETL or a saved trace"),
    "record": ("r", "Record", "a command, a process or the machine"),
    "demo": ("d", "Try the demo", "a trace that comes with sysprof"),
    "quit": ("q", "Quit", ""),
}
_TRACE_MARKS = (".data", ".etl", ".sysprof", ".diagsession", ".raw")
_MOST_ENTRIES = 500

FORM_CSS = """
StartScreen, OpenDialog, RecordDialog { align: center middle; }
.box { width: 72; max-width: 100%; height: auto; max-height: 100%; padding: 0 2; background: $background; }
ModalScreen .box { border: round $primary; border-title-style: bold; }
.box Label { width: 100%; }
.box OptionList, .box OptionList:focus {
    height: auto; max-height: 12; border: none; padding: 0; background: $background; background-tint: transparent;
    scrollbar-size-vertical: 1; text-wrap: nowrap; text-overflow: ellipsis;
}
.box Input, .box Input:focus { height: 1; border: none; padding: 0 1; margin-bottom: 1; background: $panel; }
.muted { color: $text-muted; }
.failure { color: $error; }
#logo { color: $warning; }
#menu { margin: 1 0; }
"""


class StartScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding(key, f"app.{action}") for action, (key, _, _) in _CHOICES.items()]

    def compose(self) -> ComposeResult:
        with Vertical(classes="box"):
            yield Label(_LOGO, id="logo")
            yield Label("Where did the time go?", classes="muted")
            options = (
                Option(Content.assemble((f" {key}  ", "bold"), f"{title:<16}", (detail, "dim")), action)
                for action, (key, title, detail) in _CHOICES.items()
            )
            yield OptionList(*options, id="menu")
            yield Label("↑↓ and enter, a letter, or the mouse", classes="muted")

    async def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        await self.app.run_action(str(event.option_id))


def expanded(typed: str) -> Path:
    return Path(os.path.expanduser(typed))  # noqa: PTH111 (Path.expanduser raises for an unknown user.)


def _looks_like_trace(name: str) -> bool:
    return any(mark in name.lower() for mark in _TRACE_MARKS)


class OpenDialog(ModalScreen[str]):
    """A path to type, over a list of what it may become. Likely traces come first; any file may be chosen."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("down", "move(1)"),
        Binding("up", "move(-1)"),
        Binding("tab", "complete", priority=True),
    ]

    def __init__(self, typed: str = "", failure: str = "") -> None:
        super().__init__()
        self._typed, self._failure = typed, failure
        self._paths: list[str] = []

    def compose(self) -> ComposeResult:
        with Vertical(classes="box") as box:
            box.border_title, box.border_subtitle = "Open a trace", "↑↓ choose · tab complete · enter open · esc cancel"
            yield Input(self._typed, "Type a path, or choose below", select_on_focus=False)
            yield OptionList()
            yield Label(printable(self._failure), classes="failure", markup=False)

    def on_mount(self) -> None:
        self.query_one(OptionList).can_focus = False
        self._list(self._typed)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._list(event.value)

    def _list(self, typed: str) -> None:
        start = os.path.basename(typed)  # noqa: PTH119 (Path drops the slash at the end.)
        folder = typed.removesuffix(start)
        try:
            with os.scandir(expanded(folder or ".")) as entries:
                found = [e for e in entries if e.name.startswith(start) and (start or not e.name.startswith("."))]
        except (OSError, ValueError):
            found = []
        found.sort(key=lambda entry: (entry.name != start, not _looks_like_trace(entry.name), entry.name.lower()))
        options, self._paths = self.query_one(OptionList).clear_options(), []
        for entry in found[:_MOST_ENTRIES]:
            try:
                is_folder, detail = entry.is_dir(), size(entry.stat().st_size)
            except OSError:
                continue
            is_trace = _looks_like_trace(entry.name)
            name = entry.name + os.sep if is_folder and not is_trace else entry.name
            self._paths.append(folder + name)
            options.add_option(
                Content.assemble(
                    (f" {printable(name)}", "bold" if is_trace else ""), ("" if is_folder else f"  {detail}", "dim")
                )
            )
        if not start:
            self._paths.append(f"{folder}..{os.sep}")
            options.add_option(f" ..{os.sep}")
        options.highlighted = 0 if self._paths else None

    def action_move(self, step: int) -> None:
        options = self.query_one(OptionList)
        if step > 0:
            options.action_cursor_down()
        else:
            options.action_cursor_up()

    def _highlighted(self) -> str:
        index = self.query_one(OptionList).highlighted
        return self.query_one(Input).value if index is None else self._paths[index]

    def action_complete(self) -> None:
        field, path = self.query_one(Input), self._highlighted()
        field.value, field.cursor_position = path, len(path)

    def _choose(self) -> None:
        path = self._highlighted()
        if (
            path.endswith(os.sep)
            and path != self.query_one(Input).value
            and not (expanded(path) / "manifest.json").exists()
        ):
            self.action_complete()
        elif path:
            self.dismiss(str(expanded(path)))

    def on_input_submitted(self) -> None:
        self._choose()

    def on_option_list_option_selected(self) -> None:
        self._choose()


@dataclass(frozen=True)
class Recording:
    command: tuple[str, ...] = ()
    pid: int | None = None
    duration_s: float | None = None
    output: str = ""
    typed: tuple[str, str, str] = ("", "", "")


class RecordDialog(ModalScreen[Recording]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("down", "app.focus_next"),
        Binding("up", "app.focus_previous"),
    ]

    def __init__(self, typed: tuple[str, str, str] = ("", "", ""), failure: str = "") -> None:
        super().__init__()
        self._typed, self._failure = typed, failure

    def compose(self) -> ComposeResult:
        fields = {
            "A command to run, or the PID of a process": "empty: the whole machine",
            "For how many seconds": "empty: until it ends, or you stop it",
            "Save as": "empty: a new name in this folder",
        }
        with Vertical(classes="box") as box:
            box.border_title, box.border_subtitle = "Record", "tab next field · enter start · esc cancel"
            for (label, placeholder), typed in zip(fields.items(), self._typed, strict=True):
                yield Label(label)
                yield Input(typed, placeholder, select_on_focus=False)
            yield Label(printable(self._failure), classes="failure", markup=False)

    def on_input_submitted(self) -> None:
        subject, seconds, output = (field.value.strip() for field in self.query(Input))
        try:
            is_pid = subject.isascii() and subject.isdigit()
            command = () if is_pid else _words(subject)
            self.dismiss(
                Recording(
                    command, int(subject) if is_pid else None, _seconds(seconds), output, (subject, seconds, output)
                )
            )
        except ValueError as error:
            self.query_one(".failure", Label).update(printable(str(error)))


def _words(command: str) -> tuple[str, ...]:
    """No shell runs the command, so its operators would pass as arguments."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape = ""
    try:
        split = tuple(words)
    except ValueError as error:
        raise ValueError(f"{error} in the command.") from error
    if {"|", "&&", "||", ";", ">", ">>", "<", "&"}.intersection(command.split()).intersection(split):
        raise ValueError("No shell runs the command. For pipes and the like, use: sh -c '…'")
    return split


def _seconds(typed: str) -> float | None:
    try:
        seconds = float(typed.removesuffix("s")) if typed else None
    except ValueError:
        seconds = 0
    if seconds is not None and not 0 < seconds < 1e9:
        raise ValueError("Give the seconds as a number above zero, such as 10.")
    return seconds
