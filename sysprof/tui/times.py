"""Moments and ranges as text, with as many digits as the zoom needs."""

import math
import re

from sysprof.errors import Error
from sysprof.text import MISSING, duration, size
from sysprof.times import UNITS_NS
from sysprof.trace.info import TraceInfo
from sysprof.trace.moments import moment_ns
from sysprof.tui.cells import clipped
from sysprof.tui.selection import Selection

_MOMENT = r"(?:(\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?|\d{1,19}(?:\.\d+)?|\.\d+)\s*((?!to)[^\W\d]+)?)?"
_RANGE = re.compile(rf"{_MOMENT}\s*(?:-|–|—|\.\.|to|\s|$)\s*{_MOMENT}", re.IGNORECASE)


def seconds(time_ns: int, step_ns: int) -> str:
    """A moment in seconds, exact enough to tell it from one that is `step_ns` later."""
    digits = min(max(9 - math.floor(math.log10(max(step_ns, 1))), 0), 9)
    return f"{time_ns / 1e9:.{digits}f}"


def range_text(selection: Selection) -> str:
    region = f"in “{clipped(selection.region, 16)}”" if selection.region else ""
    if selection.is_whole_time:
        return region or "whole trace"
    step_ns = selection.span_ns // 100
    ends = f"{seconds(selection.start_ns, step_ns)}–{seconds(selection.end_ns, step_ns)}"
    return f"{ends} s {region or f'({duration(selection.span_ns)})'}"


def ruler(selection: Selection, columns: int) -> str:
    """An axis of `columns` cells, with ticks at round times."""
    cells = [" "] * columns
    widest = len(seconds(selection.end_ns, selection.span_ns // 20)) + 4
    step_ns = _round_step(selection.span_ns * widest / max(columns, 1))
    first_tick_ns = (selection.start_ns + step_ns - 1) // step_ns * step_ns
    for tick_ns in range(first_tick_ns, selection.end_ns + 1, step_ns):
        column, label = selection.column_of(tick_ns, columns), f"▏{seconds(tick_ns, step_ns)}s"
        if column + len(label) <= columns:
            cells[column : column + len(label)] = label
    return "".join(cells)


def _round_step(least_ns: float) -> int:
    power: int = 10 ** math.floor(math.log10(max(least_ns, 1)))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least_ns)


def rate(bytes_per_s: float | None) -> str:
    return MISSING if bytes_per_s is None else f"{size(bytes_per_s)}/s"


def parse_range(text: str, info: TraceInfo, zone: str | None = None) -> tuple[int | None, int | None]:
    """`1.5s-2s`, `200ms..`, `-3`, `1.5 2` or `14:03-14:04`. A bare number takes the other end's unit, else seconds."""
    if not (match := _RANGE.fullmatch(text.strip())):
        raise Error("Give a start and an end, such as 1.5s-2s or 200ms-350ms.")
    start, start_unit, end, end_unit = match.groups()
    bare_unit = (end_unit or start_unit or "s").casefold()
    if bare_unit not in UNITS_NS:
        raise Error(f"{bare_unit!r} is no unit of time. Use ns, us, ms, s, m or h.")
    start_ns, end_ns = (
        moment_ns(info, number + (unit or ""), bare_unit, zone) if number else None
        for number, unit in ((start, start_unit), (end, end_unit))
    )
    if (start_ns or 0) >= info.duration_ns > 0:
        raise Error(f"The range starts after the trace, which ends at {duration(info.duration_ns)}.")
    if end_ns is not None and end_ns <= 0:
        raise Error("The range ends before the trace starts.")
    if start_ns is not None and end_ns is not None and end_ns <= start_ns:
        raise Error("The end must come after the start.")
    return start_ns, end_ns
