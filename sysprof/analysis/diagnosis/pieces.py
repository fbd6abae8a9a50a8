"""Pieces of a path: stretches of time, each pointing at a row of the timeline."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sysprof.analysis.diagnosis.timeline import ACTIVITY
from sysprof.trace.schema import FLAG, INT, KEY, Schema, conform

PIECES: Schema = {
    "start_ns": INT,
    "end_ns": INT,
    "activity": ACTIVITY,
    "row": KEY,  # where the path ends
    "waiter_row": KEY,  # the last wait that was followed on the way there
    "lock_row": KEY,  # the last wait for a lock on the way there
    "inferred": FLAG,
}

Array = NDArray[Any]
_NONE = -1
_MANY_SEARCHES, _FEW_RANGES = 1000, 32


def followed(timeline: pl.DataFrame, thread_key: int, start_ns: int, end_ns: int) -> pl.DataFrame:
    """A thread's time, with each wait replaced by what its waker did meanwhile, and so on: one step for all at once."""
    threads, starts, ends = (timeline[name].to_numpy() for name in ("thread_key", "start_ns", "end_ns"))
    targets, untils = (timeline[name].fill_null(_NONE).to_numpy() for name in ("target", "until_ns"))
    inferred, is_lock = timeline["inferred"].to_numpy(), timeline["is_lock"].to_numpy()
    is_wait = timeline["state"].is_not_null().to_numpy()

    first = {"thread": thread_key, "start_ns": start_ns, "end_ns": end_ns, "limit_ns": 2**63 - 1, "inferred": False}
    spans = {name: np.array([value]) for name, value in first.items()}
    spans |= {name: np.array([_NONE], np.int32) for name in ("waiter_row", "lock_row")}
    done = []
    while len(spans["thread"]):
        low, high = (
            np.searchsorted(threads, spans["thread"].astype(threads.dtype), side) for side in ("left", "right")
        )
        low, high = (
            _first_above(ends, low, high, spans["start_ns"]),
            _first_above(starts, low, high, spans["end_ns"] - 1),
        )
        counts = (high - low).clip(0)
        rows = (np.arange(counts.sum()) + np.repeat(low - counts.cumsum() + counts, counts)).astype(np.int32)
        cut = {name: np.repeat(column, counts) for name, column in spans.items() if name != "thread"} | {"row": rows}
        cut["start_ns"], cut["end_ns"] = (
            np.maximum(cut["start_ns"], starts[rows]),
            np.minimum(cut["end_ns"], ends[rows]),
        )
        # A waker's own waits ended before it woke anyone. This also stops threads that seem to wait for each other.
        onward = (targets[rows] != _NONE) & (untils[rows] < cut.pop("limit_ns")) & (untils[rows] > cut["start_ns"])
        # A waker that the trace knows nothing of leaves the wait where it is.
        wakers = targets[rows[onward]]
        onward[onward] = threads[np.searchsorted(threads, wakers).clip(max=len(threads) - 1)] == wakers
        spans, rows = {name: column[onward] for name, column in cut.items()}, rows[onward]
        spans["end_ns"] = np.minimum(spans["end_ns"], untils[rows])
        spans["waiter_row"] = np.where(is_wait[rows], rows, spans["waiter_row"])
        spans["lock_row"] = np.where(is_lock[rows], rows, spans["lock_row"])
        spans |= {"thread": targets[rows], "limit_ns": untils[rows], "inferred": spans["inferred"] | inferred[rows]}
        cut["start_ns"][onward] = spans["end_ns"]
        rest = cut["start_ns"] < cut["end_ns"]
        done.append({name: column[rest] for name, column in cut.items()})

    # Each step's pieces are in order already, which a stable sort makes use of.
    order = np.argsort(np.concatenate([part["start_ns"] for part in done]), kind="stable")
    pieces = pl.DataFrame({name: np.concatenate([part.pop(name) for part in done])[order] for name in list(done[0])})
    links = (pl.when(pl.col(key) != _NONE).then(key) for key in ("waiter_row", "lock_row"))
    return pieces.with_columns(timeline["activity"].gather(pieces["row"]), *links).select(*PIECES)


