"""Every thread's intervals in one window of time, each wait with what it was for and the thread that ended it."""

from collections.abc import Generator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from sysprof.analysis.diagnosis.stack_labels import kernel_work
from sysprof.analysis.diagnosis.subject import bystanders
from sysprof.analysis.diagnosis.waits.activities import ACTIVITY, activity, with_activities
from sysprof.analysis.diagnosis.waits.connections import PEER, with_peers
from sysprof.analysis.diagnosis.waits.locks import with_locks
from sysprof.analysis.diagnosis.waits.polling import with_polling
from sysprof.analysis.diagnosis.waits.requests import answers_in, with_requests
from sysprof.analysis.query.view_cache import recent
from sysprof.trace.schema import FLAG, INT, KEY, STATE, WORD, Schema, conform
from sysprof.trace.store import Store
from sysprof.trace.view import View, looked_up
from sysprof_parsers.columns.prefetch import one_ahead

WINDOW_ROWS = 500_000
"""About as many intervals as are in memory at once."""
MOST_SAMPLES = 500_000
"""Where samples stand in for intervals and are more than this, neighbouring ones are joined."""

_OF_STATE: Schema = {
    "thread_key": KEY, "start_ns": INT, "end_ns": INT, "who_id": KEY, "state": STATE, "reason": WORD, "cpu": KEY,
    "stack_id": KEY,
    "is_edge": FLAG,  # nothing is known of the thread before this, or after it
}  # fmt: skip
_OF_WAIT: Schema = {
    "activity": ACTIVITY,  # what it stands for if a path ends here
    "target": KEY,  # the thread that a path goes on to
    "until_ns": INT,  # when that thread ended the wait, or created this thread
    "peer": PEER,  # whether a client or a server ended it
    "socket_key": KEY,
    "inferred": FLAG,  # no wake-up links this interval to its target
    "is_lock": FLAG,
    "is_gil": FLAG,
    "is_poll": FLAG,  # one of several time-outs in a row
    "is_idle": FLAG,  # in a service, the thread had no work in hand
}
INTERVALS = _OF_STATE | _OF_WAIT
_LONG_AGO_NS = -(2**62)
_KERNEL_THREADS_PARENT = 2  # kthreadd


@dataclass(frozen=True)
class Timeline:
    start_ns: int
    end_ns: int
    intervals: pl.DataFrame
    """INTERVALS that touch the window, uncut, by thread and time.

    Each thread's first row has no state: it is the time before the window first shows the thread.
    """
    answers: pl.DataFrame
    """`thread_key` answered a client at `at_ns`."""
    workers: pl.Series
    """The keys of the threads that take work from clients or answer them."""


def windows(view: View) -> list[tuple[int, int]]:
    """Ranges that cover the view's, in time order. They depend on the trace alone, so a narrow view has context too."""

    def edges_ns() -> list[int]:
        starts = view.store.scan("thread_states").select("start_ns").gather_every(WINDOW_ROWS, WINDOW_ROWS)
        last_ns = view.store.info.duration_ns
        return sorted({0, last_ns, *starts.collect().to_series().drop_nulls().clip(0, last_ns)})

    every = pairwise(view.store.cached(("window_edges", WINDOW_ROWS), edges_ns))
    return [(start, end) for start, end in every if start < view.end_ns and end > view.start_ns]


def timeline(store: Store, window: tuple[int, int]) -> Timeline:
    return recent(View(store), "timeline", window, lambda: _from_states(store, *window))


def timelines_backwards(view: View) -> Generator[Timeline, None, None]:
    """Those of the view's windows, the last first. A second core works on the next while each is in use."""
    ranges = windows(view)
    lines = (timeline(view.store, window) for window in reversed(ranges))
    return one_ahead(lines) if len(ranges) > 1 else lines


