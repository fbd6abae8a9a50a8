from datetime import UTC, datetime, time

import pytest

import sysprof
from sysprof.trace.clock_times import trace_time_ns
from sysprof.trace.info import TraceInfo

S = 10**9


def info(*start, seconds=10):
    return TraceInfo(os="linux", start=datetime(*start, tzinfo=UTC), duration_ns=seconds * S)


MORNING = info(2025, 1, 31, 8, 3, 5)


@pytest.mark.parametrize(
    ("typed", "zone"),
    [
        ("08:03:07.2", "UTC"),
        ("9:03:07,200", "Europe/Berlin"),
        ("13:33:07.2", "+05:30"),
        ("22:03:07.2", "UTC-10"),
        ("09:03:07.2+01:00", "Asia/Tokyo"),
        ("2025-01-31 08:03:07.200 UTC", None),
        ("2025-01-31T08:03:07.2Z", None),
        ("2025-01-31 03:03:07.2 -0500", None),
        (time(8, 3, 7, 200_000), "utc"),
        (datetime(2025, 1, 31, 8, 3, 7, 200_000, UTC), None),
    ],
)
def test_one_moment_in_many_spellings(typed, zone):
    assert trace_time_ns(MORNING, typed, zone) == 2_200_000_000


def test_midnight_summer_time_and_a_little_before_the_start():
    assert trace_time_ns(info(2024, 12, 31, 23, 59, 58), "00:00:01", "UTC") == 3 * S
    assert trace_time_ns(info(2025, 3, 30, 0, 59, 58), "03:00:01", "Europe/Berlin") == 3 * S
    assert trace_time_ns(MORNING, "08:03", "UTC") == -5 * S


@pytest.mark.parametrize(
    ("typed", "zone", "message"),
    [
        ("10:03:07", "UTC", r"outside the trace, which lasts from 2025-01-31 08:03:05.*--time-zone=\+02:00"),
        ("08:25:00", "UTC", "Set the zone with --time-zone"),
        ("25:00", "UTC", "not a clock time"),
        ("08:03:07", "Mars/Olympus", "is no time zone"),
        ("08:03:07", "+99", "is no time zone"),
        ("0001-01-01T00:00+05:00", "UTC", "no possible time"),
    ],
)
def test_a_time_that_does_not_fit_is_explained(typed, zone, message):
    with pytest.raises(sysprof.Error, match=message):
        trace_time_ns(MORNING, typed, zone)


def test_a_trace_without_a_time_of_day():
    with pytest.raises(sysprof.Error, match="perf record -k"):
        trace_time_ns(TraceInfo(os="linux"), "08:03:07")
