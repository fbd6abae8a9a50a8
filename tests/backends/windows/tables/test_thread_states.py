import polars as pl
import pytest

from sysprof_parsers.etl import headers
from sysprof_parsers.etl.compact_switches import FULL, IDLE, IDLE_SHORT, LITE
from tests.support.etl_builder import APP, KERNEL, MS, READY, TERMINATED
from tests.support.etl_builder_checks import problems, rows, stacks_of

EXECUTIVE, DELAY, PAGE_IN, ALERT_BY_THREAD_ID = 0, 4, 9, 37
IN_MS = (pl.col("start_ns") / MS, pl.col("duration_ns") / MS)


def known_states(trace, tid):
    return trace.thread_states.filter(pl.col("tid") == tid, pl.col("state") != "unknown")


def test_a_wait_has_its_reason_its_stack_and_its_waker(etl, opened):
    etl.switch(1 * MS, 0, 104)
    etl.switch(2 * MS, 104, 204, reason=ALERT_BY_THREAD_ID)
    etl.ready(5 * MS, 104, by=(200, 204))
    etl.switch(6 * MS, 204, 104, READY, frames=[KERNEL, APP + 1])
    etl.switch(7 * MS, 104, 204, reason=DELAY, frames=[KERNEL, APP + 9])
    etl.ready(9 * MS, 104, by=(200, 204), from_dpc=True)
    etl.switch(10 * MS, 204, 104, READY, frames=[KERNEL, APP + 2])
    etl.switch(11 * MS, 104, 204, reason=PAGE_IN)
    etl.ready(12 * MS, 104)
    etl.switch(13 * MS, 204, 104, READY)
    etl.switch(14 * MS, 104, 0, TERMINATED)
    trace = opened(etl)
    assert rows(known_states(trace, 104), *IN_MS, "state", "reason", "waker_tid") == [
        (1, 1, "running", None, None), (2, 3, "sleeping", "futex", 204), (5, 1, "runnable", "woken", None),
        (6, 1, "running", None, None), (7, 2, "sleeping", "timer", None), (9, 1, "runnable", "woken", None),
        (10, 1, "running", None, None), (11, 1, "blocked", "paging", 204), (12, 1, "runnable", "woken", None),
        (13, 1, "running", None, None),
    ]  # fmt: skip
    assert stacks_of(trace, known_states(trace, 104).filter(state="sleeping")) == [[KERNEL, APP + 1], [KERNEL, APP + 2]]
    assert stacks_of(trace, known_states(trace, 204).filter(reason="preempted"))[0] == [KERNEL, APP + 9]
    assert (trace.info.cpu_time_from, rows(trace.threads.filter(tid=104), "cpu_ns")) == ("switches", [4 * MS])


def test_a_new_thread_is_woken_by_its_creator(etl, opened):
    etl.switch(1 * MS, 0, 104)
    etl.kernel("Thread/Start", 2 * MS, by=(100, 104), ProcessID=100, ThreadID=112)
    etl.ready(3 * MS, 112, by=(100, 104))
    etl.switch(4 * MS, 104, 112)
    assert rows(known_states(opened(etl), 112), *IN_MS, "reason", "waker_tid") == [(3, 1, "new", 104)]


@pytest.mark.parametrize(("build", "wait_reasons"), [(7601, 37), (19045, 40), (22621, 42)])
def test_compact_switches_continue_in_the_next_batch_of_their_cpu(etl, opened, build, wait_reasons):
    etl.header["ProviderVersion"] = build
    ms = 10_000
    first = [
        {"form": IDLE_SHORT},
        {"form": LITE, "index": 1, "priority": 2, "state": DELAY, "delta": 2 * ms},
        {"form": FULL, "index": 0, "priority": 15, "state": wait_reasons + READY, "delta": 20 * ms},
    ]
    etl.compact_switches(1 * MS, [204, 104], first, cpu=1)
    etl.compact_switches(2 * MS, [108], [{"form": LITE, "state": DELAY}])
    second = [{"form": LITE, "state": wait_reasons + TERMINATED}, {"form": IDLE, "delta": 5 * ms}]
    etl.compact_switches(30 * MS, [104], second, cpu=1)
    trace = opened(etl)
    switches = trace.payload("Thread/CompactCSwitch").filter(cpu=1).select("time_ns", "fields").unnest("fields")
    assert rows(switches, pl.col("time_ns") / MS, "OldThreadID", "NewThreadID", "OldThreadPriority") == [
        (1, 0, 104, 0), (3, 104, 204, 10), (23, 204, 104, 15), (30, 104, 0, 8), (35, 0, -1, 0),
    ]  # fmt: skip
    assert rows(known_states(trace, 104), *IN_MS, "state", "reason") == [
        (1, 2, "running", None), (3, 20, "sleeping", "timer"), (23, 7, "running", None),
    ]  # fmt: skip
    assert rows(known_states(trace, 204), "state") == ["running", "runnable"]


