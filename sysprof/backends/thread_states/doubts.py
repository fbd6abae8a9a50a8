"""Turns into `unknown` whatever missing events put in doubt."""

import numpy as np
import polars as pl

from sysprof.backends.assembly.assemble import Assembly
from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.thread_states.state_machine import LEFT_UNSEEN, NONE, RUNNING, UNKNOWN
from sysprof.trace.view import looked_up
from sysprof_parsers.columns.arrays import Array, Int64s

# With more of the runs than this lacking their end, and no loss to explain it, the trace holds only some threads.
_CUT_DOWN_SHARE = 0.02
_NEVER_NS = 2**63 - 1
_UNKNOWN = pl.lit(UNKNOWN, pl.Int8)


def settle_doubts(assembly: Assembly, intervals: pl.DataFrame, cpus: pl.Series, gaps: pl.DataFrame) -> pl.DataFrame:
    """Takes and gives the loop's rows, in the order of their starts. `cpus` has the CPU of each opener."""
    doubtful = pl.col("state") == LEFT_UNSEEN
    if unseen := int((intervals["state"] == LEFT_UNSEEN).sum()):
        assembly.store.problems.add("missing_switches", unseen)
        run_starts = intervals["start_ns"].filter(intervals["state"].is_in([RUNNING, LEFT_UNSEEN]))
        explained = (gaps["start_ns"].fill_null(0) < run_starts[-1]).any()
        if not explained and unseen > _CUT_DOWN_SHARE * len(run_starts):
            doubtful |= _of_strangers(assembly, intervals)
        intervals = intervals.with_columns(state=pl.when(doubtful).then(_UNKNOWN).otherwise("state"))
    return _cut_at_gaps(intervals, cpus, gaps) if gaps.height else intervals


def _of_strangers(assembly: Assembly, intervals: pl.DataFrame) -> pl.Expr:
    """Threads that show only where they met a recorded one, and may have done anything in between.

    They often leave a CPU unseen, or the trace does not even know their process.
    """
    thread, process = (looked_up(assembly.identities.table[key], "who_id") for key in ("thread_key", "process_key"))
    runs = intervals.lazy().filter(pl.col("state").is_in([RUNNING, LEFT_UNSEEN]))
    shares = runs.group_by(thread).agg(unseen=(pl.col("state") == LEFT_UNSEEN).mean())
    strangers = shares.filter(pl.col("unseen") > _CUT_DOWN_SHARE).collect()["thread_key"]
    return thread.is_in(strangers.implode()) | process.is_null()


def _first_loss_ns(gaps: pl.DataFrame, from_ns: Array) -> Int64s:
    """For each time, the first moment from then on that lies in a gap."""
    ordered = gaps.sort("end_ns")
    starts = np.append(ordered["start_ns"].fill_null(0).to_numpy(), _NEVER_NS)
    earliest = np.minimum.accumulate(starts[::-1])[::-1]
    moments: Int64s = np.maximum(earliest[np.searchsorted(ordered["end_ns"].to_numpy(), from_ns, "right")], from_ns)
    return moments


def _cut_at_gaps(intervals: pl.DataFrame, cpus: pl.Series, gaps: pl.DataFrame) -> pl.DataFrame:
    """A run is in doubt from a gap on its own CPU on. A waiting thread could have run unseen on any CPU."""
    starts = intervals["start_ns"].to_numpy()
    loss_ns = _first_loss_ns(gaps, starts)
    runs = intervals.with_row_index("row").filter(pl.col("state") == RUNNING).select("row", looked_up(cpus, "opener"))
    for (cpu,), on_cpu in runs.filter(pl.col("cpu") != ABSENT).partition_by("cpu", as_dict=True).items():
        rows = on_cpu["row"].to_numpy()
        loss_ns[rows] = _first_loss_ns(gaps.filter((pl.col("cpu") == cpu).fill_null(True)), starts[rows])
    start, duration, known = pl.col("start_ns"), pl.col("duration_ns"), pl.col("known_ns")
    intervals = intervals.with_columns(known_ns=np.minimum(loss_ns - starts, intervals["duration_ns"].to_numpy()))
    intervals = intervals.with_columns(known_ns=pl.when(pl.col("state") == UNKNOWN).then(duration).otherwise(known))
    none = pl.lit(NONE, pl.Int32)
    rests = intervals.filter(known < duration)
    rests = rests.with_columns(start_ns=start + known, duration_ns=duration - known, opener=none, state=_UNKNOWN)
    heads = intervals.filter(known > 0)
    heads = heads.with_columns(duration_ns=known, wakeup=pl.when(known == duration).then("wakeup").otherwise(none))
    return heads.merge_sorted(rests.sort("start_ns"), "start_ns").drop("known_ns")
