"""What .NET programs allocated and threw. Their collections and compilations are regions."""

from typing import Literal

import polars as pl

from sysprof.analysis.query.groups import WHO_WORDS, By, Grouping, Who, ratio
from sysprof.trace.frame_names import frame_names
from sysprof.trace.stack_walks import first_marked
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View

# A stack begins in the runtime, which logs the event, and in what that calls to log it.
_RUNTIME = r"(?i)^(clr|coreclr|mscorwks|ntdll|advapi32|kernelbase|wow64\w*)\.dll$"


def allocation_summary(trace: Trace, *, by: By[Who | Literal["type", "stack"]] = "type") -> pl.DataFrame:
    """Bytes that .NET programs allocated, estimated from a sample in about every 100 KB. Most bytes first.

    Args:
        by: What makes a row: one word, several, or None for the total.

    Example:
        >>> sysprof.analysis.allocation_summary(trace, by=("type", "stack"))
    """
    view = view_of(trace)
    grouping, size = Grouping(view, by, ("type", "stack", *WHO_WORDS)), pl.col("size_bytes")
    totals = grouping.totals(view.scan("allocations"), size.sum(), samples=pl.len())
    totals = totals.select(*grouping.keys, size, share=ratio(size, size.sum()), samples="samples")
    return _with_programs_function(view, grouping.ranked(totals, "size_bytes"))


def exception_summary(trace: Trace, *, by: By[Who | Literal["type", "message", "stack"]] = "type") -> pl.DataFrame:
    """How many exceptions .NET programs threw, whether or not they were caught. Most first.

    Args:
        by: What makes a row: one word, several, or None for the total.

    Example:
        >>> sysprof.analysis.exception_summary(trace, by=("type", "message"))
    """
    view = view_of(trace)
    grouping = Grouping(view, by, ("type", "message", "stack", *WHO_WORDS))
    totals = grouping.totals(view.scan("exceptions"), count=pl.len())
    return _with_programs_function(view, grouping.ranked(totals, "count"))


def _with_programs_function(view: View, rows: pl.DataFrame) -> pl.DataFrame:
    """Where rows are by stack, `function` becomes the innermost one outside the runtime."""
    if "stack_id" not in rows or rows.is_empty():
        return rows
    names = frame_names(view.store)
    is_programs = ~names["kernel"] & ~names["module"].str.contains(_RUNTIME).fill_null(False)
    frame_ids = first_marked(view.store, rows["stack_id"], is_programs)
    return rows.with_columns(function=pl.coalesce(names["function"].gather(frame_ids), "function"))
