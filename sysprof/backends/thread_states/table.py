"""The `thread_states` table of either system, from its switches and wake-ups. docs/timelines.md gives the rules.

Memory stays bounded, because each pass takes one window of time at a time from a spool:

1. Ids become keys, and a survey notes what the state machine must know ahead.
2. The state machine makes the intervals.
3. If events were lost, the intervals that this puts in doubt become `unknown`.
"""

from collections.abc import Collection, Generator
from contextlib import closing
from functools import cache
from itertools import pairwise, product
from typing import TypeAlias

import numpy as np
import polars as pl

from sysprof import progress
from sysprof.backends.assembly import time_order
from sysprof.backends.assembly.assemble import Assembly
from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.assembly.spool import Spool
from sysprof.backends.assembly.time_windows import TimeWindows
from sysprof.backends.thread_states import state_machine as machine
from sysprof.backends.thread_states.doubts import Doubts
from sysprof.backends.thread_states.intervals import MARK_TYPES, SWITCH_TYPES, Intervals, filled
from sysprof.backends.thread_states.sightings import sightings
from sysprof.backends.thread_states.survey import MOST_CPUS, Survey
from sysprof.trace.schema import INT, KEY, STATE, STATES, WORD, Schema, conform
from sysprof.trace.store import ByRange
from sysprof.trace.view import looked_up
from sysprof_parsers.columns.arrays import Array, Columns, Int64s
from sysprof_parsers.columns.prefetch import one_ahead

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

Window: TypeAlias = tuple[pl.DataFrame | None, pl.DataFrame | None]
"""The SWITCHES and WAKEUPS of a span of time, each in time order. Only `time_ns` and `event_id` are required."""

_CODE = {reason: code for code, reason in enumerate(REASONS)}
_CODES = len(REASONS) + 1
_ROWS: Schema = {name: pl.Series(np.zeros(0, dtype)).dtype for name, dtype in machine.ROW_TYPES.items()}


def thread_states(
    assembly: Assembly, switches: pl.DataFrame, wakeups: pl.DataFrame | None = None, gaps: pl.DataFrame | None = None
) -> pl.LazyFrame:
    """The keyed table, for a backend that has all its switches and wake-ups at hand."""
    cuts_ns = switches["time_ns"].gather_every(time_order.WINDOW_ROWS, time_order.WINDOW_ROWS)

    def parts(rows: pl.DataFrame | None) -> list[pl.DataFrame | None]:
        if rows is None:
            return [None] * (len(cuts_ns) + 1)
        edges = [0, *rows["time_ns"].search_sorted(cuts_ns, "left"), rows.height]
        return [rows[first:end] for first, end in pairwise(edges)]

    windows = (window for window in zip(parts(switches), parts(wakeups), strict=True))
    return thread_states_by_range(assembly, windows, gaps)(None, None)


def thread_states_by_range(
    assembly: Assembly,
    windows: Generator[Window, None, None],
    gaps: pl.DataFrame | None,
    *,
    sees_switch_ins: bool = True,
) -> ByRange:
    """The keyed table, from windows in time order. Events of one time share a window.

    `sees_switch_ins` is False where a thread could have got a CPU without an event to show it.
    """
    survey = Survey(assembly.identities.thread_key_of, assembly.identities.threads.height)
    switches, wakeups = assembly.windows.spool_alike(), assembly.windows.spool_alike()
    lasts_ns = _spool_inputs(assembly, windows, survey, switches, wakeups)

    intervals = Intervals(assembly, survey, _CODE["new"], assembly.windows.spool_alike())
    seen = filled(_columns(sightings(assembly, survey)), MARK_TYPES)
    with closing(one_ahead(_followed(intervals, switches, wakeups, seen, lasts_ns))) as coming:
        for rows, open_places in coming:
            intervals.keep(rows, open_places)
    intervals.end(sees_switch_ins=sees_switch_ins)
    switches.clear()
    wakeups.clear()

    lost = conform(pl.LazyFrame() if gaps is None or gaps.is_empty() else gaps.lazy(), GAPS).drop_nulls("end_ns")
    doubts = Doubts(assembly, intervals.threads, lost.collect())
    table = _settled(intervals, doubts, lasts_ns) if doubts else _Completed(intervals)
    tids = assembly.identities.threads["tid"].cast(KEY, strict=False)
    return lambda from_ns, to_ns: _described(table.between(from_ns, to_ns), tids)


def _spool_inputs(
    assembly: Assembly, windows: Generator[Window, None, None], survey: Survey, switches: Spool, wakeups: Spool
) -> list[int]:
    """Fills the survey and the two spools, and returns the time of each spooled window's last event."""
    lasts_ns: list[int] = []
    with closing(one_ahead(windows)) as coming:
        for switched, woken in coming:
            progress.report("Following threads", min(len(lasts_ns) / len(assembly.windows.spool), 1) / 2)
            own_switches, own_wakeups = _keyed_switches(assembly, switched), _keyed_wakeups(assembly, woken)
            if ends_ns := [int(own["time_ns"][-1]) for own in (own_switches, own_wakeups) if len(own["time_ns"])]:
                survey.add(filled(own_switches, SWITCH_TYPES))
                switches.append(own_switches)
                wakeups.append(own_wakeups)
                lasts_ns.append(max(ends_ns))
    return lasts_ns


class _Completed(TimeWindows):
    def __init__(self, intervals: Intervals) -> None:
        super().__init__(intervals.spool, _ROWS)
        self._intervals = intervals
        for first_ns, last_ns in intervals.extents:
            self.add_extent(first_ns, last_ns)

    def read(self, index: int, names: Collection[str] | None = None) -> Columns:
        return self._intervals.completed(index, names)


