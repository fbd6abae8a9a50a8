"""The ledger: pieces summed by everything that a rule may ask about them. It stays small however long the trace is."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from sysprof.analysis.diagnosis.pieces import first_above, ranges_joined, thread_ranges, within
from sysprof.analysis.diagnosis.stack_labels import frames_with_modules, kernel_work, runtime_work
from sysprof.analysis.diagnosis.subject import Subject, bystanders
from sysprof.analysis.diagnosis.waits.activities import ACTIVITY, activity
from sysprof.trace.schema import FLAG, INT, KEY, WORD, Schema, conform
from sysprof.trace.view import View, looked_up

_CONTEXT: Schema = {
    "who_id": KEY,  # the thread that explains the time
    "doing": ACTIVITY,  # what it did
    "reason": WORD,
    "worker_id": KEY,  # the subject's thread whose time it is
    "worker_stack_id": KEY,  # where that one waited, if it is another thread
    "asker_id": KEY,  # set for the time in which a thread waited for a server
    "server": KEY,  # the thread that answered it; null on another machine
    "socket_key": KEY,
    "lock_waiter_id": KEY,  # set for the time in which a thread waited for a lock
    "lock_stack_id": KEY,
    "holder_key": KEY,
    "is_gil": FLAG,
    "is_contended": FLAG,  # in the queue for a CPU that another thread had
    "inferred": FLAG,
    "stall": KEY,  # the stall that it fills, in the ledger of the stalls
}
_PLACE: Schema = {"stack_id": KEY, "frame_id": KEY, "in_collection": FLAG}
LEDGER: Schema = {**_CONTEXT, **_PLACE, "ns": INT, "waits": INT, "samples": INT, "start_ns": INT, "end_ns": INT}
"""CPU time is shared out among the stacks of the samples that fell in it."""

# A shorter stay in the queue is the price of a wake-up, which an idle machine has too.
_SHORTEST_CONTENTION_NS = 500_000
MOST_SAMPLES = 1_000_000
"""For each window. More would move a share by a tenth of a percent, and fill the memory."""
_TOTALS = (pl.col("ns", "waits", "samples").sum(), pl.col("start_ns").min(), pl.col("end_ns").max())


def ledger_of(view: View, intervals: pl.DataFrame, pieces: pl.DataFrame) -> pl.DataFrame:
    """LEDGER, from PIECES that may also have `is_contended` and `stall`."""

    def of(name: str, row: str = "row") -> pl.Expr:
        return looked_up(intervals[name], row)

    rows = pieces.lazy().with_columns(
        *(of(name) for name in ("thread_key", "who_id", "reason", "stack_id")),
        doing="activity",
        worker_id=of("who_id", "origin_row"),
        worker_stack_id=pl.when(pl.col("row") != pl.col("origin_row")).then(of("stack_id", "origin_row")),
        server=of("target", "ask_row"),
        socket_key=of("socket_key", "ask_row"),
        asker_id=of("who_id", "ask_row"),
        lock_waiter_id=of("who_id", "lock_row"),
        lock_stack_id=of("stack_id", "lock_row"),
        holder_key=of("target", "lock_row"),
        is_gil=of("is_gil", "lock_row"),
        ns=pl.col("end_ns") - pl.col("start_ns"),
        waits=pl.col("row").is_first_distinct(),
        samples=0,
    )
    timed = conform(rows, {**LEDGER, "thread_key": KEY}).with_columns(pl.col(FLAG).fill_null(False)).collect()
    is_run = pl.col("doing") == "cpu"
    waits = timed.filter(~is_run).with_columns(at_ns=(pl.col("start_ns") + pl.col("end_ns")) // 2)
    parts = (_with_collections(view, waits), _shared_out(view, timed.filter(is_run)))
    return merged(conform(part.lazy(), LEDGER).collect() for part in parts)


def ledger_of_profile(view: View, subject: Subject) -> pl.DataFrame:
    """For samples without times, as in a pprof file. All that is known of them is their CPU time."""
    samples = View(view.store).events(pl.col("primary")).filter(~pl.col("idle"), subject.has() | subject.is_machine)
    totals = samples.group_by("who_id", "stack_id", "frame_id").agg(ns=pl.col("cpu_ns").sum(), samples=pl.len())
    return merged([entries(totals.with_columns(worker_id="who_id"), view)])


def entries(cpu_times: pl.LazyFrame, view: View) -> pl.DataFrame:
    """LEDGER for CPU time that comes from no pieces, and may lie anywhere in the range."""
    rows = conform(cpu_times.with_columns(doing=pl.lit("cpu"), start_ns=view.start_ns, end_ns=view.end_ns), LEDGER)
    return rows.with_columns(pl.col(FLAG).fill_null(False), pl.col("samples", "waits").fill_null(0)).collect()


def merged(ledgers: Iterable[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat([pl.DataFrame(schema=LEDGER), *ledgers])
    return rows.group_by(*_CONTEXT, *_PLACE).agg(*_TOTALS).filter(pl.col("ns") > 0).select(*LEDGER)


def described(view: View, ledger: pl.DataFrame) -> pl.DataFrame:
    """The ledger as the rules see it: numbered as `entry`, with the *who* columns and what the stacks show."""
    store = view.store
    ledger = ledger.sort("start_ns", "who_id", "doing", "stack_id", "frame_id", "ns").with_row_index("entry")
    in_collection = pl.when("in_collection").then(pl.lit("gc"))
    return ledger.with_columns(
        *view.who(),
        activity=pl.when(pl.col("lock_waiter_id").is_not_null()).then(activity("lock")).otherwise("doing"),
        worker_process=looked_up(store.frame("identities")["process_key"], "worker_id"),
        in_kernel=looked_up(frames_with_modules(store)["kernel"], "frame_id").fill_null(False),
        kernel_work=kernel_work(store, ledger["stack_id"]),
        runtime_work=pl.coalesce(in_collection, pl.lit(runtime_work(store, ledger["stack_id"], ledger["who_id"]))),
    )


def _shared_out(view: View, runs: pl.DataFrame) -> pl.DataFrame:
    """The runs' time, split within each context by the samples that fell in its runs."""
    runs = runs.with_columns(context=pl.struct(*_CONTEXT).hash())
    totals = runs.group_by("context").agg(pl.col(*_CONTEXT).first(), *_TOTALS)
    samples = _samples_in(view, runs)
    places = samples.group_by("context", *_PLACE).agg(
        pl.col("weight").sum(), samples=pl.len(), first_ns=pl.col("at_ns").min(), last_ns=pl.col("at_ns").max()
    )
    rows = totals.drop("samples").join(places, "context", "left").sort("context", *_PLACE)
    weight = pl.col("weight").fill_null(1).cast(pl.Float64)
    # Rounding the running total keeps each context's sum exact.
    so_far_ns = (pl.col("ns") * (weight.cum_sum() / weight.sum()).over("context")).round().cast(INT, strict=False)
    rows = rows.with_columns(so_far_ns=so_far_ns)
    first_ns, last_ns = pl.col("first_ns"), pl.col("last_ns")
    return rows.with_columns(
        pl.col("samples").fill_null(0),
        pl.col("in_collection").fill_null(False),
        ns=pl.col("so_far_ns") - pl.col("so_far_ns").shift(fill_value=0).over("context"),
        waits=0,
        start_ns=pl.when(first_ns > first_ns.min().over("context")).then(first_ns).otherwise("start_ns"),
        end_ns=pl.when(last_ns < last_ns.max().over("context")).then(last_ns + 1).otherwise("end_ns"),
    )


