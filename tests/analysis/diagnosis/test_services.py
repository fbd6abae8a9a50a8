"""A service's account is its workers' time without the waits for work."""

import pytest

from sysprof.analysis.diagnosis.explain import diagnose
from tests.support.findings import (
    CLIENT,
    EPOLL,
    RECEIVE,
    SLEEP,
    attached,
    causes,
    connection,
    findings,
    served,
    summary,
)
from tests.support.lifetimes import command, life, queue, run, wait
from tests.support.tiny_trace import MS, tiny_trace

TICKS = [wait(99, "timer", stack=EPOLL), run(1, cpu=1)] * 10


def service(states, sockets=(), processes=(), **more):
    return tiny_trace(
        processes=[attached(1, process="shop"), *processes],
        sockets=[*connection(CLIENT, 1), *sockets],
        thread_states=states,
        **more,
    )


def test_an_idle_and_quick_service_has_no_finding():
    diagnosis = diagnose(service(served(1, [(99, run(1))] * 10)))
    assert (diagnosis.kind, diagnosis.findings.height) == ("service", 0)
    assert diagnosis.activities.rows() == [("cpu", 10 * MS, 1.0)]
    assert "kept busy 1% of one thread. It was mostly idle." in diagnosis.headline


def test_a_server_without_clients_is_idle_too():
    trace = tiny_trace(processes=[attached(1)], sockets=[{"role": "listening"}], thread_states=life(1, *TICKS))
    assert (diagnose(trace).kind, causes(trace)) == ("service", [])


def test_a_busy_worker_counts_and_its_ticking_master_does_not():
    trace = tiny_trace(
        processes=[attached(1, process="master"), {"pid": 2, "parent_pid": 1}],
        sockets=connection(CLIENT, 2),
        thread_states=life(1, *TICKS) + served(2, [(10, run(90))] * 10),
    )
    assert findings(trace, "pid", "cost_ns") == [("cpu", 2, 900 * MS)]


def test_a_command_that_serves_its_own_children_is_a_job():
    trace = tiny_trace(
        processes=[command(1, 1001), command(CLIENT, 1001, parent_pid=1)],
        sockets=connection(CLIENT, 1),
        thread_states=served(1, [(90, run(10))] * 10),
    )
    assert (diagnose(trace).kind, findings(trace, "pid")) == ("job", [("cpu", CLIENT)])


@pytest.mark.parametrize("stack", [SLEEP, EPOLL])
def test_a_timer_inside_a_request_is_a_delay(stack):
    trace = service(served(1, [(150, run(1), wait(48, "timer", stack=stack), run(1))] * 6))
    assert findings(trace, "cost_ns") == [("sleep", 6 * 48 * MS)]


def test_a_timer_between_requests_is_not():
    worker = [wait(10, "socket", CLIENT, stack=EPOLL), run(1), run(0.5), wait(88, "timer", stack=EPOLL), run(0.5)]
    client = [run(10, cpu=1), wait(1, "socket", 1), wait(89, "timer")]
    assert causes(service(life(1, *worker * 10) + life(CLIENT, *client * 10))) == []


def test_a_background_thread_may_sleep():
    states = served(1, [(20, run(80))] * 10) + life(2, *[wait(99, "timer", stack=SLEEP), run(1, cpu=1)] * 10, pid=1)
    assert causes(service(states)) == ["cpu"]


@pytest.mark.parametrize("sockets", [connection(1, 5), connection(1, 5) * 9 + connection(5, 1)])
def test_a_wait_for_a_local_server_is_followed_into_it(sockets):
    asks = (1, run(1), wait(50, "socket", 5, stack=RECEIVE), run(1))
    upstream = [wait(2, "socket", 1, stack=EPOLL), run(50, cpu=1), wait(1, "timer", stack=EPOLL)]
    trace = service(served(1, [asks] * 10) + life(5, *upstream * 10, process="rates"), sockets)
    assert findings(trace, "process", "cost_ns") == [("cpu", "rates", 500 * MS)]
    assert "while shop (1) waited for it in recv under fetch" in summary(trace)


@pytest.mark.parametrize(("role", "found"), [("connected", ["network"]), ("accepted", [])])
def test_the_sockets_role_tells_a_remote_server_from_a_remote_client(role, found):
    steps = [wait(1, "socket", stack=EPOLL), run(1), wait(50, "socket", stack=RECEIVE, start_event_id=7), run(1)]
    trace = tiny_trace(
        processes=[attached(1)],
        sockets=[{"role": role, "remote": "192.0.2.1:5432"}, {"role": "listening"}],
        descriptor_uses=[{"time_ns": 0, "event_id": 7, "socket_key": 0}],
        thread_states=life(1, *steps * 10) + life(2, wait(1, "pipe", 1)),
    )
    assert causes(trace) == found
    assert not found or "for 192.0.2.1:5432 in recv under fetch, in 10 waits" in summary(trace)


