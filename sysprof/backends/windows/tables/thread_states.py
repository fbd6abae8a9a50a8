"""`thread_states`, from context switches and ReadyThread."""

import numpy as np
import polars as pl

from sysprof.backends.thread_states.table import REASON, thread_states
from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.recorded_events import Recorded
from sysprof.trace.schema import INT, KEY, STATE
from sysprof.trace.view import looked_up
from sysprof_parsers.columns.arrays import Int64s
from sysprof_parsers.etl.coverage import ANY_CPU

_BYTE = pl.UInt8()
_READY_STATES, _TERMINATED, _WAITING, _GATE_WAIT, _PAGED_OUT_STATES = (1, 2, 3, 7), 4, 5, 8, (6, 9)
_EXECUTIVE_WAITS = (0, 7)
# By Windows' KWAIT_REASON. Any other is `other`.
_REASONS = {
    **dict.fromkeys((*_EXECUTIVE_WAITS, 6, 13), "object"),
    **dict.fromkeys((1, 2, 3, 8, 9, 10, 18, 19, 23, 39), "paging"),
    **dict.fromkeys((4, 11), "timer"),
    **dict.fromkeys((5, 12), "stopped"),
    15: "idle",
    **dict.fromkeys((16, 17), "ipc"),
    **dict.fromkeys((21, 37), "futex"),
    **dict.fromkeys((27, 28, 29, 34, 35, 36), "lock"),
}
_BLOCKING = ("paging", "lock", "disk")
_FROM_DPC = 1
# A wait that ends this soon after its thread's own disk request was a wait for that request.
_DISK_WAKE_NS = 1_000_000


def states(recorded: Recorded, gaps: Int64s) -> pl.LazyFrame:
    switches = _switches(recorded)
    wakeups = _wakeups(recorded, switches)
    if recorded.has(event_kinds.DISK_ENDS):
        switches = _with_disk_waits(recorded, switches, wakeups)
    lost = pl.DataFrame(dict(zip(("cpu", "start_ns", "end_ns"), gaps.T, strict=True)))
    return thread_states(recorded.assembly, switches, wakeups, lost.with_columns(pl.col("cpu").replace(ANY_CPU, None)))


def _switches(recorded: Recorded) -> pl.DataFrame:
    schema = {"NewThreadID": KEY, "OldThreadID": KEY, "OldThreadWaitReason": _BYTE, "OldThreadState": _BYTE}
    rows = recorded.fields(
        (event_kinds.SWITCH, event_kinds.COMPACT_SWITCH), schema, ("time_ns", "event_id", "cpu", "stack_id")
    )
    old_state, wait = pl.col("OldThreadState"), pl.col("OldThreadWaitReason")
    reasons = pl.Series([_REASONS.get(number, "other") for number in range(256)], dtype=REASON)
    reason = (
        pl.when(old_state == _WAITING).then(looked_up(reasons, wait))
        .when(old_state == _GATE_WAIT).then(pl.lit("lock", REASON))
        .when(old_state.is_in(_PAGED_OUT_STATES)).then(pl.lit("paging", REASON))
    )  # fmt: skip
    state = (
        pl.when(old_state.is_in(_READY_STATES)).then(pl.lit("runnable", STATE))
        .when(pl.col("reason").is_in(_BLOCKING)).then(pl.lit("blocked", STATE))
        .when(old_state == _WAITING).then(pl.lit("sleeping", STATE))
        .when(old_state != _TERMINATED).then(pl.lit("unknown", STATE))
    )  # fmt: skip
    returns = _returns(rows["OldThreadID"], rows["NewThreadID"])
    return rows.with_columns(reason=reason).select(
        "time_ns", "event_id", "cpu", "reason", state=state, prev_tid="OldThreadID", next_tid="NewThreadID",
        # A switch has the stack of the thread that comes, which is where that thread had stopped.
        stack_id=rows["stack_id"].gather(returns), back_ns=rows["time_ns"].gather(returns),
        in_kernel_wait=(old_state == _WAITING) & wait.is_in(_EXECUTIVE_WAITS),
    )  # fmt: skip