def _samples_in(view: View, runs: pl.DataFrame) -> pl.DataFrame:
    """The samples of each run's thread within it, with the run's `context`. Runs may overlap."""
    thread = view.who("thread_key")[0].cast(KEY).fill_null(-1)
    first_ns, last_ns = runs.select(pl.col("start_ns").min().fill_null(0), pl.col("end_ns").max().fill_null(0)).row(0)
    samples = view.between(first_ns, last_ns).events(pl.col("primary"))
    samples = samples.filter(~pl.col("idle"), thread.is_in(runs["thread_key"].unique().implode()))
    if (stride := samples.select(pl.len()).collect().item() // MOST_SAMPLES) > 1:
        # By a hash, because every n-th event could be the same CPU's.
        samples = samples.filter(pl.col("event_id").hash() % stride == 0)
    weight = pl.col("weight").fill_null(1).clip(1, 2**40)
    found = samples.select(thread, "who_id", "stack_id", "frame_id", weight, at_ns="time_ns").collect()
    found = found[np.argsort(found["thread_key"].to_numpy(), kind="stable")]
    low, high = thread_ranges(found["thread_key"].to_numpy(), runs["thread_key"].to_numpy())
    times_ns = found["at_ns"].to_numpy()
    rows, counts = ranges_joined(
        *(first_above(times_ns, low, high, runs[edge].to_numpy() - 1) for edge in ("start_ns", "end_ns"))
    )
    return _with_collections(view, found[rows].with_columns(context=np.repeat(runs["context"].to_numpy(), counts)))


def _with_collections(view: View, rows: pl.DataFrame) -> pl.DataFrame:
    """Sets `in_collection` where `at_ns` lies in a pause that the thread's own runtime logged."""
    (process,) = view.who("process_key")
    pauses = view.store.scan("regions").filter(pl.col("kind") == "gc")
    ends = pauses.select(process, at_ns="start_ns", pause_end_ns=pl.col("start_ns") + pl.col("duration_ns")).collect()
    if ends.is_empty():
        return rows.with_columns(in_collection=False)
    rows = (
        rows.with_columns(process).sort("at_ns").join_asof(ends, on="at_ns", by="process_key", check_sortedness=False)
    )
    return rows.with_columns(in_collection=(pl.col("at_ns") < pl.col("pause_end_ns")).fill_null(False))


def with_contention(view: View, intervals: pl.DataFrame, pieces: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The pieces with `is_contended`, and the `ns` for which each `who_id` had the `cpu` that they waited for.

    A long stay in the queue is contention, unless it was behind the recorder, or for a CPU that was slow to wake.
    """
    length_ns = looked_up(intervals["end_ns"] - intervals["start_ns"], "row")
    queued = pieces.with_row_index("piece").filter(
        pl.col("activity") == "cpu_queue", length_ns >= _SHORTEST_CONTENTION_NS
    )
    next_row = (pl.col("row") + 1).clip(upper_bound=intervals.height - 1)
    queued = queued.with_columns(looked_up(intervals["cpu"], next_row), looked_up(intervals["reason"], "row"))
    runs = intervals.filter(pl.col("state") == "running").select("cpu", "who_id", "start_ns", "end_ns")
    on_cpu = runs.sort("start_ns").partition_by("cpu", as_dict=True) if queued.height else {}

    def rivals_of(stays: pl.DataFrame) -> pl.DataFrame:
        by_cpu = stays.partition_by("cpu", as_dict=True)
        return pl.concat([runs.clear(), *(within(on_cpu[cpu], own) for cpu, own in by_cpu.items() if cpu in on_cpu)])

    is_bystander = looked_up(bystanders(view), "who_id")
    if queued.height and view.store.info.system_wide:
        last_runs = runs.select("cpu", rival_ns="start_ns", rival_end_ns="end_ns", by_recorder=is_bystander)
        queued = queued.sort("end_ns").join_asof(
            last_runs.sort("rival_ns"),
            left_on="end_ns",
            right_on="rival_ns",
            by="cpu",
            allow_exact_matches=False,
            check_sortedness=False,
        )
        had_rival = (pl.col("rival_end_ns") > pl.col("start_ns")).fill_null(False)
        without_rival = (pl.col("reason") == "preempted") | pl.col("cpu").is_null()
        queued = queued.filter(pl.when(had_rival).then(~pl.col("by_recorder")).otherwise(without_rival))
    rivals = rivals_of(queued).filter(~is_bystander).group_by("who_id", "cpu")
    is_contended = pl.repeat(False, pieces.height, eager=True).scatter(queued["piece"].sort(), True)
    return pieces.with_columns(is_contended=is_contended), rivals.agg(ns=(pl.col("end_ns") - pl.col("start_ns")).sum())
