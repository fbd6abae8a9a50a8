"""Pieces: stretches of time that each point at an interval of the timeline. Paths and accounts are made of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sysprof.analysis.diagnosis.waits.activities import ACTIVITY
from sysprof.trace.schema import FLAG, INT, KEY, Schema, conform

PIECES: Schema = {
    "start_ns": INT,
    "end_ns": INT,
    "activity": ACTIVITY,
    "row": KEY,  # the interval that explains the time
    "origin_row": KEY,  # the interval that was to be explained: `row` itself, or a wait that led to it
    "waiter_row": KEY,  # the last wait that was followed on the way
    "lock_row": KEY,  # the last wait for a lock on the way
    "ask_row": KEY,  # the first wait for a server on the way
    "inferred": FLAG,
}

Array = NDArray[Any]
NONE = -1
_MANY_SEARCHES, _FEW_RANGES = 1000, 32


def followed(intervals: pl.DataFrame, spans: pl.DataFrame, may_follow: Array) -> pl.DataFrame:
    """The pieces that fill some spans of threads' time, in time order.

    `spans` has `thread_key`, `start_ns`, `end_ns` and `waiter_row`. Each is cut into its thread's intervals. A wait
    that `may_follow` flags is replaced by what its target did *during that wait*, and so on, so the pieces cover each
    span exactly once. One round of the loop takes one such step for all spans together.

        thread A   --run--|========== wait ==========|--run--
        thread B      --------run--------|=disk=|-run-|          B wakes A
        pieces     A: cpu |    B: cpu    | disk | cpu | A: cpu
    """
    threads, starts, ends = (intervals[name].to_numpy() for name in ("thread_key", "start_ns", "end_ns"))
    targets, untils = (intervals[name].fill_null(NONE).to_numpy() for name in ("target", "until_ns"))
    inferred, is_lock = intervals["inferred"].to_numpy(), intervals["is_lock"].to_numpy()
    is_wait = intervals["state"].is_not_null().to_numpy()
    asks = intervals["peer"].eq_missing("server").to_numpy()
    # A waker that the trace knows nothing of leaves the wait where it is.
    may_follow = may_follow & np.isin(targets, np.unique(threads))

    unset = pl.lit(NONE, KEY)
    first = spans.select(
        "thread_key", "start_ns", "end_ns", pl.col("waiter_row").cast(KEY).fill_null(NONE)
    ).with_columns(origin_row=unset, lock_row=unset, ask_row=unset, limit_ns=2**63 - 1, inferred=False)
    todo = {name: first[name].to_numpy() for name in first.columns}
    done = []
    while True:
        low, high = thread_ranges(threads, todo.pop("thread_key"))
        rows, counts = ranges_joined(
            first_above(ends, low, high, todo["start_ns"]), first_above(starts, low, high, todo["end_ns"] - 1)
        )
        cut = {name: np.repeat(column, counts) for name, column in todo.items()} | {"row": rows}
        cut["start_ns"] = np.maximum(cut["start_ns"], starts[rows])
        cut["end_ns"] = np.minimum(cut["end_ns"], ends[rows])
        cut["origin_row"] = np.where(cut["origin_row"] == NONE, rows, cut["origin_row"])
        cut["lock_row"] = np.where(is_lock[rows], rows, cut["lock_row"])
        cut["ask_row"] = np.where(asks[rows] & (cut["ask_row"] == NONE), rows, cut["ask_row"])
        # A waker's own waits ended before it woke anyone. This also stops threads that seem to wait for each other.
        onward = may_follow[rows] & (untils[rows] < cut.pop("limit_ns")) & (untils[rows] > cut["start_ns"])
        todo, rows = {name: column[onward] for name, column in cut.items() if name != "row"}, rows[onward]
        todo["end_ns"] = np.minimum(todo["end_ns"], untils[rows])
        todo["waiter_row"] = np.where(is_wait[rows], rows, todo["waiter_row"])
        todo |= {"thread_key": targets[rows], "limit_ns": untils[rows], "inferred": todo["inferred"] | inferred[rows]}
        cut["start_ns"][onward] = todo["end_ns"]
        is_left = cut["start_ns"] < cut["end_ns"]
        done.append(pl.DataFrame({name: column[is_left] for name, column in cut.items()}))
        if not len(rows):
            break
    pieces = pl.concat(done).sort("start_ns")
    links = (pl.when(pl.col(name) != NONE).then(name) for name in ("waiter_row", "lock_row", "ask_row"))
    return pieces.with_columns(intervals["activity"].gather(pieces["row"]), *links).select(*PIECES)


def thread_ranges(threads: Array, wanted: Array) -> tuple[Array, Array]:
    """Where the rows of each wanted thread begin and end in a sorted column of threads."""
    wanted = wanted.astype(threads.dtype)
    return np.searchsorted(threads, wanted, "left"), np.searchsorted(threads, wanted, "right")


def ranges_joined(low: Array, high: Array) -> tuple[Array, Array]:
    """The numbers of each range from `low` up to `high`, one range after the other, and how many each range has."""
    counts = (high - low).clip(0)
    firsts = counts.cumsum() - counts
    return (np.arange(counts.sum()) + np.repeat(low - firsts, counts)).astype(np.int32), counts


def first_above(values: Array, low: Array, high: Array, wanted: Array) -> Array:
    """For each range of `values` from `low` up to `high`, which is sorted: the first place above `wanted`.

    Ranges that start alike must be alike.
    """
    if len(low) > _MANY_SEARCHES and len(firsts := np.flatnonzero(np.bincount(low[low < high]))) <= _FEW_RANGES:
        found = low.copy()
        for first in firsts:
            own = np.flatnonzero((low == first) & (low < high))
            found[own] += np.searchsorted(values[first : high[own[0]]], wanted[own], "right")
        return found
    while (is_open := low < high).any():
        middle = (low + high) >> 1
        above = values[np.where(is_open, middle, 0)] > wanted
        low, high = np.where(is_open & ~above, middle + 1, low), np.where(is_open & above, middle, high)
    return low


def as_pieces(intervals: pl.DataFrame, condition: pl.Expr) -> pl.DataFrame:
    """One piece for each interval that meets the condition, by start. Those of different threads may overlap."""
    rows = intervals.lazy().with_row_index("row").filter(condition).with_columns(origin_row="row")
    return conform(rows, PIECES).collect().sort("start_ns", maintain_order=True)


def covered(intervals: pl.DataFrame, condition: pl.Expr, holes: pl.DataFrame) -> pl.DataFrame:
    """At each moment of the holes, one of the intervals that meet the condition: the one that began first."""
    start, end = pl.col("start_ns"), pl.col("end_ns")
    rows = as_pieces(intervals, condition).with_columns(pl.max_horizontal(start, end.cum_max().shift()), inferred=True)
    return within(rows.filter(start < end), holes)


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


def within(spans: pl.DataFrame, ranges: pl.DataFrame) -> pl.DataFrame:
    """The parts of `spans` that lie in each of `ranges`. The spans are in time order, and do not overlap."""
    starts_ns, ends_ns = ranges["start_ns"].to_numpy(), ranges["end_ns"].to_numpy()
    rows, counts = ranges_joined(
        np.searchsorted(spans["end_ns"].to_numpy(), starts_ns, "right"),
        np.searchsorted(spans["start_ns"].to_numpy(), ends_ns, "left"),
    )
    parts: pl.DataFrame = spans[rows]
    return parts.with_columns(
        start_ns=np.maximum(parts["start_ns"].to_numpy(), np.repeat(starts_ns, counts)),
        end_ns=np.minimum(parts["end_ns"].to_numpy(), np.repeat(ends_ns, counts)),
    )


def clipped(spans: pl.DataFrame, start_ns: int, end_ns: int) -> pl.DataFrame:
    inside = spans.with_columns(pl.col("start_ns", "end_ns").clip(start_ns, end_ns))
    return inside.filter(pl.col("start_ns") < pl.col("end_ns"))


def time_in(start_ns: int, end_ns: int) -> pl.Expr:
    """How much of each interval lies in this range."""
    return (pl.col("end_ns").clip(start_ns, end_ns) - pl.col("start_ns").clip(start_ns, end_ns)).alias("ns")
