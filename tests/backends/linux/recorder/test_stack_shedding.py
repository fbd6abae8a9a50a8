import sys

import polars as pl
import pytest

import sysprof
from tests.support.recording import need_everything, of_command, problems, record_raw

if sys.platform != "linux":
    pytest.skip("the Linux recorder", allow_module_level=True)

from sysprof.backends.linux.recorder import stack_shedding


def test_fast_switches_lose_their_stacks_but_none_is_lost_or_recorded_twice(planted, tmp_path, monkeypatch):
    need_everything()
    waits, disk = stack_shedding._RULES
    monkeypatch.setattr(stack_shedding, "_RULES", (waits._replace(most_per_s=5000), disk))
    rounds = 50_000
    _, warnings = record_raw(tmp_path / "raw", command=["taskset", "-c", "0", planted, "pingpong", rounds], stacks="fp")
    trace = sysprof.open(tmp_path / "raw")
    assert "without stacks" in warnings[0] and "stacks_shed" in problems(trace)
    switches = of_command(trace).events.filter(name="sched:sched_switch").collect()
    assert 0 < switches["stack_id"].count() < switches.height
    # Each round needs a switch each way, and a preemption by a bystander adds one.
    assert 2 * rounds <= switches.height < 2.2 * rounds
    assert of_command(trace).thread_states.filter(pl.col("state") == "unknown").collect().height < 50


def test_without_access_to_perfs_descriptors_the_recording_is_an_ordinary_one(tmp_path, monkeypatch):
    need_everything()
    monkeypatch.setattr(stack_shedding, "_PIDFD_GETFD", -1)  # as on a kernel that lacks the call
    record_raw(tmp_path / "raw", command=["sleep", "0.05"], stacks="fp")
    waits = of_command(sysprof.open(tmp_path / "raw")).thread_states.filter(reason="timer").collect()
    assert waits["stack_id"].count() == waits.height == 1
