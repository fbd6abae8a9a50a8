"""CPU, waits, disks, memory, calls and processes: a tiny trace, a question, and the rows that it must give."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sysprof import analysis
from sysprof.analysis.query.lanes import lanes
from tests.support.tiny_trace import MS, tiny_trace

SPANS = st.lists(st.tuples(st.integers(-5, 60), st.integers(0, 40)), min_size=1, max_size=12)
RANGES = st.tuples(st.integers(0, 30), st.integers(31, 64))


def span(start_ns, duration_ns, **columns):
    return {"start_ns": start_ns, "duration_ns": duration_ns, **columns}


@given(SPANS, RANGES, st.integers(1, 70))
def test_every_nanosecond_of_a_span_lands_in_its_bucket(spans, limits, buckets):
    rows = [span(*times, state="blocked", op="read", size_bytes=1, tid=tid) for tid, times in enumerate(spans)]
    trace = tiny_trace(thread_states=rows, disk_io=rows, duration_ns=64).between(*limits)
    covering = Counter(ns for start, duration in spans for ns in range(start, start + duration))
    states = analysis.states_over_time(trace, by=None, buckets=buckets)
    assert (states["start_ns"].to_list(), states.height) == ([limits[0], *states["end_ns"][:-1]], buckets)
    assert states["end_ns"][-1] == limits[1]
    disk = analysis.disk_over_time(trace, buckets=buckets)
    for state, traffic in zip(states.iter_rows(named=True), disk.iter_rows(named=True), strict=True):
        moments = range(state["start_ns"], state["end_ns"])
        covered_ns = sum(covering[ns] for ns in moments)
        assert (state["blocked_ns"], state["state"]) == (covered_ns, "blocked" if covered_ns else None)
        assert traffic["requests"] == sum(start in moments for start, _ in spans)
        assert traffic["queue_depth"] == (pytest.approx(covered_ns / len(moments)) if moments else None)


@given(SPANS)
def test_lanes_never_overlap_and_are_as_few_as_can_be(spans):
    starts, durations = np.array(spans).T
    moments = [range(start, start + max(duration, 1)) for start, duration in spans]
    taken = [(lane, ns) for lane, own in zip(lanes(starts, starts + durations), moments, strict=True) for ns in own]
    assert len(set(taken)) == len(taken)
    assert max(lane for lane, _ in taken) + 1 == max(Counter(ns for _, ns in taken).values())


def test_cpu_time_is_exact_where_switches_were_recorded_and_never_counted_twice():
    trace = tiny_trace(
        samples=[{"pid": 1, "count": 2}, {"pid": 2, "cpu": 1}, {"pid": 0, "idle": True, "cpu": 1}],
        thread_states=[span(0, 3 * MS, state="running", cpu=0)],
        processes=[{"pid": 1, "process": "switched"}, {"pid": 2, "process": "sampled"}],
    )
    assert analysis.top_processes(trace).select("process", "samples", "cpu_ns", "share").rows() == [
        ("switched", 2, 3 * MS, 0.75),
        ("sampled", 1, MS, 0.25),
    ]
    assert analysis.cpu_over_time(trace, buckets=4)["utilization"].to_list() == [0.5, 0.5, 1.0, 0.0]
    by_cpu = analysis.cpu_over_time(trace, by="cpu", buckets=2)
    assert by_cpu.select("cpu", "bucket", "utilization", "busiest_process").rows() == [
        (0, 0, 1.0, "switched"),
        (0, 1, 0.5, "switched"),
        (1, 1, 0.5, "sampled"),
    ]


def test_without_cpu_time_the_weights_give_shares_and_shape():
    trace = tiny_trace(samples=[{"weight": 1, "cpu_ns": None}, {"weight": 3, "cpu_ns": None, "pid": 2}])
    assert analysis.top_processes(trace).select("pid", "cpu_ns", "share").rows() == [(2, None, 0.75), (1, None, 0.25)]
    assert analysis.cpu_over_time(trace, buckets=2).select("utilization", "weight").rows() == [(None, 1), (None, 3)]


def test_a_process_goes_by_its_last_name_and_a_name_by_the_moment():
    samples = [{"process": "sh"}, {"process": "cc", "count": 2}, {"pid": 2, "process": "cc"}]
    trace = tiny_trace(samples=samples, processes=[{"pid": 1, "process": "cc"}])
    assert analysis.top_processes(trace).select("pid", "process", "samples").rows() == [(1, "cc", 3), (2, "cc", 1)]
    assert analysis.top_processes(trace, by="process_name").select("process", "samples").rows() == [
        ("cc", 3),
        ("sh", 1),
    ]


def test_waits_by_thread_stack_and_waker():
    lock = {"state": "sleeping", "reason": "futex", "stack": "main;lock;kernel!futex;kernel!schedule", "waker_tid": 2}
    states = [span(0, 10, **lock), span(10, 2, state="runnable"), span(12, 8, state="running"), span(20, 30, **lock)]
    trace = tiny_trace(thread_states=[*states, span(50, 5, state="unknown")], threads=[{"tid": 2, "thread": "holder"}])
    waits = analysis.top_waits(trace, by=("stack", "waker"))
    assert waits.select("function", "waker", "waits", "wait_ns", "max_ns", "max_start_ns").rows() == [
        ("lock", "holder", 2, 40, 30, 20),
        (None, None, 1, 2, 2, 10),
    ]
    times = analysis.state_times(trace.between(5, 52))
    assert times.select("running_ns", "sleeping_ns", "unknown_ns", "wait_ns", "runs").rows() == [(8, 35, 2, 37, 1)]
    assert analysis.slowest(trace, of="off_cpu", count=1).select("start_ns", "waker").rows() == [(20, "holder")]


@pytest.mark.parametrize(
    ("count", "ranks"), [(1, (1, 1, 1)), (10, (5, 9, 10)), (101, (51, 91, 100)), (200, (100, 180, 198))]
)
def test_a_percentile_is_the_nearest_rank(count, ranks):
    trace = tiny_trace(thread_states=[span(1000 * ns, ns, state="runnable") for ns in range(count, 0, -1)])
    for by in (None, "thread"):
        delays = analysis.scheduling_delays(trace, by=by)
        assert delays.select("delays", "p50_ns", "p90_ns", "p99_ns", "max_ns").rows() == [(count, *ranks, count)]


def test_a_disk_request_counts_where_it_starts_and_queues_while_it_lasts():
    requests = [
        span(0, 150, op="read", size_bytes=1),
        span(100, 50, op="write", size_bytes=400),
        span(110, None, op="read", size_bytes=100),
        span(120, 10, op="discard", size_bytes=9999),
    ]
    trace = tiny_trace(disk_io=requests, duration_ns=200)
    assert analysis.disk_summary(trace.between(100, 200), by=None).row(0, named=True) == {
        "requests": 3, "reads": 1, "writes": 1, "read_bytes": 100, "written_bytes": 400, "bytes_per_s": 5e9,
        "iops": 3e7, "queue_depth": 1.1, "total_ns": 60, "p50_ns": 10, "p90_ns": 50, "p99_ns": 50, "max_ns": 50,
        "unfinished": 1, "service_ns": None,
    }  # fmt: skip
    assert analysis.slowest(trace, count=2)["duration_ns"].to_list() == [150, 50]


@given(st.lists(st.integers(0, 10**12), min_size=1, max_size=8), st.integers(1, 12))
def test_the_heat_map_puts_each_latency_in_the_band_that_holds_it(durations, bands):
    cells = analysis.latency_heat_map(tiny_trace(disk_io=[span(0, ns) for ns in durations]), buckets=1, bands=bands)
    assert (cells.height, cells["count"].sum()) == (bands, len(durations))
    for low_ns, high_ns, count in cells.select("low_ns", "high_ns", "count").rows():
        assert count == sum(low_ns <= ns < high_ns for ns in durations)


def test_a_memory_reading_holds_until_the_next_or_the_exit():
    readings = [(1, 0, 10), (1, 12, 50), (1, 14, 20), (2, 16, 40)]
    trace = tiny_trace(
        memory=[{"pid": pid, "time_ns": ns, "resident_bytes": size} for pid, ns, size in readings],
        processes=[{"pid": 1}, {"pid": 2, "end_ns": 30}],
        duration_ns=40,
    )
    assert analysis.memory_over_time(trace, buckets=4)["resident_bytes"].to_list() == [10, 60, 60, 20]
    by_process = analysis.memory_over_time(trace, by="process", buckets=4)
    assert by_process.select("pid", "bucket", "resident_bytes").rows() == [
        (1, 0, 10), (1, 1, 50), (1, 2, 20), (1, 3, 20), (2, 1, 40), (2, 2, 40),
    ]  # fmt: skip
    summary = analysis.memory_summary(trace.between(5, 15))
    assert summary.select("pid", "first_bytes", "last_bytes", "peak_bytes", "growth_bytes").rows() == [
        (1, 10, 20, 50, 10)
    ]
    assert analysis.memory_summary(trace.between(35))["pid"].to_list() == [1]


def test_faults_count_by_their_weight():
    faults = [
        {"time_ns": 0, "weight": 16, "hard": False, "stack": "main;grow"},
        {"time_ns": 1, "weight": 1, "hard": True, "duration_ns": 70, "path": "/lib", "stack": "main"},
    ]
    trace = tiny_trace(page_faults=faults)
    assert analysis.fault_summary(trace, by="path").rows() == [(None, 16, 0, None), ("/lib", 1, 1, 70)]
    assert analysis.top_functions(trace, of="page_faults").select("function", "self_weight", "total_share").rows() == [
        ("grow", 16, 16 / 17),
        ("main", 1, 1.0),
    ]


def test_calls_by_caller():
    calls = [span(0, 4, stack="main;order;fee"), span(5, None, stack="main;order;fee"), span(9, 7, stack="main;fee")]
    trace = tiny_trace(calls=[call | {"function": "fee"} for call in calls])
    summary = analysis.call_summary(trace, by=("function", "caller"))
    assert summary.select("function", "caller", "calls", "total_ns", "unfinished").rows() == [
        ("fee", "order", 2, 4, 1),
        ("fee", "main", 1, 7, 0),
    ]


def test_the_process_tree_sums_up_descendants_and_survives_a_circle():
    family = [(1, None, None), (2, 1, 50), (3, 1, 10), (4, 3, 20), (8, 9, 1), (9, 8, 2)]
    trace = tiny_trace(
        processes=[{"pid": pid, "parent_pid": parent, "start_ns": start_ns} for pid, parent, start_ns in family],
        samples=[{"pid": 4, "count": 2}, {"pid": 2}, {"pid": 2, "tid": 20}],
        disk_io=[span(0, 5, pid=4, op="write", size_bytes=512)],
    )
    columns = ["pid", "depth", "children", "tree_cpu_ns", "disk_written_bytes", "wait_ns"]
    assert analysis.process_tree(trace).select(columns).rows() == [
        (1, 0, 2, 4 * MS, 0, None),
        (3, 1, 1, 2 * MS, 0, None),
        (4, 2, 0, 2 * MS, 512, None),
        (2, 1, 0, 2 * MS, 0, None),
        (8, 0, 1, 0, 0, None),
        (9, 1, 0, 0, 0, None),
    ]
    with_threads = analysis.process_tree(trace.only(pid=2), threads=True)
    assert with_threads.select("tid", "depth", "cpu_ns").rows() == [(None, 0, 2 * MS), (2, 1, MS), (20, 1, MS)]
