"""What a section of the report is, and the pieces that several of them draw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from sysprof import text
from sysprof.cli.output import layout, terminal
from sysprof.cli.output.terminal import Line
from sysprof.cli.trace_arguments import Selection
from sysprof.trace.trace import Trace

Tables: TypeAlias = dict[str, pl.DataFrame]

_USUAL_BUCKETS = 50


@dataclass(frozen=True)
class Request:
    selection: Selection
    asked: bool
    """Whether the user named the sections."""
    totals: bool
    inlined: bool
    top: int | None
    as_json: bool
    everything: bool

    @property
    def trace(self) -> Trace:
        return self.selection.trace

    @property
    def buckets(self) -> int:
        """For a sparkline on a line of its own. JSON does not depend on the terminal."""
        width = None if self.as_json else terminal.columns()
        return min(max(width - 30, 10), 100) if width else _USUAL_BUCKETS

    def first(self, rows: pl.DataFrame, usual: int) -> pl.DataFrame:
        """As many rows as --top asks for. Without it JSON has all, and text the usual few."""
        most = (0 if self.as_json else usual) if self.top is None else self.top
        return rows.head(most) if most else rows


@dataclass(frozen=True)
class Section:
    measure: Callable[[Request], Any]
    """Gives the section's JSON: a table, or an object with several."""
    lines: Callable[[Request, Any], list[Line]]
    """Draws that, or gives nothing if the trace has no such data."""


def timeline(request: Request, values: pl.Series, spell: Callable[[Any], str]) -> list[Line]:
    """A sparkline over the range, with its peak."""
    if not (peak := values.max()):
        return []
    start, end = (text.duration(time_ns) for time_ns in request.selection.range_ns)
    axis = start + end.rjust(max(len(values) - len(start), len(end) + 1))
    bars = [("  " + layout.sparkline(values.to_list()), "cyan"), (f"  peak {spell(peak)}", "")]
    return [bars, [("  " + axis, "dim")]]


def who(header: str, rows: pl.DataFrame, name: str = "process", number: str = "pid") -> layout.Column:
    pairs = rows.select(name, number).iter_rows()
    return layout.names(header, (None if pair == (None, None) else text.who(*pair) for pair in pairs))


def times(rows: pl.DataFrame, optional: bool = False, **columns: str) -> list[layout.Column]:
    """Durations, each under its keyword."""
    return [layout.figures(header, rows[name], text.duration, optional=optional) for header, name in columns.items()]


def sizes(rows: pl.DataFrame, optional: bool = False, **columns: str) -> list[layout.Column]:
    """Bytes, each under its keyword. Zeros are left blank, so that the rest stands out."""
    return [
        layout.figures(header, rows[name].replace(0, None), text.size, optional=optional)
        for header, name in columns.items()
    ]


def spaced(lines: list[Line]) -> list[Line]:
    return [layout.BLANK, *lines] if lines else []
