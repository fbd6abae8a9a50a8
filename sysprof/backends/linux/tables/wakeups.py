"""Wake-ups, each with the thread that really caused it."""

from functools import cache, cached_property

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.tracepoints import HARD_INTERRUPT, SOFT_INTERRUPT, rows_of, spelling
from sysprof.backends.linux.tables.wait_reasons import sent_by_current_task, wake_causes
from sysprof.backends.thread_states.table import REASON, WAKEUPS
from sysprof.trace.schema import KEY

# An interrupt wakes the waiter of a request within this time of completing it.
_COMPLETION_TO_WAKE_NS = 100_000


class Wakeups:
    """Makes WAKEUPS, with the kernel's own thread ids. It takes the windows in their order."""

    def __init__(self, recorded: Recorded) -> None:
        self._store = recorded.store
        self._last_completions: list[pl.DataFrame] = []

    def of(self, window: Recorded) -> pl.DataFrame | None:
        # Both fire for one wake-up, but only sched_waking always runs in the waker.
        woken = _of_event(window, spelling(window, "sched:sched_waking", "sched:sched_wakeup"))
        new = _of_event(window, "sched:sched_wakeup_new")
        woken = self._with_completions(window, woken)
        new = None if new is None else new.with_columns(reason=pl.lit("new", REASON))
        parts = [rows.select(*WAKEUPS) for rows in (woken, new) if rows is not None]
        return parts[0].merge_sorted(parts[1], "event_id") if len(parts) == 2 else next(iter(parts), None)

    def _with_completions(self, window: Recorded, rows: pl.DataFrame | None) -> pl.DataFrame | None:
        """Without kernel symbols, a disk's wake-up still shows by the completion just before it, in one interrupt."""
        own = rows_of(window, "block:block_rq_complete", ("time_ns", "event_id", "cpu"))
        known = self._last_completions + ([] if own is None else [own.rename({"time_ns": "completed_ns"})])
        if not known:
            return rows
        completions = pl.concat(known)
        self._last_completions = [completions.unique("cpu", keep="last", maintain_order=True)]
        if rows is None or (rows["stack_id"].null_count() < rows.height and self._has_kernel_names):
            return rows
        rows = rows.join_asof(completions, on="event_id", by="cpu", check_sortedness=False)
        at_once = pl.col("time_ns") - pl.col("completed_ns") <= _COMPLETION_TO_WAKE_NS
        return rows.with_columns(reason=pl.when(pl.col("hard") | pl.col("soft"), at_once).then(pl.lit("disk", REASON)))

    @cached_property
    def _has_kernel_names(self) -> bool:
        return self._store.frame("frames").filter("kernel")["function"].is_not_null().any()


def _of_event(recorded: Recorded, name: str | None) -> pl.DataFrame | None:
    columns = ("time_ns", "event_id", "cpu", "stack_id")
    rows = rows_of(recorded, name, columns, "pid", "common_pid", "common_flags", "success", derived=_derived())
    if rows is None:
        return None
    rows = rows if rows["woke"].all() else rows.filter("woke")
    if rows["stack_id"].null_count() == rows.height:
        return rows.with_columns(reason=pl.lit(None, REASON))
    causes = wake_causes(recorded.store, rows["stack_id"])
    is_sender = pl.col("soft") & ~pl.col("hard") & sent_by_current_task(recorded.store, rows["stack_id"])
    sender = pl.when(is_sender & (causes == "socket")).then("other_tid")
    return rows.with_columns(causes, waker_tid=pl.coalesce("waker_tid", sender))


@cache
def _derived() -> list[pl.Expr]:
    flags, tid, current_tid = pl.col("f_common_flags").fill_null(0), pl.col("f_pid"), pl.col("f_common_pid")
    other_tid = pl.when(current_tid != tid).then(current_tid).cast(KEY, strict=False)
    return [
        # Old kernels also trace attempts that found the thread awake.
        pl.col("f_success").ne_missing(0).alias("woke"),
        tid.cast(KEY, strict=False).alias("tid"),
        other_tid.alias("other_tid"),
        pl.when(flags & (HARD_INTERRUPT | SOFT_INTERRUPT) == 0).then(other_tid).alias("waker_tid"),
        (flags & HARD_INTERRUPT != 0).alias("hard"),
        (flags & SOFT_INTERRUPT != 0).alias("soft"),
    ]
