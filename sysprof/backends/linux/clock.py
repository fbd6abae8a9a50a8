"""Gives every record a usable time, and finds the earliest real one."""

import numpy as np

from sysprof_parsers.columns.arrays import Int64s
from sysprof_parsers.perf.codes import Record
from sysprof_parsers.perf.reader import Batch

_LATEST_REAL_NS = 2**62
_LONGEST_START_UP_NS = 10**10
_FIRST_OFF_CPU_TOTAL_NS = -(2**32)  # perf stamps the totals that it writes at the end from 0xffffffff00000000 up


class Clock:
    """Time 0 stands for what was so before the recording: the records that perf makes up from /proc."""

    def __init__(self) -> None:
        self.first_ns: int | None = None
        self.impossible_times = self.untimed_samples = 0
        self.knows_edges = False
        """Whether the span is that of the recording, and not just that of its events."""
        self._last_ns = self._previous_ns = 0

    @property
    def span_ns(self) -> int:
        return max(self._last_ns - (self.first_ns or 0), 0)

    def widen(self, start_ns: int, end_ns: int) -> None:
        """To a span that is known to have been recorded, unless the events are plainly on another clock."""
        if end_ns < _LATEST_REAL_NS and start_ns <= (self.first_ns or start_ns) <= end_ns + _LONGEST_START_UP_NS:
            self.first_ns, self._last_ns, self.knows_edges = start_ns, max(self._last_ns, end_ns), True

    def times(self, batch: Batch) -> Int64s:
        rows, plans = batch.rows, batch.plans.per_attr
        times: Int64s = rows["time"].copy()
        if not plans["time"].any():
            return self._in_file_order(batch)
        if times.view(np.uint64).max() >= _LATEST_REAL_NS:  # as a negative one is, too
            self._replace_impossible(times)
        if not (plans["trailer_time"].all() and plans["time"].all()):
            self._place_between_neighbours(batch, times)
        if len(real := times if times.min() > 0 else times[times > 0]):
            self.first_ns = min(self.first_ns or _LATEST_REAL_NS, int(real.min()))
            self._last_ns = max(self._last_ns, int(real.max()))
        return times

    def _replace_impossible(self, times: Int64s) -> None:
        unreal = (times < 0) | (times >= _LATEST_REAL_NS)
        self.impossible_times += int(np.count_nonzero(unreal & ((times < _FIRST_OFF_CPU_TOTAL_NS) | (times > 0))))
        times[unreal] = max(self._last_ns, times[~unreal].max(initial=0))

    def _place_between_neighbours(self, batch: Batch, times: Int64s) -> None:
        """Before `sample_id_all`, only samples had a time. Other records take effect from their place in the file."""
        rows, plans = batch.rows, batch.plans.per_attr
        attrs, is_sample = np.maximum(rows["attr"], 0), rows["type"] == Record.SAMPLE
        untimed = np.flatnonzero(np.where(is_sample, plans["time"][attrs], plans["trailer_time"][attrs]) == 0)
        self.untimed_samples += int(np.count_nonzero(is_sample[untimed]))
        timed = np.flatnonzero(times)
        neighbours = np.concatenate([[self._previous_ns], times[timed], [_LATEST_REAL_NS]])
        places = np.searchsorted(timed, untimed)
        before, after = neighbours[places], neighbours[places + 1]
        times[untimed] = np.where(before > 0, np.minimum(before + 1, after), 0)
        self._previous_ns = int(neighbours[-2])

    def _in_file_order(self, batch: Batch) -> Int64s:
        """A recording without timestamps still has an order: each sample is one tick."""
        is_sample = batch.rows["type"] == Record.SAMPLE
        counts = self.untimed_samples + np.cumsum(is_sample)
        self.untimed_samples, self.first_ns = int(counts[-1]), 1
        ticks: Int64s = np.where(is_sample | (counts == 0), counts, counts + 1)
        return ticks
