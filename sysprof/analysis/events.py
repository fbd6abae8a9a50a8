"""Which events a recording has, and the samples of one of them."""

from typing import NamedTuple

import polars as pl

from sysprof.analysis.query.kept_samples import primary_samples
from sysprof.trace.spelling import check_event
from sysprof.trace.store import Store
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View

_SLOW_TIMER_NS = 10_000_000
# The events whose mere choice shows that a table's rows would have been seen. A probe of a return has this ending.
_WATCHED_BY = {"disk_io": pl.col("kind") == "disk_io", "calls": pl.col("name").str.ends_with("__return")}


def event_counts(trace: Trace) -> pl.DataFrame:
    """Every name and kind of event in the recording, with its count in the range. The primary first, then by count.

    Example:
        >>> sysprof.analysis.event_counts(trace)
    """
    view = view_of(trace)
    counts = view.scan("events").group_by("type_id").len().collect()
    types = view.store.frame("event_types").with_columns(type_id=pl.int_range(pl.len(), dtype=pl.Int32))
    return (
        types.join(counts, on="type_id", how="left", maintain_order="left")
        .group_by("name", "kind")
        .agg(pl.col("primary").any(), count=pl.col("len").cast(pl.Int64).sum())
        .sort("primary", "count", "name", "kind", descending=[True, True, False, False])
    )


def was_recorded(view: View, table: str) -> bool:
    """Whether the whole recording has rows of a table or watched for them, so that no rows mean 0 and not unknown."""
    store = view.store

    def build() -> bool:
        watched = table in _WATCHED_BY and not store.frame("event_types").filter(_WATCHED_BY[table]).is_empty()
        return watched or not store.scan(table).select(pl.first()).head(1).collect().is_empty()

    return store.cached(("was_recorded", table), build)


def other_event(store: Store, event: str | None) -> str | None:
    """`event`, or None if it means the primary event. Refuses a name that the recording lacks."""
    if event is None:
        return None
    types = store.frame("event_types")
    check_event(store, event)
    return None if set(types.filter("primary")["name"]) == {event} else event


class Periods(NamedTuple):
    """What one sample stands for, over the whole recording."""

    least_weight: int
    mean_weight: float
    mean_ns: float


def periods_of(store: Store, event: str | None = None) -> Periods:
    """With no samples to go by, those of a slow timer."""

    def build() -> Periods:
        weight = pl.col("weight")
        figures = busy_samples(View(store), event).select(
            weight.min().alias("least"), weight.mean(), pl.col("cpu_ns").mean()
        )
        return Periods(*(max(_SLOW_TIMER_NS if figure is None else figure, 1) for figure in figures.collect().row(0)))

    return store.cached(("periods", event), build)


def busy_samples(view: View, event: str | None = None) -> pl.LazyFrame:
    """The keyed rows of an event, the primary one by default, but not the samples of an idle CPU."""
    wanted = pl.col("primary") if event is None else pl.col("name") == event
    rows = primary_samples(view) if event is None else view.events(wanted)
    rows = rows.with_columns(pl.col("weight").fill_null(1))
    is_sampled = (view.store.frame("event_types").filter(wanted)["kind"] == "sample").any()
    return rows.filter(~pl.col("idle").fill_null(False)) if is_sampled else rows
