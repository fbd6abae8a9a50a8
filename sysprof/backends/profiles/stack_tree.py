"""From stacks that are spelled out to the keyed `nodes`, in which stacks share their common outer frames."""

import polars as pl


def stack_tree(stacks: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """The nodes, and each stack's id. A stack is a list of frames from the leaf outwards; an empty one has no id.

    With the distinct stacks sorted from the root, each shares with the one before it whatever it shares with any
    earlier one. So a frame is a new node from the first difference on, and otherwise the latest node at its depth.
    """
    distinct = stacks.drop_nulls().unique().to_frame("stack").filter(pl.col("stack").list.len() > 0)
    distinct = distinct.with_columns(frame_id=pl.col("stack").list.reverse()).sort("frame_id").with_row_index("number")
    number, frame_id = pl.col("number"), pl.col("frame_id")
    is_shared = ((number.shift() == number - 1) & (frame_id.shift() == frame_id)).over("depth").fill_null(False)
    rows = (
        distinct.select(number, frame_id, depth=pl.int_ranges(frame_id.list.len(), dtype=pl.Int32))
        .explode("frame_id", "depth", empty_as_null=False)
        .with_columns(is_new=~is_shared)
        .with_columns(pl.col("is_new").cum_max().over(number))
        .with_columns(node=pl.when("is_new").then(pl.col("is_new").cum_sum().cast(pl.Int32) - 1))
        .with_columns(pl.col("node").forward_fill().over("depth"))
        .with_columns(parent=pl.when(pl.col("depth") > 0).then(pl.col("node").shift()).otherwise(-1))
    )
    leaves = rows.filter(number.ne_missing(number.shift(-1)))["node"]
    nodes = rows.filter("is_new").select(
        "parent", "frame_id", is_stack=pl.col("node").is_in(leaves.implode()), truncated=False
    )
    ids = distinct.select("stack", stack_id=leaves)
    return nodes, stacks.to_frame("stack").join(ids, on="stack", how="left", maintain_order="left")["stack_id"]
