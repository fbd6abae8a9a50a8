"""The `thread_states` table of either system, from its switches and wake-ups. docs/timelines.md gives the rules."""

import numpy as np
import polars as pl

from sysprof import progress
from sysprof.backends import thread_states_loop as loop
from sysprof.backends.assembly import Assembly
from sysprof.backends.capture import ABSENT
from sysprof.backends.thread_states_doubts import settle_doubts
from sysprof.backends.thread_states_sightings import MARKS, MOST_CPUS, sightings, thread_keys
from sysprof.trace.schema import INT, KEY, STATE, STATES, WORD, Schema, conform
from sysprof.trace.view import looked_up
from sysprof_parsers.arrays import Array, Columns

REASONS = (
    "preempted", "woken", "new",
    "disk", "sync", "paging", "futex", "lock", "object", "socket", "pipe", "ipc", "poll", "timer", "child", "signal",
    "terminal", "stopped", "idle", "other",
)  # fmt: skip
"""One vocabulary for both systems. The first three are the reasons of `runnable`, which are set here."""
REASON = pl.Enum(REASONS)

SWITCHES: Schema = {
    "time_ns": INT,
    "event_id": INT,
    "cpu": KEY,
    "prev_tid": KEY,  # who leaves the CPU. Null or 0 for the idle thread, and where the event does not say.
    "state": STATE,  # what it becomes: runnable, sleeping, blocked or unknown. Null if it has exited.
    "reason": REASON,  # why it waits
    "stack_id": KEY,  # where it waits: the stack of prev_tid
    "next_tid": KEY,  # who gets the CPU
}
WAKEUPS: Schema = {
    "time_ns": INT,
    "event_id": INT,
    "tid": KEY,  # who becomes runnable
    "waker_tid": KEY,  # null for a timer or a device
    "reason": REASON,  # what the wake-up shows of its cause, which sharpens a vague wait. `new` for a new thread.
}
GAPS: Schema = {"cpu": KEY, "start_ns": INT, "end_ns": INT}
"""Where events were lost. A null `cpu` stands for any."""

_CODE = {reason: code for code, reason in enumerate(REASONS)}
_ROWS_AT_ONCE = 1 << 18


def thread_states(
    assembly: Assembly,
    switches: pl.DataFrame,
    wakeups: pl.DataFrame | None = None,
    gaps: pl.DataFrame | None = None,
    *,
    sees_switch_ins: bool = True,
) -> pl.LazyFrame:
    """The keyed table. The inputs are in time order, and may lack any column of theirs but `time_ns`.

    `sees_switch_ins` is False where a thread could have got a CPU without an event to show it.
    """
    progress.report("Following threads")
    known = _switch_columns(assembly, switches)
    del switches
    marks = _marks(assembly, known, wakeups)
    del wakeups
    rows = _follow(assembly, known, marks, sees_switch_ins)
    lost = conform(pl.LazyFrame() if gaps is None or gaps.is_empty() else gaps.lazy(), GAPS).drop_nulls("end_ns")
    intervals = settle_doubts(assembly, _described(rows, known, marks), lost.collect())
    keys = ("cpu", "waker_key", "stack_id", "start_event_id", "reason")
    return (
        intervals.lazy()
        .with_columns(pl.when(pl.col(key) >= 0).then(key) for key in keys)
        .with_columns(
            looked_up(pl.Series("state", STATES, STATE), "state"),
            looked_up(pl.Series("reason", REASONS, WORD), "reason"),
            looked_up(assembly.identities.threads["tid"].cast(KEY, strict=False).alias("waker_tid"), "waker_key"),
        )
    )


def _filled(rows: pl.DataFrame, column: str) -> Array:
    return rows[column].fill_null(ABSENT).to_numpy()


def _frozen(*columns: Array) -> tuple[Array, ...]:
    """Read-only views, because numba compiles once more for each mix of writable and read-only arguments."""
    views = tuple(np.ascontiguousarray(column).view() for column in columns)
    for view in views:
        view.flags.writeable = False
    return views


