"""Tells waiting for a lock from waiting for another thread's work. The system sees the two alike."""

import polars as pl

from sysprof.trace.schema import KEY
from sysprof.trace.stack_walks import least_marked
from sysprof.trace.store import Store
from sysprof.trace.view import View

_LOCK, _HAND_OVER, _SEMAPHORE = range(3)
_NAMES = {
    _LOCK: r"mutex_(?:timed|clock|cond_)?(?:un)?lock|lll_(?:un)?lock|rwlock|(?:Mutex|RwLock)[^(]*::\w*(?:lock|wake)"
    r"|lock_slow|lock_contended|CriticalSection|SRWLock|ReleaseMutex|sync\.\(\*(?:RW)?Mutex\)|ObjectMonitor::(?:enter|exit)"
    r"|(?:take|drop)_gil|PyEval_(?:Save|Restore|Acquire|Release)Thread",
    _HAND_OVER: r"(?i:cond(?:ition)?_?(?:var|wait|timedwait|clockwait|signal|broadcast)|barrier|notify_(?:one|all))"
    r"|thread_\w*join|::join\b|(?:\b|_)(?:un)?[Pp]ark|runtime\.note(?:t?sleep|wakeup)|futex_unsigned|gomp_|__kmp_"
    # Runtimes make their own futex calls through this, and mostly to park idle workers.
    r"|^syscall$",
    _SEMAPHORE: r"sem_(?:post|\w*wait)|PyThread_(?:acquire|release)_lock|PySemaphore",
}
# A thread that wakes another this shortly before its own exit was being joined.
_JOIN_NS = 2_000_000
# Threads take turns at a lock: the waiter holds others up, and the holder waits, at least this part as long.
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
    rows = waits.with_columns(waited_ns=duration.sum().over("thread_key", "target")).lazy()
    held_up = rows.group_by(thread_key="target").agg(held_up_ns=duration.sum())
    holders = rows.group_by(target="thread_key").agg(holder_waited_ns=duration.sum())
    for other, key in ((wakeups, "wakeup_id"), (exits, "target"), (held_up, "thread_key"), (holders, "target")):
        rows = rows.join(other, key, "left")
    waits = rows.collect()
    marks = _marks(store)
    named = pl.min_horizontal(
        least_marked(store, waits[side], marks).alias(side) for side in ("stack_id", "waker_stack_id")
    )
    joined = (pl.col("exit_ns") - pl.col("end_ns") <= _JOIN_NS).fill_null(False)
    # The main thread and its workers also wait for each other in turn, but for tasks and their results.
    mains = store.frame("threads").filter(pl.col("pid") == pl.col("tid"))["thread_key"].cast(KEY).implode()
    peers = ~pl.col("thread_key").is_in(mains) & ~pl.col("target").is_in(mains)
    least_ns = _MUTUAL_SHARE * pl.col("waited_ns")
    mutual = (pl.col("held_up_ns") >= least_ns) & (pl.col("holder_waited_ns") >= least_ns)
    found = waits.filter(
        pl.when(named.is_null()).then((reason == "futex") & ~joined)
        .when(named == _SEMAPHORE).then(peers & mutual & ~joined)
        .otherwise(named == _LOCK)
    )  # fmt: skip
    return table.with_columns(is_lock.scatter(found["row"].sort(), True))


def _marks(store: Store) -> pl.Series:
    tests = (
        pl.when(~pl.col("kernel"), pl.col("function").str.contains(names)).then(mark) for mark, names in _NAMES.items()
    )
    return store.frame("frames").select(pl.coalesce(tests)).to_series()
