import os
import signal
import subprocess
import sys
import threading
import time

import polars as pl
import pytest

import sysprof
from sysprof.backends.recorder.live import live
from tests.support.needs import need_perf
from tests.support.recording import need_everything, of_command, problems, wait_until

if sys.platform != "linux":
    pytest.skip("the Linux recorder", allow_module_level=True)

from sysprof.backends.linux.recorder import rolling

# Numbered steps, each with one sleep and one write. A child that was forked at the start does the work.
STEPS = """
import glob, os, sys, time, sysprof.marks
if os.fork():
    sys.exit(os.wait()[1])
with open(sys.argv[1], "wb", buffering=0) as log:
    for step in range(230):
        with sysprof.marks.region(str(step)):
            time.sleep(0.01)
        log.write(b"step %d\\n" % step)
        if step == 130:
            os.kill(int(sys.argv[2]), 12)
            # Saving the snapshot would slow the steps. Sleeping here would count as a step.
            give_up = time.monotonic() + 60
            while not glob.glob(os.path.dirname(sys.argv[1]) + "/t-*.sysprof") and time.monotonic() < give_up:
                sum(range(100_000))
    time.sleep(0.7)
"""


def test_the_end_is_kept_whole_and_sigusr2_saves_on_the_way(tmp_path, monkeypatch):
    need_everything()
    monkeypatch.setattr(rolling, "_SHORTEST_SHIFT_NS", 0)
    monkeypatch.setattr(rolling, "_SHORTEST_READ_PAUSE_NS", 0)
    log, handler = tmp_path / "log", signal.getsignal(signal.SIGUSR2)
    tick = rolling.RollingRecorder.tick

    def tick_that_makes_the_rule_late(recorder):
        size_bytes = tick(recorder)
        if log.exists() and "step 229" in log.read_text():
            time.sleep(1.5)
        return size_bytes

    monkeypatch.setattr(rolling.RollingRecorder, "tick", tick_that_makes_the_rule_late)
    command = [sys.executable, "-c", STEPS, log, str(os.getpid())]
    trace = sysprof.record(command, output=tmp_path / "t.sysprof", last_s=1, until=f"log {log} ~ step 229", stacks="fp")
    assert trace.info.duration_ns >= 1e9
    assert trace.regions.filter(kind="mark").collect()["name"][-1] == "until: log: step 229"

    worker = of_command(trace)
    processes = worker.processes.collect()
    assert processes.height == 2 and processes["start_ns"].count() == 0 and processes["command_line"].count() == 2
    steps = worker.regions.filter(kind="activity").collect()
    numbers = steps["name"].cast(int).to_list()
    assert numbers[0] > 0 and numbers == list(range(numbers[0], 230))
    inside = pl.col("start_ns").is_between(steps["start_ns"][0], steps["start_ns"][-1] + steps["duration_ns"][-1])
    states = worker.thread_states.filter(inside, tid=steps["tid"][0]).collect()
    sleeps = states.filter(reason="timer")
    # Some kernels omit an idle CPU's wake-up and switch now and then. Such a sleep is unknown, and is counted.
    omitted = states.filter(pl.col("duration_ns") > 9e6, state="unknown").height
    assert sleeps.height + omitted == steps.height and omitted < steps.height / 10
    assert not omitted or "missing_switches" in trace.problems.collect()["code"]
    # The mappings were made long before, and by the parent.
    frames = worker.stacks.join(sleeps.lazy(), on="stack_id", how="semi").filter(~pl.col("kernel")).collect()
    assert frames["function"].str.contains("nanosleep").any()

    (snapshot,) = tmp_path.glob("t-*.sysprof")
    assert "130" in sysprof.open(snapshot).regions.collect()["name"]
    assert signal.getsignal(signal.SIGUSR2) == handler and not list(tmp_path.glob("*.raw"))


def test_the_live_view_shows_a_new_program_and_leaves_nothing(planted):
    need_perf()
    threads = threading.active_count()
    with subprocess.Popen(["sh", "-c", f"read go; exec {planted} cpu 60"], stdin=subprocess.PIPE) as target:
        try:
            with live(target.pid, keep_s=2, stacks="fp") as recording:
                target.stdin.close()
                wait_until(lambda: recording.latest(0.5).samples.filter(function="hot_60").collect().height)
                held = recording.latest(0.3)
                target.kill()
                target.wait()
                with pytest.raises(sysprof.Error, match="has ended"):
                    recording.latest(1)
        finally:
            target.kill()
    assert held.info.duration_ns <= 3e8 and "not_recorded_live" in problems(held)
    assert threading.active_count() <= threads
