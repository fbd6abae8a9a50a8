"""Text fitted to terminal cells. Lines are made of Segments and never parsed, so a name cannot carry markup."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import TypeAlias

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style

from sysprof.short_names import shortened
from sysprof.text import printable
from sysprof.tui.theme import Palette, style

Line: TypeAlias = list[Segment]
Cell: TypeAlias = tuple[str, Style | None]

_EIGHTHS_WIDE = " ▏▎▍▌▋▊▉"
_EIGHTHS_HIGH = " ▁▂▃▄▅▆▇█"
_MOST_CHARACTERS_PER_CELL = 4
_MOST_WRAPPED_CHARACTERS = 20_000


def clipped(text: str, width: int, *, keep_end: bool = False) -> str:
    """Safe text of at most `width` cells. `keep_end` is for paths, whose end says the most."""
    if width <= 0:
        return ""
    # A name can be megabytes long, so cut before looking at each character.
    most = width * _MOST_CHARACTERS_PER_CELL + 1
    text = printable(text[-most:] if keep_end else text[:most])
    if cell_len(text) <= width:
        return text
    if keep_end:
        return "…" + set_cell_size(text[::-1], width - 1)[::-1]
    return set_cell_size(text, width - 1) + "…"


def fit(text: str, width: int, *, right: bool = False, keep_end: bool = False) -> str:
    """Safe text of exactly `width` cells."""
    text = clipped(text, width, keep_end=keep_end)
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding


def fit_function(name: str, width: int) -> str:
    """As `fit`, but a long name loses its arguments and namespaces before its own last part."""
    short = shortened(name, width)
    return fit(short if len(short) <= width else short.removeprefix("…"), width, keep_end="+0x" in name)


def swatch(color: str, label: str, palette: Palette) -> Line:
    """An item of a legend."""
    return [Segment("■ ", style(color)), Segment(label, palette.ink("muted"))]


def wrapped(text: str, width: int) -> list[str]:
    width = max(width, 2)
    lines = textwrap.wrap(clipped(text, _MOST_WRAPPED_CHARACTERS), width, break_on_hyphens=False)
    return [part for line in lines for part in chop_cells(line, width)] or [""]


def width_of(line: Iterable[Segment]) -> int:
    return sum(segment.cell_length for segment in line)


def spread(left: Line, right: Line, width: int) -> Line:
    """One line with `right` at its right edge. `left` gives way where both do not fit."""
    return [*Segment.adjust_line_length(left, max(width - width_of(right), 0)), *right]


def restyled(line: Line, base: Style | None = None, over: Style | None = None) -> Line:
    return list(Segment.apply_style(line, base, over))


def joined(cells: Iterable[Cell]) -> Line:
    """Neighbouring cells of one style as one Segment."""
    return [Segment("".join(glyph for glyph, _ in run), ink) for ink, run in groupby(cells, itemgetter(1))]


def share_bar(share: float | None, width: int) -> str:
    full, rest = divmod(round(min(max(share or 0, 0), 1) * width * 8), 8)
    return ("█" * full + _EIGHTHS_WIDE[rest]).ljust(width)[:width]


def bars(values: Sequence[float | None], peak: float, rows: int = 1) -> list[str]:
    """A bar chart, top row first. Whatever is above zero shows."""
    eighths = [max(round(min(value / peak, 1) * rows * 8), 1) if value and peak else 0 for value in values]
    return ["".join(_EIGHTHS_HIGH[min(max(n - row * 8, 0), 8)] for n in eighths) for row in reversed(range(rows))]


def spark_line(values: Sequence[float | None], peak: float) -> str:
    """One row of bars that stay clear of the row above."""
    return bars(values, peak)[0].replace("█", "▇")


def overlaid(line: Line, start: int, end: int, ink: Style, text: str | None = None) -> Line:
    """The line with the cells from `start` up to `end` restyled, or replaced by `text`."""
    line = Segment.adjust_line_length(line, max(width_of(line), end) + 1)
    before, inside, after = Segment.divide(line, [start, end, width_of(line)])
    return [*before, *([Segment(text, ink)] if text else restyled(inside, over=ink)), *after]


def scroll_mark(row: int, rows: int, top: int, total: int) -> str:
    """The cell of a scroll bar in one of `rows` rows, which show the items from `top` on."""
    if total <= rows:
        return " "
    length = max(rows * rows // total, 1)
    first = round(top / (total - rows) * (rows - length))
    return "┃" if first <= row < first + length else "│"
