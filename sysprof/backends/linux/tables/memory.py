"""`memory` from kmem:rss_stat, and `page_faults` from the fault counters."""

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.tracepoints import in_order, key_of, rows_of, spelling
from sysprof.trace.view import looked_up

# The kernel's counters of resident memory. Number 2 counts what is in swap.
_FILE, _ANONYMOUS, _SHARED = 0, 1, 3
_FAULT_COLUMNS = ("event_id", "time_ns", "who_id", "stack_id", "weight")


def memory(recorded: Recorded) -> pl.LazyFrame:
    """Each event gives one counter of one address space, which need not be that of the current task."""
    rows = rows_of(recorded, "kmem:rss_stat", ("time_ns", "who_id"), "mm_id", "curr", "member", "size")
    if rows is None:
        return pl.LazyFrame()

    def latest(member: int) -> pl.Expr:
        return pl.when(pl.col("f_member") == member).then("f_size").forward_fill().over("f_mm_id")

    rows = rows.with_columns(who_id=pl.when(pl.col("f_curr").ne_missing(0)).then("who_id"))
    owner = pl.col("process_key")
    # An id is reused once its space is gone, so another task's change counts only between two of the owner's own.
    rows = rows.with_columns(key_of(recorded, "process_key")).with_columns(
        pl.col("who_id").forward_fill().over("f_mm_id"),
        owned=(owner.forward_fill() == owner.backward_fill()).over("f_mm_id"),
        resident_bytes=pl.sum_horizontal(latest(member) for member in (_FILE, _ANONYMOUS, _SHARED)),
        whole=latest(_FILE).is_not_null() & latest(_ANONYMOUS).is_not_null(),
    )
    rows = rows.filter("owned", pl.col("f_size").is_not_null(), pl.col("f_member").is_not_null())
    elder = looked_up(recorded.assembly.identities.processes["start_ns"], key_of(recorded, "process_key")).is_null()
    partial = ~pl.col("whole") & elder
    rows = rows.filter(~(partial & pl.col("whole").any().over("process_key")))
    recorded.store.problems.add("partial_resident_sizes", rows.filter(partial).height)
    return rows.lazy()


def page_faults(recorded: Recorded) -> pl.LazyFrame:
    """`hard` is null for a counter that covers both kinds."""
    minor = spelling(recorded, "minor-faults")
    both = None if minor else spelling(recorded, "page-faults", "faults", "exceptions:page_fault_user")
    parts = [
        rows.with_columns(pl.col("weight").fill_null(1), hard=pl.lit(hard, pl.Boolean))
        for name, hard in ((minor, False), (both, None), ("major-faults", True))
        if (rows := rows_of(recorded, name, _FAULT_COLUMNS)) is not None
    ]
    if not parts:
        return pl.LazyFrame()
    faults = in_order(parts)
    if not faults["hard"].any():
        return faults.lazy()
    # The counter of all faults fires as a fault begins, and that of hard ones as it ends.
    counted_again = pl.col("hard").is_null() & (pl.col("weight") == 1) & pl.col("hard").shift(-1).over("who_id")
    return _with_durations(recorded, faults.filter(~counted_again.fill_null(False))).lazy()


def _with_durations(recorded: Recorded, faults: pl.DataFrame) -> pl.DataFrame:
    """A hard fault took as long as the thread waited for pages since its previous one. Samples of faults get none."""
    paging = recorded.store.scan("thread_states").filter(pl.col("reason") == "paging")
    waits = paging.select("who_id", "duration_ns", time_ns="start_ns").collect()
    hard = faults.filter("hard", pl.col("weight") == 1).select("who_id", "time_ns", "event_id")
    ended_by = waits.join_asof(hard, on="time_ns", by="who_id", strategy="forward", check_sortedness=False)
    durations = ended_by.group_by("event_id").agg(pl.col("duration_ns").sum())
    return faults.join(durations, on="event_id", how="left", maintain_order="left")
