"""Stacks over time: each sample's or wait's node in a tree of functions, and the slices of a flame chart."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from sysprof.analysis.profile.call_tree import ROOT, Tree, run_starts
from sysprof.analysis.profile.labels import NO_STACK, labels_of
from sysprof.analysis.profile.stack_profile import placed
from sysprof.trace.view import View


class StackNodes:
    """One tree for the stacks of several keyed tables. `frames` has `node`, `parent`, `function` and `module`."""

    def __init__(self, view: View, tables: list[pl.LazyFrame], inlined: bool) -> None:
        places = pl.concat(_places(rows).select("stack_id", "frame_id").unique() for rows in tables).unique().collect()
        tree, nodes = placed(view, places, inlined)
        self.tree, nodes = tree.part(nodes)
        self._places = places.with_columns(node=nodes)
        names = labels_of(view.store, inlined).names.select("function", "module")[self.tree.labels]
        self.frames = names.with_columns(parent=self.tree.parents).with_row_index("node")[ROOT + 1 :]

    def added_to(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """The rows of one of the tables with their `node`, which is null if they have neither stack nor frame."""
        found = _places(rows).join(self._places.lazy(), on=["stack_id", "frame_id"], how="left", maintain_order="left")
        stack_id, frame_id = pl.col("stack_id").replace(-1, None), pl.col("frame_id").replace(NO_STACK, None)
        node = pl.when(stack_id.is_not_null() | frame_id.is_not_null()).then("node")
        return found.with_columns(stack_id, frame_id, node)


def slices(tree: Tree, spans: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """From spans with a `lane`, `start`, `end` and `node`, in order of the first two: the same for each depth.

    Spans that touch and share the function at a depth, with all its callers, make one slice there. The outermost
    depth comes first.
    """
    lanes, starts, ends, nodes = (spans[column].to_numpy() for column in ("lane", "start", "end", "node"))
    touches_last = ~run_starts(lanes) & (starts == np.roll(ends, 1))
    rows = np.arange(len(nodes))
    for depth in range(1, int(tree.depths[nodes].max(initial=0)) + 1):
        rows = rows[tree.depths[nodes[rows]] >= depth]
        # In depth-first order, a node's ancestor at a depth is the last node of that depth that is not after it.
        level = np.flatnonzero(tree.depths == depth)
        ancestors = level[np.searchsorted(level, nodes[rows], side="right") - 1]
        continues = touches_last[rows] & (np.diff(rows, prepend=-1) == 1) & ~run_starts(ancestors)
        firsts, lasts = ~continues, np.append(~continues[1:], True)
        yield pl.DataFrame(
            {
                "lane": lanes[rows[firsts]],
                "start": starts[rows[firsts]],
                "end": ends[rows[lasts]],
                "node": ancestors[firsts],
            }
        )


def _places(rows: pl.LazyFrame) -> pl.LazyFrame:
    """With `stack_id` and `frame_id` as a tally has them."""
    frame_id = pl.col("frame_id") if "frame_id" in rows.collect_schema() else pl.lit(None, pl.Int32)
    return rows.with_columns(pl.col("stack_id").fill_null(-1), frame_id=frame_id.fill_null(NO_STACK))
