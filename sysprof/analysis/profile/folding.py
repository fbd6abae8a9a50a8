"""Applies the filters that take frames out of stacks, to a tree of functions."""

import numpy as np
import polars as pl

from sysprof.analysis.profile.call_tree import ROOT, Array, Tree, merged, nearest_marked
from sysprof.analysis.profile.labels import HIDDEN, Labels
from sysprof.trace.frame_names import EVALUATION_LOOP, UNKNOWN, is_python
from sysprof.trace.stack_filters import StackFilters, frame_matches
from sysprof.trace.store import Store


def folds_frames(store: Store, labels: Labels, filters: StackFilters) -> bool:
    """Whether `folded` has anything to do."""
    has_python = filters.own_code and labels.marks(is_python(store)).any()
    return bool(filters.hide or filters.collapse_recursion or has_python)


def folded(store: Store, labels: Labels, filters: StackFilters, tree: Tree, nodes: Array) -> tuple[Tree, Array]:
    """The tree without the frames that the filters take out, and the new place of each of `nodes`.

    A stack that loses all its frames becomes `[hidden]`, so no time is lost.
    """
    tree, nodes = tree.part(nodes)
    parents, kept = tree.parents, np.ones(len(tree), np.bool_)
    if filters.own_code:
        parents, kept = _without_interpreter(store, labels, tree)
    for pattern in filters.hide:
        kept &= ~labels.marks(frame_matches(pattern))[tree.labels]
    if filters.collapse_recursion:
        callers = nearest_marked(parents, kept)[parents[1:]]
        kept[1:] &= tree.labels[1:] != tree.labels[callers]
    kept[ROOT] = False

    # `merged` takes a forest: the kept nodes, numbered anew with the root as -1, and last a root for `[hidden]`.
    lands_on = (np.cumsum(kept, dtype=np.int32) - 1)[nearest_marked(parents, kept)]
    forest = np.append(lands_on[parents[kept]], np.int32(-1))
    smaller, new_of = merged(forest, np.append(tree.labels[kept], labels.own(np.array([HIDDEN]))))
    return smaller, new_of[np.where(lands_on[nodes] < 0, len(forest) - 1, lands_on[nodes])]


def _without_interpreter(store: Store, labels: Labels, tree: Tree) -> tuple[Array, Array]:
    """Parents by which Python stacks begin with their outermost Python function, and which nodes to keep below it.

    In a stack with no Python function, the interpreter's frames are all that is known, so they stay.
    """
    python = labels.marks(is_python(store))[tree.labels]
    interpreters = labels.names.filter(pl.col("function").str.contains(EVALUATION_LOOP))["module"]
    # An interpreter without frame pointers leaves stray words in a stack, which lie in no module.
    is_stray = (pl.col("module") == UNKNOWN) & ~pl.col("kernel")
    in_interpreter = labels.marks(pl.col("module").is_in(interpreters.implode()) | is_stray)[tree.labels]
    is_called_by_python = nearest_marked(tree.parents, python)[tree.parents.clip(ROOT)] != ROOT
    parents = np.where(python & ~is_called_by_python, ROOT, tree.parents)
    return parents, ~(in_interpreter & is_called_by_python)
