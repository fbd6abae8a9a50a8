"""`thread_states` from whichever of the scheduler's events a recording has."""

from functools import partial

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.switches import recorded_switches, traced_switches
from sysprof.backends.linux.tables.tracepoints import gaps, key_of
from sysprof.backends.linux.tables.wakeups import wakeups
from sysprof.backends.thread_states import table as shared
from sysprof.trace.schema import KEY
from sysprof_parsers.columns.prefetch import both

_PROBED_SWITCHES = 1000


def thread_states(recorded: Recorded) -> pl.LazyFrame:
    traced, woken = both(partial(traced_switches, recorded), partial(wakeups, recorded))
    local_ids = _local_ids(recorded, traced)
    switches, sees_switch_ins = _switches(recorded, _translated(traced, local_ids, "prev_tid", "next_tid"))
    if switches is None:
        return pl.LazyFrame()
    woken = _translated(woken, local_ids, "tid", "waker_tid")
    if woken is not None and not recorded.store.info.system_wide:
        woken = woken.filter(pl.col("tid").is_in(switches["prev_tid"].unique().implode()))
    return shared.thread_states(recorded.assembly, switches, woken, gaps(recorded), sees_switch_ins=sees_switch_ins)


def _switches(recorded: Recorded, traced: pl.DataFrame | None) -> tuple[pl.DataFrame | None, bool]:
    """One kind of switch only, and whether it shows every time that a thread gets a CPU."""
    if traced is not None and recorded.store.info.system_wide:
        return traced, True
    if (switches := recorded_switches(recorded, traced)) is not None or traced is None:
        return switches, True
    # The tracepoint fires in the thread that leaves, so a thread that is not recorded is never seen to leave.
    recorded_too = pl.col("next_tid").is_in(pl.col("prev_tid").unique().implode())
    recorded.store.problems.add("no_switch_ins", 1)
    return traced.with_columns(pl.when(recorded_too).then("next_tid")), False


def _local_ids(recorded: Recorded, traced: pl.DataFrame | None) -> pl.DataFrame | None:
    """Inside a pid namespace, perf's ids are the namespace's but a tracepoint's fields hold the kernel's.

    Gives the pairs that the switches show, or None where the two are the same.
    """
    if traced is None:
        return None
    ids = {"kernel_tid": pl.col("prev_tid"), "local_tid": key_of(recorded, "tid").cast(KEY, strict=False)}
    some = traced.gather_every(traced.height // _PROBED_SWITCHES + 1).select(**ids).filter(pl.col("local_tid") > 0)
    if 2 * (some["kernel_tid"] != some["local_tid"]).sum() <= some.height and some.height:
        return None
    pairs = traced.group_by("who_id", "prev_tid").agg(pl.col("time_ns").min()).select("time_ns", **ids)
    pairs = pairs.filter(pl.col("local_tid") > 0)
    return pairs.sort("time_ns") if 2 * (pairs["kernel_tid"] != pairs["local_tid"]).sum() > pairs.height else None


def _translated(rows: pl.DataFrame | None, local_ids: pl.DataFrame | None, *columns: str) -> pl.DataFrame | None:
    """A thread outside the namespace has no id in it, and becomes null."""
    if rows is None or local_ids is None:
        return rows
    for column in columns:
        pairs = local_ids.rename({"kernel_tid": column})
        rows = rows.join_asof(pairs, on="time_ns", by=column, strategy="nearest", check_sortedness=False)
        rows = rows.drop(column).rename({"local_tid": column})
    return rows
