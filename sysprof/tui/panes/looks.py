"""The glyph and the colour of each state and activity. The glyph alone tells them apart."""

from typing import NamedTuple

from rich.segment import Segment

from sysprof.analysis.timeline_cells import THROTTLED, WOKE_BRIEFLY
from sysprof.tui.cells import Line, fit
from sysprof.tui.panes.columns import Column
from sysprof.tui.panes.pane import Row
from sysprof.tui.theme import Palette


class Look(NamedTuple):
    glyph: str
    role: str


STATE_LOOKS = {
    "running": Look("▆", "green"),
    "runnable": Look("▒", "amber"),
    THROTTLED: Look("▚", "red"),
    "blocked": Look("═", "red"),
    "sleeping": Look("─", "muted"),
    WOKE_BRIEFLY: Look("┴", "muted"),
    "unknown": Look("·", "faint"),
}
ACTIVITY_LOOKS = {
    "cpu": STATE_LOOKS["running"],
    "cpu_queue": STATE_LOOKS["runnable"],
    "disk": STATE_LOOKS["blocked"],
    "paging": Look("≡", "red"),
    "lock": Look("╪", "purple"),
    "network": Look("~", "accent"),
    "sleep": STATE_LOOKS["sleeping"],
    "outside": Look("╌", "muted"),
}


def activity_look(activity: str | None) -> Look:
    return ACTIVITY_LOOKS.get(activity or "", STATE_LOOKS["unknown"])


def looked(name: str, title: str, looks: dict[str, Look], width: int, spare: int = 0) -> Column:
    """A column of states or activities, each behind its glyph."""

    def draw(row: Row, width: int, palette: Palette) -> Line:
        look = looks.get(row[name], STATE_LOOKS["unknown"])
        word = (row[name] or "unknown").replace("_", " ")
        return [Segment(f"{look.glyph} ", palette.ink(look.role)), Segment(fit(word, width - 2))]

    return Column(name, title, width, spare=spare, searched=True, draw=draw)
