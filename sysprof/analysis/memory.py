"""Resident size over time, and page faults."""

from typing import Literal

import polars as pl

from sysprof.analysis.events import was_recorded
from sysprof.analysis.query.buckets import Buckets
from sysprof.analysis.query.groups import WHO_WORDS, By, Grouping, Who, total
from sysprof.trace.store import Store
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View

_FOREVER_NS = 2**62


def memory_summary(trace: Trace) -> pl.DataFrame:
    """Each process's resident size at the start and end of the range, and at its peak. Highest peak first.

    Example:
        >>> sysprof.analysis.memory_summary(trace)
    """
    view = view_of(trace)
    grouping, size = Grouping(view, "process", ["process"]), pl.col("resident_bytes")
    totals = grouping.totals(
        _levels(view),
        first_bytes=size.first(),
        last_bytes=size.last(),
        peak_bytes=size.max(),
        growth_bytes=size.last() - size.first(),
    )
    return grouping.ranked(totals, "peak_bytes")


def memory_over_time(trace: Trace, *, by: By[Literal["process"]] = None, buckets: int = 100) -> pl.DataFrame:
    """The peak resident size in each part of the range, of each process or of all together.

    Args:
        by: `process`, or None for all together.
        buckets: How many equal parts the range is cut into.

    Example:
        >>> sysprof.analysis.memory_over_time(trace, by="process", buckets=20)
    """
    view = view_of(trace)
    grouping, parts = Grouping(view, by, ["process"]), Buckets(view, buckets)
    levels = _levels(view) if grouping.keys else _added_up(_levels(view), view.start_ns)
    peaks = parts.peaks(levels, grouping.keys, "resident_bytes")
    return grouping.named(parts.timeline(peaks, grouping, was_recorded(view, "memory")))


def fault_summary(trace: Trace, *, by: By[Who | Literal["path", "hard", "stack"]] = "process") -> pl.DataFrame:
    """Page faults, and the time that the hard ones took where the trace has it. Most faults first.

    Args:
        by: What makes a row: one word, several, or None for the total.

    Example:
        >>> sysprof.analysis.fault_summary(trace, by=("process", "hard"))
    """
    view = view_of(trace)
    grouping = Grouping(view, by, ("path", "hard", "stack", *WHO_WORDS))
    rows = view.scan("page_faults").with_columns(
        faults=pl.col("weight").fill_null(1), hard_ns=pl.when("hard").then("duration_ns")
    )
    hard_faults = pl.when(pl.col("hard").count() > 0).then((pl.col("faults") * pl.col("hard")).sum())
    totals = grouping.totals(rows, pl.col("faults").sum(), hard_faults.alias("hard_faults"), total("hard_ns"))
    return grouping.ranked(totals, "faults")


def _levels(view: View) -> pl.LazyFrame:
    """The readings that hold at some moment of the range, in time order."""
    rows = view.store.cached("memory_levels", lambda: _all_levels(view.store)).lazy()
    if view.from_ns is not None:
        rows = rows.filter((pl.col("end_ns") > view.from_ns) | (pl.col("start_ns") >= view.from_ns))
    if view.to_ns is not None:
        rows = rows.filter(pl.col("start_ns") < view.to_ns)
    if view.stretches:
        rows = rows.filter(view.stretches.touch(pl.col("start_ns"), pl.col("end_ns")))
    if view.chosen is not None:
        # Memory belongs to the process, whichever of its threads the reading is filed under.
        processes = view.store.frame("identities")["process_key"].filter(view.chosen)
        rows = rows.filter(pl.col("process_key").is_in(processes.implode()))
    return rows


def _all_levels(store: Store) -> pl.DataFrame:
    """A reading holds from `start_ns` up to `end_ns`: the next one, or the end of the process."""
    (process_key,) = View(store).who("process_key")
    readings = store.scan("memory").select("who_id", process_key, "resident_bytes", start_ns="time_ns").drop_nulls()
    exits = store.frame("processes").select("process_key", "end_ns")
    rows = readings.collect().join(exits, on="process_key", how="left", maintain_order="left")
    end_ns = pl.coalesce(pl.col("start_ns").shift(-1).over("process_key"), "end_ns", _FOREVER_NS)
    return rows.with_columns(end_ns=pl.max_horizontal(end_ns, "start_ns"))


def _added_up(levels: pl.LazyFrame, start_ns: int) -> pl.LazyFrame:
    """The sum over all processes, as levels of its own. Peaks at different moments of a bucket do not add."""
    size = pl.col("resident_bytes")
    rises = levels.select(pl.col("start_ns").clip(lower_bound=start_ns), size, readings=1)
    falls = levels.select(pl.col("end_ns").alias("start_ns"), -size, readings=-1)
    changes = pl.concat([rises, falls]).sort("start_ns").with_columns(pl.col("resident_bytes", "readings").cum_sum())
    held = changes.with_columns(end_ns=pl.col("start_ns").shift(-1))
    return held.filter(pl.col("end_ns") > pl.col("start_ns"), pl.col("readings") > 0)
