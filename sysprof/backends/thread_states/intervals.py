"""Runs the state machine over a trace's windows, and keeps its rows."""

from collections.abc import Iterator

import numpy as np

from sysprof.backends.assembly.assemble import Assembly
from sysprof.backends.assembly.spool import Spool
from sysprof.backends.thread_states import state_machine as machine
from sysprof.backends.thread_states.state_machine import NO_INTERVAL, NONE, Marks, Rows, Switches
from sysprof.backends.thread_states.survey import Survey
from sysprof_parsers.columns.arrays import Columns, plain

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
    """`follow` each window, then `end`, and then take the rows from `completed`."""

    def __init__(self, assembly: Assembly, survey: Survey, new_thread: int, spool: Spool) -> None:
        self.spool = spool
        self.threads = np.zeros(assembly.identities.threads.height, machine.THREAD)
        self.threads["state"], self.threads["row"] = NO_INTERVAL, NONE
        self._assembly, self._new_thread = assembly, new_thread
        self._cpus = np.zeros(len(survey.cpus), machine.CPU)
        self._cpus["row"], self._cpus["last_event_id"] = NONE, survey.cpus["event_id"]
        self._first_rows = [0]
        self._late: list[Columns] = []

    def follow(self, switches: Columns, marks: Columns) -> Columns:
        """The window's rows, for the caller to append to `spool`. Those that are still open are provisional."""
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
        for name, column in rows.items():
            column[still_open["row"] - self._first_rows[-1]] = still_open[name]
        self._first_rows.append(self._first_rows[-1] + count)
        late_columns = {name: column[events : events + late].copy() for name, column in rows.items()}
        self._late.append(late_columns | {"row": late_rows[:late].copy()})
        return {name: column[:count] for name, column in rows.items()}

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

    def completed(self) -> Iterator[Columns]:
        """The rows of each window of `spool`, with the late ones in their places and without the empty ones."""
        late = {name: np.concatenate([part[name] for part in self._late]) for name in self._late[0]}
        order = np.argsort(late["row"])
        edges = np.searchsorted(late["row"][order], self._first_rows)
        for index in range(len(self.spool)):
            rows, own = self.spool.read(index), order[edges[index] : edges[index + 1]]
            for name, column in rows.items():
                column[late["row"][own] - self._first_rows[index]] = late[name][own]
            lasts = rows["duration_ns"] > 0
            yield rows if lasts.all() else {name: column[lasts] for name, column in rows.items()}
