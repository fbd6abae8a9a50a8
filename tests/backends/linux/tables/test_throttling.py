import polars as pl
import pytest

from sysprof.backends.linux.tables.throttling import relabelled
from sysprof.trace.schema import KEYED, conform

MS = 1_000_000


def quota_spans(spans, readings, stays=((1, 0, 10**6), (2, 0, 10**6))):
    """Times are in ms. A span is (process, state, start, end), and a reading (time, throttled time, periods)."""
    rows = [
        {"who_id": who, "state": state, "start_ns": round(start * MS), "duration_ns": round((end - start) * MS)}
        for who, state, start, end in spans
    ]
    states = conform(pl.LazyFrame(rows).sort("start_ns"), KEYED["thread_states"])
    stays = pl.DataFrame(stays, ["process_key", "from_ns", "to_ns"], orient="row")
    readings = pl.DataFrame(readings, ["time_ns", "throttled_ns", "throttled_periods"], orient="row")
    stays, readings = (rows.with_columns(pl.col("^.*_ns$") * MS) for rows in (stays, readings))
    result = relabelled(states, pl.col("who_id").cast(pl.Int64).alias("process_key"), stays, readings).collect()
    assert result["start_ns"].is_sorted() and result["duration_ns"].sum() == sum(row["duration_ns"] for row in rows)
    throttled = result.filter(pl.col("reason") == "cpu_quota").sort("who_id")
    return [
        (who, start / MS, (start + length) / MS)
        for who, start, length in throttled["who_id", "start_ns", "duration_ns"].rows()
    ]


PERIOD = [
    (1, "running", 0, 10),
    (1, "runnable", 10, 14),
    (1, "running", 14, 24),
    (1, "runnable", 24, 100),
    (1, "running", 100, 120),
]


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ([(50, 0, 0), (110, 76, 1)], [(1, 24, 100)]),
        ([(110, 76, 1)], [(1, 24, 100)]),
        ([(110, 50, 1)], [(1, 24, 74)]),
        ([(110, 152, 1)], [(1, 24, 100)]),
        ([(110, 0, 0)], []),
        ([(110, 0, 0), (300, 76, 1)], []),
    ],
    ids=["plain", "a preemption beside it", "contention after it", "counted on two CPUs", "never", "at another time"],
)
def test_no_more_is_throttled_than_the_kernel_counted(readings, expected):
    assert quota_spans(PERIOD, readings) == expected


def test_waiting_for_a_sibling_is_not_throttling_and_outsiders_are_left_alone():
    spans = [
        (1, "running", 0, 20),
        (1, "runnable", 20, 110),
        (2, "runnable", 0, 100),
        (2, "running", 100, 110),
        (3, "runnable", 0, 110),
    ]
    assert quota_spans(spans, [(120, 80, 1)]) == [(1, 20, 100), (2, 20, 100)]


def test_a_thread_that_finishes_its_system_call_does_not_end_the_throttle():
    spans = [(1, "running", 0, 20), (1, "runnable", 20, 100), (2, "running", 50, 50.25), (2, "runnable", 50.25, 100)]
    assert quota_spans(spans, [(120, 80, 1)]) == [(1, 20, 100), (2, 50.25, 100)]


def test_time_before_a_process_joined_the_group_is_left_alone():
    assert quota_spans(PERIOD, [(110, 76, 1)], stays=[(1, 105, 10**6)]) == []
