"""Looks along many stacks at once for frames that bear a mark."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sysprof.trace.store import Store

_NONE = np.iinfo(np.int32).max


def first_marked(store: Store, stack_ids: pl.Series, marked: pl.Series) -> pl.Series:
    """The frame_id of each stack's innermost marked frame, or null. `marked` has a flag for each frame."""
    values = np.where(marked.fill_null(False).to_numpy(), np.arange(len(marked)), _NONE)
    return _walked(store, stack_ids, values, lambda best: best == _NONE)


def least_marked(store: Store, stack_ids: pl.Series, marks: pl.Series) -> pl.Series:
    """The least mark on each stack, or null. `marks` has a number from 0, or null, for each frame."""
    return _walked(store, stack_ids, marks.cast(pl.Int32).fill_null(_NONE).to_numpy(), lambda best: best > 0)


def _walked(
    store: Store, stack_ids: pl.Series, values: NDArray[Any], goes_on: Callable[[NDArray[Any]], NDArray[np.bool_]]
) -> pl.Series:
    """The least value from each stack's leaf outwards, for as long as `goes_on`. A stack is walked once."""
    nodes = store.frame("nodes")
    parents, frame_ids = nodes["parent"].to_numpy(), nodes["frame_id"].to_numpy()
    best = np.full(nodes.height, _NONE, np.int32)
    stacks = at = stack_ids.drop_nulls().unique().to_numpy()
    while len(at):
        best[stacks] = np.minimum(best[stacks], values[frame_ids[at]])
        # Parents come before their children. Checking it ends the walk even in a damaged tree.
        going = goes_on(best[stacks]) & (parents[at] >= 0) & (parents[at] < at)
        stacks, at = stacks[going], parents[at[going]]
    found = pl.Series(best)
    return found.set(found == _NONE, None).gather(stack_ids)
