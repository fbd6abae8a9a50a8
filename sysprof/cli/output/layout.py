"""Headings, paragraphs, tables and sparklines that fit the terminal. Rich's tables take seconds for a long query."""

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sysprof.cli.output import terminal
from sysprof.cli.output.terminal import Line, showable
from sysprof.text import MISSING

BLANK: Line = []

_GAP = "  "
_BARS = "▁▂▃▄▅▆▇█"
_SHORTEST_NAME_CELLS = 14
_WIDEST_PADDING_CELLS = 48


@dataclass(frozen=True)
class Column:
    header: str
    cells: list[str]
    right: bool = False
    elastic: bool = False
    """Its cells may lose their middle in a narrow terminal."""
    keep_end: bool = True
    """If not, they lose their end instead."""
    optional: bool = False
    """It may be left out of a narrow terminal."""
    style: str = ""

    @property
    def is_empty(self) -> bool:
        return {showable(MISSING), ""}.issuperset(self.cells)


def figures(header: str, values: Iterable[Any], spell: Callable[[Any], str] = "{:,}".format, **how: Any) -> Column:
    return Column(header, [showable(MISSING if value is None else spell(value)) for value in values], right=True, **how)


def names(header: str, values: Iterable[str | None], **how: Any) -> Column:
    return Column(header, [showable(MISSING if value is None else value) for value in values], elastic=True, **how)


def sparklines(header: str, series: Iterable[Sequence[float | None]]) -> Column:
    """One scale for all rows, so that they can be compared."""
    rows = list(series)
    top = max((value or 0 for row in rows for value in row), default=0)
    return Column(header, [showable(sparkline(row, top)) for row in rows], optional=True, style="cyan")


def sparkline(values: Sequence[float | None], top: float | None = None) -> str:
    """A blank is nothing at all; the least activity gets the lowest bar."""
    top = top or max((value or 0 for value in values), default=0)
    levels = (math.ceil(min(value / top, 1) * len(_BARS)) if value and value > 0 else 0 for value in values)
    return "".join(f" {_BARS}"[level] for level in levels)


def heading(title: str, detail: str = "") -> list[Line]:
    width = terminal.columns()
    if detail and (width is None or _cells(title + _GAP + detail) <= width):
        return [BLANK, [(title, "bold"), (_GAP + detail, "")]]
    return [BLANK, [(title, "bold")], *paragraph(detail)]


def paragraph(text: str, style: str = "", prefix: str = _GAP) -> list[Line]:
    """Wrapped between words only, so that a command or a name in it can be copied."""
    text, width = showable(text), terminal.columns()
    room = max(width - len(prefix), _SHORTEST_NAME_CELLS) if width else len(text) + 1
    rows = textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)
    return [[(" " * len(prefix) if index else prefix, "bold"), (row, style)] for index, row in enumerate(rows)]


def more(count: int) -> list[Line]:
    """Under a table that was cut short."""
    return paragraph(f"and {count:,} more; --top 0 shows all", "dim") if count > 0 else []


def table(*columns: Column, indent: str = _GAP, keep_empty: bool = False) -> list[Line]:
    """Nothing if there are no rows. A column without a single value is left out, unless `keep_empty`."""
    shown = [column for column in columns if keep_empty or not column.is_empty]
    if not shown:
        return []
    room = terminal.columns()
    shown, widths = _fitted(shown, room - len(indent)) if room else (shown, [_padded_width(c) for c in shown])
    lines = []
    for index, row in enumerate(zip(*([showable(c.header), *c.cells] for c in shown), strict=True)):
        line = [(indent, "")]
        for column, width, cell in zip(shown, widths, row, strict=True):
            cell = _shortened(cell, width, column.keep_end) if room else cell
            padding = " " * (width - _cells(cell))
            line += [(padding + cell if column.right else cell + padding, column.style if index else "dim"), (_GAP, "")]
        lines.append(_trimmed(line))
    return lines


def records(*columns: Column) -> list[Line]:
    """A table with every cell whole. If the terminal is too narrow for that, each row is a block with a line a cell."""
    room = terminal.columns()
    if room is None or not columns[0].cells or sum(_width(c) + len(_GAP) for c in columns) - len(_GAP) <= room:
        return table(*columns, indent="", keep_empty=True)
    headers = [showable(column.header) for column in columns]
    width = max(map(_cells, headers))
    labels = [header + " " * (width - _cells(header)) + _GAP for header in headers]
    lines = []
    for row in zip(*(column.cells for column in columns), strict=True):
        lines += [BLANK, *([(label, "dim"), (cell, "")] for label, cell in zip(labels, row, strict=True))]
    return lines


def _trimmed(line: Line) -> Line:
    while line and not line[-1][0].strip():
        line.pop()
    return [*line[:-1], *((text.rstrip(), style) for text, style in line[-1:])]


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _width(column: Column) -> int:
    return max(map(_cells, (showable(column.header), *column.cells)))


def _padded_width(column: Column) -> int:
    return min(_width(column), _WIDEST_PADDING_CELLS) if column.elastic else _width(column)


def _fitted(columns: list[Column], room: int) -> tuple[list[Column], list[int]]:
    """Leave out optional columns, from the right, until names have a fair share. Then shorten the longest names."""
    widths = [_width(column) for column in columns]

    def capped(cap: int) -> list[int]:
        return [min(width, cap) if column.elastic else width for column, width in zip(columns, widths, strict=True)]

    def fits(cap: int) -> bool:
        return sum(capped(cap)) + len(_GAP) * (len(columns) - 1) <= room

    while not fits(_SHORTEST_NAME_CELLS * 3 // 2) and (spare := [i for i, c in enumerate(columns) if c.optional]):
        del columns[spare[-1]], widths[spare[-1]]
    return columns, capped(next((cap for cap in range(room, 0, -1) if fits(cap) and cap > 7), _SHORTEST_NAME_CELLS))


def _shortened(text: str, width: int, keep_end: bool) -> str:
    """Both ends of a name or a path tell more than its middle."""
    if _cells(text) <= width:
        return text
    head, tail = (text[: width // 2], text[-((width - 1) // 2) :]) if keep_end else (text[: width - 1], "")
    while _cells(head + tail) >= width:
        head, tail = head[:-1], tail[1:]
    return head + showable("…") + tail
