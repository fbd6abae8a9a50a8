"""Walks up a forest of parent pointers, such as the processes or the nodes of stacks, for all rows at once."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray


def marked_or_below(parents: NDArray[Any], marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For each row, whether it or one of its ancestors is marked. A root's parent is negative.

    Each round doubles how far up a row has looked, so the rounds are few, and they end even in a damaged forest.
    """
    for _ in range(len(parents).bit_length()):
        has_parent = parents >= 0
        if not has_parent.any():
            break
        marked = marked | (marked[parents] & has_parent)
        parents = np.where(has_parent, parents[parents], -1)
    return marked


def with_descendants(processes: pl.DataFrame, process_keys: pl.Series) -> pl.Series:
    """The keys of these processes and of all that descend from them."""
    keys = processes["process_key"]
    parent_rows = processes["parent_key"].replace_strict(keys, range(len(keys)), default=-1).fill_null(-1)
    marked = keys.is_in(process_keys.implode()).fill_null(False)
    return keys.filter(marked_or_below(parent_rows.to_numpy(), marked.to_numpy()))
