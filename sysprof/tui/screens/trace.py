"""One open trace: the seven tabs, under the selection that they share."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rich.segment import Segment

from sysprof import text
from sysprof.errors import Error
from sysprof.trace import user_choices
from sysprof.trace.trace import Trace
from sysprof.tui.cells import clipped, width_of
from sysprof.tui.contents import Contents
from sysprof.tui.history import Place
from sysprof.tui.host import Key, Question
from sysprof.tui.layout import Room
from sysprof.tui.panes.pane import Pane
from sysprof.tui.panes.strip import Strip
from sysprof.tui.queries import Source
from sysprof.tui.screens.dialogs import TRACE_HELP, code_dialog
from sysprof.tui.screens.workbench import Workbench
from sysprof.tui.selection import Filter, Selection
from sysprof.tui.tabs import cpu, disk, events, memory, overview, processes, waits
from sysprof.tui.times import parse_range, range_text
from sysprof.tui.widgets import bars
from sysprof.tui.widgets.canvas import Buttons

_ZOOM = 2
_PAN = 0.25


def ranged(selection: Selection, start_ns: int | None, end_ns: int | None) -> Selection:
    """Raises Error for a range that lies outside the trace."""
    if start_ns and start_ns >= selection.duration_ns:
        raise Error(f"The range starts after the trace, which ends at {text.duration(selection.duration_ns)}.")
    return selection.between(start_ns, end_ns)


def filtered(selection: Selection, trace: Trace, pids: Sequence[int], names: Sequence[str]) -> Selection:
    """Raises Error for a process that the trace does not have."""
    user_choices.check_pids(trace, pids)
    found = tuple(user_choices.process_names(trace, names))
    only: Filter = tuple((keyword, values) for keyword, values in (("pid", tuple(pids)), ("process", found)) if values)
    who = ", ".join([*dict.fromkeys(found), *(f"PID {pid}" for pid in pids)])
    return replace(selection, only=only, who=who) if only else selection.everyone()


class TraceScreen(Workbench):
    help_sections = TRACE_HELP

    def __init__(self, source: Source, name: str, contents: Contents, place: Place, more_keys: list[Key]) -> None:
        super().__init__(source, place)
        self._trace_name, self._contents, self._more_keys = name, contents, more_keys
        self._strip = Strip(self, contents)
        self._before_edge = place
        self.tabs = [tab.build(self, contents) for tab in (overview, cpu, waits, disk, processes, memory, events)]

    def heads(self, room: Room) -> list[Pane[Any]]:
        self._strip.tall = room.tall
        return [self._strip, *super().heads(room)]

    def header(self, width: int) -> Buttons:
        palette, selection, info = self.palette, self.place.selection, self.source.trace.info
        chosen, unchosen, dot = (
            palette.ink("accent", bold=True),
            palette.ink("muted"),
            Segment(" · ", palette.ink("faint")),
        )
        right = [
            ([Segment(range_text(selection), unchosen if selection.is_whole_time else chosen), dot], self._ask_range),
            (
                [Segment(clipped(selection.who, max(width // 4, 13)), chosen if selection.only else unchosen)],
                self._ask_processes,
            ),
        ]
        if problems := self._contents.problems:
            right.append(([dot, Segment(f"⚠ {problems}", palette.ink("amber", bold=True))], self._show_problems))
        room = width - sum(width_of(part) for part, _ in right) - 1
        left = [Segment(f" {clipped(self._trace_name, room - 3, keep_end=True)}", palette.ink("foreground", bold=True))]
        system = " ".join(part for part in (info.os.title(), (info.os_version or "").split("-")[0], info.arch) if part)
        facts = [clipped(system, 40), info.cpus and text.counted(info.cpus, "CPU"), text.duration(info.duration_ns)]
        facts = [fact for fact in facts if fact]
        while facts and width_of(left) + sum(len(str(fact)) + 3 for fact in facts) + 2 > room:
            del facts[0]
        buttons = Buttons()
        left += [segment for fact in facts for segment in (dot, Segment(str(fact), unchosen))]
        buttons.add(Segment.adjust_line_length(left, max(room, 0)))
        for part, run in right:
            buttons.add(part, run)
        return bars.filled_to(buttons, width, palette.bar)

    def _select(self, selection: Selection, gesture: str | None = None) -> None:
        self.go(self.place.selecting(selection), gesture)

    def _zoom(self, factor: float) -> None:
        self._select(self.place.selection.zoomed(factor, self.pane.zoom_anchor() if self.pane else 0.5), "zoom")

    def _pan(self, fraction: float) -> None:
        if self.place.selection.is_whole_time:
            self.say("The whole trace is selected. Zoom in with +, or drag over a chart.")
        self._select(self.place.selection.panned(fraction), "pan")

    def _hold_edge(self, edge: str) -> None:
        self.history.end_gesture()
        self._before_edge = self.place
        self._strip.hold(edge)

    def _drop_edge(self) -> None:
        self._strip.hold(None)
        self.go(self._before_edge, "edge")

    def _ask_range(self) -> None:
        def answer(typed: str) -> None:
            self._select(ranged(self.place.selection, *parse_range(typed)))

        self.ask(Question("Range", answer, hint="such as 1.5s-2s or 200ms-350ms; empty for the whole trace"))

    def _ask_processes(self) -> None:
        def answer(typed: str) -> None:
            numbers = re.fullmatch(r"[0-9]{1,18}([\s,]+[0-9]{1,18})*", typed)
            pids = [int(number) for number in re.findall("[0-9]+", typed)] if numbers else []
            names = [] if numbers else [name.strip() for name in typed.split(",") if name.strip()]
            self._select(filtered(self.place.selection, self.source.trace, pids, names))

        self.ask(Question("Processes", answer, hint="names or PIDs, with commas between; empty for all"))

    def _show_problems(self) -> None:
        self.go(self.place.showing("overview", "facts"))

    def _copy_code(self) -> None:
        if self.pane and (query := self.pane.table_query()):
            code = query.code(self.source.path)
            self.app.copy_to_clipboard(code)
            self.app.push_screen(code_dialog(code, self.palette))
        else:
            self.say("This pane has no table to copy. Tab goes to the next pane.")

    def _all_or_command(self) -> Key:
        selection, keys = self.place.selection, self._contents.command_keys
        if selection.only or not keys:
            everyone = partial(self._select, selection.everyone())
            return Key("a", everyone, "all" * bool(selection.only), 3, title="Select all processes")
        command = replace(selection, only=(("process_key", keys),), who="recorded command")
        return Key("a", partial(self._select, command), "only the command", 3, title="Select the recorded command")

    def own_commands(self) -> list[Key]:
        selection = self.place.selection
        zoomed = not selection.is_whole_time
        return [
            *super().own_commands(),
            Key("+ =", partial(self._zoom, 1 / _ZOOM), "zoom", 3, "+-", "Zoom in"),
            Key("- _", partial(self._zoom, _ZOOM), title="Zoom out"),
            Key("left h", partial(self._pan, -_PAN), "pan" * zoomed, 4, "←→"),
            Key(", <", partial(self._pan, -_PAN), title="Pan to earlier"),
            Key(". > right l", partial(self._pan, _PAN), title="Pan to later"),
            Key("[", partial(self._hold_edge, "start"), "range", 5, "[ ]", "Move the start of the range"),
            Key("]", partial(self._hold_edge, "end"), title="Move the end of the range"),
            Key("t", self._ask_range, title="Type a range"),
            Key(
                "0",
                partial(self._select, selection.whole_time()),
                "whole trace" * zoomed,
                4,
                title="Select the whole trace",
            ),
            Key("p", self._ask_processes, "process" * (not selection.only), 7, title="Choose processes"),
            self._all_or_command(),
            Key(
                "c",
                self._copy_code,
                "copy code" * bool(self.pane and self.pane.table_query()),
                7,
                title="Copy polars code for this table",
            ),
            Key("!", self._show_problems, title="Show the problems in the data"),
            *self._more_keys,
        ]

    def commands(self) -> list[Key]:
        if not self._strip.held_edge:
            return super().commands()
        # Any other key lets go of the edge first.
        others = [Key(key.keys, partial(self._let_go_and, key)) for key in super().commands()]
        return [*self._strip.edge_keys(), Key("escape", self._drop_edge, "cancel", 0, "esc"), *others]

    def _let_go_and(self, key: Key) -> None:
        self._strip.hold(None)
        key.run()
