"""The parts of a comparison: the one list of what `sysprof diff` compares."""

from collections.abc import Callable
from typing import Literal, TypeAlias, get_args

import polars as pl

from sysprof.analysis.diff import resources, tables
from sysprof.analysis.diff.stacks import diff_functions
from sysprof.analysis.query.arguments import check_choice
from sysprof.trace.trace import Trace

Part: TypeAlias = Literal[
    "totals", "functions", "processes", "waits", "disk", "files", "system_calls", "reads_and_writes", "sockets",
    "limits", "interrupts", "calls",
]  # fmt: skip
PARTS: tuple[Part, ...] = get_args(Part)

_OF_AN_EVENT: dict[Part, Callable[..., pl.DataFrame]] = {
    "totals": tables.diff_totals,
    "functions": diff_functions,
    "processes": tables.diff_processes,
}
_OTHERS: dict[Part, Callable[[Trace, Trace], pl.DataFrame]] = {
    "waits": tables.diff_waits,
    "disk": tables.diff_disk,
    "files": resources.diff_files,
    "system_calls": resources.diff_system_calls,
    "reads_and_writes": resources.diff_reads_and_writes,
    "sockets": resources.diff_sockets,
    "limits": resources.diff_limits,
    "interrupts": resources.diff_interrupts,
    "calls": tables.diff_calls,
}


def diff_table(before: Trace, after: Trace, *, part: Part = "totals", event: str | None = None) -> pl.DataFrame:
    """Any table of `sysprof diff`. Its text columns name the rows; each figure has a `before_` and an `after_` column.

    Args:
        part: What to compare.
        event: For the first three parts, count this event in place of the CPU samples.

    Example:
        >>> sysprof.analysis.diff_table(before, after, part="files")
    """
    check_choice("part", part, PARTS)
    return _OF_AN_EVENT[part](before, after, event=event) if part in _OF_AN_EVENT else _OTHERS[part](before, after)
