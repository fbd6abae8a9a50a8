"""Puts Python stacks into native ones.

They go where `python -X perf` puts the innermost function: just above the innermost evaluation loop. So all that the
function called, such as the collector or the wait for the GIL, is below it, and no native frame is lost.

    main → Py_RunMain → <module> → handle → pack → _PyEval_EvalFrameDefault → zlib_compress → deflate

A native stack with no evaluation loop, as a wait's is without frame pointers, goes below the Python stack whole.
"""

import numpy as np
import polars as pl

from sysprof.backends.linux.python.branches import merged_branches
from sysprof.trace.frame_names import EVALUATION_LOOP
from sysprof.trace.store import Store
from sysprof_parsers.columns.arrays import Array, Bools

_NO_PARENT, _NO_PARENT_TRUNCATED = -1, -2


def grafted(store: Store, python_nodes: pl.DataFrame, pairs: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """For distinct pairs of a `stack_id` (or null) and a Python `node`: the rows to add to `nodes`, and new stack ids.

    The Python frames are numbered on from the Store's own.
    """
    native, functions = store.frame("nodes"), store.frame("frames")["function"]
    is_loop = functions.str.contains(EVALUATION_LOOP).fill_null(False).to_numpy()
    below, stems = _climbed(native, pairs["stack_id"], is_loop)
    python, _ = _climbed(python_nodes, pairs["node"], None)
    truncated = native["truncated"].gather(pairs["stack_id"]).fill_null(False).to_numpy()
    stems = np.where(stems >= 0, stems, np.where(truncated, _NO_PARENT_TRUNCATED, _NO_PARENT))

    paths = pl.concat([below, python.with_columns(pl.col("frame_id") + len(functions))])
    paths = paths.reverse().sort("pair", maintain_order=True).with_columns(level=pl.int_range(pl.len()).over("pair"))
    pair_of_row = paths["pair"].to_numpy()
    above = np.where(paths["level"].to_numpy() == 0, stems[pair_of_row], np.arange(paths.height) - 1)
    nodes, node_of_row = merged_branches(paths.with_columns(above=above), native.height)

    stack_ids = node_of_row[paths["pair"].is_last_distinct().to_numpy()]
    is_stack, is_truncated = np.zeros((2, nodes.height), np.bool_)
    is_stack[stack_ids - native.height] = True
    is_truncated[node_of_row - native.height] = truncated[pair_of_row]
    nodes = nodes.with_columns(pl.col("parent").clip(_NO_PARENT), is_stack=is_stack, truncated=is_truncated)
    return nodes, pl.Series(stack_ids, dtype=pl.Int32)


def _climbed(nodes: pl.DataFrame, leaves: pl.Series, stops_after: Bools | None) -> tuple[pl.DataFrame, Array]:
    """Climbs from each leaf to the root, or through the first frame that is marked.

    Gives the `frame_id`s passed by each `pair` (the leaf's position), inner ones first, and the node above the last.
    """
    parents, frame_ids = nodes["parent"].to_numpy(), nodes["frame_id"].to_numpy()
    at = leaves.fill_null(_NO_PARENT).to_numpy().astype(np.int64)
    climbing = np.flatnonzero(at >= 0)
    passed = [pl.DataFrame(schema={"pair": pl.Int64, "frame_id": pl.Int64})]
    while len(climbing):
        frames = frame_ids[at[climbing]].astype(np.int64)
        passed.append(pl.DataFrame({"pair": climbing, "frame_id": frames}))
        at[climbing] = parents[at[climbing]]
        goes_on = at[climbing] >= 0
        climbing = climbing[goes_on if stops_after is None else goes_on & ~stops_after[frames]]
    return pl.concat(passed), at
