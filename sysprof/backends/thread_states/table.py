"""The `thread_states` table of either system, from its switches and wake-ups. docs/timelines.md gives the rules."""

from itertools import product

import numpy as np
import polars as pl

from sysprof import progress
from sysprof.backends.assembly.assemble import Assembly
from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.thread_states import state_machine as loop
from sysprof.backends.thread_states.doubts import settle_doubts
from sysprof.backends.thread_states.sightings import MARKS, MOST_CPUS, sightings, thread_keys
from sysprof.trace.schema import INT, KEY, STATE, STATES, WORD, Schema, conform
from sysprof.trace.view import looked_up
from sysprof_parsers.columns.arrays import Array, Columns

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
_CODES = len(REASONS) + 1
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
    rows = pl.DataFrame(_follow(assembly, known, marks, sees_switch_ins))
    openers = _openers(known, marks)
    del known, marks
    lost = conform(pl.LazyFrame() if gaps is None or gaps.is_empty() else gaps.lazy(), GAPS).drop_nulls("end_ns")
    return _described(assembly, settle_doubts(assembly, rows, openers["cpu"], lost.collect()), openers)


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
    # From a thread's creation to its first wake-up, the scheduler does not have it yet.
    unknown = np.flatnonzero((rows["state"] == loop.UNKNOWN) & (rows["wakeup"] != loop.NONE))
    unborn = unknown[marks["reason"][rows["wakeup"][unknown]] == _CODE["new"]]
    rows["end_ns"][unborn] = rows["start_ns"][unborn]

    count = loop.compact(tuple(rows.values()), len(switches["time_ns"]))  # type: ignore[arg-type]
    rows["duration_ns"] = rows.pop("end_ns")
    return {name: column[:count] for name, column in rows.items()}


def _openers(switches: Columns, marks: Columns) -> pl.DataFrame:
    """What the switches and marks say, with ABSENT for null: the switches first, and then the marks."""
    reasons = np.where(switches["state"] == loop.RUNNABLE, np.int8(_CODE["preempted"]), switches["reason"])
    own = {name: switches[name] for name in ("event_id", "cpu", "stack_id")} | {"reason": reasons}
    theirs = pl.DataFrame({name: marks[name] for name in ("event_id", "cpu", "reason", "waker_key")})
    return pl.concat([pl.DataFrame(own), theirs], how="diagonal", rechunk=False)


def _described(assembly: Assembly, intervals: pl.DataFrame, openers: pl.DataFrame) -> pl.LazyFrame:
    """The keyed table. What the events that opened and closed an interval say is looked up when a query needs it."""
    state = pl.col("state")
    waits, runnable = state.is_in([loop.SLEEPING, loop.BLOCKED]), state == loop.RUNNABLE

    def said(name: str, event: str, applies: pl.Expr) -> pl.Expr:
        value = looked_up(openers[name], event)
        return pl.when(applies, value >= 0).then(value)

    reason, cause = (looked_up(openers["reason"], event).cast(KEY).fill_null(ABSENT) for event in ("opener", "wakeup"))
    situation = (state.cast(KEY) * _CODES + reason + 1) * _CODES + cause + 1
    waker_key = said("waker_key", "wakeup", waits | runnable & (cause == _CODE["new"]))
    tids = assembly.identities.threads["tid"].cast(KEY, strict=False)
    events = (pl.when(pl.col(event) != loop.NONE).then(event) for event in ("opener", "wakeup"))
    return (
        intervals.lazy()
        .with_columns(events)
        .select(
            "start_ns",
            "duration_ns",
            "who_id",
            state=looked_up(pl.Series(STATES, dtype=STATE), state),
            reason=looked_up(_reasons_of_situations(), situation),
            cpu=said("cpu", "opener", state == loop.RUNNING),
            stack_id=said("stack_id", "opener", waits | runnable),
            start_event_id=said("event_id", "opener", pl.lit(True)),
            waker_key=waker_key,
            waker_tid=looked_up(tids, waker_key),
        )
    )


def _reasons_of_situations() -> pl.Series:
    words = (None, *REASONS)
    return pl.Series([_reason(*situation) for situation in product(STATES, words, words)], dtype=WORD)


def _reason(state: str, own: str | None, cause: str | None) -> str | None:
    """An interval's reason, from that of the event that opened it and that of the wake-up that goes with it."""
    if state == "runnable":
        return "new" if cause == "new" else "preempted" if own == "preempted" else "woken"
    if state not in ("sleeping", "blocked"):
        return None
    # On a futex or a handle, only a time-out, a signal or the other thread's exit says more than the wait itself.
    vague = own in (None, "poll", "other") or (own in ("futex", "object") and cause in ("timer", "child", "signal"))
    return cause if vague and cause not in (None, "new") else own
