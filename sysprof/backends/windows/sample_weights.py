"""What each sample weighs: the interval that was in force when it was taken."""

import numpy as np
import polars as pl

from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.payload_store import StoredPayloads
from sysprof.trace.schema import INT
from sysprof_parsers.columns.arrays import Columns, Int64s

_CHANGE = "PerfInfo/SetInterval"
_STATEMENTS = (_CHANGE, "PerfInfo/CollectionStart", "PerfInfo/CollectionEnd")
_TIMER, _NS_PER_UNIT = 0, 100


class Sampling:
    def __init__(self, payloads: StoredPayloads) -> None:
        stated = payloads.fields(_STATEMENTS, dict.fromkeys(("SampleSource", "NewInterval", "OldInterval"), INT))
        by_source = (
            stated.filter(pl.col("NewInterval") > 0).sort("time_ns", "row").partition_by("SampleSource", as_dict=True)
        )
        self._intervals: dict[int, tuple[Int64s, Int64s]] = {}
        self._timers: set[int] = set()
        self.unweighed_samples = 0
        for format_id in payloads.formats_of((event_kinds.TIMER_SAMPLE, event_kinds.COUNTER_SAMPLE)):
            source = payloads.formats[format_id].counter or _TIMER
            if (rows := by_source.get((source,))) is None:
                self._intervals[format_id] = np.zeros(0, np.int64), np.ones(1, np.int64)
                if source == _TIMER:
                    self.unweighed_samples += payloads.counts[format_id]
                continue
            first = rows.row(0, named=True)
            # Only a change tells of the time before it.
            before = first["OldInterval" if first["event"] == _CHANGE and first["OldInterval"] else "NewInterval"]
            intervals = np.append(before, rows["NewInterval"].to_numpy()) * (_NS_PER_UNIT if source == _TIMER else 1)
            self._intervals[format_id] = rows["time_ns"].to_numpy(), intervals
            if payloads.formats[format_id].event == event_kinds.TIMER_SAMPLE:
                self._timers.add(format_id)

    @property
    def gives_cpu_time(self) -> bool:
        return bool(self._timers)

    def weigh(self, chunk: Columns) -> None:
        """Set `weight` and `cpu_ns`, while `type_id` is the format."""
        if "count" not in chunk:
            return
        weights, cpu_ns = chunk["weight"], chunk["cpu_ns"] = np.full((2, len(chunk["count"])), ABSENT)
        for format_id, (since_ns, intervals) in self._intervals.items():
            rows = np.flatnonzero(chunk["type_id"] == format_id)
            in_force = intervals.take(np.searchsorted(since_ns, chunk["time_ns"].take(rows), "right"))
            weights[rows] = weighed = in_force * chunk["count"].take(rows)
            if format_id in self._timers:
                cpu_ns[rows] = weighed
