"""The rules that rest on control groups and signals, each with its near miss."""

import pytest

from tests.support.findings import MIB, causes, findings, summary
from tests.support.lifetimes import command, life, queue, run, wait
from tests.support.tiny_trace import MS, tiny_trace


def readings(cgroup="/job", **last):
    return [{"time_ns": 0, "cgroup": cgroup}, {"time_ns": 1000 * MS, "cgroup": cgroup, **last}]


@pytest.mark.parametrize(
    ("limited", "cpus", "throttled_ms", "cause"),
    [
        ("/job/a", 0.2, 790, "cpu_quota"),
        ("/job", 0.5, 790, "cpu_quota"),
        ("/job/a", 0.2, 300, "cpu_quota"),
        ("/job/a", 0.5, 20, "cpu_contention"),
        ("/jo", 0.2, 790, "cpu_contention"),
    ],
)
def test_a_quota_is_the_cause_only_if_it_held_the_job_back(limited, cpus, throttled_ms, cause):
    trace = tiny_trace(
        processes=[command(1, 1000, cgroup="/job/a")],
        thread_states=life(1, *[queue(80), run(20)] * 10) + life(2, *[run(80), queue(20)] * 10),
        cgroups=readings(limited, cpu_limit=cpus, throttled_ns=throttled_ms * MS),
    )
    assert findings(trace, "cost_ns") == [(cause, 800 * MS), ("cpu", 200 * MS)]
    words = f"the quota of {cpus} CPUs of cgroup {limited}, which was throttled for {throttled_ms} ms;"
    assert cause != "cpu_quota" or words in summary(trace)


def dying(signal, oom_kills=0, used_mib=60, exit_code=None):
    return tiny_trace(
        processes=[command(1, 1000, exit_code=exit_code), command(2, 990, parent_pid=1, signal=signal, cgroup="/job")],
        thread_states=life(1, wait(990, "child", 2), run(10)) + life(2, wait(900, "timer"), run(90)),
        cgroups=readings(
            container="shop", memory_limit_bytes=64 * MIB, memory_bytes=used_mib * MIB, oom_kills=oom_kills
        ),
    )


def test_a_kill_for_memory_comes_first_and_names_the_limit():
    assert findings(dying(9, oom_kills=1), "pid") == [("killed", 2), ("sleep", 2)]
    assert "after 990 ms, on reaching the memory limit of 64.0 MiB of shop" in summary(dying(9, oom_kills=1))
    assert "for lack of memory" in summary(dying(9, oom_kills=1, used_mib=5))


def test_another_signal_counts_only_if_it_is_fatal_and_ended_the_job():
    assert "was killed by SIGSEGV" in summary(dying(11, exit_code=139))
    for trace in (dying(11, exit_code=0), dying(9, exit_code=0), dying(15, exit_code=143)):
        assert causes(trace) == ["sleep"]


@pytest.mark.parametrize(
    ("blocks", "used_mib", "cause"), [(10, 64, "memory_limit"), (100, 64, "disk"), (10, 20, "disk")]
)
def test_a_memory_limit_is_the_cause_only_if_it_is_reached_and_data_is_read_again(blocks, used_mib, cause):
    read = {"op": "read", "device": "sda", "size_bytes": MIB, "duration_ns": 9 * MS, "path": "/table"}
    trace = tiny_trace(
        processes=[command(1, 1000, cgroup="/job")],
        thread_states=life(1, *[wait(9, "disk"), run(1)] * 100),
        disk_io=[read | {"start_ns": 10 * at * MS, "offset_bytes": at % blocks * MIB} for at in range(100)],
        cgroups=readings(memory_limit_bytes=64 * MIB, memory_bytes=used_mib * MIB),
    )
    assert causes(trace) == [cause]
    assert cause == "disk" or "reading 90.0 MiB of /table that it had read before" in summary(trace)
