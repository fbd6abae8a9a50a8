"""Tells a wait for a lock from a wait for work, or for another thread's result. The system sees the three alike."""

import polars as pl

from sysprof.analysis.diagnosis.stack_labels import frames_with_modules, python_threads, runtime_threads
from sysprof.trace.frame_names import is_python
from sysprof.trace.schema import KEY
from sysprof.trace.stack_walks import first_marked, labelled
from sysprof.trace.store import Store
from sysprof.trace.view import looked_up

# The first that the waiter's or the waker's stack shows decides.
_PRIMITIVES = {
    "gil": r"^(?:take|drop)_gil|^_?PyEval_(?:Save|Restore|Acquire|Release)(?:Thread|Lock)",
    # Go parks its threads the same way whatever its goroutines wait for.
    "parking": r"^runtime\.(?:note(?:t?sleepg?|wakeup)|stopm|startm|futex|netpoll|usleep|mPark|sysmon)",
    "lock": r"mutex_(?:timed|clock|cond_)?(?:un)?lock|lll_(?:un)?lock|rwlock|(?:Mutex|RwLock)[^(]*::\w*(?:lock|wake)"
    r"|lock_slow|lock_contended|CriticalSection|SRWLock|ReleaseMutex|ObjectMonitor::(?:[eE]nter|[eE]xit)",
    # Runtimes make their own futex calls through `syscall`, and mostly to park idle workers.
    "hand_over": r"(?i:barrier|notify_(?:one|all)|cond_broadcast)|thread_\w*join|::join\b|futex_unsigned|gomp_|__kmp_"
    r"|^syscall$",
    "condition": r"(?i:cond(?:ition)?_?(?:var|wait|timedwait|clockwait|signal))|(?:\b|_)(?:un)?[Pp]ark",
    "semaphore": r"sem_(?:post|\w*wait)|PyThread_(?:acquire|release)_lock|PySemaphore",
    # glibc's wait for a condition, a semaphore or a thread. Without frame pointers it is all that a stack shows.
    "shared_wait": r"^_*(?:GI_+)?futex_(?:abstimed|reltimed)?_?wait",
}
_PYTHON_QUEUES = r"/(?:threading|queue|concurrent/futures/\w+)\.py$"
# CPython's default switch interval is 5 ms: a thread that wants the GIL waits that long, and then asks again.
_GIL_WAIT_NS = (5_000_000, 5_600_000)
_FEWEST_GIL_TIMEOUTS = 3
# A thread that wakes another this shortly before its own exit was being joined.
_JOIN_NS = 2_000_000
# Threads take turns at a lock: the waiter holds others up, and the holder waits, at least this part as long.
_MUTUAL_SHARE = 0.1

_DURATION = pl.col("end_ns") - pl.col("start_ns")


def with_locks(store: Store, waits: pl.DataFrame) -> pl.DataFrame:
    """Adds `is_gil` and `is_lock`, and sets `in_request` for the locks that surely keep a thread from its work."""
    labels = [labelled(store, waits[side], _PRIMITIVES, kernel=False) for side in ("stack_id", "wake_stack_id")]
    first = pl.min_horizontal(pl.lit(label.to_physical()).alias(str(side)) for side, label in enumerate(labels))
    waits = waits.with_columns(primitive=looked_up(pl.Series(list(_PRIMITIVES), dtype=labels[0].dtype), first))
    waits = waits.with_columns(is_gil=_is_gil(store))
    hands_over = pl.when(_in_python_queue(store, waits)).then(pl.lit("hand_over", labels[0].dtype))
    waits = _with_holders(store, waits.with_columns(primitive=hands_over.otherwise("primitive")))

    primitive, reason = pl.col("primitive"), pl.col("reason")
    on_futex = reason.is_in(["futex", "object"]) & pl.col("target").is_not_null() & ~pl.col("is_gil")
    joined = (pl.col("holder_exit_ns") - pl.col("end_ns") <= _JOIN_NS).fill_null(False)
    is_named = (reason == "lock") | on_futex & (primitive == "lock")
    # What is left once the C library's other waits are named is its mutex.
    is_nameless = on_futex & (reason == "futex") & primitive.is_null() & ~joined & _in_c_library(store, waits)
    could_be = primitive.is_null() | primitive.is_in(["condition", "semaphore", "shared_wait"])
    waits = waits.with_columns(by_peer=(on_futex & could_be & pl.col("are_peers") & ~joined).fill_null(False))
    waits = _with_turns(waits, on_futex & could_be)

    # Two workers that each serve a client have nothing to hand each other, whichever call they wait in.
    sibling_worker = (
        pl.col("is_sibling") & pl.col("is_front") & pl.col("holder_is_front") & could_be & ~joined & ~pl.col("is_gil")
        & ~reason.is_in(["socket", "pipe", "child", "disk", "sync", "paging"])
    ).fill_null(False)  # fmt: skip
    site = (sibling_worker, "program", "stack_id")
    # A client with many connections is often awake when an answer comes, so many answers are not seen. Processes need
    # only have taken work. Threads also pass on the turn to poll, so they must be seen to answer.
    after_takes = pl.col("after_take").mean().over(site) > 0.5
    in_requests = (pl.col("after_take") & pl.col("before_answer")).mean().over(site) > 0.3
    other_process = pl.col("process_key") != pl.col("waker_process")
    between_workers = sibling_worker & (other_process & after_takes | in_requests)

    is_lock = (is_named | is_nameless | pl.col("takes_turns") | between_workers).fill_null(False)
    is_sure = between_workers | pl.col("takes_turns") | is_named & (pl.col("holder_was_busy") | (reason == "lock"))
    delays = (is_sure & ~looked_up(runtime_threads(store), "who_id")) | pl.col("is_gil")
    return waits.with_columns(is_lock=is_lock, in_request=pl.col("in_request") | delays.fill_null(False))


