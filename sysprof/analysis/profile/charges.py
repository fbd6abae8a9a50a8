"""Which frame of a stack is charged with its time, so that a user is shown code that they can act on.

1. The innermost Python function, if there is one. Below it is only the interpreter, or what that function called.
2. Else the leaf, if it has a name.
3. Else its nearest caller with a name, unless that merely starts every process or thread.
4. Else the leaf, which goes by its place.
"""

from typing import Any

import numpy as np
import polars as pl

from sysprof import text
from sysprof.analysis.profile.call_tree import ROOT, Array, Tree
from sysprof.analysis.profile.labels import Labels
from sysprof.trace.frame_names import frame_names, is_python
from sysprof.trace.stack_walks import first_marked
from sysprof.trace.store import Store

_START_UP = (
    r"^(?:_*start|_start_c|_*libc_start_(?:main|call_main|main_impl|main_stage2)|start_thread|_*clone3?|thread_start"
    r"|RtlUserThreadStart|_+RtlUserThreadStart|BaseThreadInitThunk)(?:@.*)?$"
)

STANDS_IN = pl.col("known") & pl.col("module").is_not_null() & ~pl.col("function").str.contains(_START_UP)
"""For rows of names: whether the function may be charged for a callee that has no name."""


def charged_frames(store: Store, stack_ids: pl.Series) -> pl.DataFrame:
    """For each stack in turn: the `frame_id`, `function` and `module` that it is charged to, all null for no stack.

    `python` says that this is a Python function, and `for_unnamed` that it stands in for a callee with no name.
    """
    names = frame_names(store)
    leaves = store.frame("nodes")["frame_id"].gather(stack_ids)
    marks = names.select(python=is_python(store), stands_in=STANDS_IN)
    with_python = stack_ids if marks["python"].any() else stack_ids.clear(len(stack_ids))
    with_nameless_leaf = stack_ids.set(names["known"].gather(leaves).fill_null(True), None)
    found = pl.DataFrame(
        {
            "python": first_marked(store, with_python, marks["python"]),
            "caller": first_marked(store, with_nameless_leaf, marks["stands_in"]),
            "leaf": leaves,
        }
    ).select(
        frame_id=pl.coalesce("python", "caller", "leaf"),
        python=pl.col("python").is_not_null(),
        for_unnamed=pl.col("python").is_null() & pl.col("caller").is_not_null(),
    )
    return found.hstack(names.select(pl.col("function", "module").gather(found["frame_id"])))


def charged_nodes(store: Store, labels: Labels, tree: Tree, leaves: Array) -> tuple[Array, Array]:
    """The same for a tree of functions: the node that each leaf is charged to, and `for_unnamed`.

    A leaf that stands for no code, such as `[runnable]`, keeps its time.
    """
    leaf_labels, python = tree.labels[leaves], labels.marks(is_python(store))
    is_code = labels.marks(pl.col("module").is_not_null())[leaf_labels]
    functions = _climbed(tree, np.where(is_code & python.any(), leaves, ROOT), python)
    is_unnamed = labels.marks(~pl.col("known"))[leaf_labels] & (functions == ROOT)
    callers = _climbed(tree, np.where(is_unnamed, leaves, ROOT), labels.marks(STANDS_IN))
    return np.select([functions != ROOT, callers != ROOT], [functions, callers], leaves), callers != ROOT


def _climbed(tree: Tree, nodes: Array, is_marked_label: Array) -> Array:
    """Moves each of `nodes` up to the first node with a marked label, which may be itself, or else to the root."""
    rising = np.flatnonzero(nodes != ROOT)
    while len(rising := rising[(nodes[rising] != ROOT) & ~is_marked_label[tree.labels[nodes[rising]]]]):
        nodes[rising] = tree.parents[nodes[rising]]
    return nodes


def shown_name(row: dict[str, Any]) -> str:
    """The function of a row of `top_functions`, with what a reader must know about its time."""
    notes = ["inlined"] if row["inlined"] else []
    if unnamed_share := row.get("unnamed_share"):
        notes.append(f"{text.percent(unnamed_share)} is in unnamed callees")
    return f"{row['function']} ({', '.join(notes)})" if notes else str(row["function"])
