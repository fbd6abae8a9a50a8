import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sysprof
from sysprof.analysis import critical_path, explain
from tests.support.lifetimes import command, life, queue, run, wait
from tests.support.tiny_trace import MS, tiny_trace


def path(trace, *more, **keywords):
    rows = critical_path(trace, **keywords).select("duration_ns", "activity", "tid", *more).rows()
    return [(ns / MS, *rest) for ns, *rest in rows]


@pytest.fixture(scope="module")
def chain():
    """1 waits for its child 2, which asks the server 3, which reads from the disk. 4 is busy beside them."""
    return tiny_trace(
        processes=[command(1, 100), command(2, 90, parent_pid=1), command(4, 100, parent_pid=1)],
        thread_states=[
            *life(1, run(10), wait(80, "child", 2), queue(5, "woken"), run(5)),
            *life(2, run(20), wait(60, "socket", 3), run(10)),
            *life(3, wait(20, "socket", 2), run(10), wait(40, "disk"), run(10), wait(20, "socket")),
            *life(4, run(100, cpu=1)),
        ],
    )


def test_waits_are_followed_to_their_end_even_outside_the_subject(chain):
    assert path(chain, "waiter_tid", "waiter_reason") == [
        (20, "cpu", 2, 1, "child"),
        (10, "cpu", 3, 2, "socket"),
        (40, "disk", 3, 2, "socket"),
        (10, "cpu", 3, 2, "socket"),
        (10, "cpu", 2, 1, "child"),
        (5, "cpu_queue", 1, None, None),
        (5, "cpu", 1, None, None),
    ]


def test_a_range_still_knows_who_ended_a_wait_after_it(chain):
    assert path(chain.between(25 * MS, 35 * MS)) == [(5, "cpu", 3), (5, "disk", 3)]


def test_a_pid_or_a_narrowed_trace_chooses_the_subject(chain):
    assert path(chain, pid=4) == [(100, "cpu", 4)]
    assert path(chain.only(pid=2)) == path(chain, pid=2)
    assert sum(ms for ms, *_ in path(chain, pid=2)) == 90
    with pytest.raises(sysprof.Error, match="no process with pid 77"):
        critical_path(chain, pid=77)


def test_before_a_waker_was_born_the_path_goes_to_its_creator():
    trace = tiny_trace(
        processes=[command(1, 30)],
        thread_states=[
            *life(1, wait(29, "pipe", 3), run(1)),
            *life(2, run(10)),
            *life(3, queue(1, "new", waker_tid=2), run(18), start_ms=10),
        ],
    )
    assert path(trace, "waiter_tid")[:3] == [(10, "cpu", 2, 1), (1, "cpu_queue", 3, 1), (18, "cpu", 3, 1)]


def test_a_sync_is_disk_whoever_ends_it_and_unknown_stays_unknown():
    steps = wait(10, "sync", 2), run(1), (5, "unknown"), run(1), wait(4, "socket"), run(1)
    trace = tiny_trace(processes=[command(1, 22)], thread_states=life(1, *steps) + life(2, run(22, cpu=1)))
    assert [activity for _, activity, _ in path(trace)] == ["disk", "cpu", "unknown", "cpu", "network", "cpu"]


@pytest.mark.parametrize("last", [wait(9, "poll", 2, stack="poll"), wait(10, "timer", stack="poll")])
def test_polling_for_a_child_is_no_sleep(last):
    polls = [wait(9.9, "timer", stack="poll"), run(0.1)] * 9
    trace = tiny_trace(
        processes=[command(1, 101), command(2, 99, parent_pid=1)],
        threads=[{"pid": 2, "end_ns": 99 * MS}],
        thread_states=life(1, *polls, last, run(1)) + life(2, run(99, cpu=1)),
    )
    assert sum(ms for ms, activity, tid in path(trace) if (activity, tid) == ("cpu", 2)) == pytest.approx(98.5, abs=0.5)
    confidence = "high" if last[2]["waker_tid"] else "medium"
    assert explain(trace).select("cause", "pid", "confidence").rows() == [("cpu", 2, confidence)]


def test_a_plain_sleep_is_not_blamed_on_a_busy_child():
    trace = tiny_trace(
        processes=[command(1, 101), command(2, 50, parent_pid=1)],
        threads=[{"pid": 2, "end_ns": 50 * MS}],
        thread_states=life(1, wait(100, "timer"), run(1)) + life(2, run(50, cpu=1)),
    )
    assert path(trace) == [(100, "sleep", 1), (1, "cpu", 1)]


def test_in_a_server_the_busiest_thread_leads():
    trace = tiny_trace(thread_states=life(1, wait(100, "futex")) + life(2, run(60), wait(30, "disk"), run(10), pid=1))
    assert path(trace, pid=1) == [(60, "cpu", 2), (30, "disk", 2), (10, "cpu", 2)]


def test_children_stand_in_for_a_wait_that_outlasts_the_trace():
    trace = tiny_trace(
        processes=[{"pid": 2, "parent_pid": 1}], thread_states=life(1, run(10), wait(90, "child")) + life(2, run(80))
    )
    assert path(trace, "inferred", pid=1) == [(10, "cpu", 1, False), (70, "cpu", 2, True), (20, "unknown", 1, False)]


def test_the_machines_path_leaves_out_the_recorder():
    trace = tiny_trace(
        processes=[{"pid": 9, "role": "recorder"}],
        thread_states=life(9, run(50)) + life(1, wait(20, "timer"), run(10, cpu=1), wait(20, "timer")),
    )
    assert path(trace) == [(20, "outside", None), (10, "cpu", 1), (20, "outside", None)]


def test_traces_without_switches_or_time_have_the_same_columns(chain):
    assert path(tiny_trace(samples=[{"stack": "main", "count": 5}])) == [(5, "unknown", None)]
    assert (
        critical_path(tiny_trace()).schema
        == critical_path(chain.between(7 * MS, 7 * MS)).schema
        == critical_path(chain).schema
    )
    assert explain(tiny_trace()).schema == explain(chain).schema


STEPS = st.tuples(
    st.sampled_from([1, 10, 30]),
    st.sampled_from(["running", "runnable", "sleeping", "sleeping", "blocked", "unknown"]),
    st.fixed_dictionaries(
        {
            "reason": st.sampled_from([None, "futex", "timer", "pipe", "disk", "new", "lock"]),
            "waker_tid": st.sampled_from([None, 1, 2, 3, 4]),
        }
    ),
)


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.integers(0, 20), st.lists(STEPS, min_size=1, max_size=6)), min_size=3, max_size=3),
    st.booleans(),
)
def test_the_parts_add_up_to_the_wall_time_even_where_threads_seem_to_wait_for_each_other(lives, whole_machine):
    states = [row for tid, (start_ms, steps) in enumerate(lives, 1) for row in life(tid, *steps, start_ms=start_ms)]
    trace, pid = tiny_trace(thread_states=states), None if whole_machine else 1
    found = critical_path(trace, pid=pid)
    assert found["start_ns"].to_list() == [0, *found["duration_ns"].cum_sum()[:-1]]
    assert found["duration_ns"].sum() == trace.info.duration_ns
    assert explain(trace, pid=pid)["share"].is_between(0, 1).all()
