import re

import pytest

import sysprof
from sysprof.analysis import explain
from sysprof.backends.inputs.demo import demo_path
from tests.support.findings import MIB, findings, summary
from tests.support.lifetimes import command, life, queue, run, wait
from tests.support.tiny_trace import MS, tiny_trace


def test_cpu_names_the_function_and_keeps_names_harmless():
    trace = tiny_trace(
        processes=[command(1, 100, process="a\x1b[2J")],
        thread_states=life(1, run(100)),
        samples=[
            {"stack": "main;hot;kernel!sys_x", "count": 20},
            {"stack": "main;hot", "count": 40},
            {"stack": "main;warm", "count": 40},
        ],
    )
    assert findings(trace, "cost_ns", "function", "pid", "confidence") == [("cpu", 100 * MS, "hot", 1, "high")]
    assert summary(trace).startswith(r"a\x1b[2J (1) ran on a CPU for 100 ms (100% of the time), 60% of it in hot;")


def test_a_thin_trace_and_an_idle_machine_have_no_findings():
    assert findings(tiny_trace(processes=[command(1, 10)], thread_states=life(1, run(10)))) == []
    idle = life(1, run(1), wait(998, "timer"), run(1)) + life(2, wait(999, "socket"), run(1, cpu=1))
    assert findings(tiny_trace(thread_states=idle)) == []


def test_a_machine_is_explained_program_by_program_and_never_by_the_recorder():
    trace = tiny_trace(
        processes=[{"pid": 1, "process": "hog"}, {"pid": 2, "process": "db"}, {"pid": 9, "role": "recorder"}],
        thread_states=life(1, run(100)) + life(2, wait(60, "disk"), wait(40, "timer")) + life(9, run(100, cpu=1)),
    )
    assert findings(trace, "process") == [("cpu", "hog"), ("disk", "db")]


def test_a_crowded_machine_has_one_finding_of_contention():
    trace = tiny_trace(
        thread_states=[row for pid in (1, 2, 3) for row in life(pid, queue(90 + pid), run(10 - pid), process=f"p{pid}")]
    )
    assert findings(trace, "process") == [("cpu_contention", "p3")]


@pytest.mark.parametrize(("rival", "found"), [("rival", True), ("recorder", False), (None, False)])
def test_a_queue_is_contention_only_if_someone_else_had_the_cpu(rival, found):
    trace = tiny_trace(
        system_wide=True,
        processes=[command(1, 100), {"pid": 2, "process": rival or "", "role": rival if rival == "recorder" else None}],
        thread_states=life(1, queue(90, "woken"), run(10)) + life(2, run(90, cpu=0 if rival else 1)),
    )
    assert findings(trace) == [("cpu_contention",)] * found
    assert not found or "while rival (1 thread) had CPU 0 for 100% of that" in summary(trace)


def waiting_for_a_thread(stack, exits=False, mutual=False):
    back = wait(30, "futex", 1, stack=stack) if mutual else wait(30, "timer")
    return tiny_trace(
        processes=[command(1, 130)],
        threads=[{"pid": 1, "tid": 2, "thread": "holder", "end_ns": (100 if exits else 130) * MS}],
        thread_states=life(1, wait(100, "futex", 2, stack=stack), run(30))
        + life(2, run(100), *[back] * (not exits), pid=1),
        samples=[{"stack": "start;work", "count": 100, "tid": 2}],
    )


def test_a_lock_names_the_waiter_the_holder_and_what_it_did():
    trace = waiting_for_a_thread("main;get;libc.so!pthread_mutex_lock")
    assert findings(trace, "tid", "function")[0] == ("lock", 2, "work")
    assert "in pthread_mutex_lock under get, held by holder (2), which was running in work" in summary(trace)


@pytest.mark.parametrize(
    ("stack", "more", "cause"),
    [
        ("main;libc.so!0x10", {}, "lock"),
        ("main;libc.so!0x10", {"exits": True}, "cpu"),
        ("main;pthread_mutex_lock", {"exits": True}, "lock"),
        ("main;pthread_cond_wait", {}, "cpu"),
        ("main;take_gil;pthread_cond_timedwait", {}, "lock"),
        ("main;sem_wait", {}, "cpu"),
        ("main;sem_wait", {"mutual": True}, "cpu"),
        ("main;libc.so!syscall", {"mutual": True}, "cpu"),
    ],
)
def test_waiting_for_another_threads_work_is_no_lock(stack, more, cause):
    assert findings(waiting_for_a_thread(stack, **more))[0] == (cause,)


def test_a_semaphore_at_which_workers_take_turns_is_a_lock():
    trace = tiny_trace(
        processes=[command(1, 101)],
        thread_states=life(1, wait(100, "child", 2), run(1))
        + life(2, wait(50, "futex", 3, stack="sem_wait"), run(50), pid=1)
        + life(3, run(50), wait(49, "futex", 2, stack="sem_wait"), run(1, cpu=1), pid=1),
    )
    assert ("lock", 3, 50 * MS) in findings(trace, "tid", "cost_ns")


