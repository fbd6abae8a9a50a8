"""A screen of tabs: it holds the place and its history, lays out the current view, and routes the keys."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

from rich.segment import Segment
from textual import events
from textual.app import ComposeResult
from textual.screen import Screen

from sysprof.errors import Error
from sysprof.tui.cells import Line, clipped, fit, restyled, wrapped
from sysprof.tui.history import History
from sysprof.tui.host import Key, Option, Question
from sysprof.tui.layout import Room, Tab, View
from sysprof.tui.panes.notices import ButtonRow
from sysprof.tui.panes.pane import Pane
from sysprof.tui.place import Place, ViewId
from sysprof.tui.queries import Source
from sysprof.tui.screens.dialogs import Help, code_dialog, help_dialog
from sysprof.tui.table_export import export_question
from sysprof.tui.theme import Palette
from sysprof.tui.widgets import bars
from sysprof.tui.widgets.board import Board, Slot
from sysprof.tui.widgets.canvas import Button, Buttons, LineBar, palette_of, switch_theme
from sysprof.tui.widgets.prompt import Prompt

_PAGE_OF_OPTIONS = 10


class Workbench(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = ""
    help_sections: ClassVar[Help]
    patience_s = 0.3

    def __init__(self, source: Source, place: Place) -> None:
        super().__init__()
        self.source = source
        self.history = History(place)
        self.tabs: Sequence[Tab] = ()
        self.board = Board(self)
        self.prompt: Prompt | None = None
        self._before_prompt = place
        self._said: Line | None = None
        self._focus: dict[ViewId, Pane[Any]] = {}
        self._view_row = ButtonRow(self, self._view_bar)
        self._top_bars = LineBar(self.header), LineBar(self._tab_bar)
        self._bottom_bars = LineBar(self._status), LineBar(self._footer)
        self._laying_out = False

    def compose(self) -> ComposeResult:
        yield from (*self._top_bars, self.board, *self._bottom_bars)

    def header(self, width: int) -> Buttons:
        raise NotImplementedError

    def heads(self, room: Room) -> list[Pane[Any]]:
        """The panes above every view."""
        return [self._view_row] if len(self.tab.views) > 1 else []

    @property
    def place(self) -> Place:
        return self.history.place

    @property
    def palette(self) -> Palette:
        return palette_of(self.app)

    @property
    def tab(self) -> Tab:
        return next(tab for tab in self.tabs if tab.id == self.place.tab)

    @property
    def view(self) -> View:
        return self.tab.view_at(self.place)

    @property
    def panes(self) -> list[Pane[Any]]:
        return [slot.pane for slot in self.board.slots]

    @property
    def pane(self) -> Pane[Any] | None:
        """The one that has the keyboard."""
        return next((pane for pane in self.panes if pane.focused), None)

    def go(self, place: Place, gesture: str | None = None, *, leaving: Place | None = None) -> None:
        if leaving and place != self.place:
            self.history.place = leaving
        self.history.go(place, gesture)
        self.lay_out()

    def back(self) -> None:
        self.history.back()
        self.lay_out()

    def ask(self, question: Question) -> None:
        self.prompt, self._before_prompt = Prompt(question), self.place
        self.history.end_gesture()
        self.say("")

    def say(self, text: str, *, failed: bool = False) -> None:
        """What does not fit the status line, or finds a prompt there, covers the rows above it."""
        width, ink = self.app.size.width, self.palette.ink("red" if failed else "amber")
        parts = wrapped(text, width - 2)[: max(self.board.size.height, 1)] if text else []
        lines = [restyled([Segment(f" {fit(part, width - 1)}", ink)], self.palette.status) for part in parts]
        self._said = lines.pop() if lines and not self.prompt else None
        height = self.board.size.height - len(lines)
        options = self.prompt.option_lines(self.palette, width, height, self._choose_option) if self.prompt else []
        self.board.cover([*options, *(Buttons(Button(line)) for line in lines)])
        for bar in self._bottom_bars:
            bar.redraw()

    def soon(self, callback: Callable[[], object], delay_s: float = 0) -> None:
        if delay_s:
            self.set_timer(delay_s, callback)
        else:
            self.call_later(callback)

    def focus_on(self, pane: Pane[Any]) -> None:
        if pane.takes_focus and not pane.focused:
            self._focus[self.view.id] = pane
            self.lay_out()

    def repaint(self, pane: object) -> None:
        if self._laying_out:
            return
        slots = self._slots()
        if slots != self.board.slots or self._focused_among(slots) is not self.pane:
            self.lay_out()
        self.board.let_the_last_go()
        self.board.redraw()
        if pane is self.pane:
            for bar in self._bottom_bars:
                bar.redraw()

    def _slots(self) -> list[Slot]:
        size = self.app.size
        room, height = Room.of(*size), size.height - len(self._top_bars) - len(self._bottom_bars)
        return self.board.slots_for(self.heads(room), self.view.layout(room), size.width, height)

    def _focused_among(self, slots: list[Slot]) -> Pane[Any]:
        panes = [slot.pane for slot in slots if slot.pane.takes_focus]
        wanted = self._focus.get(self.view.id), self.view.focus
        return next((pane for pane in wanted if pane and pane in panes), panes[0])

    def lay_out(self) -> None:
        if self._laying_out:  # A key that was held back has just acted.
            self.soon(self.lay_out)
            return
        slots = self._slots()
        focused = self._focused_among(slots)
        for slot in slots:
            slot.pane.focused = slot.pane is focused
        self._laying_out = True
        try:
            self.board.show(slots)
        finally:
            self._laying_out = False
        for bar in (*self._top_bars, *self._bottom_bars):
            bar.redraw()

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _theme: self.lay_out())
        self.lay_out()

    def on_resize(self) -> None:
        if self._slots() != self.board.slots:
            self.lay_out()

    def show_tab(self, tab: Tab, view: View | None = None) -> None:
        self.go(self.place.showing(view.id if view else tab.id), "browse")

    def _next_view(self, step: int) -> None:
        views = self.tab.views
        self.show_tab(self.tab, views[(views.index(self.view) + step) % len(views)])

    def _next_pane(self, step: int) -> None:
        panes = [pane for pane in self.panes if pane.takes_focus]
        if self.pane:
            self.focus_on(panes[(panes.index(self.pane) + step) % len(panes)])

    def _export(self) -> None:
        if self.pane and (query := self.pane.table_query()):
            self.ask(export_question(self, query, self.pane.id))
        else:
            self.say("This pane has no table to export. Tab goes to the next pane.")

    def copy_code(self) -> None:
        if self.pane and (query := self.pane.table_query()):
            code = self.source.code(query)
            self.app.copy_to_clipboard(code)
            self.app.push_screen(code_dialog(code, self.palette))
        else:
            self.say("This pane has no table to copy. Tab goes to the next pane.")

    def own_commands(self) -> list[Key]:
        """Those that are the same in every pane."""
        several_panes = sum(pane.takes_focus for pane in self.panes) > 1
        has_table = self.pane and self.pane.table_query()
        is_cut = len(self._pane_status) > self.app.size.width - 2
        return [
            Key("escape backspace", self.back, "back", 0, "esc").listed_if(self.history.can_go_back),
            Key("v", partial(self._next_view, 1), "view", 3).listed_if(len(self.tab.views) > 1),
            Key("V", partial(self._next_view, -1)),
            Key("tab", partial(self._next_pane, 1), "pane", 4).listed_if(several_panes),
            Key("shift+tab", partial(self._next_pane, -1)),
            *(Key(str(number), partial(self.show_tab, tab)) for number, tab in enumerate(self.tabs, 1)),
            Key("m", self._say_in_full, "more", 1, title="Show the status line in full").listed_if(is_cut),
            Key("e", self._export, "export", 6, title="Export this table").listed_if(has_table),
            Key("c", self.copy_code, "copy code", 7, title="Copy polars code for this table").listed_if(has_table),
        ]

    def commands(self) -> list[Key]:
        """A pane's own come first, and hide the screen's."""
        keys = self.pane.commands() if self.pane else []
        taken = {name for key in keys for name in key.keys.split()}
        for key in self.own_commands():
            keys.append(key.listed_if(key.keys.split()[0] not in taken))
        return [
            *keys,
            Key("d", partial(switch_theme, self.app), title="Switch between light and dark"),
            Key("ctrl+p", self.app.action_command_palette, "commands", 8, "^p"),
            Key(
                "? f1",
                lambda: self.app.push_screen(help_dialog(self.help_sections, self.palette)),
                "help",
                0,
                title="Help",
            ),
            Key("q", self.app.exit, "quit", 0, title="Quit"),
            Key("ctrl+c", partial(self.say, "Press q to quit.")),
        ]

    def press(self, key: Key) -> None:
        self.say("")
        key.run()

    def on_key(self, event: events.Key) -> None:
        event.stop()
        names = {event.key, event.character if event.is_printable else None}
        keys = self._prompt_keys() if self.prompt else self.commands()
        if key := next((key for key in keys if names.intersection(key.keys.split())), None):
            self.press(key)
        elif self.prompt:
            self.prompt.edit(event.key, event.character)
            self._typed(self.prompt)

    def on_paste(self, event: events.Paste) -> None:
        if self.prompt:
            self.prompt.insert(event.text)
            self._typed(self.prompt)

    def _typed(self, prompt: Prompt) -> None:
        self.say("")
        if prompt.question.live:
            prompt.question.answer(prompt.text)

    def _prompt_keys(self) -> list[Key]:
        keys = [
            Key("enter", self._accept, "done", 0),
            Key("escape", self._cancel, "cancel", 0, "esc"),
            Key("ctrl+c", self._cancel_and_advise),
        ]
        if self.prompt and self.prompt.question.options:
            keys.append(Key("up", partial(self._move_in_options, -1), "choose", 1, "↑↓"))
            steps = {"down": 1, "pageup": -_PAGE_OF_OPTIONS, "pagedown": _PAGE_OF_OPTIONS}
            keys += [Key(name, partial(self._move_in_options, rows)) for name, rows in steps.items()]
        return keys

    def _move_in_options(self, rows: int) -> None:
        if self.prompt:
            self.prompt.move(rows)
            self.say("")

    def _choose_option(self, option: Option) -> None:
        self.prompt = None
        self.say("")
        option.choose()

    def _cancel_and_advise(self) -> None:
        self._cancel()
        self.say("Cancelled. Press q to quit.")

    def _accept(self) -> None:
        if self.prompt and (option := self.prompt.option):
            self._choose_option(option)
        elif prompt := self.prompt:
            self.prompt = None
            self.say("")
            try:
                prompt.question.answer(prompt.text if prompt.question.live else prompt.text.strip())
            except Error as error:
                self.prompt = prompt
                self.say(str(error), failed=True)
            self.history.end_gesture()

    def _cancel(self) -> None:
        if self.prompt and self.prompt.question.live:
            self.go(self._before_prompt, "typing")
        self.prompt = None
        self.say("")

    def _tab_bar(self, width: int) -> Buttons:
        return bars.tab_bar(self.tabs, self.tab, self.show_tab, self.palette, width)

    def _view_bar(self, width: int) -> Buttons:
        return bars.view_bar(self.tab.views, self.view, partial(self.show_tab, self.tab), self.palette, width)

    def _status(self, width: int) -> Buttons:
        buttons = Buttons()
        if self.prompt:
            buttons.add(self.prompt.line(self.palette, width))
        else:
            buttons.add(self._said or [Segment(f" {clipped(self._pane_status, width - 2)}")], self._say_in_full)
        return bars.filled_to(buttons, width, self.palette.status)

    @property
    def _pane_status(self) -> str:
        return self.pane.status() if self.pane else ""

    def _say_in_full(self) -> None:
        self.say(self._pane_status)

    def _footer(self, width: int) -> Buttons:
        return bars.footer(self._prompt_keys() if self.prompt else self.commands(), self.press, self.palette, width)
