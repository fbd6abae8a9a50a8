"""A screen of tabs under one selection, with the keys that change it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from rich.segment import Segment

from sysprof import text
from sysprof.tui.cells import clipped, width_of
from sysprof.tui.host import Key, Option, Question
from sysprof.tui.layout import Room
from sysprof.tui.panes.notices import Note
from sysprof.tui.panes.pane import Pane
from sysprof.tui.panes.strip import Strip, Track
from sysprof.tui.place import TIME_ZONE, Place
from sysprof.tui.process_list import ProcessList
from sysprof.tui.queries import Source
from sysprof.tui.screens.workbench import Workbench
from sysprof.tui.selection import COMMAND, EVERYONE, Selection, Who
from sysprof.tui.theme import Palette
from sysprof.tui.times import parse_range, range_text
from sysprof.tui.widgets import bars
from sysprof.tui.widgets.canvas import Button, Buttons

_ZOOM = 2
_PAN = 0.25
_MOST_OPTIONS = 500
_NO_TIMES = "The samples have no times, so there is no timeline and no range to select."


class SelectingScreen(Workbench):
    def __init__(
        self, source: Source, place: Place, processes: ProcessList, tracks: list[Track], has_times: bool
    ) -> None:
        super().__init__(source, place)
        self.offer(processes)
        self.strip = Strip(self, tracks)
        self._has_times, self._no_times = has_times, Note(self, "no_times", "", _NO_TIMES)
        self._before_edge = place

    def offer(self, processes: ProcessList) -> None:
        """The processes that `p` lists, and whose order gives their colours."""
        self._processes = processes
        self._ranked: Callable[[Palette], Palette] = cache(lambda palette: palette.ranking(processes.ranks))

    @property
    def palette(self) -> Palette:
        return self._ranked(super().palette)

    def heads(self, room: Room) -> list[Pane[Any]]:
        self.strip.tall = room.tall
        return [self.strip if self._has_times else self._no_times, *super().heads(room)]

    def header_left(self, width: int) -> list[Segment]:
        """What is open."""
        raise NotImplementedError

    def header_right(self, width: int) -> list[Button]:
        palette, selection = self.palette, self.place.selection
        chosen, unchosen = palette.ink("accent", bold=True), palette.ink("muted")
        when = Segment(range_text(selection), chosen if selection.is_narrowed_in_time else unchosen)
        who = Segment(clipped(selection.who.label, max(width // 4, 13)), chosen if selection.who.only else unchosen)
        ranges = [Button([when, bars.dot(palette)], self._ask_range)] if self._has_times else []
        return [*ranges, Button([who], self._ask_processes)]

    def header(self, width: int) -> Buttons:
        right, buttons = self.header_right(width), Buttons()
        room = max(width - sum(width_of(button.part) for button in right) - 1, 0)
        buttons.add(Segment.adjust_line_length(self.header_left(room), room))
        for button in right:
            buttons.add(*button)
        return bars.filled_to(buttons, width, self.palette.bar)

    def _select(self, selection: Selection, gesture: str | None = None) -> None:
        self.go(self.place.selecting(selection), gesture)

    def _choose(self, who: Who) -> None:
        self._select(self.place.selection.of(who))

    def _zoom(self, factor: float) -> None:
        self._select(self.place.selection.zoomed(factor, self.pane.zoom_anchor() if self.pane else 0.5), "zoom")

    def _pan(self, fraction: float) -> None:
        if self.place.selection.is_whole_time:
            self.say("The whole trace is selected. Zoom in with +, or drag over a chart.")
        self._select(self.place.selection.panned(fraction), "pan")

    def _hold_edge(self, edge: str) -> None:
        self.history.end_gesture()
        self._before_edge = self.place
        self.strip.hold(edge)

    def _drop_edge(self) -> None:
        self.strip.hold(None)
        self.go(self._before_edge, "edge")

    def _ask_range(self) -> None:
        def answer(typed: str) -> None:
            selection = self.place.selection
            # In a comparison the range may reach to the end of the longer trace.
            info = replace(self.source.trace.info, duration_ns=selection.duration_ns)
            self._select(selection.between(*parse_range(typed, info, self.place.choice(TIME_ZONE))))

        self.ask(Question("Range", answer, hint="such as 1.5s-2s or 14:03:07-14:03:08; empty for the whole trace"))

    def _ask_processes(self) -> None:
        def options(typed: str) -> list[Option]:
            return [
                Option(who.label, "" if cpu_ns is None else text.duration(cpu_ns), detail, partial(self._choose, who))
                for who, cpu_ns, detail, _ in self._processes.matching(typed)[:_MOST_OPTIONS]
            ]

        def answer(typed: str) -> None:
            self._choose(self._processes.typed(typed))

        hint = "type to filter the list, or give several with commas between"
        self.ask(Question("Processes", answer, hint=hint, options=options, heading="Processes, by CPU time"))

    def _all_or_command(self) -> Key:
        if self.place.selection.who.only or not self._processes.has_command:
            key = Key("a", partial(self._choose, EVERYONE), "all processes", 3, title="Select all processes")
            return key.listed_if(self.place.selection.who.only)
        return Key("a", partial(self._choose, COMMAND), "only the command", 3, title="Select the recorded command")

    def _range_keys(self) -> list[Key]:
        selection = self.place.selection
        is_zoomed, select_whole = selection.is_narrowed_in_time, partial(self._select, selection.whole_time())
        return [
            Key("+ =", partial(self._zoom, 1 / _ZOOM), "zoom", 3, "+-", "Zoom in"),
            Key("- _", partial(self._zoom, _ZOOM), title="Zoom out"),
            Key("left h", partial(self._pan, -_PAN), "pan", 4, "←→").listed_if(is_zoomed),
            Key(", <", partial(self._pan, -_PAN), title="Pan to earlier"),
            Key(". > right l", partial(self._pan, _PAN), title="Pan to later"),
            Key("[", partial(self._hold_edge, "start"), "range", 5, "[ ]", "Move the start of the range"),
            Key("]", partial(self._hold_edge, "end"), title="Move the end of the range"),
            Key("t", self._ask_range, title="Type a range"),
            Key("0", select_whole, "whole trace", 4, title="Select the whole trace").listed_if(is_zoomed),
        ]

    def own_commands(self) -> list[Key]:
        choose = Key("p", self._ask_processes, "process", 5, title="Choose processes")
        return [
            *super().own_commands(),
            *(self._range_keys() if self._has_times else []),
            choose,
            self._all_or_command(),
        ]

    def commands(self) -> list[Key]:
        if not self.strip.held_edge:
            return super().commands()
        # Any other key lets go of the edge first.
        others = [Key(key.keys, partial(self._let_go_and, key)) for key in super().commands()]
        return [*self.strip.edge_keys(), Key("escape", self._drop_edge, "cancel", 0, "esc"), *others]

    def _let_go_and(self, key: Key) -> None:
        self.strip.hold(None)
        key.run()
