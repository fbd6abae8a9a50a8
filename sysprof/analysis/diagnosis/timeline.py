"""Every thread's intervals, each with what it stands for on a critical path or with the thread to follow from it."""

import numpy as np
import polars as pl

from sysprof.analysis.diagnosis.links import with_links
from sysprof.analysis.diagnosis.locks import with_locks
from sysprof.analysis.diagnosis.places import MOST_SAMPLES
from sysprof.analysis.diagnosis.subject import bystanders
from sysprof.trace.schema import FLAG, INT, KEY, STATE, WORD, Schema, conform
from sysprof.trace.store import Store
from sysprof.trace.view import View, looked_up

ACTIVITY = pl.Enum(["cpu", "cpu_queue", "disk", "paging", "network", "sleep", "outside", "unknown"])
ACTIVE = pl.col("activity").is_in(["cpu", "cpu_queue", "disk", "paging"])

TIMELINE: Schema = {
    "thread_key": KEY, "start_ns": INT, "end_ns": INT, "who_id": KEY, "state": STATE, "reason": WORD, "cpu": KEY,
    "stack_id": KEY,
    "activity": ACTIVITY,  # where the path ends here
    "target": KEY,  # the thread to follow instead
    "until_ns": INT,  # when that thread ended the wait, or created this thread
    "inferred": FLAG,  # no wake-up links this interval to its target
    "is_lock": FLAG,
    "is_edge": FLAG,  # nothing is known of the thread before this, or after it
}  # fmt: skip
"""Sorted by thread and time. A thread's first row has no state: it is the time before the trace first shows it."""

_LONG_AGO_NS = -(2**62)
# A thread wakes within this time of the request that it waited for.
_COMPLETION_TO_WAKE_NS = 1_000_000
_ENDS_THE_PATH = {"disk": "disk", "sync": "disk", "paging": "paging", "terminal": "outside", "stopped": "outside"}


def timeline(store: Store) -> pl.DataFrame:
    return store.cached("timeline", lambda: _from_states(store))


def estimated_timeline(store: Store) -> pl.DataFrame:
    """For a trace without switches: a sample stands for a run, and a request or a hard fault for a wait."""
    view, start = View(store), pl.col("time_ns").alias("start_ns")
    parts = {
        "cpu": _sampled_runs(view),
        "paging": view.scan("page_faults").filter("hard").with_columns(start),
        "disk": view.scan("disk_io"),
    }
    end = pl.col("start_ns") + pl.col("duration_ns")
    rows = pl.concat(
        conform(part.with_columns(*view.who("thread_key"), end_ns=end, activity=pl.lit(name), inferred=True), TIMELINE)
        for name, part in parts.items()
    )
    return rows.drop_nulls(["who_id", "end_ns"]).collect()


def _sampled_runs(view: View) -> pl.LazyFrame:
    """Where samples are very many, a thread's neighbouring ones make one run."""
    samples = view.events(pl.col("primary")).filter(~pl.col("idle"), pl.col("cpu_ns").is_not_null())
    count, period_ns = samples.select(pl.len(), pl.col("cpu_ns").mean()).collect().row(0)
    if count <= MOST_SAMPLES:
        return samples.with_columns(start_ns="time_ns", duration_ns="cpu_ns")
    stretch = pl.col("time_ns") // max(int(period_ns * count / MOST_SAMPLES), 1)
    runs = samples.group_by("who_id", stretch.alias("stretch"))
    return runs.agg(start_ns=pl.col("time_ns").min(), duration_ns=pl.col("cpu_ns").sum()).sort("start_ns", "who_id")