def _who_ids(assembly: Assembly, times_ns: Array, tids: pl.Series) -> Array:
    found, ids = np.empty(len(tids), np.int32), tids.fill_null(0).to_numpy()
    for first in range(0, len(ids), _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        found[part] = assembly.identities.who_ids(times_ns[part], ABSENT, ids[part])
    found[ids <= 0] = ABSENT
    return found


def _switch_columns(assembly: Assembly, switches: pl.DataFrame) -> Columns:
    rows = conform(switches.lazy(), SWITCHES).with_columns(
        pl.col("state").to_physical().cast(pl.Int8).fill_null(loop.EXITED),
        pl.col("reason").to_physical().cast(pl.Int8),
        pl.when(pl.col("cpu").is_between(0, MOST_CPUS)).then("cpu"),
    )
    frame = rows.collect()
    columns = {name: _filled(frame, name) for name in ("time_ns", "event_id", "cpu", "state", "reason", "stack_id")}
    for side in ("prev", "next"):
        columns[side] = _who_ids(assembly, columns["time_ns"], frame[f"{side}_tid"])
    return columns


def _marks(assembly: Assembly, switches: Columns, wakeups: pl.DataFrame | None) -> Columns:
    """Wake-ups, and what else the trace shows of a thread between its switches."""
    marks = sightings(assembly, switches)
    if wakeups is not None and wakeups.height:
        rows = conform(wakeups.lazy(), WAKEUPS).collect()
        times_ns = rows["time_ns"].to_numpy()
        rows = rows.with_columns(
            pl.col("reason").to_physical(),
            who_id=_who_ids(assembly, times_ns, rows["tid"]),
            waker_key=thread_keys(assembly)[_who_ids(assembly, times_ns, rows["waker_tid"])],
            what=loop.WOKEN,
        )
        marks = marks.merge_sorted(conform(rows.lazy(), MARKS).collect(), "time_ns")
    return {name: _filled(marks, name) for name in MARKS}


def _follow(assembly: Assembly, switches: Columns, marks: Columns, sees_switch_ins: bool) -> Columns:
    room = 2 * len(switches["time_ns"]) + len(marks["time_ns"])
    types = {"start_ns": "i8", "end_ns": "i8", "who_id": "i4", "state": "i1", "opener": "i4", "wakeup": "i4"}
    rows = {name: np.empty(room, dtype) for name, dtype in types.items()}
    threads, thread_of = assembly.identities.threads, thread_keys(assembly)
    current, early = np.full((2, threads.height), loop.NONE, np.int32)
    count = loop.follow(
        _frozen(*(switches[name] for name in ("time_ns", "event_id", "cpu", "prev", "state", "next"))),  # type: ignore[arg-type]
        _frozen(*(marks[name] for name in ("time_ns", "event_id", "cpu", "who_id", "what"))),  # type: ignore[arg-type]
        thread_of,
        current,
        early,
        np.full(MOST_CPUS + 2, loop.NONE, np.int32),
        tuple(rows.values()),  # type: ignore[arg-type]
    )
    # What is still open lasts to the end. A wait may; a run, or the wait of a thread that exited, cannot be known to.
    still_open, exit_ns = current[current != loop.NONE], threads["end_ns"].filter(current != loop.NONE)
    rows["end_ns"][still_open] = exit_ns.fill_null(assembly.store.info.duration_ns).to_numpy()
    states = rows["state"][still_open]
    doubtful = (states == loop.RUNNING) | exit_ns.is_not_null().to_numpy() | (not sees_switch_ins)
    rows["state"][still_open[doubtful & (states < loop.UNKNOWN)]] = loop.UNKNOWN
    rows = {name: column[:count] for name, column in rows.items()}
    # Recording starts and stops one CPU at a time, so a switch that is missing at either end is no flaw.
    unseen = np.flatnonzero(rows["state"] == loop.LEFT_UNSEEN)
    if len(unseen):
        lasts = pl.Series(switches["cpu"]).is_last_distinct().arg_true().to_numpy()
        openers = rows["opener"][unseen]
        rows["state"][unseen[(openers < 0) | np.isin(openers, lasts)]] = loop.UNKNOWN
    return rows


def _described(rows: Columns, switches: Columns, marks: Columns) -> pl.DataFrame:
    """The intervals, with what the events that opened and closed them say. ABSENT stands for null."""

    def of_opener(name: str) -> Array:
        # A mark is stored as its complement, which as an index counts from the end.
        own = marks.get(name, np.full(len(marks["time_ns"]), ABSENT, switches[name].dtype))
        values: Array = np.concatenate([switches[name], own[::-1]])[rows["opener"]]
        return values

    def of_wakeup(name: str) -> Array:
        values: Array = np.append(marks[name], np.array(ABSENT, marks[name].dtype))[rows["wakeup"]]
        return values

    state, reason, cause = rows["state"], of_opener("reason"), of_wakeup("reason")
    waits, runnable = (state == loop.SLEEPING) | (state == loop.BLOCKED), state == loop.RUNNABLE
    is_new = cause == _CODE["new"]
    vague = (reason == ABSENT) | (reason == _CODE["poll"]) | (reason == _CODE["other"])
    # On a futex or a handle, only a time-out or the other thread's exit says more than the wait itself.
    ended = (cause == _CODE["timer"]) | (cause == _CODE["child"])
    vague |= ended & ((reason == _CODE["futex"]) | (reason == _CODE["object"]))
    np.copyto(reason, cause, where=waits & vague & (cause != ABSENT) & ~is_new)
    reason[~waits] = ABSENT
    reason[runnable] = _CODE["woken"]
    reason[runnable & (of_opener("state") == loop.RUNNABLE)] = _CODE["preempted"]
    reason[runnable & is_new] = _CODE["new"]

    cpu, stack_id, waker_key = of_opener("cpu"), of_opener("stack_id"), of_wakeup("waker_key")
    np.putmask(cpu, state != loop.RUNNING, ABSENT)
    np.putmask(stack_id, ~(waits | runnable), ABSENT)
    np.putmask(waker_key, ~(waits | runnable & is_new), ABSENT)
    rows["end_ns"] -= rows["start_ns"]
    # From a thread's creation to its first wake-up, the scheduler does not have it yet.
    rows["end_ns"][is_new & (state == loop.UNKNOWN)] = 0
    columns = {"start_ns": rows["start_ns"], "duration_ns": rows["end_ns"], "who_id": rows["who_id"], "state": state}
    columns |= {"reason": reason, "cpu": cpu, "stack_id": stack_id, "waker_key": waker_key}
    return pl.DataFrame(columns | {"start_event_id": of_opener("event_id")})
