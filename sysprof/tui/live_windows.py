"""Takes one window after another from a rolling recording, at a pace that the machine can bear.

Opening and explaining a window takes about a second of CPU. On a busy machine that is done every second and a
half. On a quiet one it is done seldom, but at once when something starts to run.
"""

import gc
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import polars as pl

from sysprof.analysis.events import was_recorded
from sysprof.trace.problem_codes import NOT_RECORDED
from sysprof.trace.trace import Trace, view_of
from sysprof.tui.contents import Contents, survey
from sysprof.tui.first_selection import FirstSelection
from sysprof.tui.opening import Opened, first_place
from sysprof.tui.place import Place
from sysprof.tui.process_list import ProcessList
from sysprof.tui.queries import Source
from sysprof.tui.theme import PROCESS_HUES

KEPT_S = 15.0
"""How much the recording must keep: the longest pause between two windows."""

_WINDOW_S = 3.0
_SHORT_WINDOW_S = 1.0
_BUSY_PERIOD_S = 1.5
_QUIET_CPU_SHARE = 0.1
"""Of one CPU: what the windows of a quiet machine may cost."""
_BUSY_CPUS = 0.25
"""The other programs of a machine that is not quiet keep so many CPUs busy, or waiting for a disk."""
_POLL_S = 0.25
_LATE_S = 2.0
_CHEAP_S = 0.7
"""After a short window that took less CPU, the windows have their usual length again."""
_MOST_LATE_WINDOWS = 3
_TOO_BUSY = "The machine is too busy to keep up with, so the screen changes less often."


class Rolling(Protocol):
    def latest(self, seconds: float) -> Trace: ...

    def record_less(self) -> bool: ...


class LiveWindows:
    """Its methods run in a worker, one at a time."""

    def __init__(self, rolling: Rolling, busy_seconds: Callable[[], float], pid: int | None = None) -> None:
        """`busy_seconds` gives the time that all CPUs together have spent working or waiting for a disk."""
        self.pid = pid
        self._rolling, self._busy_seconds = rolling, busy_seconds
        self._window_s, self._late_windows, self._was_busy = _WINDOW_S, 0, True
        self._taken_s, self._taken_cpu_s = time.monotonic(), time.process_time()
        self._looked = self._look()
        self._hue_of_pid: dict[int, int] = {}

    def first(self) -> Opened:
        time.sleep(_POLL_S)
        trace = self._take()
        processes, name = self._processes(trace), "machine" if self.pid is None else f"PID {self.pid}"
        place = first_place(FirstSelection(), processes, trace)
        return Opened(Source(trace, ""), name, _contents(trace), processes, place, _lacks(trace))

    def next(self, shown: Opened) -> Opened:
        """To be called when `shown` has been drawn."""
        note = self._keep_up()
        # Earlier windows are held by reference cycles, and their memory and their files go only with those.
        gc.collect()
        self._wait()
        trace = self._take()
        contents = _contents(trace)
        # A tab stays when a window happens to have none of its rows.
        contents = replace(contents, tables=contents.tables | shown.contents.tables)
        return replace(
            shown, source=Source(trace, ""), contents=contents, processes=self._processes(trace), greeting=note
        )

    def _processes(self, trace: Trace) -> ProcessList:
        """A process keeps its colour for as long as it is among the busiest."""
        processes, pids = ProcessList(trace), view_of(trace).store.frame("processes").select("process_key", "pid")
        pid_of, busiest = dict(pids.iter_rows()), list(processes.ranks)[:PROCESS_HUES]
        kept = {pid_of[key]: self._hue_of_pid[pid_of[key]] for key in busiest if pid_of[key] in self._hue_of_pid}
        free = [hue for hue in range(PROCESS_HUES) if hue not in kept.values()]
        for key in busiest:
            if pid_of[key] not in kept:
                kept[pid_of[key]] = free.pop(0)
            processes.ranks[key] = kept[pid_of[key]]
        self._hue_of_pid = kept
        return processes

    def _take(self) -> Trace:
        """After a long pause the window is longer too, so that nothing passes unseen."""
        pause_s = time.monotonic() - self._taken_s
        self._taken_s, self._taken_cpu_s = time.monotonic(), time.process_time()
        is_short = self._window_s < _WINDOW_S
        return self._rolling.latest(self._window_s if is_short else min(max(pause_s, _WINDOW_S), KEPT_S))

    def _keep_up(self) -> str:
        """Does less if the last few windows were all late, and says so."""
        if time.process_time() - self._taken_cpu_s < _CHEAP_S:
            self._window_s = _WINDOW_S
        self._late_windows = self._late_windows + 1 if time.monotonic() - self._taken_s > _LATE_S else 0
        if self._late_windows < _MOST_LATE_WINDOWS:
            return ""
        self._late_windows = 0
        if time.process_time() - self._taken_cpu_s < _LATE_S:
            # The windows are late for want of a CPU, and smaller ones would be no sooner.
            return _TOO_BUSY
        if self._window_s > _SHORT_WINDOW_S:
            self._window_s = _SHORT_WINDOW_S
            return f"To keep up, the window is now {_SHORT_WINDOW_S:g} s long."
        if self._rolling.record_less():
            return "To keep up, less is being recorded. ! says what is missing."
        return _TOO_BUSY

    def _wait(self) -> None:
        quiet_period_s = min((time.process_time() - self._taken_cpu_s) / _QUIET_CPU_SHARE, KEPT_S - _POLL_S)
        # The window after a busy one comes soon too, to show how that ended.
        is_due_soon = self._was_busy
        self._was_busy = self._were_others_busy()
        while time.monotonic() - self._taken_s < (_BUSY_PERIOD_S if is_due_soon or self._was_busy else quiet_period_s):
            time.sleep(_POLL_S)
            self._was_busy |= self._were_others_busy()

    def _were_others_busy(self) -> bool:
        """Since this was last asked."""
        (then_s, used_then_s), self._looked = self._looked, self._look()
        now_s, used_now_s = self._looked
        return used_now_s - used_then_s > _BUSY_CPUS * (now_s - then_s)

    def _look(self) -> tuple[float, float]:
        return time.monotonic(), self._busy_seconds() - time.process_time()


def lasting(place: Place, trace: Trace) -> Place:
    """The place as it holds in later windows too: with ids in place of this trace's keys, and without a range."""
    store, who = view_of(trace).store, place.selection.who
    only = []
    for keyword, values in who.only:
        if keyword in ("process_key", "thread_key"):
            table, id = ("processes", "pid") if keyword == "process_key" else ("threads", "tid")
            only.append((id, tuple(store.frame(table).filter(pl.col(keyword).is_in(values))[id].drop_nulls())))
        else:
            only.append((keyword, values))
    selection = place.selection.whole_time().of(who._replace(only=tuple(only)))
    return place.selecting(selection).forgetting(*(choice for choice in place.choices if choice.is_of_one_trace))


def _contents(trace: Trace) -> Contents:
    contents = survey(trace)
    watched = {"disk_io"} if was_recorded(view_of(trace), "disk_io") else set()
    # The first window of a quiet machine may have no sample.
    return replace(contents, tables=contents.tables | watched | {"samples"}, is_live=True)


def _lacks(trace: Trace) -> str:
    codes = trace.problems.collect()["code"].unique(maintain_order=True)
    # `not_recorded_live` is true of every live view.
    gaps = [code.removeprefix(NOT_RECORDED) for code in codes if code.startswith(NOT_RECORDED)]
    lacking = [gap.replace("_", " ") for gap in gaps if gap != "live"]
    return f"Not recorded: {', '.join(lacking)}. ! says why." if lacking else ""
