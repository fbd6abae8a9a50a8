"""`thread_states`, from context switches and ReadyThread."""

import numpy as np
import polars as pl

from sysprof.backends.thread_states import table
from sysprof.backends.thread_states.table import REASON
from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.recorded_events import Recorded
from sysprof.backends.windows.tables import wait_reasons
from sysprof.trace.schema import INT, KEY, STATE
from sysprof.trace.view import looked_up
from sysprof_parsers.columns.arrays import Int64s
from sysprof_parsers.etl.coverage import ANY_CPU

_BYTE = pl.UInt8()
_SYSTEM_PID = 4
_FROM_DPC = 1
# A wait that ends this soon after its thread's own disk request was a wait for that request.
_DISK_WAKE_NS = 1_000_000


def thread_states(recorded: Recorded, gaps: Int64s) -> pl.LazyFrame:
    switches = _switches(recorded)
    wakeups = _wakeups(recorded, switches)
    recorded.store.problems.add("no_wakeups", wakeups.is_empty())
    if recorded.has(event_kinds.DISK_ENDS):
        switches = _with_disk_waits(recorded, switches, wakeups)
    lost = pl.DataFrame(gaps, ["cpu", "start_ns", "end_ns"], orient="row").with_columns(
        pl.col("cpu").replace(ANY_CPU, None), pl.col("end_ns").clip(upper_bound=recorded.store.info.duration_ns)
    )
    return table.thread_states(recorded.assembly, switches, wakeups, lost.filter(pl.col("start_ns") < pl.col("end_ns")))


def _switches(recorded: Recorded) -> pl.DataFrame:
    schema = {"NewThreadID": KEY, "OldThreadID": KEY, "OldThreadWaitReason": _BYTE, "OldThreadState": _BYTE}
    rows = recorded.fields(event_kinds.SWITCHES, schema, ("time_ns", "event_id", "cpu", "stack_id"))
    leavers = recorded.who_ids(rows["time_ns"], tids=rows["OldThreadID"])
    of_system = pl.lit((recorded.assembly.identities.table["pid"] == _SYSTEM_PID).gather(leavers))
    returns = _returns(rows["OldThreadID"], rows["NewThreadID"])
    # A switch has the stack of the thread that comes, which is where that thread had stopped.
    stack_ids = rows["stack_id"].gather(returns)
    lasts = (returns.is_null() & leavers.is_last_distinct()).arg_true()
    stack_ids.scatter(lasts, _rundown_stacks(recorded, leavers[lasts], rows["time_ns"][lasts]))
    return rows.with_columns(reason=wait_reasons.reason(of_system)).select(
        "time_ns", "event_id", "cpu", "reason", state=wait_reasons.state(), prev_tid="OldThreadID",
        next_tid="NewThreadID", stack_id=stack_ids, back_ns=rows["time_ns"].gather(returns),
        in_kernel_wait=wait_reasons.is_drivers_wait(),
    )  # fmt: skip


def _rundown_stacks(recorded: Recorded, who_ids: pl.Series, left_ns: pl.Series) -> pl.Series:
    """Where each of these threads, which left a CPU for the last time, still waited when the trace closed."""
    thread_keys = looked_up(recorded.assembly.identities.table["thread_key"], "who_id")
    listed = recorded.events((event_kinds.THREAD_RUNDOWN,)).select(thread_keys, "time_ns", "stack_id").drop_nulls()
    waits = pl.LazyFrame([who_ids, left_ns]).select(thread_keys, "time_ns")
    found = waits.join_asof(listed, on="time_ns", by="thread_key", strategy="forward", check_sortedness=False)
    return found.collect()["stack_id"]


def _returns(leavers: pl.Series, comers: pl.Series) -> pl.Series:
    """For each switch, the one at which the thread that leaves comes back. Null if it is next seen leaving again."""
    # Each switch gives two entries, its leaver at an even place and its comer at an odd one. Sorted by thread, which
    # keeps the order of time, a return is an even entry with an odd one of the same thread after it.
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
    on_disk = ended.filter(pl.col("done_ns") >= pl.col("time_ns")).collect()["index"]
    is_on_disk = pl.int_range(pl.len(), dtype=pl.UInt32).is_in(on_disk.implode())
    return switches.with_columns(
        state=pl.when(is_on_disk).then(pl.lit("blocked", STATE)).otherwise("state"),
        reason=pl.when(is_on_disk).then(pl.lit("disk", REASON)).otherwise("reason"),
    )
