"""Links from waits to threads that no wake-up shows: polling, and traces without wake-ups."""

import polars as pl

from sysprof.trace.schema import KEY
from sysprof.trace.store import Store

# A thread that works for less than this between two waits at one place is polling.
_MOST_POLLING_WORK_NS = 2_000_000
_FEWEST_POLLS = 3
# Without wake-ups a wait lasts until the thread runs, so it includes the queue for a CPU.
_EXIT_TO_RUN_NS = 20_000_000
_LINK = ("target", "until_ns", "is_lock", "peer")


def with_polling(store: Store, waits: pl.DataFrame) -> pl.DataFrame:
    """Adds `is_poll`. Also gives more waits a `target`, and marks those as `inferred`.

    A *series* is some waits that timed out, and then the one that ended them, all at the same place. Each of them
    waited for whatever ended the last.
    """
    activity = pl.col("activity")
    unlinked = pl.col("target").is_null() & activity.is_in(["sleep", "unknown"])
    waits = waits.with_columns(inferred=False, is_poll=False)
    rows = waits.filter(unlinked.any().over("thread_key")).sort("thread_key", "stack_id", "start_ns")
    same_place = (pl.col("thread_key").diff() == 0) & pl.col("stack_id").eq_missing(pl.col("stack_id").shift())
    goes_on = same_place & (activity.shift() == "sleep") & (pl.col("worked_ns").diff() < _MOST_POLLING_WORK_NS)
    rows = rows.with_columns(series=(~goes_on.fill_null(False)).cum_sum()).with_columns(length=pl.len().over("series"))
    lasts = rows.unique("series", keep="last")
    links = pl.concat([_by_last_waker(store, lasts), _by_exit(store, lasts)])
    linked = rows.filter(unlinked).select("row", "series", inferred=True).join(links, on="series").drop("series")
    polls = rows.filter(activity == "sleep", pl.col("length") >= _FEWEST_POLLS).select("row", is_poll=True)
    return waits.update(linked, on="row").update(polls, on="row")


def _relatives(store: Store) -> pl.DataFrame:
    """Each thread with its `process_key` and the `parent_key` of that."""
    parents = store.frame("processes").select("process_key", "parent_key")
    threads = store.frame("threads").join(parents, on="process_key", how="left")
    return threads.with_columns(target=pl.col("thread_key").cast(KEY))


def _by_last_waker(store: Store, lasts: pl.DataFrame) -> pl.DataFrame:
    """Waits with a time-out, repeated until a server, a child or a thread of the process had an answer."""
    relatives = _relatives(store).select("target", own="process_key", parent="parent_key")
    # Without frame pointers all futex waits look alike, and one sleep before a wait for the next task is no series.
    fewest = pl.when(pl.col("reason") == "futex").then(_FEWEST_POLLS).otherwise(2)
    rows = lasts.filter(pl.col("length") >= fewest).join(relatives, on="target")
    process = pl.col("process_key")
    is_awaited = (process == pl.col("own")) | (process == pl.col("parent")) | (pl.col("peer") == "server")
    return rows.filter(is_awaited).select("series", *_LINK)


def _by_exit(store: Store, lasts: pl.DataFrame) -> pl.DataFrame:
    """Sleeps that stop, or a wait of unknown cause that ends, once a child or a thread has exited."""
    is_main = pl.col("tid") == pl.col("pid")
    exits = _relatives(store).select(
        "target", process_key=pl.when(is_main).then("parent_key").otherwise("process_key"), until_ns="end_ns"
    )
    polls = (pl.col("activity") == "sleep") & (pl.col("length") > 1)
    rows = lasts.filter(pl.col("waker_key").is_null(), "has_end", polls | (pl.col("activity") == "unknown"))
    rows = rows.drop("target", "until_ns").sort("end_ns")
    rows = rows.join_asof(
        exits.drop_nulls().sort("until_ns"),
        left_on="end_ns",
        right_on="until_ns",
        by="process_key",
        check_sortedness=False,
    )
    soon = pl.col("end_ns") - pl.col("until_ns") <= _EXIT_TO_RUN_NS
    rows = rows.filter(pl.col("until_ns") > pl.col("start_ns"), polls | soon, pl.col("target") != pl.col("thread_key"))
    return rows.select("series", *_LINK)
