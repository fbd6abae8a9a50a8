"""The parts of a comparison: the one list of what `sysprof diff` compares."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import polars as pl

from sysprof.analysis.diff.stacks import diff_functions
from sysprof.analysis.diff.tables import (
    diff_calls,
    diff_disk,
    diff_files,
    diff_interrupts,
    diff_limits,
    diff_processes,
    diff_totals,
    diff_waits,
)
from sysprof.trace.trace import Trace

Part: TypeAlias = Literal["totals", "functions", "processes", "waits", "disk", "files", "limits", "interrupts", "calls"]

_OF_AN_EVENT: dict[str, Callable[..., pl.DataFrame]] = {
    "totals": diff_totals,
    "functions": diff_functions,
    "processes": diff_processes,
}
_OTHERS: dict[str, Callable[[Trace, Trace], pl.DataFrame]] = {
    "waits": diff_waits,
    "disk": diff_disk,
    "files": diff_files,
    "limits": diff_limits,
    "interrupts": diff_interrupts,
    "calls": diff_calls,
}
PARTS = (*_OF_AN_EVENT, *_OTHERS)


def compared(part: str, before: Trace, after: Trace, event: str | None) -> pl.DataFrame:
    """The text columns of the result name its rows. Each figure has a `before_` and an `after_` column."""
    return _OF_AN_EVENT[part](before, after, event=event) if part in _OF_AN_EVENT else _OTHERS[part](before, after)
