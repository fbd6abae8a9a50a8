"""A Profile: the tree of functions, and figures at the nodes where stacks end."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl

from sysprof.analysis.profile.call_tree import Array, Tree, distinct, high_of, merged, paired
from sysprof.analysis.profile.folding import folded, folds_frames
from sysprof.analysis.profile.labels import NO_STACK, TRUNCATED, Labels, labels_of, made_up
from sysprof.analysis.profile.measures import Measure, tally
from sysprof.analysis.query.owners import names_at_the_time
from sysprof.analysis.query.view_cache import recent
from sysprof.trace.frame_names import UNKNOWN
from sysprof.trace.store import Store
from sysprof.trace.view import View

Figures: TypeAlias = dict[str, Array]
"""Columns of equal length. `size` is the one that shares are of."""

_FIGURES = ("samples", "weight", "ns", "size")


@dataclass(frozen=True, eq=False)
class Profile:
    names: pl.DataFrame
    """By label, as in `Labels.names`."""
    tree: Tree
    """It may have nodes with no leaf below them."""
    leaves: Array
    """The nodes where a stack ends, in ascending order."""
    figures: Figures
    """For each leaf."""

    @classmethod
    def summed(cls, names: pl.DataFrame, tree: Tree, nodes: Array, figures: Figures) -> "Profile":
        """From rows in any order, of which several may end at the same node."""
        before = tree.counts_before(nodes)
        leaves = np.flatnonzero(before[1:] > before[:-1]).astype(np.int32)
        return cls(names, tree, leaves, sums(figures, before[nodes], len(leaves)))

    @property
    def whole(self) -> float:
        return float(self.figures["size"].sum())

    def leaves_before(self, nodes: Array) -> Array:
        return np.asarray(self._leaves_before[nodes])

    def between(self, first_leaves: Array, end_leaves: Array, *columns: str) -> Figures:
        """These figures, or all, summed over ranges of places in `leaves`."""
        running = self._running_sums
        return {column: running[column][end_leaves] - running[column][first_leaves] for column in columns or running}

    def extents(self, nodes: Array) -> tuple[Array, Array]:
        """The range of places in `leaves` of each node's subtree."""
        return self.leaves_before(nodes), self.leaves_before(self.tree.ends[nodes])

    def totals(self, nodes: Array, *columns: str) -> Figures:
        return self.between(*self.extents(nodes), *columns)

    def selves(self, nodes: Array, *columns: str) -> Figures:
        return self.between(self.leaves_before(nodes), self.leaves_before(nodes + 1), *columns)

    @cached_property
    def _leaves_before(self) -> Array:
        return self.tree.counts_before(self.leaves)

    @cached_property
    def _running_sums(self) -> Figures:
        return {column: np.append(0, np.cumsum(values)) for column, values in self.figures.items()}


def profile_of(view: View, measure: Measure, *, inlined: bool = False, by_process: bool = False) -> Profile:
    by_process = by_process and has_processes(view.store)
    key = (measure, inlined, by_process, view.stack_filters)
    return recent(view, "profile", key, lambda: _profile(view, measure, inlined, by_process))


def figures_of(rows: pl.DataFrame) -> Figures:
    """The figures of a tally."""
    return {column: rows[column].to_numpy() for column in _FIGURES if column in rows}


def sums(figures: Figures, groups: Array, count: int) -> Figures:
    """Exact also above 2**53, where `np.bincount` is not."""
    summed = {column: np.zeros(count, values.dtype) for column, values in figures.items()}
    for column, values in figures.items():
        np.add.at(summed[column], groups, values)
    return summed


def figure_columns(prefix: str, figures: Figures, whole: float) -> list[pl.Series | pl.Expr]:
    """The public `samples`, `weight`, `ns` and `share`. Those that `figures` lacks are null."""
    columns: dict[str, pl.Series | pl.Expr] = {
        name: pl.Series(figures[name]) if name in figures else pl.lit(None, pl.Int64)
        for name in ("samples", "weight", "ns")
    }
    columns["share"] = pl.Series(figures["size"] / (whole or 1)) if figures else pl.lit(None, pl.Float64)
    return [column.alias(f"{prefix}_{name}") for name, column in columns.items()]


