"""Looks along many stacks at once for frames that bear a mark."""

from collections.abc import Callable, Mapping, Sequence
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


def first_pattern_of_each_frame(store: Store, patterns: Sequence[str], *, kernel: bool) -> pl.Series:
    """For each frame of the kernel, or each of user space, the number of the first pattern that its name matches."""

    def build() -> pl.Series:
        frames = store.frame("frames")
        rows = (frames["kernel"] == kernel).arg_true()
        tests = (pl.when(pl.first().str.contains(pattern)).then(number) for number, pattern in enumerate(patterns))
        numbers = frames["function"].gather(rows).to_frame().select(pl.coalesce(tests)).to_series()
        return pl.repeat(None, frames.height, dtype=numbers.dtype, eager=True).scatter(rows, numbers)

    return store.cached(("first_pattern", tuple(patterns), kernel), build)


def labelled(store: Store, stack_ids: pl.Series, patterns: Mapping[str, str], *, kernel: bool) -> pl.Series:
    """For each stack, the first label whose pattern matches the name of any of its frames, or null."""
    marks = first_pattern_of_each_frame(store, list(patterns.values()), kernel=kernel)
    labels = pl.Series(list(patterns), dtype=pl.Enum(list(patterns)))
    return labels.gather(least_marked(store, stack_ids, marks))