def estimated_timeline(view: View) -> Timeline:
    """For a trace without switches: a sample stands for a run, and a request or a hard fault for a wait."""
    parts = {
        "cpu": _sampled_runs(view),
        "paging": view.scan("page_faults").filter("hard").with_columns(start_ns="time_ns"),
        "disk": view.scan("disk_io"),
    }
    end = pl.col("start_ns") + pl.col("duration_ns")
    rows = pl.concat(
        conform(
            part.with_columns(*view.who("thread_key"), end_ns=end, activity=activity(name), inferred=True), INTERVALS
        )
        for name, part in parts.items()
    )
    rows = (
        rows.drop_nulls(["who_id", "start_ns", "end_ns"])
        .with_columns(pl.col("thread_key").fill_null(-1))
        .with_columns(pl.col(FLAG).fill_null(False))
    )
    answers = pl.DataFrame(schema={"thread_key": KEY, "at_ns": INT})
    return Timeline(view.start_ns, view.end_ns, rows.collect(), answers, answers["thread_key"])


def _sampled_runs(view: View) -> pl.LazyFrame:
    samples = view.events(pl.col("primary")).filter(~pl.col("idle"), pl.col("cpu_ns").is_not_null()).drop("stack_id")
    count, period_ns = samples.select(pl.len(), pl.col("cpu_ns").mean()).collect().row(0)
    if count <= MOST_SAMPLES:
        return samples.with_columns(start_ns="time_ns", duration_ns="cpu_ns")
    stretch = pl.col("time_ns") // max(int(period_ns * count / MOST_SAMPLES), 1)
    runs = samples.group_by("who_id", stretch.alias("stretch"))
    return runs.agg(start_ns=pl.col("time_ns").min(), duration_ns=pl.col("cpu_ns").sum()).sort("start_ns", "who_id")


def _from_states(store: Store, start_ns: int, end_ns: int) -> Timeline:
    states = _states(store, start_ns, end_ns)
    recorders = store.frame("identities")["thread_key"].filter(bystanders(View(store))).implode()
    waker = pl.when(~pl.col("waker_key").is_in(recorders)).then("waker_key")

    waits = with_activities(
        store,
        _with_evidence(View(store, start_ns, end_ns), states.filter(pl.col("state").is_in(["sleeping", "blocked"]))),
    )
    waits = waits.with_columns(target=pl.when(pl.col("activity") == "unknown").then(waker), until_ns="end_ns")
    waits = with_peers(store, waits)
    answers = answers_in(waits)
    waits = _judged(store, with_polling(store, with_locks(store, with_requests(waits, answers))))

    state = pl.col("state")
    of_state = pl.when(state == "running").then(activity("cpu")).when(state == "runnable").then(activity("cpu_queue"))
    before = state.is_null()
    rows = states.with_columns(
        activity=of_state.otherwise(activity("unknown")),
        target=pl.when(before).then(waker),
        until_ns=pl.when(before).then("end_ns"),
        is_idle=state.is_null() | (state == "unknown"),
    )
    rows = conform(rows.lazy(), INTERVALS).with_columns(pl.col(FLAG).fill_null(False)).collect(engine="in-memory")
    judged = conform(waits.lazy(), _OF_WAIT).with_columns(pl.col(FLAG).fill_null(False)).collect(engine="in-memory")
    rows = _with_rows_replaced(rows, waits["row"], judged)
    workers = pl.concat([waits.filter("is_front")["thread_key"], answers["thread_key"]]).unique()
    return Timeline(start_ns, end_ns, rows.rechunk(), answers.select("thread_key", "at_ns"), workers)


def _with_rows_replaced(table: pl.DataFrame, rows: pl.Series, values: pl.DataFrame) -> pl.DataFrame:
    places = np.arange(table.height, dtype=np.uint32)
    places[rows.to_numpy()] = table.height + np.arange(len(rows), dtype=np.uint32)
    return table.with_columns(pl.concat([table.select(values.columns), values], rechunk=True)[places])


