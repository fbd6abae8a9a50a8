"""Wake-ups, each with the thread that really caused it."""

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.tracepoints import HARD_INTERRUPT, SOFT_INTERRUPT, rows_of, spelling
from sysprof.backends.linux.tables.wait_reasons import sent_by_current_task, wake_causes
from sysprof.backends.thread_states.table import REASON, WAKEUPS
from sysprof.trace.schema import KEY, conform

# An interrupt wakes the waiter of a request within this time of completing it.
_COMPLETION_TO_WAKE_NS = 100_000


def wakeups(recorded: Recorded) -> pl.DataFrame | None:
    """WAKEUPS, with the kernel's own thread ids."""
    # Both fire for one wake-up, but only sched_waking always runs in the waker.
    woken = _of_event(recorded, spelling(recorded, "sched:sched_waking", "sched:sched_wakeup"))
    new = _of_event(recorded, "sched:sched_wakeup_new")
    new = None if new is None else new.with_columns(reason=pl.lit("new", REASON))
    if woken is None or new is None:
        return new if woken is None else woken
    return woken.merge_sorted(new, "event_id")


def _of_event(recorded: Recorded, name: str | None) -> pl.DataFrame | None:
    columns = ("time_ns", "event_id", "cpu", "stack_id")
    rows = rows_of(recorded, name, columns, "pid", "common_pid", "common_flags", "success")
    if rows is None:
        return None
    flags = pl.col("f_common_flags").fill_null(0)
    # Old kernels also trace attempts that found the thread awake.
    rows = rows.filter(pl.col("f_success").ne_missing(0)).select(
        *columns,
        tid=pl.col("f_pid").cast(KEY, strict=False),
        current_tid=pl.col("f_common_pid").cast(KEY, strict=False),
        hard=flags & HARD_INTERRUPT != 0,
        soft=flags & SOFT_INTERRUPT != 0,
    )
    reason, sent = pl.lit(None, REASON), pl.lit(False)
    if rows["stack_id"].null_count() < rows.height:
        reason = pl.lit(wake_causes(recorded.store, rows["stack_id"]))
        sent = pl.lit(sent_by_current_task(recorded.store, rows["stack_id"]))
    rows = rows.with_columns(reason=reason, sent=sent)
    own_doing = ~pl.col("hard") & (~pl.col("soft") | pl.col("sent") & (pl.col("reason") == "socket"))
    rows = rows.with_columns(
        waker_tid=pl.when(own_doing & (pl.col("current_tid") != pl.col("tid"))).then("current_tid")
    )
    return conform(_with_completions(recorded, rows).lazy(), WAKEUPS).collect()


def _with_completions(recorded: Recorded, rows: pl.DataFrame) -> pl.DataFrame:
    """Without kernel symbols, a disk's wake-up still shows by the completion just before it, in the same interrupt."""
    unexplained = (pl.col("hard") | pl.col("soft")) & pl.col("reason").is_null()
    completions = rows_of(recorded, "block:block_rq_complete", ("time_ns", "event_id", "cpu"))
    if completions is None or rows["reason"].null_count() < rows.height:
        return rows
    before = completions.select("event_id", "cpu", completed_ns="time_ns")
    rows = rows.join_asof(before, on="event_id", by="cpu", check_sortedness=False)
    at_once = pl.col("time_ns") - pl.col("completed_ns") <= _COMPLETION_TO_WAKE_NS
    return rows.with_columns(reason=pl.when(unexplained & at_once).then(pl.lit("disk", REASON)))