@pytest.mark.parametrize("sees_answers", [True, False])
def test_sessions_that_wake_each_other_inside_requests_share_a_lock(sees_answers):
    def session(pid, other, client_tid):
        turn = (1, run(1), wait(47, "signal", other, stack=f"row;{EPOLL}"), run(1))
        rows = served(pid, [turn] * 10, client_tid=client_tid, process="db")
        # A client with many connections is seldom asleep when an answer comes.
        return [row for row in rows if sees_answers or row["pid"] == pid or row["start_ns"] < 50 * MS]

    trace = tiny_trace(
        processes=[attached(1, process="db"), *({"pid": pid, "parent_pid": 1, "process": "db"} for pid in (2, 3))],
        sockets=connection(CLIENT, 2) + connection(CLIENT, 3),
        thread_states=session(2, 3, 10) + session(3, 2, 11),
    )
    assert findings(trace, "process", "cost_ns") == [("lock", "db", 20 * 47 * MS)]


@pytest.mark.parametrize("stack", ["pool;pthread_cond_wait", "pool;libc.so!0x10", "runtime.stopm;runtime.futex"])
def test_a_pools_queue_is_no_lock(stack):
    pool = [wait(99.5, "futex", 1, stack=stack), run(0.5, cpu=1)] * 10
    assert causes(service(served(1, [(99, run(1))] * 10) + life(2, *pool, pid=1) + life(3, *pool, pid=1))) == []


def test_a_mutex_that_guards_accept_is_no_lock():
    follower = [wait(99.5, "futex", 1, stack="pthread_mutex_lock"), run(0.5, cpu=1)] * 10
    assert causes(service(served(1, [(99, run(1))] * 10) + life(2, *follower, pid=1))) == []


@pytest.mark.parametrize(("module", "found"), [("python3.11", True), ("ruby", False)])
def test_short_waits_on_a_condition_are_the_gil_only_in_python(module, found):
    turn = [
        wait(5.1, "timer", stack="pthread_cond_timedwait"),
        run(0.1),
        wait(4, "futex", 1, stack="pthread_cond_wait"),
    ]
    trace = service(
        served(1, [(1, run(99))] * 10) + life(2, *turn * 100, pid=1),
        samples=[{"stack": f"{module}!0x10", "tid": tid, "time_ns": 0} for tid in (1, 2)],
    )
    assert any("for the GIL" in text for _, text in findings(trace, "summary")) == found


def stalling(slow, usual_ms=2):
    requests = [(10, run(usual_ms))] * 30
    start_ns = (30 * (10 + usual_ms) + 10) * MS
    return service(
        served(1, [*requests, (10, slow), *requests]),
        samples=[{"stack": "main;handle;rebuild", "time_ns": start_ns, "count": 200}],
    )


def test_a_stall_has_its_time_and_what_filled_it():
    diagnosis = diagnose(stalling(run(200)))
    assert diagnosis.findings.select("cause", "function", "cost_ns").rows() == [("stall", "rebuild", 200 * MS)]
    assert (
        "stalled once for 200 ms, at 0.370s, where it is usually busy for 2.00 ms at a time"
        in diagnosis.findings["summary"][0]
    )
    assert diagnosis.stalls.select("start_ns", "duration_ns", "function").rows() == [(370 * MS, 200 * MS, "rebuild")]


def test_a_stall_can_be_explained_by_its_range():
    assert findings(stalling(run(200)).between(375 * MS, 565 * MS), "function") == [("cpu", "rebuild")]


def test_a_request_that_is_a_few_times_longer_or_only_queued_is_no_stall():
    assert "stall" not in causes(stalling(run(200), usual_ms=40))
    assert "stall" not in causes(stalling(queue(200)))


def test_a_machines_small_programs_are_added_up():
    states = [row for pid in range(1, 11) for row in life(pid, run(8), start_ms=10 * pid - 10, process=f"p{pid}")]
    assert summary(tiny_trace(thread_states=states)).startswith("p1 and 9 other programs (10 processes) ran on a CPU")


@pytest.mark.parametrize("rows", [7, 40])
def test_a_service_adds_up_to_the_same_in_small_windows(monkeypatch, rows):
    monkeypatch.setattr("sysprof.analysis.diagnosis.timeline.WINDOW_ROWS", rows)
    trace = service(served(1, [(5, run(20), wait(25, "disk"))] * 20))
    assert findings(trace, "cost_ns") == [("disk", 500 * MS), ("cpu", 400 * MS)]