@pytest.mark.parametrize("loss", ["flagged", "damaged"])
def test_lost_events_are_charged_to_nobody(etl, opened, loss):
    bodies = []
    for time_ms, old, new in ((1, 0, 104), (2, 104, 0), (20, 0, 104), (21, 104, 0)):
        etl.switch(time_ms * MS, old, new, cpu=1)
        bodies.append(etl.records[1].pop()[1])
    first, third = b"".join(bodies[:2]), b"".join(bodies[2:])
    middle = [b"\x55" * 500] if loss == "damaged" else []
    last = etl.buffer(third, 1, flags=headers.EVENTS_LOST * (loss == "flagged"))
    del etl.records[1]
    trace = opened(etl, [*etl.buffers(), etl.buffer(first, 1), *middle, last])
    assert (2, 18) in rows(trace.thread_states.filter(tid=104, state="unknown"), *IN_MS)


def test_nothing_is_known_once_the_kernel_has_stopped_logging(etl, opened):
    etl.switch(1 * MS, 0, 104)
    etl.switch(2 * MS, 104, 0)
    etl.sample(5 * MS, 0, KERNEL)
    etl.event("01234567-89ab-cdef-0123-456789abcdef", 90 * MS, by=(200, 204))
    assert rows(opened(etl).between(2 * MS).thread_states.filter(tid=104), *IN_MS, "state") == [
        (2, 3, "sleeping"), (5, 85, "unknown"),
    ]  # fmt: skip


def test_a_wait_that_ends_with_the_threads_own_request_is_for_the_disk(etl, opened):
    etl.switch(1 * MS, 0, 104)
    for left_ms, back_ms in ((2, 6), (7, 30)):
        etl.switch(left_ms * MS, 104, 0, reason=EXECUTIVE)
        etl.kernel("DiskIO/Read", left_ms * MS + 3_900_000, HighResResponseTime=40_000, IssuingThreadID=104)
        etl.switch(back_ms * MS, 0, 104)
    waits = known_states(opened(etl), 104).filter(pl.col("state") != "running")
    assert rows(waits, "state", "reason") == [("blocked", "disk"), ("sleeping", "object")]


@pytest.mark.parametrize(
    ("tid", "number", "expected"),
    [
        (8, 8, ("sleeping", "idle")),  # the zero-page thread
        (104, 8, ("blocked", "paging")),
        (8, PAGE_IN, ("blocked", "paging")),
        (104, 13, ("sleeping", "idle")),
        (104, 16, ("sleeping", "idle")),
        (104, 17, ("sleeping", "ipc")),
        (104, 36, ("blocked", "lock")),
        (104, 42, ("blocked", "lock")),
        (104, 200, ("sleeping", "other")),
    ],
)
def test_wait_reasons(etl, opened, tid, number, expected):
    etl.process(4, "System", tids=[8])
    etl.switch(1 * MS, tid, 0, reason=number)
    etl.switch(2 * MS, 0, tid)
    trace = opened(etl)
    assert rows(known_states(trace, tid), "state", "reason") == [expected]
    assert problems(trace) == {"no_wakeups": 1}


def test_a_wait_that_never_ends_has_the_stack_of_the_closing_rundown(etl, opened):
    etl.switch(1 * MS, 104, 108)
    etl.switch(2 * MS, 108, 104, frames=[KERNEL, APP + 1])
    etl.switch(3 * MS, 104, 204)
    etl.kernel("Thread/DCStop", 9 * MS, by=(200, 204), ProcessID=100, ThreadID=104)
    etl.stack(9 * MS, 104, [KERNEL, APP + 2])
    trace = opened(etl)
    waits = trace.thread_states.filter(state="sleeping")
    assert list(zip(rows(waits, "tid"), stacks_of(trace, waits), strict=True)) == [
        (104, [KERNEL, APP + 1]), (108, None), (104, [KERNEL, APP + 2]),
    ]  # fmt: skip
