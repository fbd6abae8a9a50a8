"""The rules for work that is not the program's own, each with its near miss."""

import pytest

from tests.support.findings import EPOLL, RECEIVE, causes, connection, findings, summary
from tests.support.lifetimes import command, life, run, wait
from tests.support.tiny_trace import MS, tiny_trace


@pytest.mark.parametrize(("collecting", "found"), [(600, ["gc", "cpu"]), (100, ["cpu"])])
def test_collecting_counts_where_it_fills_the_path(collecting, found):
    samples = [
        {"stack": "main.grow;runtime.mallocgc;runtime.gcAssistAlloc;runtime.scanobject", "count": collecting},
        {"stack": "main.grow", "count": 1000 - collecting},
    ]
    trace = tiny_trace(processes=[command(1, 1000)], thread_states=life(1, run(1000)), samples=samples)
    assert causes(trace) == found


def test_a_collector_that_runs_beside_the_program_costs_nothing():
    states = life(1, run(1000)) + life(2, run(1000, cpu=1), pid=1, thread="G1 Conc#0")
    assert causes(tiny_trace(processes=[command(1, 1000)], thread_states=states)) == ["cpu"]


@pytest.mark.parametrize(("thread", "cause"), [("GC Thread#0", "gc"), ("worker", "lock")])
def test_collecting_is_deeper_than_the_lock_that_waits_for_it(thread, cause):
    trace = tiny_trace(
        processes=[command(1, 1000)],
        thread_states=life(1, wait(900, "futex", 2, stack="pthread_mutex_lock"), run(100))
        + life(2, run(900), wait(100, "futex"), pid=1, thread=thread),
    )
    assert findings(trace, "cost_ns") == [(cause, 900 * MS)]


def test_a_runtimes_own_log_of_pauses_serves_without_names():
    trace = tiny_trace(
        os="windows",
        processes=[command(1, 100)],
        thread_states=life(1, run(100)),
        samples=[{"stack": "clr.dll!0x10", "count": 100}],
        regions=[{"start_ns": ms * MS, "duration_ns": 30 * MS, "kind": "gc"} for ms in (0, 50)],
    )
    assert findings(trace, "cost_ns") == [("gc", 60 * MS), ("cpu", 40 * MS)]
    assert "in 2 pauses of up to 30.0 ms" in summary(trace)


def asking(trips, server_ms, answer=run, received_bytes=0):
    client = [run(0.1), wait(server_ms, "socket", 2, stack=RECEIVE)] * trips
    server = [wait(0.1, "socket", 1, stack=EPOLL), answer(server_ms)] * trips
    return tiny_trace(
        processes=[command(1, trips * (0.1 + server_ms) + 1), {"pid": 2, "process": "store"}],
        sockets=connection(1, 2),
        network_io=[{"time_ns": 0, "socket_key": 1, "sent_bytes": 0, "received_bytes": received_bytes}],
        thread_states=life(1, *client, run(1)) + life(2, *server),
    )


def test_round_trips_give_the_count_the_peer_and_the_time_for_each():
    assert causes(asking(300, 0.9)) == ["round_trips"]
    words = "made 300 round trips to store (2) at 127.0.0.1:80 in recv under fetch, at 900 µs each"
    assert words in summary(asking(300, 0.9))


def test_few_slow_or_large_answers_are_the_servers_work():
    for trace in (asking(50, 0.9), asking(120, 20), asking(300, 0.9, received_bytes=300 << 20)):
        assert findings(trace, "process") == [("cpu", "store")]
    assert causes(asking(300, 0.9, lambda ms: wait(ms, "sync"))) == ["disk"]


@pytest.mark.parametrize(
    ("calls", "size_bytes", "in_calls", "cause"),
    [(2_000_000, 1, 90, "system_calls"), (20_000, 65536, 90, "cpu"), (500, 1, 90, "cpu"), (20_000, 1, 5, "cpu")],
)
def test_system_calls_must_be_many_small_and_costly(calls, size_bytes, in_calls, cause):
    trace = tiny_trace(
        processes=[command(1, 100, write_calls=calls, write_call_bytes=calls * size_bytes)],
        thread_states=life(1, run(100)),
        samples=[
            {"stack": "main;save;libc.so!write;kernel!ksys_write", "count": in_calls},
            {"stack": "main", "count": 100 - in_calls},
        ],
        descriptor_uses=[{"time_ns": 0, "call": "write", "path": "/copy.bin", "size_bytes": size_bytes}],
    )
    assert causes(trace) == [cause]
    assert cause == "cpu" or "made 2,000,000 writes of 1 B to /copy.bin in write under save" in summary(trace)


@pytest.mark.parametrize(
    ("stack", "grows"),
    [("main;keep;kernel!handle_mm_fault", True), ("main;compile", False), ("runtime.gcBgMarkWorker", False)],
)
def test_a_young_process_that_grows_as_it_works_is_no_leak(stack, grows):
    trace = tiny_trace(
        processes=[command(1, 2000)],
        thread_states=life(1, run(2000)),
        samples=[{"stack": stack, "count": 2000}],
        memory=[{"time_ns": 50 * at * MS, "resident_bytes": (10 + 5 * at) << 20} for at in range(40)],
    )
    assert ("memory_growth" in causes(trace)) == grows


@pytest.mark.parametrize(("entry", "found"), [("irq_exit_rcu", ["cpu", "interrupts"]), ("tcp_sendmsg", ["cpu"])])
def test_a_soft_interrupt_counts_unless_the_thread_sent_the_packet(entry, found):
    softirq = f"main;kernel!{entry};kernel!handle_softirqs;kernel!net_rx_action"
    samples = [{"stack": softirq, "count": 40}, {"stack": "main", "count": 60}]
    trace = tiny_trace(processes=[command(1, 100)], thread_states=life(1, run(100)), samples=samples)
    assert causes(trace) == found


@pytest.mark.parametrize(("name", "found"), [("NicDpc", ["interrupts"]), ("[sampling]", [])])
def test_a_machines_interrupts_name_the_driver_and_never_the_profilers_own(name, found):
    handler = {"cpu": 0, "kind": "dpc", "name": name, "module": "nic.sys", "duration_ns": 3 * MS}
    trace = tiny_trace(
        os="windows",
        thread_states=life(1, wait(99, "idle"), run(1)),
        interrupts=[handler | {"start_ns": 10 * at * MS} for at in range(10)],
    )
    assert causes(trace) == found
    assert not found or "took 30.0 ms (30% of the time), 30.0 ms of it in NicDpc of nic.sys" in summary(trace)


@pytest.mark.parametrize(("nameless", "cause"), [("python3!0x10;python3!0x20", "gc"), ("python3!0x10", "cpu")])
def test_a_stripped_pythons_collector_is_deep_nameless_code_under_an_allocation(nameless, cause):
    samples = [{"stack": f"python3!_PyObject_GC_New;{nameless}", "count": 100}]
    assert causes(tiny_trace(processes=[command(1, 100)], thread_states=life(1, run(100)), samples=samples)) == [cause]
