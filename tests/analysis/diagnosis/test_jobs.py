"""A job's account is the chain of threads that set its length."""

import pytest

from sysprof.analysis import critical_path
from sysprof.analysis.diagnosis.explain import diagnose
from tests.support.findings import EPOLL, SLEEP, attached, causes, findings, summary
from tests.support.lifetimes import command, life, queue, run, wait
from tests.support.tiny_trace import MS, tiny_trace


def build(steps, cpus=2):
    """`make` starts each step, which is its name, its start and its length in ms, and wakes at each one's end."""
    processes, states, ends = [], [], []
    for pid, (name, start_ms, length_ms) in enumerate(steps, 2):
        processes.append(command(pid, start_ms + length_ms, parent_pid=1, process=name, start_ns=start_ms * MS))
        states += life(pid, queue(1, "new", waker_tid=1), run(length_ms - 1), start_ms=start_ms)
        ends.append((start_ms + length_ms, pid))
    make, now_ms = [run(1)], 1
    for end_ms, pid in sorted(ends):
        make += [wait(end_ms - now_ms, "child", pid), run(1)]
        now_ms = end_ms + 1
    processes.append(command(1, now_ms, process="make"))
    return tiny_trace(processes=processes, thread_states=life(1, *make) + states, cpus=cpus)


SHORT = [("short", 1 + 101 * at, 100) for at in range(9)]


@pytest.mark.parametrize("rows", [500_000, 5])
def test_short_steps_beside_a_long_one_cost_nothing(monkeypatch, rows):
    monkeypatch.setattr("sysprof.analysis.diagnosis.timeline.WINDOW_ROWS", rows)
    trace = build([("long", 1, 1000), *SHORT])
    assert findings(trace, "process", "cost_ns") == [("cpu", "long", 999 * MS)]
    assert set(critical_path(trace)["process"]) == {"make", "long"}


def test_a_step_that_runs_alone_after_parallel_ones_is_serial():
    trace = build([("cc", 1, 290), ("cc", 1, 299), ("link", 301, 698)])
    assert findings(trace, "process") == [("serial", "link"), ("cpu", "cc")]
    assert "(70% of the time) it ran alone on one of 2 CPUs" in summary(trace)
    steps = diagnose(trace).steps
    assert steps["name"].to_list() == ["cc (3)", "link (4)", "everything else"]
    assert steps["duration_ns"].sum() == 1000 * MS


def test_nothing_is_serial_on_one_cpu_or_in_a_job_that_never_runs_two_things():
    assert "serial" not in causes(build([("cc", 1, 290), ("cc", 1, 299), ("link", 301, 698)], cpus=1))
    assert "serial" not in causes(build([("cc", 1, 299), ("link", 301, 698)]))


def test_a_pipeline_is_as_slow_as_its_slowest_stage():
    consumer = [run(6), wait(4, "pipe", 2)] * 100
    trace = tiny_trace(
        processes=[command(1, 1001), command(2, 1000, parent_pid=1)],
        thread_states=life(1, *consumer, run(1)) + life(2, run(1000, cpu=1)),
    )
    assert findings(trace, "pid") == [("cpu", 2)]


def test_a_helper_that_is_stopped_at_the_end_did_not_hold_the_job_up():
    trace = tiny_trace(
        processes=[command(1, 1002), command(2, 1001, parent_pid=1, signal=15)],
        thread_states=life(1, wait(1000, "disk"), wait(1, "child", 2), run(1)) + life(2, run(1001, cpu=1)),
    )
    assert findings(trace, "pid") == [("disk", 1)]


def test_a_thread_that_only_ticks_is_not_blamed_for_the_work_that_it_passes_on():
    ticker = [wait(9.9, "timer", stack=SLEEP), run(0.1, cpu=1)] * 100
    trace = tiny_trace(
        processes=[command(1, 1000)],
        thread_states=life(1, wait(989.95, "futex", 2, stack="runtime.stopm"), run(10.05))
        + life(2, *ticker, pid=1)
        + life(3, run(990), pid=1),
    )
    assert causes(trace) == ["cpu"]


@pytest.mark.parametrize(("stack", "found"), [(SLEEP, ["sleep"]), (EPOLL, [])])
def test_an_attached_loop_that_sleeps_is_slow_but_one_that_ticks_is_idle(stack, found):
    trace = tiny_trace(processes=[attached(1)], thread_states=life(1, *[run(1), wait(99, "timer", stack=stack)] * 10))
    assert causes(trace) == found


def test_each_findings_evidence_adds_up_to_its_cost():
    diagnosis = diagnose(build([("cc", 1, 290), ("cc", 1, 299), ("link", 301, 698)]))
    totals = [diagnosis.evidence(row)["duration_ns"].sum() for row in range(diagnosis.findings.height)]
    assert totals == diagnosis.findings["cost_ns"].to_list() != []


@pytest.mark.parametrize(
    ("stack", "words"),
    [
        ("main;lookup;app!0x10", "unnamed code under lookup"),
        ("libc.so!__libc_start_main;app!0x10", "app (no symbols)"),
        ("main;load;libc.so!memcpy", "memcpy under load"),
        (["JS:*rebuild /srv/shop.js:3:1"], "rebuild (shop.js:3:1)"),
        (
            ["py::price:/srv/shop.py", "py::dumps:/usr/lib/python3.12/json.py", "python3!0x1"],
            "dumps (json.py) under price",
        ),
    ],
)
def test_a_finding_names_the_users_own_function(stack, words):
    trace = tiny_trace(
        processes=[command(1, 50)], thread_states=life(1, run(50)), samples=[{"stack": stack, "count": 50}]
    )
    assert f"100% of it in {words}" in summary(trace)


def test_one_sample_does_not_outweigh_the_switches_of_a_job_that_hardly_ran():
    trace = tiny_trace(
        processes=[command(1, 1000)],
        thread_states=life(1, run(1), wait(998, "lock"), run(1)),
        samples=[{"stack": "main", "cpu_ns": 5 * MS}],
    )
    assert causes(trace) == ["lock"]