def _in_python_queue(store: Store, waits: pl.DataFrame) -> pl.Series:
    """Python builds its conditions, queues and pools on plain locks, so only the innermost Python frame can tell."""
    frames = frames_with_modules(store)
    innermost = first_marked(store, waits["stack_id"], frames.select(is_python(store)).to_series())
    is_queue = frames["path"].str.contains(_PYTHON_QUEUES) | frames["function"].str.contains(_PYTHON_QUEUES)
    return is_queue.gather(innermost).fill_null(False)


def _in_c_library(store: Store, waits: pl.DataFrame) -> pl.Series:
    """True also where a stack has no user frame. A runtime that makes its own futex calls makes them for any wait."""
    frames = frames_with_modules(store)
    modules = frames["module"].gather(first_marked(store, waits["stack_id"], ~frames["kernel"]))
    return modules.str.contains(r"^(?:libc|libpthread|ld-musl)[.-]").fill_null(True)


def _is_gil(store: Store) -> pl.Expr:
    """Names are often missing, but CPython uses a condition variable for nothing else, and waits 5 ms at a time."""
    primitive = pl.col("primitive")
    in_python = looked_up(python_threads(store), "who_id")
    timed_out = (
        in_python
        & (pl.col("reason") == "timer")
        & primitive.is_in(["condition", "shared_wait"]).fill_null(pl.col("call").is_null())
        & _DURATION.is_between(*_GIL_WAIT_NS)
    ).fill_null(False)
    handed_on = (
        in_python
        & (pl.col("reason") == "futex")
        & (primitive == "condition")
        & (pl.col("process_key") == pl.col("waker_process"))
        & (_GIL_WAIT_NS[1] >= _DURATION)
    ).fill_null(False)
    is_contended = handed_on.sum().over("process_key") >= _FEWEST_GIL_TIMEOUTS
    return (primitive == "gil").fill_null(False) | (timed_out | handed_on) & is_contended


def _with_holders(store: Store, waits: pl.DataFrame) -> pl.DataFrame:
    """Adds what is known of each wait's waker: `holder_exit_ns`, `holder_is_front`, and whether the two `are_peers`."""
    threads = store.frame("threads").select(
        pl.col("thread_key").cast(KEY),
        "end_ns",
        # The threads of one pool differ at most in a number. A main thread hands out work, and has no peers.
        pool=pl.when(pl.col("tid") != pl.col("pid")).then(pl.col("thread").str.replace_all(r"\d+", "").fill_null("")),
    )
    holders = threads.select(target="thread_key", holder_exit_ns="end_ns", holder_pool="pool")
    front = waits.filter("is_front")["thread_key"].unique().implode()
    waits = waits.join(threads.select("thread_key", "pool"), "thread_key", "left", maintain_order="left")
    waits = waits.join(holders, "target", "left", maintain_order="left")
    are_peers = (pl.col("pool") == pl.col("holder_pool")) & pl.col("is_sibling")
    return waits.with_columns(are_peers=are_peers, holder_is_front=pl.col("target").is_in(front))


def _with_turns(waits: pl.DataFrame, is_candidate: pl.Expr) -> pl.DataFrame:
    """Adds `holder_was_busy`, and `takes_turns` for conditions and semaphores that peers use as a lock.

    A pool's threads also wake each other, but there the waker has only just got work itself.
    """
    for_work = (pl.col("peer") == "client") | is_candidate & ~pl.col("by_peer") & ~pl.col("is_gil")
    got_work = waits.filter(for_work).select(target="thread_key", got_work_ns="end_ns").sort("got_work_ns")
    woken = waits.select("row", "target", "start_ns", "end_ns").drop_nulls().sort("end_ns")
    woken = woken.join_asof(got_work, left_on="end_ns", right_on="got_work_ns", by="target", check_sortedness=False)
    late = woken.filter(2 * pl.col("got_work_ns") > pl.col("start_ns") + pl.col("end_ns"))["row"]
    waits = waits.with_columns(holder_was_busy=~pl.col("row").is_in(late.implode()))

    in_turn = pl.col("by_peer") & pl.col("holder_was_busy")
    waits = waits.with_columns(turn_ns=_DURATION * in_turn, candidate_ns=_DURATION * is_candidate.fill_null(False))
    turns = waits.filter(in_turn)
    held_up = turns.group_by(thread_key="target").agg(held_up_ns=pl.col("turn_ns").sum())
    holders = turns.group_by(target="thread_key").agg(holder_waited_ns=pl.col("turn_ns").sum())
    for other, key in ((held_up, "thread_key"), (holders, "target")):
        waits = waits.join(other, key, "left", maintain_order="left")
    least_ns = _MUTUAL_SHARE * pl.col("turn_ns").sum().over("thread_key", "target")
    is_mutual = (pl.col("held_up_ns") >= least_ns) & (pl.col("holder_waited_ns") >= least_ns)
    is_usual = 2 * pl.col("turn_ns").sum().over("thread_key") >= pl.col("candidate_ns").sum().over("thread_key")
    return waits.with_columns(takes_turns=(in_turn & is_mutual & is_usual).fill_null(False))
