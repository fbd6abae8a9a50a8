"""New nodes for a tree of stacks."""

import numpy as np
import polars as pl

from sysprof_parsers.columns.arrays import Array


def merged_branches(rows: pl.DataFrame, first_node: int) -> tuple[pl.DataFrame, Array]:
    """Numbers a forest's nodes from `first_node`, so that equal paths share theirs and parents precede children.

    `rows` has `level` and `frame_id`. At level 0, `above` is the existing node to hang from, or is negative for none.
    At the other levels it is a row of the level before. Gives the nodes' `parent` and `frame_id`, and each row's node.
    """
    node_of_row = np.zeros(rows.height, np.int64)
    nodes = [pl.DataFrame(schema={"parent": pl.Int64, "frame_id": pl.Int64})]
    for (level,), part in rows.with_row_index("row").sort("level").group_by("level", maintain_order=True):
        above = part["above"].to_numpy().astype(np.int64)
        parents = node_of_row[above] if level else above
        keys, places = np.unique(parents << 32 | part["frame_id"].to_numpy(), return_inverse=True)
        node_of_row[part["row"].to_numpy()] = first_node + places
        nodes.append(pl.DataFrame({"parent": keys >> 32, "frame_id": keys & 0xFFFFFFFF}))
        first_node += len(keys)
    return pl.concat(nodes, rechunk=True), node_of_row