def _states(store: Store, start_ns: int, end_ns: int) -> pl.DataFrame:
    """The window's thread states by thread and time, each thread's after a row for its unknown past."""
    rows = store.scan("thread_states", start_ns, end_ns).with_columns(end_ns=pl.col("start_ns") + pl.col("duration_ns"))
    rows = rows.filter(pl.col("start_ns") < end_ns, pl.col("end_ns") > start_ns).drop("duration_ns", "waker_tid")
    states = rows.with_columns(View(store).who("thread_key")[0].cast(KEY)).drop_nulls("thread_key").collect()
    states = states if states["start_ns"].is_sorted() else states.sort("start_ns", maintain_order=True)
    before = states.filter(pl.col("thread_key").is_first_distinct()).select(
        "thread_key",
        "who_id",
        start_ns=_LONG_AGO_NS,
        end_ns="start_ns",
        waker_key=pl.when(pl.col("reason") == "new").then("waker_key"),
    )
    states = pl.concat([conform(before.lazy(), dict(states.schema)).collect(), states])
    states = states[np.argsort(states["thread_key"].to_numpy(), kind="stable")]
    state = pl.col("state")
    is_last = pl.col("thread_key").ne_missing(pl.col("thread_key").shift(-1))
    return states.rename({"start_event_id": "event_id"}).with_columns(
        row=pl.int_range(pl.len(), dtype=KEY),
        is_edge=state.is_null() | state.shift().is_null() | is_last,
        has_end=pl.when(is_last)
        .then(pl.col("end_ns").is_between(end_ns, store.info.duration_ns, closed="left"))
        .otherwise(state.shift(-1) != "unknown"),
        wakeup_id=pl.when(state.shift(-1) == "runnable").then(pl.col("event_id").shift(-1)),
        worked_ns=((pl.col("end_ns") - pl.col("start_ns")) * (state == "running").fill_null(False)).cum_sum(),
    )


def _with_evidence(window: View, waits: pl.DataFrame) -> pl.DataFrame:
    """Adds the system calls of the waiter and of its waker, their processes, and whether those are one program."""
    store, wakeups = window.store, window.events(pl.col("kind") == "wakeup")
    stacks = wakeups.select(wakeup_id="event_id", wake_stack_id="stack_id").collect()
    waits = waits.join(stacks, "wakeup_id", "left", maintain_order="left")
    identities = store.frame("identities").with_columns(program=pl.col("process").rank("dense"))
    wakers = identities.unique("thread_key", keep="last").select(
        waker_key=pl.col("thread_key").cast(KEY), waker_process="process_key", waker_program="program"
    )
    waits = waits.join(wakers, "waker_key", "left", maintain_order="left").with_columns(
        *(looked_up(identities[name], "who_id") for name in ("process_key", "program")),
        call=kernel_work(store, waits["stack_id"]),
        wake_call=kernel_work(store, waits["wake_stack_id"]),
    )
    is_sibling = (pl.col("program") == pl.col("waker_program")) | (pl.col("process_key") == pl.col("waker_process"))
    return waits.with_columns(is_sibling=is_sibling.fill_null(False))


def _judged(store: Store, waits: pl.DataFrame) -> pl.DataFrame:
    """Adds `is_idle`, and settles the waits that no path may go on from."""
    name = pl.col("activity")
    kernel_threads = store.frame("processes").filter(pl.col("parent_pid") == _KERNEL_THREADS_PARENT)["process_key"]
    in_kernel_thread = pl.col("process_key").is_in(kernel_threads.implode()) & (store.info.os == "linux")
    only_ticks = (name == "sleep") & ~pl.col("in_request") & (pl.col("is_front") | in_kernel_thread)
    settled = (
        pl.when("is_gil").then(activity("lock"))
        .when(only_ticks | (pl.col("peer") == "client")).then(activity("outside"))
        .when(pl.col("is_lock"), pl.col("target").is_null()).then(activity("lock"))
        .otherwise(name)
    )  # fmt: skip
    return waits.with_columns(
        activity=settled,
        target=pl.when(~pl.col("is_gil")).then("target"),
        is_lock=pl.col("is_lock") | pl.col("is_gil"),
        # A parked thread's time-out may be any goroutine's, or the runtime's own.
        is_poll=(pl.col("is_poll") | (name == "sleep") & (pl.col("primitive") == "parking")) & ~pl.col("is_gil"),
        is_idle=~pl.col("in_request") & ~name.is_in(["disk", "paging"]),
    )
