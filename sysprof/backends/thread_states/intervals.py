"""Runs the state machine over a trace's windows, and keeps its rows."""

from collections.abc import Collection

import numpy as np

from sysprof.backends.assembly.assemble import Assembly
from sysprof.backends.assembly.spool import Spool
from sysprof.backends.thread_states import state_machine as machine
from sysprof.backends.thread_states.state_machine import NO_INTERVAL, NONE, Marks, Rows, Switches
from sysprof.backends.thread_states.survey import Survey
from sysprof_parsers.columns.arrays import Columns, Int64s, plain

SWITCH_TYPES = dict(zip(Switches._fields, ("i8", "i4", "i4", "i4", "i1", "i1", "i4", "i4"), strict=True))
MARK_TYPES = dict(zip(Marks._fields, ("i8", "i4", "i4", "i4", "i1", "i1", "i4"), strict=True))


def filled(columns: Columns, types: dict[str, str]) -> Columns:
    """With every column of `types`, as the compiled loop takes them. A missing one is NONE throughout."""
    count = len(columns.get("time_ns", ()))
    return {
        name: plain(columns[name], dtype) if name in columns else np.full(count, NONE, dtype)
        for name, dtype in types.items()
    }


class Intervals:
    """`follow` each window and `keep` its rows, then `end`. `completed` then gives a window's final rows.

    The spool is written once. The few rows that outlasted their window are put in their places whenever it is read.
    """

    def __init__(self, assembly: Assembly, survey: Survey, new_thread: int, spool: Spool) -> None:
        self.spool = spool
        self.threads = np.zeros(assembly.identities.threads.height, machine.THREAD)
        self.threads["state"], self.threads["row"] = NO_INTERVAL, NONE
        self._assembly, self._new_thread = assembly, new_thread
        self._cpus = np.zeros(len(survey.cpus), machine.CPU)
        self._cpus["row"], self._cpus["last_event_id"] = NONE, survey.cpus["event_id"]
        self._first_rows = [0]
        self._late: list[Columns] = []
        self._dropped: list[Int64s] = []
        """For each window, the places of the rows that lasted no time."""
        self._patches: list[Columns] = []
        self.extents: list[tuple[int, int]] = []
        """For each window, the first start and the last end."""

    def follow(self, switches: Columns, marks: Columns) -> tuple[Columns, Int64s]:
        """The window's rows, and the places of those that are still open."""
        own_switches, own_marks = Switches(**filled(switches, SWITCH_TYPES)), Marks(**filled(marks, MARK_TYPES))
        events = 2 * len(own_switches.time_ns) + len(own_marks.time_ns)
        late_rows = np.empty(min(events, len(self.threads)), np.int64)
        rows = {name: np.empty(events + len(late_rows), dtype) for name, dtype in machine.ROW_TYPES.items()}
        count, late = machine.follow(
            own_switches, own_marks, machine.TRANSITIONS, self._assembly.identities.thread_key_of, self._new_thread,
            self.threads, self._cpus, self._first_rows[-1], Rows(**rows), late_rows,
        )  # fmt: skip
        # Whatever the memory held would keep a column from being packed small.
        still_open = self.threads[self.threads["row"] >= self._first_rows[-1]]
        open_places = still_open["row"] - self._first_rows[-1]
        for name, column in rows.items():
            column[open_places] = still_open[name]
        self._first_rows.append(self._first_rows[-1] + count)
        late_columns = {name: column[events : events + late].copy() for name, column in rows.items()}
        self._late.append(late_columns | {"row": late_rows[:late].copy()})
        return {name: column[:count] for name, column in rows.items()}, open_places

    def keep(self, rows: Columns, open_places: Int64s) -> None:
        """Takes what `follow` gave, in the same order. It may run while another thread follows the next window."""
        is_kept = rows["duration_ns"] > 0
        is_kept[open_places] = True
        self._dropped.append(np.flatnonzero(~is_kept))
        if len(self._dropped[-1]):
            rows = {name: column[is_kept] for name, column in rows.items()}
        self.spool.append(_without_lost(rows))
        self.extents.append((int(rows["start_ns"].min(initial=2**62)), _last_end_ns(rows)))

    def end(self, *, sees_switch_ins: bool) -> None:
        """Close what is still open, at its thread's exit or at the end of the trace."""
        is_open = self.threads["state"] != NO_INTERVAL
        exits_ns = self._assembly.identities.threads["end_ns"].filter(is_open)
        stays_in_sight = exits_ns.is_null().to_numpy() & sees_switch_ins
        marks = {
            "time_ns": exits_ns.fill_null(self._assembly.store.info.duration_ns).to_numpy(),
            "who_id": self.threads["who_id"][is_open],
            "what": np.where(stays_in_sight, machine.TRACE_ENDS, machine.SIGHT_ENDS),
        }
        self.follow({}, marks)
        self.spool.flush()
        late = _without_lost({name: np.concatenate([part[name] for part in self._late]) for name in self._late[0]})
        order = np.argsort(late["row"])
        edges = np.searchsorted(late["row"][order], self._first_rows)
        for index, dropped in enumerate(self._dropped):
            patch = {name: column[order[edges[index] : edges[index + 1]]] for name, column in late.items()}
            places = patch.pop("row") - self._first_rows[index]
            self._patches.append(patch | {"place": places - np.searchsorted(dropped, places)})
            self.extents[index] = self.extents[index][0], max(self.extents[index][1], _last_end_ns(patch))
        self._late.clear()

    def completed(self, index: int, names: Collection[str] | None = None) -> Columns:
        rows, patch = self.spool.read(index, names), self._patches[index]
        for name, column in rows.items():
            column[patch["place"]] = patch[name]
        empty = patch["place"][patch["duration_ns"] <= 0]
        return {name: np.delete(column, empty) for name, column in rows.items()} if len(empty) else rows


def _without_lost(rows: Columns) -> Columns:
    rows["state"][rows["state"] == machine.LOST] = machine.UNKNOWN
    return rows


def _last_end_ns(rows: Columns) -> int:
    return int((rows["start_ns"] + rows["duration_ns"]).max(initial=-1))
