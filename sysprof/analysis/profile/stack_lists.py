"""Stacks as a column of lists."""

import numpy as np
import polars as pl

from sysprof.analysis.profile.labels import NO_STACK, labels_of
from sysprof.analysis.profile.stack_profile import placed
from sysprof.errors import Error
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View


def with_stacks(
    trace: Trace, rows: pl.DataFrame | pl.LazyFrame | None = None, *, inlined: bool = False
) -> pl.DataFrame:
    """The rows with one more column, `stack`: the functions of each row's stack as a list, leaf first.

    It is null for a row without a stack, and ends with `[truncated]` where outer frames are missing.

    Example:
        >>> sysprof.analysis.with_stacks(trace).filter(pl.col("stack").list.contains("main"))

    Args:
        trace: The trace. Its stack filters apply.
        rows: Any table of this trace that has a `stack_id`. By default, `trace.samples`.
        inlined: List inlined functions too.
    """
    view = view_of(trace)
    table = (trace.samples if rows is None else rows).lazy().collect()
    if "stack_id" not in table.columns or not table["stack_id"].dtype.is_integer():
        raise Error("These rows have no stack_id. Give a table that has one, such as trace.samples.")
    stack_ids = table["stack_id"].drop_nulls().unique()
    if not stack_ids.is_between(0, view.store.frame("nodes").height, closed="left").all():
        raise Error("These rows have a stack_id that this trace lacks. Give the trace that they came from.")
    lists = pl.DataFrame({"stack_id": stack_ids, "stack": _lists(view, stack_ids, inlined)})
    return table.drop("stack", strict=False).join(lists, on="stack_id", how="left", maintain_order="left")


def _lists(view: View, stack_ids: pl.Series, inlined: bool) -> pl.Series:
    if stack_ids.is_empty():
        return pl.Series(dtype=pl.List(pl.String))
    rows = stack_ids.cast(pl.Int32).to_frame().with_columns(frame_id=pl.lit(NO_STACK, pl.Int32))
    tree, nodes = placed(view, rows, inlined)
    labels, ends = tree.paths(nodes)
    functions = labels_of(view.store, inlined).names["function"].gather(labels)
    frames = pl.DataFrame({"path": np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0)), "function": functions})
    # Each path begins with `[all]`.
    return frames.group_by("path", maintain_order=True).agg(pl.col("function").slice(1).reverse())["function"]
