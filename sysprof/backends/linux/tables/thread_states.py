"""`thread_states` from whichever of the scheduler's events a recording has."""

from collections.abc import Generator

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.switches import SwitchRecords, traced_switches
from sysprof.backends.linux.tables.tracepoints import gaps, key_of, rows_of, spelling
from sysprof.backends.linux.tables.wakeups import Wakeups
from sysprof.backends.linux.task_states import SCHED_SWITCH
from sysprof.backends.thread_states.table import Window, thread_states_by_range
from sysprof.trace.schema import KEY
from sysprof.trace.store import ByRange

_PROBED_SWITCHES = 1000


def thread_states(recorded: Recorded) -> ByRange:
    """From one kind of switch only: the tracepoint of a system-wide recording, else SWITCH records."""
    traced, is_system_wide = spelling(recorded, SCHED_SWITCH), recorded.store.info.system_wide
    from_records = "SWITCH" in recorded.names and not (traced and is_system_wide)
    source = "SWITCH" if from_records else traced
    if source is None:
        return lambda _from_ns, _to_ns: pl.LazyFrame()
    # The tracepoint fires in the thread that leaves, so a thread that is not recorded is never seen to leave.
    sees_switch_ins = from_records or bool(is_system_wide)
    recorded.store.problems.add("no_switch_ins", int(not sees_switch_ins))

    def windows() -> Generator[Window, None, None]:
        local_ids, records, wakeups = _local_ids(recorded), SwitchRecords(recorded), Wakeups(recorded)
        own_tids = None if is_system_wide else _tids_of(recorded, source).implode()
        for window in recorded.windows():
            switches = _translated(traced_switches(window), local_ids, "prev_tid", "next_tid")
            woken = _translated(wakeups.of(window), local_ids, "tid", "waker_tid")
            if from_records:
                switches = records.switches(window, switches)
            elif switches is not None and own_tids is not None:
                switches = switches.with_columns(pl.when(pl.col("next_tid").is_in(own_tids)).then("next_tid"))
            yield switches, woken if woken is None or own_tids is None else woken.filter(pl.col("tid").is_in(own_tids))

    return thread_states_by_range(recorded.assembly, windows(), gaps(recorded), sees_switch_ins=sees_switch_ins)


def _tids_of(recorded: Recorded, name: str) -> pl.Series:
    """The threads in which this event fired."""
    type_ids = (recorded.store.frame("event_types")["name"] == name).arg_true()
    identities = recorded.assembly.scan(type_ids).select("who_id").unique()
    return identities.select(key_of(recorded, "tid").cast(KEY, strict=False)).collect().to_series()


def _local_ids(recorded: Recorded) -> pl.DataFrame | None:
    """Inside a pid namespace, perf's ids are the namespace's but a tracepoint's fields hold the kernel's.

    Gives the pairs that the switches show, or None where the two are the same.
    """
    ids = {
        "kernel_tid": pl.col("f_prev_pid").cast(KEY, strict=False),
        "local_tid": key_of(recorded, "tid").cast(KEY, strict=False),
    }

    def mostly_differ(rows: pl.DataFrame) -> bool:
        return 2 * (rows["kernel_tid"] != rows["local_tid"]).sum() > rows.height

    found: list[pl.DataFrame] = []
    for window in recorded.windows():
        if (rows := rows_of(window, SCHED_SWITCH, ("time_ns", "who_id"), "prev_pid")) is None:
            continue
        some = rows.gather_every(rows.height // _PROBED_SWITCHES + 1).select(**ids).filter(pl.col("local_tid") > 0)
        if not found and some.height and not mostly_differ(some):
            return None
        found.append(rows.group_by("who_id", "f_prev_pid").agg(pl.col("time_ns").min()))
    if not found:
        return None
    pairs = pl.concat(found).group_by("who_id", "f_prev_pid").agg(pl.col("time_ns").min()).select("time_ns", **ids)
    pairs = pairs.filter(pl.col("local_tid") > 0)
    return pairs.sort("time_ns") if mostly_differ(pairs) else None


def _translated(rows: pl.DataFrame | None, local_ids: pl.DataFrame | None, *columns: str) -> pl.DataFrame | None:
    """A thread outside the namespace has no id in it, and becomes null."""
    if rows is None or local_ids is None:
        return rows
    for column in columns:
        pairs = local_ids.rename({"kernel_tid": column})
        rows = rows.join_asof(pairs, on="time_ns", by=column, strategy="nearest", check_sortedness=False)
        rows = rows.drop(column).rename({"local_tid": column})
    return rows
