"""How a table's columns look, and how they share its width."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rich.cells import cell_len
from rich.segment import Segment

from sysprof import text
from sysprof.tui.cells import Line, fit, fit_function, share_bar
from sysprof.tui.panes.pane import Row
from sysprof.tui.theme import Palette, style

GAP = 2
_LARGEST_PLAIN_CODE = 0xFFFF
INLINED_MARK = "↳"
_UNNAMED_NOTE = " + unnamed"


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


def decimal_text(value: float | None) -> str:
    if value is None:
        return text.MISSING
    if value >= 100:
        return f"{value:,.0f}"
    return f"{value:.3g}" if value >= 0.1 else f"{value:.2f}"


def code_text(code: int | None) -> str:
    """An exit code or a status. Those of Windows are known in hexadecimal."""
    if code is None:
        return text.MISSING
    return str(code) if abs(code) <= _LARGEST_PLAIN_CODE else f"0x{code & 0xFFFFFFFF:08X}"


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


def frame_kind(row: Row) -> str:
    """What sort of code a row's function is, for its colour."""
    if row.get("inlined"):
        return "inlined"
    if row.get("kernel"):
        return "kernel"
    if row.get("is_python"):
        return "Python"
    return "user" if row.get("module", True) else "unnamed"


def function_cell(row: Row, name: str, width: int, palette: Palette) -> Line:
    """A function's name, with the kernel's in blue, Python's in purple, and inlined ones marked."""
    kind = frame_kind(row)
    if kind == "inlined":
        return [Segment(f"{INLINED_MARK} {fit_function(row[name], width - 2)}", palette.ink("green", italic=True))]
    role = {"kernel": "accent", "Python": "purple"}.get(kind, "foreground")
    if row.get("unnamed_share") and width >= len(_UNNAMED_NOTE) + min(len(row[name]), 12):
        function = fit_function(row[name], width - len(_UNNAMED_NOTE)).rstrip()
        note = fit(_UNNAMED_NOTE, width - cell_len(function))
        return [Segment(function, palette.ink(role)), Segment(note, palette.ink("muted", italic=True))]
    return [Segment(fit_function(_plain(row[name]), width), palette.ink(role))]


def function(title: str = "Function", *, name: str = "function", spare: int = 0) -> Column:
    def draw(row: Row, width: int, palette: Palette) -> Line:
        return function_cell(row, name, width, palette)

    return Column(
        name,
        title,
        14,
        grow=4,
        spare=spare,
        searched=True,
        draw=draw,
        comfort=0 if spare else 32,
        extra=len(_UNNAMED_NOTE),
    )


def module(*, spare: int = 2) -> Column:
    return words("module", "Module", 10, spare=spare, role="muted")


def process(title: str = "Process", *, name: str = "process") -> Column:
    """A name behind a dot in the colour that its process has in every chart."""

    def draw(row: Row, width: int, palette: Palette) -> Line:
        dot = Segment("● ", style(palette.process_color(row["process_key"])))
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


def _comfortable_width(column: Column, needs: Mapping[str, int]) -> int:
    return max(column.width, min(column.comfort, needs.get(column.name, 0) + column.extra))


def laid_out(columns: Sequence[Column], width: int, needs: Mapping[str, int]) -> list[tuple[Column, int]]:
    """The columns that fit, each with its width. `needs` has the length of each column's text: 0 if all null."""
    kept = [column for column in columns if not column.spare or needs.get(column.name) != 0]
    kept = [replace(c, width=max(c.width, needs.get(c.name, 0))) if c.whole else c for c in kept]

    def cells_left(comfortably: bool) -> int:
        wanted = [_comfortable_width(column, needs) if comfortably else column.width for column in kept]
        return width + GAP - sum(cells + GAP for cells in wanted)

    while True:
        most_spare = max(reversed(kept), key=lambda column: column.spare)
        if not most_spare.spare or cells_left(comfortably=most_spare.spare > 1) >= 0:
            break
        kept.remove(most_spare)
    left, widths = cells_left(comfortably=False), [column.width for column in kept]
    most = [needs.get(column.name, width) + column.extra for column in kept]
    while left > 0 and (growing := [i for i, column in enumerate(kept) if column.grow and widths[i] < most[i]]):
        for index in growing:
            extra = min(kept[index].grow, most[index] - widths[index], left)
            widths[index] += extra
            left -= extra
    return list(zip(kept, widths, strict=True))
