"""Turns what a user gives as the start or the end of a range into nanoseconds from the trace's start."""

import math
from datetime import datetime, time, timedelta
from numbers import Number
from typing import TypeAlias

import numpy as np

from sysprof import text, times
from sysprof.errors import Error
from sysprof.trace.clock_times import trace_time_ns
from sysprof.trace.info import TraceInfo

Moment: TypeAlias = int | float | str | timedelta | datetime | time

_FARTHEST_NS = 2**62
_FORMS = "Give nanoseconds as a number, text such as '1.5s' or '200ms', a timedelta, or a clock time."


def moment_ns(info: TraceInfo, moment: Moment, bare_unit: str | None = None, zone: str | None = None) -> int:
    """A number is nanoseconds. Text that is only a number is refused as ambiguous, unless there is a `bare_unit`.

    A clock time that states no offset is in `zone`, or else in this machine's.
    """
    if not info.has_times:
        raise Error("This profile does not say when its samples were taken, so it has no range to narrow.")
    if isinstance(moment, datetime | time) or (isinstance(moment, str) and times.is_clock_time(moment)):
        return trace_time_ns(info, moment, zone)
    if isinstance(moment, str):
        if bare_unit is None and moment.strip()[-1:].isdigit():
            raise Error(f"{moment!r} has no unit. {_FORMS}")
        return _within_reach(times.duration_ns(moment, bare_unit or "s"))
    if isinstance(moment, timedelta):
        return _within_reach(moment // timedelta(microseconds=1) * 1000)
    if isinstance(moment, np.timedelta64):
        return moment_ns(info, float(moment / np.timedelta64(1, "ns")))
    if not isinstance(moment, Number) or math.isnan(moment):
        raise Error(f"{moment!r} is not a moment of a trace. {_FORMS}")
    return _within_reach(moment)


def unit_slip(info: TraceInfo, *moments: Moment | None) -> str | None:
    """A warning if these numbers are a speck of the trace as nanoseconds, but would fit as seconds or milliseconds."""
    numbers = [moment for moment in moments if isinstance(moment, int | float | np.floating | np.int64)]
    latest = max(numbers, default=0)
    if not 0 < latest <= min(max(info.duration_ns / 1e6, 100), info.duration_ns / 1e4):
        return None
    return (
        f"between() takes nanoseconds, so {latest:g} is {text.duration(int(latest))} into a trace of "
        f"{text.duration(info.duration_ns)}. For seconds write '{latest:g}s', and for milliseconds '{latest:g}ms'."
    )


def _within_reach(ns: float) -> int:
    return int(min(max(ns, -_FARTHEST_NS), _FARTHEST_NS))