def test_syncs_are_disk_together_with_the_kernels_work_for_them():
    stack = "main;commit;libc.so!fsync"
    trace = tiny_trace(
        processes=[command(1, 100)],
        thread_states=life(1, run(40), *[wait(20, None, stack=f"{stack};kernel!0x10")] * 3),
        samples=[{"stack": f"{stack};kernel!0x20", "count": 40}],
        file_io=[{"start_ns": ms * MS, "duration_ns": 20 * MS, "op": "sync", "path": "a.db"} for ms in (40, 60, 80)],
    )
    assert findings(trace, "cost_ns", "function") == [("disk", 100 * MS, "commit")]
    assert "3 syncs of a.db; sync less often" in summary(trace)


def test_a_handle_wait_that_a_request_ended_is_disk():
    trace = tiny_trace(
        os="windows",
        processes=[command(1, 51)],
        thread_states=life(1, wait(50, "object"), run(1)),
        disk_io=[{"start_ns": 0, "duration_ns": 50 * MS, "op": "read", "size_bytes": MIB, "path": "C:\\x"}],
    )
    assert "1 read of 1.00 MiB in all for C:\\x" in summary(trace)


def test_network_and_paging_are_told_apart():
    trace = tiny_trace(
        processes=[command(1, 102)],
        thread_states=life(1, wait(60, "socket"), run(1), wait(40, "paging"), run(1)) + life(2, wait(5, "pipe", 1)),
        page_faults=[{"time_ns": 101 * MS, "hard": True, "weight": 1}],
    )
    assert findings(trace, "cost_ns") == [("network", 60 * MS), ("paging", 40 * MS)]


@pytest.mark.parametrize(("children", "cause"), [(60, "process_churn"), (20, "cpu")])
def test_many_brief_processes_are_churn(children, cause):
    pids = range(2, children + 2)
    trace = tiny_trace(
        processes=[command(1, 3 * children, process="sh")]
        + [command(pid, 3 * pid - 3, parent_pid=1, process="true", start_ns=(3 * pid - 5) * MS) for pid in pids],
        thread_states=life(1, *(step for pid in pids for step in (run(1), wait(2, "child", pid))))
        + [row for pid in pids for row in life(pid, run(2), start_ms=3 * pid - 5)],
    )
    assert findings(trace)[0] == (cause,)
    assert cause == "cpu" or findings(trace, "pid", "share") == [(cause, 1, 1.0)]


def test_lost_events_and_estimates_lower_the_confidence():
    lost = [{"code": "lost_events", "count": 1, "message": "Lost."}]
    samples = [{"stack": "main", "count": 100}]
    assert findings(tiny_trace(thread_states=life(1, run(100)), problems=lost), "confidence") == [("cpu", "medium")]
    assert findings(tiny_trace(samples=samples), "confidence", "function") == [("cpu", "medium", "main")]
    assert findings(tiny_trace(samples=samples, problems=lost), "confidence") == [("cpu", "low")]


def with_sizes(sizes_mib):
    return tiny_trace(
        processes=[command(1, 50 * len(sizes_mib))],
        memory=[{"time_ns": 50 * at * MS, "resident_bytes": size * MIB} for at, size in enumerate(sizes_mib)],
        page_faults=[
            {"time_ns": 0, "weight": 9, "stack": "main;keep;libc.so!memset"},
            {"time_ns": 0, "weight": 1, "stack": "main"},
        ],
        duration_ns=50 * len(sizes_mib) * MS,
    )


def test_growth_names_the_rate_and_the_functions_and_claims_no_leak():
    trace = with_sizes(range(10, 210, 5))
    assert findings(trace, "function") == [("memory_growth", "keep")]
    assert "(100 MiB/s), and touched most of its new memory in keep (90%), main (10%); touched is not" in summary(trace)


@pytest.mark.parametrize(
    ("sizes_mib", "grows"),
    [
        ([10 + 3 * at + 40 * (at % 2) for at in range(40)], True),
        ([*range(10, 205, 5), 1], True),
        ([*range(10, 210, 20), *[200] * 30], False),
        ([*range(10, 160, 5), *[10] * 10], False),
        ([10, 200] * 20, False),
        ([*[10] * 36, *[200] * 4], False),
        (range(5000, 5040), False),
    ],
)
def test_only_a_floor_that_rises_to_the_end_is_growth(sizes_mib, grows):
    assert findings(with_sizes(sizes_mib)) == [("memory_growth",)] * grows


def test_growth_is_found_in_a_narrowed_trace_too():
    demo = sysprof.open(demo_path())
    growth = explain(demo.only(process="build-index")).filter(cause="memory_growth")
    assert growth["function"].to_list() == ["cache_page"]


def test_very_many_samples_give_the_same_finding(monkeypatch):
    trace = tiny_trace(samples=[{"stack": "main;hot", "count": 3000}, {"stack": "main", "count": 1000}])
    exact = findings(trace, "function", "cost_ns")
    for module in ("ledger", "timeline"):
        monkeypatch.setattr(f"sysprof.analysis.diagnosis.{module}.MOST_SAMPLES", 400)
    assert findings(trace, "function", "cost_ns") == exact
    assert 70 <= int(re.search(r"(\d+)% of it in hot", summary(trace))[1]) <= 80


def test_a_profile_without_times_is_explained_by_its_cpu_time_alone():
    samples = [
        {"stack": "main;hot", "time_ns": 0, "cpu_ns": 900 * MS},
        {"stack": "main", "time_ns": 0, "cpu_ns": 100 * MS},
    ]
    trace = tiny_trace(samples=samples, has_times=False, duration_ns=0)
    assert findings(trace, "cost_ns", "function") == [("cpu", 1000 * MS, "hot")]