def _first_above(values: Array, low: Array, high: Array, wanted: Array) -> Array:
    """A binary search within each range of `values`. Ranges that start alike are alike."""
    if len(low) > _MANY_SEARCHES and len(firsts := np.flatnonzero(np.bincount(low[low < high]))) <= _FEW_RANGES:
        found = low.copy()
        for first in firsts:
            own = np.flatnonzero((low == first) & (low < high))
            found[own] += np.searchsorted(values[first : high[own[0]]], wanted[own], "right")
        return found
    while (open_ := low < high).any():
        middle = (low + high) >> 1
        above = values[np.where(open_, middle, 0)] > wanted
        low, high = np.where(open_ & ~above, middle + 1, low), np.where(open_ & above, middle, high)
    return low


def covered(timeline: pl.DataFrame, condition: pl.Expr, windows: pl.DataFrame) -> pl.DataFrame:
    """At each moment of the windows, one of the intervals that meet the condition: the one that began first."""
    if windows.is_empty():
        return pl.DataFrame(schema=PIECES)
    start, end = pl.col("start_ns"), pl.col("end_ns")
    starts = np.append(windows["start_ns"].to_numpy(), np.iinfo(np.int64).max)
    next_window = np.searchsorted(windows["end_ns"].to_numpy(), timeline["start_ns"].to_numpy(), "right")
    rows = np.flatnonzero(starts[next_window] < timeline["end_ns"].to_numpy())
    near = timeline.select("start_ns", "end_ns", *{"activity", *condition.meta.root_names()})[rows]
    near = near.with_columns(row=rows).filter(condition).select("row", "activity", start, end)
    near = near[np.argsort(near["start_ns"].to_numpy(), kind="stable")]
    near = near.with_columns(pl.max_horizontal(start, end.cum_max().shift()), inferred=True).filter(start < end)
    return within(conform(near.lazy(), PIECES).collect(), windows)


def blank(activity: str, start_ns: int, end_ns: int) -> pl.DataFrame:
    piece = pl.LazyFrame({"start_ns": start_ns, "end_ns": end_ns, "activity": activity, "inferred": False})
    return conform(piece, PIECES).filter(pl.col("start_ns") < pl.col("end_ns")).collect()


def filled(pieces: pl.DataFrame, whole: pl.DataFrame, *layers: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    """Each layer in turn is given the holes that are left in the one piece `whole`, which then fills the last."""
    layers = (*layers, partial(within, whole))
    for layer in layers:
        edges = pl.DataFrame(
            {
                "start_ns": pl.concat([whole["start_ns"], pieces["end_ns"]]),
                "end_ns": pl.concat([pieces["start_ns"], whole["end_ns"]]),
            }
        )
        holes = edges.filter(pl.col("start_ns") < pl.col("end_ns"))
        if holes.height and (more := layer(holes)).height:
            pieces = pieces.merge_sorted(more, "start_ns")
    return pieces


def within(spans: pl.DataFrame, windows: pl.DataFrame) -> pl.DataFrame:
    """The parts of `spans` that lie in `windows`. Each is in time order, and has no overlaps of its own."""
    low = np.searchsorted(spans["end_ns"].to_numpy(), windows["start_ns"].to_numpy(), "right")
    counts = (np.searchsorted(spans["start_ns"].to_numpy(), windows["end_ns"].to_numpy(), "left") - low).clip(0)
    parts: pl.DataFrame = spans[np.arange(counts.sum()) + np.repeat(low - counts.cumsum() + counts, counts)]
    return parts.with_columns(
        start_ns=np.maximum(parts["start_ns"].to_numpy(), np.repeat(windows["start_ns"].to_numpy(), counts)),
        end_ns=np.minimum(parts["end_ns"].to_numpy(), np.repeat(windows["end_ns"].to_numpy(), counts)),
    )
