"""The public `stacks` table: the tree of stacks, spelled out as one row per frame, a batch at a time."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars.io.plugins import register_io_source

from sysprof.trace.batches import served
from sysprof.trace.schema import INT, PUBLIC, conform
from sysprof.trace.store import Store

_ROWS_PER_BATCH = 400_000

Ids: TypeAlias = NDArray[np.integer[Any]]


def flat_stacks(store: Store) -> pl.LazyFrame:
    nodes = store.frame("nodes")
    levels = store.cached("frame_levels", lambda: _frame_levels(store))

    def batches(
        columns: list[str] | None, predicate: pl.Expr | None, most_rows: int | None, _batch_rows: int | None
    ) -> Iterator[pl.DataFrame]:
        stack_ids = nodes["is_stack"].arg_true().to_numpy().astype(np.int32)
        if most_rows is None and predicate is not None and set(predicate.meta.root_names()) == {"stack_id"}:
            stack_ids = (
                pl.DataFrame({"stack_id": stack_ids}, {"stack_id": INT}).filter(predicate).to_series().to_numpy()
            )
        return served(_in_batches(stack_ids, nodes, levels), columns, predicate, most_rows)

    return register_io_source(batches, schema=PUBLIC["stacks"])


def _frame_levels(store: Store) -> pl.DataFrame:
    """One row for each frame, and before it one for each function that is inlined there."""
    frames = store.frame("frames").with_row_index("frame_id").with_columns(pl.col("frame_id").cast(pl.Int32))
    frames = frames.with_columns(store.frame("modules")["module"].gather(frames["module_key"]))
    lines = store.frame("source_lines").rename({"function": "source_function"})
    inlined = pl.col("inlined").fill_null(False)
    return (
        frames.join(lines, on="frame_id", how="left")
        .sort("frame_id", "level")
        .with_columns(inlined, function=pl.when(inlined).then("source_function").otherwise("function"))
    )


def _in_batches(stack_ids: Ids, nodes: pl.DataFrame, levels: pl.DataFrame) -> Iterator[pl.LazyFrame]:
    """A batch's size is known only once its stacks are walked, so a walk that grows too long sheds stacks."""
    parents, first, count = nodes["parent"].to_numpy(), 0, _ROWS_PER_BATCH // 16
    while first < len(stack_ids):
        owner = node = stack_ids[first : first + count]
        owners, path, rows = [], [], 0
        while len(node) and (count == 1 or rows <= 2 * _ROWS_PER_BATCH):
            owners.append(owner)
            path.append(node)
            rows, above = rows + len(node), parents[node]
            owner, node = owner[above >= 0], above[above >= 0]
        if len(node):
            count = max(min(count, len(stack_ids) - first) // 4, 1)
        else:
            yield _rows_of(owners, path, nodes, levels)
            first, count = first + count, max(min(count * _ROWS_PER_BATCH // rows, 2 * count), 1)


def _rows_of(owners: list[Ids], path: list[Ids], nodes: pl.DataFrame, levels: pl.DataFrame) -> pl.LazyFrame:
    """`path` holds the nodes at each depth, and `owners` their stacks."""
    order = np.argsort(np.concatenate(owners), kind="stable")
    owner, frame_ids = np.concatenate(owners)[order], nodes["frame_id"].to_numpy()[np.concatenate(path)[order]]

    level_counts = np.bincount(levels["frame_id"].to_numpy())
    first_level, counts = (np.cumsum(level_counts) - level_counts)[frame_ids], level_counts[frame_ids]
    positions = np.arange(counts.sum())
    level_rows = positions + np.repeat(first_level - (np.cumsum(counts) - counts), counts)
    owner = np.repeat(owner, counts)
    stack_starts = np.maximum.accumulate(np.where(np.diff(owner, prepend=-1) != 0, positions, 0))
    rows = levels[level_rows].with_columns(
        nodes["truncated"].gather(owner), stack_id=owner, depth=positions - stack_starts
    )
    return conform(rows.lazy(), PUBLIC["stacks"])
