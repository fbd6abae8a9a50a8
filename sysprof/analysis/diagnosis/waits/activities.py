"""What an interval stands for where a path ends in it."""

import polars as pl

from sysprof.trace.schema import KEY
from sysprof.trace.store import Store
from sysprof.trace.view import looked_up

ACTIVITY_WORDS = {
    "cpu": "working on a CPU",
    "cpu_queue": "waiting for a CPU",
    "disk": "waiting for a disk",
    "paging": "waiting for memory pages",
    "lock": "waiting for a lock",
    "network": "waiting for the network",
    "sleep": "sleeping on a timer",
    "outside": "waiting for something outside the trace",
    "unknown": "unknown: the trace cannot tell",
}
ACTIVITY = pl.Enum(list(ACTIVITY_WORDS))
ACTIVE = pl.col("activity").is_in(["cpu", "cpu_queue", "disk", "paging"])
"""A thread that does one of these has work in hand, whatever else is known of it."""

_OF_REASON = {
    "timer": "sleep", "disk": "disk", "sync": "disk", "paging": "paging", "terminal": "outside", "stopped": "outside",
}  # fmt: skip
# A thread wakes within this time of the request that it waited for.
_COMPLETION_TO_WAKE_NS = 1_000_000


def activity(name: str) -> pl.Expr:
    return pl.lit(name, ACTIVITY)


def with_activities(store: Store, waits: pl.DataFrame) -> pl.DataFrame:
    """Adds `activity`. It is `unknown` for a wait that another thread ended, since a path goes on to that thread."""
    reason = pl.col("reason")
    sees_wakers = store.info.system_wide is not False and waits["waker_key"].null_count() < waits.height
    by_interrupt = pl.col("waker_key").is_null() & pl.col("has_end") & sees_wakers
    return waits.with_columns(
        activity=pl.coalesce(
            *(pl.when(reason == word).then(activity(name)) for word, name in _OF_REASON.items()),
            pl.when(pl.col("row").is_in(_vague_disk_waits(store, waits).implode())).then(activity("disk")),
            pl.when(by_interrupt, reason == "socket").then(activity("network")),
            pl.when(by_interrupt).then(activity("outside")),
            activity("unknown"),
        )
    )


def _vague_disk_waits(store: Store, waits: pl.DataFrame) -> pl.Series:
    """The rows with no telling reason that lie in a sync, or that a request of the same thread ended."""
    waits = waits.filter(pl.col("reason").is_in(["object", "other"]).fill_null(True))
    if waits.is_empty():
        return waits["row"]
    thread = looked_up(store.frame("identities")["thread_key"].cast(KEY), "who_id")
    done = (pl.col("start_ns") + pl.col("duration_ns")).alias("done_ns")
    near = (done >= waits["start_ns"].min()) & (pl.col("start_ns") <= waits["end_ns"].max())
    requests = store.scan("disk_io").filter(near).select(thread, done).drop_nulls().sort("done_ns").collect()
    syncs = store.scan("file_io").filter(near, pl.col("op").is_in(["sync", "flush"])).select(thread, "start_ns", done)
    ended = waits.join_asof(requests, left_on="end_ns", right_on="done_ns", by="thread_key", check_sortedness=False)
    earliest = pl.max_horizontal("start_ns", pl.col("end_ns") - _COMPLETION_TO_WAKE_NS)
    ended = ended.filter(pl.col("waker_key").is_null(), pl.col("done_ns") >= earliest)
    inside = waits.join_asof(syncs.collect(), on="start_ns", by="thread_key", check_sortedness=False)
    return pl.concat([ended["row"], inside.filter(pl.col("done_ns") >= pl.col("end_ns"))["row"]])