def _from_states(store: Store) -> pl.DataFrame:
    view = View(store)
    rows = store.scan("thread_states").with_columns(
        view.who("thread_key")[0].cast(KEY), end_ns=pl.col("start_ns") + pl.col("duration_ns")
    )
    table = rows.drop("duration_ns", "waker_tid").drop_nulls("thread_key").collect()
    table = _by_thread(table if table["start_ns"].is_sorted() else table.sort("start_ns"))
    is_first, is_last = (pl.col("thread_key").ne_missing(pl.col("thread_key").shift(step)) for step in (1, -1))
    table = table.with_columns(
        is_wait=pl.col("state").is_in(["sleeping", "blocked"]),
        is_edge=is_first | is_last,
        has_end=~is_last & (pl.col("state").shift(-1) != "unknown"),
        wakeup_id=pl.when(pl.col("state").shift(-1) == "runnable").then(pl.col("start_event_id").shift(-1)),
    )
    table = table.with_columns(_activity(store, table))
    recorders = store.frame("identities")["thread_key"].filter(bystanders(view))
    followed = pl.col("is_wait") & ~pl.col("waker_key").is_in(recorders.implode()) & (pl.col("activity") == "unknown")
    table = table.with_columns(target=pl.when(followed).then("waker_key"), until_ns=pl.when(followed).then("end_ns"))
    table = with_links(store, with_locks(store, table))

    before = table.filter(is_first).select(
        "thread_key",
        "who_id",
        start_ns=_LONG_AGO_NS,
        end_ns="start_ns",
        activity=pl.lit("unknown"),
        target=pl.when(pl.col("reason") == "new", ~pl.col("waker_key").is_in(recorders.implode())).then("waker_key"),
        until_ns="start_ns",
        inferred=False,
        is_lock=False,
        is_edge=True,
    )
    parts = [
        part.select(pl.col(name).cast(dtype) for name, dtype in TIMELINE.items())
        for part in (conform(before.lazy(), TIMELINE).collect(), table)
    ]
    del table
    return _by_thread(pl.concat([parts.pop(0), parts.pop()], rechunk=False))


def _by_thread(table: pl.DataFrame) -> pl.DataFrame:
    """A stable sort that empties `table` a column at a time, so that it is never held twice."""
    order = pl.Series(np.argsort(table["thread_key"].to_numpy(), kind="stable").astype(np.uint32))
    return pl.DataFrame([table.drop_in_place(name).gather(order).rechunk() for name in table.columns])


def _activity(store: Store, table: pl.DataFrame) -> pl.Expr:
    """`unknown` for a wait that is to be followed."""
    state, reason = pl.col("state"), pl.col("reason")
    sees_wakers = store.info.system_wide is not False and table["waker_key"].null_count() < table.height
    by_interrupt = pl.col("waker_key").is_null() & pl.col("has_end") & sees_wakers
    activity = (
        pl.when(state == "running").then(pl.lit("cpu", ACTIVITY))
        .when(state == "runnable").then(pl.lit("cpu_queue", ACTIVITY))
        .when(state == "unknown").then(pl.lit("unknown", ACTIVITY))
        .when(reason == "timer").then(pl.lit("sleep", ACTIVITY))
    )  # fmt: skip
    for word, name in _ENDS_THE_PATH.items():
        activity = activity.when(reason == word).then(pl.lit(name, ACTIVITY))
    return (
        activity.when(_waits_for_disk(store, table)).then(pl.lit("disk", ACTIVITY))
        .when(by_interrupt, reason == "socket").then(pl.lit("network", ACTIVITY))
        .when(by_interrupt).then(pl.lit("outside", ACTIVITY))
        .otherwise(pl.lit("unknown", ACTIVITY))
        .alias("activity")
    )  # fmt: skip


def _waits_for_disk(store: Store, table: pl.DataFrame) -> pl.Series:
    """Waits with no telling reason that lie in a sync, or that a request of the same thread ended."""
    vague = pl.col("is_wait") & pl.col("reason").is_in(["object", "other"]).fill_null(True)
    waits = (
        table.lazy()
        .with_row_index("row")
        .filter(vague)
        .select("row", "thread_key", "start_ns", "end_ns", "waker_key")
        .collect()
    )
    thread = looked_up(store.frame("identities")["thread_key"].cast(KEY), "who_id")
    done = (pl.col("start_ns") + pl.col("duration_ns")).alias("done_ns")
    requests = store.scan("disk_io").select(thread, done).drop_nulls().sort("done_ns").collect()
    syncs = (
        store.scan("file_io").filter(pl.col("op").is_in(["sync", "flush"])).select(thread, "start_ns", done).collect()
    )
    ended = waits.join_asof(requests, left_on="end_ns", right_on="done_ns", by="thread_key", check_sortedness=False)
    earliest = pl.max_horizontal("start_ns", pl.col("end_ns") - _COMPLETION_TO_WAKE_NS)
    ended = ended.filter(pl.col("waker_key").is_null(), pl.col("done_ns") >= earliest)
    inside = waits.join_asof(syncs, on="start_ns", by="thread_key", check_sortedness=False)
    found = pl.concat([ended["row"], inside.filter(pl.col("done_ns") >= pl.col("end_ns"))["row"]])
    return pl.repeat(False, table.height, eager=True).scatter(found.unique().sort(), True)
