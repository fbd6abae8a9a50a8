"""Links from waits to threads that no wake-up shows: polling, and traces without wake-ups."""

import polars as pl

from sysprof.trace.schema import KEY
from sysprof.trace.store import Store
from sysprof.trace.view import looked_up

# A thread that works for less than this between two waits at one place is polling.
_MOST_POLLING_WORK_NS = 2_000_000
# Without wake-ups a wait lasts until the thread runs, so it includes the queue for a CPU.
_EXIT_TO_RUN_NS = 20_000_000
_LINK = ("target", "until_ns", "is_lock")


def with_links(store: Store, table: pl.DataFrame) -> pl.DataFrame:
    """Fills `target`, `until_ns` and `is_lock` of more waits, and marks those as `inferred`."""
    table = table.with_columns(inferred=False)
    activity, duration = pl.col("activity"), pl.col("end_ns") - pl.col("start_ns")
    unlinked = pl.col("is_wait") & pl.col("target").is_null() & activity.is_in(["sleep", "unknown"])
    threads = table.filter(unlinked)["thread_key"].unique()
    rows = table.lazy().with_row_index("row").filter(pl.col("thread_key").is_in(threads.implode()))
    rows = rows.with_columns(
        looked_up(store.frame("identities")["process_key"], "who_id"),
        worked_ns=pl.when(activity == "cpu").then(duration).otherwise(0).cum_sum(),
    )
    waits = rows.filter("is_wait").sort("thread_key", "stack_id", "start_ns").collect()
    if waits.is_empty():
        return table

    # A series is some waits that timed out, and then the one that ended them, all at the same place.
    same_place = (pl.col("thread_key").diff() == 0) & pl.col("stack_id").eq_missing(pl.col("stack_id").shift())
    goes_on = same_place & (activity.shift() == "sleep") & (pl.col("worked_ns").diff() < _MOST_POLLING_WORK_NS)
    waits = waits.with_columns(series=(~goes_on.fill_null(False)).cum_sum())
    lasts = waits.with_columns(length=pl.len().over("series")).unique("series", keep="last")
    links = pl.concat([_by_last_waker(store, lasts), _by_exit(store, lasts)])
    found = waits.filter(unlinked).select("row", "series").join(links, on="series").sort("row")
    changed = [table[name].clone().scatter(found["row"], found[name]) for name in _LINK]
    return table.with_columns(*changed, table["inferred"].clone().scatter(found["row"], True))


def _relatives(store: Store) -> pl.DataFrame:
    """Each thread with its `process_key` and the `parent_key` of that."""
    parents = store.frame("processes").select("process_key", "parent_key")
    threads = store.frame("threads").join(parents, on="process_key", how="left")
    return threads.with_columns(target=pl.col("thread_key").cast(KEY))


def _by_last_waker(store: Store, lasts: pl.DataFrame) -> pl.DataFrame:
    """Waits with a time-out, repeated until a thread of the process or a child had an answer."""
    relatives = _relatives(store).select("target", own="process_key", parent="parent_key")
    rows = lasts.filter(pl.col("length") > 1).join(relatives, on="target")
    process = pl.col("process_key")
    return rows.filter((process == pl.col("own")) | (process == pl.col("parent"))).select("series", *_LINK)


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
