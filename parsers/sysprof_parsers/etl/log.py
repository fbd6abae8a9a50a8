"""What a file's first record says, and its clock."""

from dataclasses import dataclass, replace
from typing import IO, Any

import construct as c
import numpy as np

from sysprof_parsers.columns.arrays import Array, Int64s
from sysprof_parsers.errors import FormatError
from sysprof_parsers.etl import headers
from sysprof_parsers.etl.signature import is_etl

MOST_NS = 1 << 56
"""No time lies further from time zero than these two years. One that does is damaged."""
_NS_PER_S, _NS_PER_FILETIME = 10**9, 100
_HEAD_BYTES = 512


def ticks_to_ns(ticks: Array, frequency_hz: int) -> Int64s:
    """Exact, and rounded down. What lies beyond MOST_NS stays beyond it, without overflowing."""
    most_ticks = min(2 * MOST_NS * frequency_hz // _NS_PER_S, 2**62)
    ticks = np.clip(ticks, -most_ticks, most_ticks)
    if not _NS_PER_S % frequency_hz:
        return ticks * (_NS_PER_S // frequency_hz)
    seconds, rest = np.divmod(ticks, frequency_hz)
    whole_ns: Int64s = seconds * _NS_PER_S + rest * _NS_PER_S // frequency_hz
    return whole_ns


@dataclass(frozen=True)
class Clock:
    origin_ticks: int
    frequency_hz: int
    origin_ns: int = 0
    """The time of `origin_ticks`, from the recording's time zero."""

    def to_ns(self, ticks: Array) -> Int64s:
        return ticks_to_ns(ticks - self.origin_ticks, self.frequency_hz) + self.origin_ns


@dataclass(frozen=True)
class Log:
    fields: Any
    """Those of `headers.log_header`, without the two names."""
    clock: Clock

    @property
    def counter_hz(self) -> int:
        """Of the performance counter, which times disk requests whatever the log's clock is."""
        return int(self.fields.PerfFreq) if _is_frequency(self.fields.PerfFreq) else self.clock.frequency_hz

    def timed_from(self, first: "Log") -> "Log":
        """With the time zero of another file of the recording."""
        later_ns = max(min((self.fields.StartTime - first.fields.StartTime) * _NS_PER_FILETIME, 2 * MOST_NS), 0)
        mine, theirs = self.clock, first.clock
        later_by_ticks_ns = (mine.origin_ticks - theirs.origin_ticks) * _NS_PER_S // theirs.frequency_hz
        # Files that share a counter must be merged by it, since their start times are less exact.
        shared = mine.frequency_hz == theirs.frequency_hz and abs(later_by_ticks_ns - later_ns) < _NS_PER_S
        return replace(self, clock=theirs if shared else replace(mine, origin_ns=later_ns))


def read_log(file: IO[bytes]) -> Log:
    head = file.read(_HEAD_BYTES)
    if not is_etl(head):
        raise FormatError("it does not begin with the header of an ETL")
    try:
        record = headers.SYSTEM.parse(head[headers.BUFFER_BYTES :])
        fixed = c.Struct(*headers.log_header(headers.HEADERS[record.type].pointer_bytes).subcons[:-2])
        fields = fixed.parse(head[headers.BUFFER_BYTES + headers.SYSTEM.sizeof() :])
    except c.ConstructError as error:
        raise FormatError(f"it ends after {len(head)} bytes, within its header") from error
    frequencies_hz = {
        headers.PERFORMANCE_COUNTER: fields.PerfFreq,
        headers.SYSTEM_TIME: _NS_PER_S // _NS_PER_FILETIME,
        headers.CPU_CYCLES: fields.CPUSpeed * 10**6,
    }
    if fields.ReservedFlags not in frequencies_hz:
        raise FormatError(f"its header names the unknown clock type {fields.ReservedFlags}")
    if not _is_frequency(frequency_hz := frequencies_hz[fields.ReservedFlags]):
        raise FormatError(f"its header gives the clock an impossible rate of {frequency_hz:,} Hz")
    return Log(fields, Clock(record.time, frequency_hz))


def _is_frequency(hertz: int) -> bool:
    """At a higher rate, a second's ticks times a second's nanoseconds would not fit 64 bits."""
    return 1000 <= hertz < 2**63 // _NS_PER_S