def _returns(leavers: pl.Series, comers: pl.Series) -> pl.Series:
    """For each switch, the one at which the thread that leaves comes back. Null if it is next seen leaving again."""
    tids = np.column_stack([leavers.fill_null(0).to_numpy(), comers.fill_null(0).to_numpy()]).ravel()
    order = pl.Series(tids).arg_sort().to_numpy()
    tids = tids[order]
    is_return = (order[:-1] % 2 == 0) & (order[1:] % 2 == 1) & (tids[:-1] == tids[1:]) & (tids[1:] > 0)
    found = np.full(len(leavers), -1, np.int32)
    found[order[:-1][is_return] // 2] = order[1:][is_return] // 2
    return pl.Series(found).set(pl.Series(found < 0), None)


def _wakeups(recorded: Recorded, switches: pl.DataFrame) -> pl.DataFrame:
    schema = {"AwakenedThreadID": KEY, "Flags": _BYTE}
    rows = recorded.fields((event_kinds.WAKEUP,), schema, ("time_ns", "event_id", "cpu", "who_id"))
    identities = recorded.assembly.identities
    rows = rows.with_columns(
        looked_up(identities.table["tid"].cast(KEY).alias("waker_tid"), "who_id"), tid="AwakenedThreadID"
    )
    if rows["waker_tid"].has_nulls():
        # The header names no thread, so it is the one that had the CPU.
        running = switches.select("event_id", "cpu", "next_tid")
        rows = rows.join_asof(running, on="event_id", by="cpu", check_sortedness=False)
        rows = rows.with_columns(pl.coalesce("waker_tid", "next_tid"))
    woken = recorded.who_ids(rows["time_ns"], tids=rows["tid"])
    keys = identities.table["thread_key"].gather(woken)
    born_ns = identities.threads["start_ns"].gather(keys)
    is_new = keys.is_first_distinct() & born_ns.is_not_null()
    return rows.select(
        "time_ns", "event_id", "tid",
        # A DPC serves a timer or a device, on whichever thread it interrupts.
        waker_tid=pl.when(pl.col("Flags") & _FROM_DPC == 0).then("waker_tid"),
        reason=pl.when(is_new).then(pl.lit("new", REASON)),
    )  # fmt: skip


def _with_disk_waits(recorded: Recorded, switches: pl.DataFrame, wakeups: pl.DataFrame) -> pl.DataFrame:
    """Windows has no wait reason for the disk. Synchronous I/O is an `Executive` wait that ends with the request."""
    tid = looked_up(recorded.assembly.identities.table["tid"].cast(KEY), "who_id")
    requests = recorded.store.scan("disk_io").select(tid, done_ns=pl.col("start_ns") + pl.col("duration_ns"))
    waits = (
        switches.lazy().with_row_index().filter("in_kernel_wait").select("index", "time_ns", "back_ns", tid="prev_tid")
    )
    woken = wakeups.lazy().select("tid", "time_ns", woken_ns="time_ns")
    waits = waits.join_asof(woken, on="time_ns", by="tid", strategy="forward", check_sortedness=False)
    waits = (
        waits.with_columns(end_ns=pl.min_horizontal("woken_ns", "back_ns").cast(INT))
        .drop_nulls("end_ns")
        .sort("end_ns")
    )
    ended = waits.join_asof(
        requests.drop_nulls().sort("done_ns"), left_on="end_ns", right_on="done_ns", by="tid", tolerance=_DISK_WAKE_NS,
        check_sortedness=False,
    )  # fmt: skip
    on_disk = np.zeros(switches.height, np.bool_)
    on_disk[ended.filter(pl.col("done_ns") >= pl.col("time_ns")).select("index").collect().to_series().to_numpy()] = (
        True
    )
    return switches.with_columns(
        state=pl.when(pl.Series(on_disk)).then(pl.lit("blocked", STATE)).otherwise("state"),
        reason=pl.when(pl.Series(on_disk)).then(pl.lit("disk", REASON)).otherwise("reason"),
    )