def _settled(intervals: Intervals, doubts: Doubts, lasts_ns: list[int]) -> TimeWindows:
    """The final rows take the place of the provisional ones, in the same spool."""
    table = TimeWindows(intervals.spool, _ROWS)
    for index, last_ns in enumerate([*lasts_ns, None]):
        settled = doubts.settled(intervals.completed(index), None if last_ns is None else last_ns + 1)
        table.spool.update(index, settled)
        starts_ns, ends_ns = settled["start_ns"], settled["start_ns"] + settled["duration_ns"]
        table.add_extent(int(starts_ns.min(initial=2**62)), int(ends_ns.max(initial=-1)))
    table.spool.flush()
    return table


def _columns(rows: pl.DataFrame) -> Columns:
    """With ABSENT for null, and without the columns that are null throughout."""
    known = (column for column in rows if column.null_count() < rows.height or column.name == "time_ns")
    return {column.name: (column.fill_null(ABSENT) if column.has_nulls() else column).to_numpy() for column in known}


def _who_ids(assembly: Assembly, times_ns: Array, tids: Array | None) -> Array:
    if tids is None:
        return np.full(len(times_ns), ABSENT, np.int32)
    return np.where(tids > 0, assembly.identities.who_ids(times_ns, ABSENT, tids), ABSENT)


def _keyed_switches(assembly: Assembly, switches: pl.DataFrame | None) -> Columns:
    if switches is None:
        return {"time_ns": np.zeros(0, np.int64)}
    reason = pl.when(pl.col("state") == "runnable").then(pl.lit("preempted", REASON)).otherwise("reason")
    rows = conform(switches.lazy(), SWITCHES).with_columns(
        pl.col("event_id").cast(KEY),
        pl.col("state").to_physical().cast(pl.Int8).fill_null(machine.NO_INTERVAL),
        pl.when(pl.col("cpu").is_between(0, MOST_CPUS)).then("cpu"),
        reason=reason.to_physical().cast(pl.Int8),
    )
    columns = _columns(rows.collect(engine="in-memory"))
    for side in ("prev", "next"):
        columns[side] = _who_ids(assembly, columns["time_ns"], columns.pop(f"{side}_tid", None))
    return columns


def _keyed_wakeups(assembly: Assembly, wakeups: pl.DataFrame | None) -> Columns:
    if wakeups is None:
        return {"time_ns": np.zeros(0, np.int64)}
    rows = conform(wakeups.lazy(), WAKEUPS)
    rows = rows.with_columns(pl.col("event_id").cast(KEY), pl.col("reason").to_physical().cast(pl.Int8))
    columns = _columns(rows.collect(engine="in-memory"))
    woken, wakers = (_who_ids(assembly, columns["time_ns"], columns.pop(name, None)) for name in ("tid", "waker_tid"))
    what = np.full(len(woken), machine.WOKEN, np.int8)
    return columns | {"who_id": woken, "waker_key": assembly.identities.thread_key_of.take(wakers), "what": what}


def _followed(
    intervals: Intervals, switches: Spool, wakeups: Spool, seen: Columns, lasts_ns: list[int]
) -> Generator[tuple[Columns, Int64s], None, None]:
    """The rows of each window, and then those of the sightings that come after the last."""
    edges = [0, *np.searchsorted(seen["time_ns"], lasts_ns, "right"), len(seen["time_ns"])]
    for index, (first, end) in enumerate(pairwise(edges)):
        progress.report("Following threads", (1 + index / len(edges)) / 2)
        switched, woken = (spool.take(index) if index < len(spool) else {} for spool in (switches, wakeups))
        marks = filled(woken, MARK_TYPES)
        if first < end:
            places = np.searchsorted(marks["time_ns"], seen["time_ns"][first:end])
            marks = {name: np.insert(column, places, seen[name][first:end]) for name, column in marks.items()}
        yield intervals.follow(switched, marks)


def _described(intervals: pl.LazyFrame, tids: pl.Series) -> pl.LazyFrame:
    """The keyed table. Of what an interval's events said, it shows what applies to the state that was settled on."""
    state = pl.col("state")
    waits, runnable = state.is_between(machine.SLEEPING, machine.BLOCKED), state == machine.RUNNABLE

    def said(name: str, applies: pl.Expr) -> pl.Expr:
        return pl.when(applies, pl.col(name) >= 0).then(name)

    waker_key = said("waker_key", waits | (runnable & (pl.col("cause") == _CODE["new"])))
    situation = pl.struct("state", "reason", "cause")
    return intervals.select(
        "start_ns",
        "duration_ns",
        "who_id",
        state=state.cast(pl.UInt8).cat.to(STATE),
        reason=situation.map_batches(_reasons, WORD, is_elementwise=True),
        cpu=said("cpu", state == machine.RUNNING),
        stack_id=said("stack_id", waits | runnable),
        start_event_id=said("event_id", pl.lit(True)),
        waker_key=waker_key,
        waker_tid=looked_up(tids, waker_key),
    )


def _reasons(situations: pl.Series) -> pl.Series:
    state, own, cause = (column.to_numpy() for column in situations.struct.unnest())
    places = (state.astype(np.int16) * _CODES + own + 1) * _CODES + cause + 1
    return _reasons_of_situations().gather(places.astype(np.uint32))


@cache
def _reasons_of_situations() -> pl.Series:
    """By state, own reason and cause. ABSENT, one below the first code, stands for none."""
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
