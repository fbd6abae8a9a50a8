"""Explain's account: what the subject is, and one bar of where its time went."""

from typing import NamedTuple

from rich.segment import Segment

from sysprof import text
from sysprof.analysis.diagnosis.explain import ACTIVITY_WORDS, diagnose
from sysprof.tui.cells import Line, clipped, width_of, wrapped
from sysprof.tui.host import Host
from sysprof.tui.jobs import Request
from sysprof.tui.panes.looks import activity_look
from sysprof.tui.panes.pane import Pane, Row
from sysprof.tui.queries import Source
from sysprof.tui.selection import Selection

_LEAST_SHARE = 0.005
_LEAST_BAR_CELLS = 12


class Summary(NamedTuple):
    headline: str
    activities: list[Row]
    steps: int
    """Those that name a process."""
    stalls: int


def _fetch(source: Source, selection: Selection) -> Summary:
    diagnosis = diagnose(selection.narrow(source.trace))
    activities = [part for part in diagnosis.activities.to_dicts() if (part["share"] or 0) >= _LEAST_SHARE]
    return Summary(diagnosis.headline, activities, diagnosis.steps["pid"].count(), diagnosis.stalls.height)


class Account(Pane[Summary]):
    def __init__(self, host: Host) -> None:
        super().__init__(host, "account", "Where the time went")
        self.goes_last = True

    @property
    def takes_focus(self) -> bool:
        return False

    def request(self) -> Request:
        return Request(_fetch, (self.selection,))

    def wanted_height(self, width: int) -> int:
        return len(self._lines_for(self.data, width)) if self.data else 2

    def paint(self, data: Summary) -> list[Line]:
        return self._lines_for(data, self.width)

    def _lines_for(self, data: Summary, width: int) -> list[Line]:
        lines = [[Segment(f"  {line}")] for line in wrapped(data.headline, width - 4)]
        if not data.activities:
            return lines
        # The bar has one row. It gives way to the words, and they are short where they must be.
        room = width - 4 - _LEAST_BAR_CELLS
        words = self._words(data.activities, in_full=True)
        if width_of(words) > room:
            words = self._words(data.activities, in_full=False)
        words = Segment.adjust_line_length(words, max(min(width_of(words), room), 0))
        return [*lines, [Segment("  "), *self._bar(data.activities, width - 4 - width_of(words)), *words]]

    def _words(self, activities: list[Row], *, in_full: bool) -> Line:
        line = []
        for part in activities:
            look = activity_look(part["activity"])
            if in_full:
                said = f"{part['share']:.0%} {ACTIVITY_WORDS[part['activity']]} ({text.duration(part['duration_ns'])})"
            else:
                said = f"{part['share']:.0%} {part['activity'].replace('_', ' ')}"
            line += [Segment(f"  {look.glyph} ", self.palette.ink(look.role)), Segment(clipped(said, 80))]
        return line

    def _bar(self, activities: list[Row], cells: int) -> Line:
        line: Line = []
        share_so_far = 0.0
        for part in activities:
            share_so_far += part["share"]
            look = activity_look(part["activity"])
            line.append(
                Segment(look.glyph * (round(share_so_far * cells) - width_of(line)), self.palette.ink(look.role))
            )
        return Segment.adjust_line_length(line, max(cells, 0))
