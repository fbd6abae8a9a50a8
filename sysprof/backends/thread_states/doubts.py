"""Turns into `unknown` whatever missing events put in doubt."""

import numpy as np
import polars as pl

from sysprof.backends.assembly.assemble import Assembly
from sysprof.backends.thread_states.state_machine import NONE, ROW_TYPES, RUNNING, UNKNOWN
from sysprof_parsers.columns.arrays import Array, Bools, Columns, Int64s

# With more of the runs than this lacking their end, and no loss to explain it, the trace holds only some threads.
_CUT_DOWN_SHARE = 0.02
_NEVER_NS = 2**63 - 1


class Doubts:
    """`threads` is the state machine's tally. `gaps` says where events were lost."""

    def __init__(self, assembly: Assembly, threads: Array, gaps: pl.DataFrame) -> None:
        self._gaps = gaps.with_columns(pl.col("start_ns").fill_null(0)).sort("end_ns")
        self._rests = {name: np.zeros(0, dtype) for name, dtype in ROW_TYPES.items()}
        self._is_stranger: Bools | None = None
        lost = int(threads["lost"].sum())
        assembly.store.problems.add("missing_switches", lost)
        is_explained = (self._gaps["start_ns"] < threads["last_run_ns"].max(initial=0)).any()
        if not is_explained and lost > _CUT_DOWN_SHARE * threads["runs"].sum():
            self._is_stranger = _strangers(assembly, threads)

    def __bool__(self) -> bool:
        return self._is_stranger is not None or self._gaps.height > 0

    def settled(self, rows: Columns, end_ns: int | None) -> Columns:
        """Takes the windows in their order. Every later row starts from `end_ns` on, which is None for the last."""
        if self._is_stranger is not None:
            rows["state"][self._is_stranger[rows["who_id"]]] = UNKNOWN
        if self._gaps.height and len(rows["state"]):
            rows = self._cut_at_gaps(rows)
        # What a gap leaves of a long interval may start in a later window.
        is_due = self._rests["start_ns"] < (_NEVER_NS if end_ns is None else end_ns)
        if not is_due.any():
            return rows
        due = np.flatnonzero(is_due)[np.argsort(self._rests["start_ns"][is_due], kind="stable")]
        places = np.searchsorted(rows["start_ns"], self._rests["start_ns"][due], "right")
        rows = {name: np.insert(column, places, self._rests[name][due]) for name, column in rows.items()}
        self._rests = {name: column[~is_due] for name, column in self._rests.items()}
        return rows

    def _cut_at_gaps(self, rows: Columns) -> Columns:
        """A run is in doubt from a gap on its own CPU on. A waiting thread could have run unseen on any CPU."""
        starts_ns, ends_ns = rows["start_ns"], rows["start_ns"] + rows["duration_ns"]
        gaps = self._gaps.filter(pl.col("end_ns") > starts_ns[0], pl.col("start_ns") < ends_ns.max())
        if gaps.is_empty():
            return rows
        loss_ns = _first_loss_ns(gaps, starts_ns)
        runs = np.flatnonzero((loss_ns < ends_ns) & (rows["state"] == RUNNING) & (rows["cpu"] != NONE))
        for cpu in np.unique(rows["cpu"][runs]).tolist():
            on_cpu = runs[rows["cpu"][runs] == cpu]
            loss_ns[on_cpu] = _first_loss_ns(gaps.filter((pl.col("cpu") == cpu).fill_null(True)), starts_ns[on_cpu])

        cut = np.flatnonzero((loss_ns < ends_ns) & (rows["state"] != UNKNOWN))
        rests = {name: np.full(len(cut), NONE, dtype) for name, dtype in ROW_TYPES.items()}
        rests |= {"start_ns": loss_ns[cut], "duration_ns": ends_ns[cut] - loss_ns[cut], "who_id": rows["who_id"][cut]}
        rests["state"][:] = UNKNOWN
        self._rests = {name: np.concatenate([column, rests[name]]) for name, column in self._rests.items()}
        rows["duration_ns"][cut] -= rests["duration_ns"]
        rows["cause"][cut] = rows["waker_key"][cut] = NONE
        lasts = rows["duration_ns"] > 0
        return {name: column[lasts] for name, column in rows.items()}


def _strangers(assembly: Assembly, threads: Array) -> Bools:
    """For each who_id, whether it shows only where it met a recorded thread, and may have done anything in between.

    Such a thread often leaves a CPU unseen, or the trace does not even know its process. One that shows only a few
    times may do neither. So where most threads are strangers, only processes that have samples are believed.
    """
    identities, often_lost = assembly.identities, threads["lost"] > _CUT_DOWN_SHARE * threads["runs"]
    is_stranger: Bools = np.append(often_lost, False)[identities.thread_key_of] | (identities.process_key_of == NONE)
    if 2 * np.count_nonzero(often_lost) > np.count_nonzero(threads["runs"]):
        samples = assembly.scan(assembly.store.frame("event_types")["primary"].arg_true())
        sampled = samples.select(pl.col("who_id").drop_nulls().unique()).collect().to_series().to_numpy()
        if len(sampled):
            is_stranger |= ~np.isin(identities.process_key_of, identities.process_key_of[sampled])
    return is_stranger


def _first_loss_ns(gaps: pl.DataFrame, from_ns: Array) -> Int64s:
    """For each time, the first moment from then on that lies in a gap. The gaps are in the order of their ends."""
    starts = np.append(gaps["start_ns"].to_numpy(), _NEVER_NS)
    earliest = np.minimum.accumulate(starts[::-1])[::-1]
    moments: Int64s = np.maximum(earliest[np.searchsorted(gaps["end_ns"].to_numpy(), from_ns, "right")], from_ns)
    return moments
