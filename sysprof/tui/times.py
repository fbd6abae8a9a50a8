"""Moments and ranges as text, with as many digits as the zoom needs."""

import math
import re

from sysprof.errors import Error
from sysprof.text import MISSING, duration, size
from sysprof.tui.selection import Selection

_UNITS_NS = {"ns": 1, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9, "min": 6e10, "m": 6e10}
_MOMENT = rf"(?:(\d{{1,19}}(?:\.\d+)?|\.\d+)\s*({'|'.join(_UNITS_NS)})?)?"
_RANGE = re.compile(rf"{_MOMENT}\s*(?:-|–|—|\.\.|to|\s|$)\s*{_MOMENT}", re.IGNORECASE)


def seconds(time_ns: int, step_ns: int) -> str:
    """A moment in seconds, exact enough to tell it from one that is `step_ns` later."""
    digits = min(max(9 - math.floor(math.log10(max(step_ns, 1))), 0), 9)
    return f"{time_ns / 1e9:.{digits}f}"


def range_text(selection: Selection) -> str:
    if selection.is_whole_time:
        return "whole trace"
    step_ns = selection.span_ns // 100
    ends = f"{seconds(selection.start_ns, step_ns)}–{seconds(selection.end_ns, step_ns)}"
    return f"{ends} s ({duration(selection.span_ns)})"


def ruler(selection: Selection, columns: int) -> str:
    """An axis of `columns` cells, with ticks at round times."""
    cells = [" "] * columns
    widest = len(seconds(selection.end_ns, selection.span_ns // 20)) + 4
    step_ns = _round_step(selection.span_ns * widest / max(columns, 1))
    for tick_ns in range(-(-selection.start_ns // step_ns) * step_ns, selection.end_ns + 1, step_ns):
        column, label = selection.column_of(tick_ns, columns), f"▏{seconds(tick_ns, step_ns)}s"
        if column + len(label) <= columns:
            cells[column : column + len(label)] = label
    return "".join(cells)


def _round_step(least_ns: float) -> int:
    power: int = 10 ** math.floor(math.log10(max(least_ns, 1)))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least_ns)


def rate(bytes_per_s: float | None) -> str:
    return MISSING if bytes_per_s is None else f"{size(bytes_per_s)}/s"


def parse_range(text: str) -> tuple[int | None, int | None]:
    """`1.5s-2s`, `200ms..`, `-3` or `1.5 2`. A bare number takes the other end's unit, else seconds."""
    if not (match := _RANGE.fullmatch(text.strip())):
        raise Error("Give a start and an end, such as 1.5s-2s or 200ms-350ms.")
    start, start_unit, end, end_unit = match.groups()
    start_ns, end_ns = (
        round(float(number) * _UNITS_NS[(unit or end_unit or start_unit or "s").lower()]) if number else None
        for number, unit in ((start, start_unit), (end, end_unit))
    )
    if start_ns is not None and end_ns is not None and end_ns <= start_ns:
        raise Error("The end must come after the start.")
    return start_ns, end_ns
