"""Tells waiting for a lock from waiting for another thread's work. The system sees the two alike."""

import polars as pl

from sysprof.trace.schema import KEY
from sysprof.trace.stack_walks import least_marked
from sysprof.trace.store import Store
from sysprof.trace.view import View

_LOCK, _SEMAPHORE, _HAND_OVER = range(3)
_NAMES = {
    _LOCK: r"mutex_(?:timed|clock|cond_)?(?:un)?lock|lll_(?:un)?lock|rwlock|(?:Mutex|RwLock)[^(]*::\w*(?:lock|wake)"
    r"|lock_slow|lock_contended|CriticalSection|SRWLock|ReleaseMutex|sync\.\(\*(?:RW)?Mutex\)|ObjectMonitor::(?:enter|exit)"
    r"|(?:take|drop)_gil|PyEval_(?:Save|Restore|Acquire|Release)Thread",
    _SEMAPHORE: r"sem_(?:post|\w*wait)|PyThread_(?:acquire|release)_lock|PySemaphore",
    _HAND_OVER: r"(?i:cond(?:ition)?_?(?:var|wait|timedwait|clockwait|signal|broadcast)|barrier|notify_(?:one|all))"
    r"|thread_\w*join|::join\b|(?:\b|_)(?:un)?[Pp]ark|runtime\.note(?:t?sleep|wakeup)|futex_unsigned|gomp_|__kmp_",
}
# A thread that wakes another this shortly before its own exit was being joined.
_JOIN_NS = 2_000_000
# A semaphore serves as a lock where each side waits for the other at least this part as long as the other does.
_MUTUAL_SHARE = 0.1


def with_locks(store: Store, table: pl.DataFrame) -> pl.DataFrame:
    """Adds `is_lock` to intervals that have `reason`, `target` and the `wakeup_id` of the event that ended them."""
    reason, duration = pl.col("reason"), pl.col("end_ns") - pl.col("start_ns")
    is_lock = (table["reason"] == "lock").fill_null(False).alias("is_lock")
    waits = table.with_row_index("row").filter(reason.is_in(["futex", "object"]), pl.col("target").is_not_null())
    if waits.is_empty():
        return table.with_columns(is_lock)
    wakeups = View(store).events(pl.col("kind") == "wakeup").select(wakeup_id="event_id", waker_stack_id="stack_id")
    exits = store.scan("threads").select(target=pl.col("thread_key").cast(KEY), exit_ns="end_ns")
    pairs = waits.lazy().group_by("thread_key", "target").agg(waited_ns=duration.sum())
    reverse = pairs.select(thread_key="target", target="thread_key", waited_for_ns="waited_ns")
    waits = (
        waits.lazy()
        .join(wakeups, "wakeup_id", "left")
        .join(exits, "target", "left")
        .join(pairs, ("thread_key", "target"), "left")
        .join(reverse, ("thread_key", "target"), "left")
        .collect()
    )
    marks = _marks(store)
    named = pl.min_horizontal(
        least_marked(store, waits[side], marks).alias(side) for side in ("stack_id", "waker_stack_id")
    )
    joined = (pl.col("exit_ns") - pl.col("end_ns") <= _JOIN_NS).fill_null(False)
    mutual = pl.col("waited_for_ns") >= _MUTUAL_SHARE * pl.col("waited_ns")
    found = waits.filter(
        pl.when(named.is_null()).then((reason == "futex") & ~joined)
        .when(named == _SEMAPHORE).then(mutual & ~joined)
        .otherwise(named == _LOCK)
    )  # fmt: skip
    return table.with_columns(is_lock.scatter(found["row"].sort(), True))


def _marks(store: Store) -> pl.Series:
    tests = (
        pl.when(~pl.col("kernel"), pl.col("function").str.contains(names)).then(mark) for mark, names in _NAMES.items()
    )
    return store.frame("frames").select(pl.coalesce(tests)).to_series()
