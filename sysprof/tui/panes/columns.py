"""How a table's columns look, and how they share its width."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rich.segment import Segment

from sysprof import text
from sysprof.tui.cells import Line, fit, share_bar
from sysprof.tui.panes.pane import Row
from sysprof.tui.theme import Palette, style

GAP = 2
INLINED_MARK = "↳"


def _plain(value: Any) -> str:
    return text.MISSING if value is None else str(value)


@dataclass(frozen=True)
class Column:
    name: str
    title: str
    width: int
    """The least width of a column that grows, else its only one."""
    show: Callable[[Any], str] = _plain
    right: bool = False
    grow: int = 0
    """Its share of the cells that are left over. It takes no more than its text needs."""
    spare: int = 0
    """In a narrow table, columns go in the order of this, highest first. One with 0 stays, even if empty."""
    role: str = "foreground"
    keep_end: bool = False
    searched: bool = False
    draw: Callable[[Row, int, Palette], Line] | None = None
    comfort: int = 0
    """Columns with a `spare` above 1 also go to give it this width, if its text needs as much."""
    whole: bool = False
    """For a whole number that must never be cut: it gets the width of the largest."""
    extra: int = 0
    """Cells that `draw` adds to the text."""

    def cell(self, row: Row, width: int, palette: Palette) -> Line:
        if self.draw:
            return self.draw(row, width, palette)
        value = row[self.name]
        shown = fit(self.show(value), width, right=self.right, keep_end=self.keep_end)
        return [Segment(shown, palette.ink(self.role if value else "muted"))]


def words(name: str, title: str, width: int = 10, *, grow: int = 1, spare: int = 0, role: str = "foreground") -> Column:
    return Column(name, title, width, grow=grow, spare=spare, role=role, searched=True)


def path(name: str, title: str, width: int = 16, *, spare: int = 0) -> Column:
    return Column(
        name, title, width, lambda value: value or "(not recorded)", grow=3, spare=spare, keep_end=True, searched=True
    )


def identifier(name: str, title: str, *, spare: int = 0) -> Column:
    return Column(name, title, len(title) + 1, right=True, spare=spare, role="muted", searched=True, whole=True)


def figure(name: str, title: str, show: Callable[[Any], str], width: int = 8, *, spare: int = 0) -> Column:
    return Column(name, title, max(width, len(title) + 1), show, right=True, spare=spare)


def duration(name: str, title: str, *, spare: int = 0) -> Column:
    return figure(name, title, text.duration, 7, spare=spare)


def size(name: str, title: str, *, spare: int = 0) -> Column:
    return figure(name, title, text.size, 8, spare=spare)


def count(name: str, title: str, *, spare: int = 0) -> Column:
    return figure(name, title, lambda value: text.MISSING if value is None else f"{value:,.0f}", 9, spare=spare)


def moment(name: str, title: str, *, spare: int = 0) -> Column:
    return figure(name, title, lambda ns: text.MISSING if ns is None else f"{ns / 1e9:.6f}", 11, spare=spare)


def share(name: str, title: str, *, bar: int = 0, spare: int = 0) -> Column:
    """A percentage, with a bar of `bar` cells behind it."""

    def draw(row: Row, _width: int, palette: Palette) -> Line:
        percent = Segment(fit(text.percent(row[name]), 6, right=True))
        return [percent, Segment(" " + share_bar(row[name], bar), palette.ink("accent"))]

    if bar:
        return Column(name, title.rjust(6), 7 + bar, text.percent, spare=spare, draw=draw)
    return figure(name, title, text.percent, 6, spare=spare)


def function(title: str = "Function", *, name: str = "function") -> Column:
    """A function's name, with the kernel's in blue and inlined ones marked."""

    def draw(row: Row, width: int, palette: Palette) -> Line:
        if row.get("inlined"):
            return [Segment(fit(f"{INLINED_MARK} {row[name]}", width), palette.ink("green", italic=True))]
        return [Segment(fit(_plain(row[name]), width), palette.ink("accent" if row.get("kernel") else "foreground"))]

    return Column(name, title, 14, grow=4, searched=True, draw=draw, comfort=32, extra=2)


def module(*, spare: int = 2) -> Column:
    return words("module", "Module", 10, spare=spare, role="muted")


def process(title: str = "Process", *, name: str = "process") -> Column:
    """A name behind a dot in the colour that its process has in every chart."""

    def draw(row: Row, width: int, palette: Palette) -> Line:
        dot = Segment("● ", style(palette.process_color(row["process_key"] or 0)))
        shown = row[name] or row["process"] or ("unknown" if row["pid"] is None else "unnamed")
        if row.get("role") == "recorder":
            return [dot, Segment(fit(f"{shown} (recorder)", width - 2), palette.ink("muted"))]
        return [dot, Segment(fit(shown, width - 2))]

    return Column(name, title, 12, grow=4, searched=True, draw=draw, extra=13)


def latencies(total: str = "Total") -> list[Column]:
    return [
        duration("total_ns", total),
        duration("p50_ns", "Median", spare=3),
        duration("p90_ns", "p90", spare=6),
        duration("p99_ns", "p99", spare=1),
        duration("max_ns", "Max", spare=2),
    ]


def laid_out(columns: Sequence[Column], width: int, needs: Mapping[str, int]) -> list[tuple[Column, int]]:
    """The columns that fit, each with its width. `needs` has the length of each column's text: 0 if all null."""
    kept = [column for column in columns if not column.spare or needs.get(column.name) != 0]
    kept = [replace(c, width=max(c.width, needs.get(c.name, 0))) if c.whole else c for c in kept]

    def cells_left(comfortably: bool) -> int:
        wanted = (max(c.width, min(c.comfort, needs.get(c.name, 0) + c.extra) * comfortably) for c in kept)
        return width + GAP - sum(cells + GAP for cells in wanted)

    while (dropped := max(reversed(kept), key=lambda column: column.spare)).spare and cells_left(dropped.spare > 1) < 0:
        kept.remove(dropped)
    left, widths = cells_left(False), [column.width for column in kept]
    most = [needs.get(column.name, width) + column.extra for column in kept]
    while left > 0 and (growing := [i for i, column in enumerate(kept) if column.grow and widths[i] < most[i]]):
        for index in growing:
            extra = min(kept[index].grow, most[index] - widths[index], left)
            widths[index] += extra
            left -= extra
    return list(zip(kept, widths, strict=True))