def _profile(view: View, measure: Measure, inlined: bool, by_process: bool) -> Profile:
    rows, names = tally(view, measure, by_process=by_process, inlined=inlined), labels_of(view.store, inlined).names
    tree, nodes = placed(view, rows, inlined)
    if by_process:
        names, tops = with_processes(view.store, names, rows)
        tree, nodes = tree.part(nodes, tops)
    return Profile.summed(names, tree, nodes, figures_of(rows))


def has_processes(store: Store) -> bool:
    """A profile that was imported from folded stacks or from pprof may name none."""
    return not names_at_the_time(store)[0].is_empty()


def with_processes(store: Store, names: pl.DataFrame, rows: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """`names` and then those of the processes, and the label of each row of a tally by process."""
    processes = made_up(pl.concat([names_at_the_time(store)[0], pl.Series([UNKNOWN])]))
    labels = rows["name_id"].fill_null(processes.height - 1).to_numpy() + names.height
    return pl.concat([names, processes], rechunk=True), labels


def placed(view: View, rows: pl.DataFrame, inlined: bool) -> tuple[Tree, Array]:
    """A tree of functions as the View's filters leave it, and the node where each row of a tally ends."""
    store, filters = view.store, view.stack_filters
    labels = labels_of(store, inlined)
    tree, nodes = _placed_whole(store, rows, labels)
    return folded(store, labels, filters, tree, nodes) if folds_frames(store, labels, filters) else (tree, nodes)


def _placed_whole(store: Store, rows: pl.DataFrame, labels: Labels) -> tuple[Tree, Array]:
    tree, node_of_stack = store.cached(("function_tree", labels), lambda: _function_tree(store, labels))
    stack_ids, frame_ids = rows["stack_id"].to_numpy(), rows["frame_id"].to_numpy()
    nodes = node_of_stack[stack_ids]

    # Where a row has no stack, or one that ends in another function than the row's own, that function goes below it.
    apart = stack_ids < 0
    leaf_frames = store.frame("nodes")["frame_id"].to_numpy()[stack_ids[~apart]]
    own_frames = frame_ids[~apart]
    apart[~apart] = (own_frames != NO_STACK) & (labels.own(own_frames) != labels.own(leaf_frames))
    if not apart.any():
        return tree, nodes
    return _extended(*tree.part(nodes), np.flatnonzero(apart), frame_ids[apart], labels)


def _function_tree(store: Store, labels: Labels) -> tuple[Tree, Array]:
    """All stacks of the recording by function rather than by address, and the node of each stack_id (-1: the root)."""
    nodes = store.frame("nodes")
    # One more root, `[truncated]`, goes above the stacks that end early.
    parents = np.append(nodes["parent"].to_numpy(), np.int32(-1))
    parents[:-1][nodes["truncated"].fill_null(False).to_numpy() & (parents[:-1] < 0)] = nodes.height
    frame_ids = np.append(nodes["frame_id"].to_numpy(), np.int32(TRUNCATED))
    if labels.has_inlined:
        # Each node becomes a chain of nodes, whose first hangs from the last of its parent's chain.
        levels, firsts, lasts = labels.chains(frame_ids)
        above, parents = np.append(lasts, np.int32(-1))[parents], np.arange(-1, len(levels) - 1, dtype=np.int32)
        parents[firsts] = above
        del frame_ids, firsts, above
        tree, new_of = merged(parents, levels)
        return tree, new_of[np.append(lasts, np.int32(-1))]
    frame_ids[:] = labels.own(frame_ids)
    return merged(parents, frame_ids)


def _extended(tree: Tree, nodes: Array, rows: Array, frame_ids: Array, labels: Labels) -> tuple[Tree, Array]:
    """Moves these rows from their nodes to new ones, a frame further down."""
    wanted = paired(nodes[rows], frame_ids.view(np.uint32))
    pairs = distinct(wanted)
    levels, firsts, lasts = labels.chains(pairs.astype(np.int32))
    # `merged` takes a forest, so the root is left out and every number is one less.
    known = len(tree) - 1
    parents = np.arange(known - 1, known + len(levels) - 1, dtype=np.int32)
    parents[firsts] = high_of(pairs) - 1
    grown, new_of = merged(np.append(tree.parents[1:] - 1, parents), np.append(tree.labels[1:], levels))
    old = nodes - 1
    old[rows] = known + lasts[np.searchsorted(pairs, wanted)]
    return grown, new_of[old]
