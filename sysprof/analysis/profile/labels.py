"""Gives each function a small number, its label, and says which labels stand for each frame."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from sysprof.analysis.profile.call_tree import Array
from sysprof.trace.frame_names import frame_names, is_python, names_of_frames
from sysprof.trace.stack_walks import first_marked
from sysprof.trace.store import Store

NAME_COLUMNS = ("function", "module", "kernel", "inlined")
ALL = "[all]"

# Frames that stand for no code. They follow the real ones in every array, so their ids count back from the end.
HIDDEN, NOT_SAMPLED, BLOCKED, SLEEPING, RUNNABLE, TRUNCATED, NO_STACK = range(-7, 0)
_MADE_UP = ("[hidden]", "[kernel, not sampled]", "[blocked]", "[sleeping]", "[runnable]", "[truncated]", "[no stack]")


@dataclass(frozen=True, eq=False)
class Labels:
    names: pl.DataFrame
    """The NAME_COLUMNS of each label, and whether its function is `known`. Row 0 is `[all]`; the rest go by name."""
    _levels: Array
    """For each frame in turn, its own function and then those inlined there, outermost first."""
    _bounds: Array
    """Those of `frame_id` are `_levels[_bounds[frame_id] : _bounds[frame_id + 1]]`."""

    def marks(self, condition: pl.Expr) -> Array:
        """For each label, whether its row of `names` meets the condition."""
        return self.names.select(condition.fill_null(False)).to_series().to_numpy()

    def own(self, frame_ids: Array) -> Array:
        return np.asarray(self._levels[self._bounds[:-1]][frame_ids])

    def innermost(self, frame_ids: Array) -> Array:
        return np.asarray(self._levels[self._bounds[1:] - 1][frame_ids])

    @property
    def has_inlined(self) -> bool:
        return len(self._levels) >= len(self._bounds)

    def chains(self, frame_ids: Array) -> tuple[Array, Array, Array]:
        """The labels of these frames one after another, and the places of each frame's first and last."""
        counts = np.diff(self._bounds)[frame_ids]
        ends = np.cumsum(counts, dtype=np.int32)
        firsts = ends - counts
        shifts: Array = np.repeat(self._bounds[:-1][frame_ids] - firsts, counts)
        shifts += np.arange(len(shifts), dtype=np.int32)
        return self._levels[shifts], firsts, ends - 1


def labels_of(store: Store, inlined: bool = False) -> Labels:
    return store.cached(("labels", inlined), lambda: _labels(store, frame_names(store), inlined))


def sampled_labels(store: Store) -> Labels:
    """Enough for the `frame_id` of every event, and had without building the stacks."""
    frames = store.sampled_frames()
    if store.was_read("frames"):
        return labels_of(store)
    return store.cached("sampled_labels", lambda: _labels(store, names_of_frames(store, frames), inlined=False))


def made_up(names: list[str] | pl.Series) -> pl.DataFrame:
    """Rows for `Labels.names` that stand for no code."""
    rows = pl.DataFrame({"function": names}, schema={"function": pl.String})
    return rows.with_columns(module=pl.lit(None, pl.String), kernel=False, inlined=False, known=True)


def numbered(rows: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """The table of names that these rows need, and each row's label."""
    names = rows.unique(NAME_COLUMNS).sort(NAME_COLUMNS)
    found = rows.join(names.with_row_index("label", 1), NAME_COLUMNS, "left", nulls_equal=True, maintain_order="left")
    return pl.concat([made_up([ALL]), names], rechunk=True), found["label"].cast(pl.Int32).to_numpy()


class StackFunctions:
    """Names one function of each stack. It holds its look-ups, so it may run inside a query."""

    def __init__(self, store: Store, own_code: bool = False) -> None:
        self._store, self._nodes, self._names = store, store.frame("nodes"), frame_names(store)
        self._python = self._names.select(is_python(store)).to_series() if own_code else None

    def outside_the_kernel(self, stack_ids: pl.Series) -> pl.Series:
        """The innermost function that is not the kernel's, or with `own_code` the innermost Python function."""
        frame_ids = first_marked(self._store, stack_ids, ~self._names["kernel"])
        if self._python is not None:
            frame_ids = first_marked(self._store, stack_ids, self._python).fill_null(frame_ids)
        return self._names["function"].gather(frame_ids)

    def callers(self, stack_ids: pl.Series) -> pl.Series:
        """The function above the leaf."""
        nodes = self._nodes["parent"].gather(stack_ids).fill_null(-1)
        return self._names["function"].gather(self._nodes["frame_id"].gather(nodes.set(nodes < 0, None)))


def _labels(store: Store, names: pl.DataFrame, inlined: bool) -> Labels:
    rows = pl.concat([names, made_up(list(_MADE_UP))])
    bounds = np.arange(rows.height + 1, dtype=np.int32)
    if inlined:
        lines = store.frame("source_lines").filter("inlined", pl.col("function").is_not_null())
        if lines.is_empty():
            return labels_of(store)
        inner = rows[lines["frame_id"]].with_columns(
            *lines.select("function", "frame_id", place=-pl.col("level")), inlined=True, known=True
        )
        own = rows.with_columns(frame_id=pl.int_range(pl.len(), dtype=pl.Int32), place=pl.lit(None, pl.Int32))
        rows = pl.concat([own, inner]).sort("frame_id", "place")
        bounds = np.searchsorted(rows["frame_id"].to_numpy(), bounds).astype(np.int32)
    return Labels(*numbered(rows.select(*NAME_COLUMNS, "known")), bounds)
