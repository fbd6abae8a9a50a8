"""However a recording ends, what it captured opens, and nothing of it runs on."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading

import polars as pl
import pytest

import sysprof
from sysprof import progress
from sysprof.backends.recorder import session
from sysprof.trace.trace import Trace
from tests.support.needs import need_perf
from tests.support.recording import (
    SYSPROF,
    is_running,
    need_everything,
    notes,
    of_command,
    probes_of,
    problems,
    record_raw,
    wait_until,
)


def signal_when_recording(folder, number):
    """The command signals this process, which proves that the recording had begun."""
    return ["sh", "-c", f"sleep 600 & echo $! > {folder}/child; kill -{number} {os.getpid()}; wait"]


def assert_perf_is_gone(raw):
    pids = [note["pid"] for note in notes(raw, "recorder_tree")]
    assert pids and not any(map(is_running, pids))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_command_and_keeps_the_trace(tmp_path, number, monkeypatch):
    need_perf()
    monkeypatch.setattr("sysprof.backends.recorder.command._is_foreground_job", lambda: False)
    passed_on, output = [], tmp_path / "t.sysprof"
    before = signal.signal(number, lambda *_: passed_on.append(output.is_dir()))
    try:
        # A shell's background jobs ignore SIGINT, so there the shell must become the sleeper.
        script = f"echo $$ > {tmp_path}/child; kill -{int(number)} {os.getpid()}; exec sleep 600"
        command = ["sh", "-c", script] if number == signal.SIGINT else signal_when_recording(tmp_path, int(number))
        trace = sysprof.record(command, output=output, cpu_only=True, stacks="none")
    finally:
        signal.signal(number, before)
    assert of_command(trace).processes.sort("start_ns").collect()["exit_code"][0] == -number
    assert passed_on == ([True] if number == signal.SIGTERM else [])
    wait_until(lambda: not is_running(int((tmp_path / "child").read_text())))
    assert_perf_is_gone(output / "raw")


def test_another_thread_records_with_progress_until_it_is_stopped(tmp_path):
    need_perf()
    stop, stages, results = threading.Event(), [], []

    def listen(stage, _fraction):
        stages.append(stage)
        if stage.startswith("Recording"):
            stop.set()

    def work():
        with progress.listening(listen):
            results.append(record_raw(tmp_path / "raw", stop, cpu_only=True, stacks="none"))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert results[0][0].began and stages[0] == "Starting" and " s, " in stages[1]
    assert_perf_is_gone(tmp_path / "raw")


def test_the_duration_ends_the_command_and_that_is_no_failure(tmp_path):
    need_perf()
    result, warnings = record_raw(tmp_path / "raw", command=["sleep", "600"], duration_s=0.2, cpu_only=True)
    assert (result.status, warnings) == (None, [])
    assert not is_running(notes(tmp_path / "raw", "subject")[0]["pid"])


def test_a_running_process_is_recorded_until_it_ends(planted, tmp_path):
    need_perf()
    with subprocess.Popen(["sh", "-c", f"read go; {planted} cpu 0.3"], stdin=subprocess.PIPE) as target:
        with progress.listening(lambda stage, _: stage.startswith("Recording") and target.stdin.close()):
            record_raw(tmp_path / "raw", pid=target.pid, cpu_only=True, stacks="fp")
        assert target.wait(0) == 0
    trace = of_command(sysprof.open(tmp_path / "raw"))
    assert target.pid in trace.processes.collect()["pid"]
    assert trace.samples.filter(function="hot_60").collect().height > 20


def test_the_size_limit_stops_the_recording_but_not_the_command(tmp_path):
    need_perf()
    raw = tmp_path / "raw"
    script = f"while [ -e {raw}/ballast ]; do sleep 0.1; done; sleep 0.1; exit 3"
    result, warnings = record_raw(raw, command=["sh", "-c", script], max_size_bytes=1, cpu_only=True)
    assert result.status == 3 and "Raise --max-size" in warnings[0]
    assert "it reached 1 B" in problems(sysprof.open(raw))["recording_cut_short"]


def test_a_filling_disk_stops_the_recording(tmp_path, monkeypatch):
    need_perf()
    free = iter([1 << 40, 1 << 40])
    monkeypatch.setattr(session.Session, "_free_bytes", lambda _: next(free, 1 << 20))
    _, warnings = record_raw(tmp_path / "raw", cpu_only=True)
    assert "the disk is nearly full" in warnings[0]
    with pytest.raises(sysprof.Error, match=r"has only 1\.00 MiB free"):
        record_raw(tmp_path / "again", cpu_only=True)


def test_the_raw_folder_stays_when_saving_fails(planted, tmp_path, monkeypatch):
    need_perf()

    def full(*_, **__):
        raise sysprof.Error("Cannot write t.sysprof: No space left on device.")

    monkeypatch.setattr(Trace, "save", full)
    with pytest.raises(sysprof.Error, match=r"No space left.* is kept in") as failure:
        sysprof.record([planted, "cpu", "0.2"], output=tmp_path / "t.sysprof", cpu_only=True, stacks="fp")
    (raw,) = tmp_path.iterdir()
    assert str(raw) in str(failure.value)
    assert of_command(sysprof.open(raw)).samples.filter(function="hot_60").collect().height > 10


def test_the_tracepoints_of_a_killed_perf_still_decode(planted, tmp_path):
    need_everything()
    raw, ticks = tmp_path / "raw", []

    def kill_perf_after_the_work(stage, _fraction):
        if stage.startswith("Recording") and (tmp_path / "worked").exists():
            ticks.append((raw / "perf.data").stat().st_size)
            # Two rounds of writing later, the work is in the file.
            if len(set(ticks)) == 3 and not (tmp_path / "killed").exists():
                os.kill(notes(raw, "recorder_tree")[0]["pid"], signal.SIGKILL)
                (tmp_path / "killed").touch()

    script = f"cd {tmp_path}; {planted} cpu 0.2; touch worked; until [ -e killed ]; do sleep 0.1; done; exit 5"
    with progress.listening(kill_perf_after_the_work):
        result, warnings = record_raw(raw, command=["sh", "-c", script], stacks="fp")
    assert result.status == 5 and "perf stopped" in warnings[-1]
    trace = of_command(sysprof.open(raw))
    assert "recording_cut_short" in problems(trace)
    assert trace.samples.filter(function="hot_60").collect().height > 10
    assert trace.thread_states.filter(pl.col("reason") == "child").collect().height
    subprocess.run(["perf", "report", "--stats", "-i", raw / "perf.data"], capture_output=True, check=True)


def test_perf_finishes_its_file_when_we_are_killed_and_doctor_finds_the_probes(planted, tmp_path):
    need_everything()
    binary = shutil.copy(planted, tmp_path)
    script = "./planted calls 7; sleep 0.5; kill -9 $PPID"
    words = [*SYSPROF, "record", "--cpu-only", "--calls", f"{binary}:delivery_fee", "sh", "-c", script]
    with subprocess.Popen(words, cwd=tmp_path) as killed:
        assert killed.wait() == -signal.SIGKILL
    try:
        (raw,) = tmp_path.glob("*.raw")
        wait_until(lambda: not is_running(notes(raw, "recorder_tree")[0]["pid"]))
        assert sysprof.open(raw).calls.collect().height == 7
        report = json.loads(subprocess.run([*SYSPROF, "doctor", "--json"], capture_output=True, check=True).stdout)
        (leftovers,) = (check for check in report["checks"] if check["code"] == "leftovers")
        assert not leftovers["ok"] and f"-d 'sysprof_{killed.pid}_1:*'" in leftovers["fix"]
    finally:
        subprocess.run(["perf", "probe", "-q", "-d", f"sysprof_{killed.pid}_1:*"], check=False)
    assert probes_of(killed.pid) == []


@pytest.mark.skipif(sys.platform != "linux", reason="records with perf")
@pytest.mark.parametrize(
    ("perf", "message"),
    [
        (None, "perf is not installed. Install it"),
        ("echo 'WARNING: perf not found for kernel'; exit 2", "perf does not run. Install it"),
        ("[ $1 = version ] && echo perf version 9 || { echo 'No such luck.' >&2; exit 1; }", "perf says: No such luck"),
    ],
)
def test_a_perf_that_does_not_work_costs_one_line_and_leaves_nothing(tmp_path, monkeypatch, perf, message):
    tools = tmp_path / "tools"
    tools.mkdir()
    if perf:
        (tools / "perf").write_text(f"#!/bin/sh\n{perf}\n")
        (tools / "perf").chmod(0o755)
    monkeypatch.setenv("PATH", str(tools))
    monkeypatch.setattr("sysprof.backends.linux.recorder.perf._UBUNTU_TOOLS", tools)
    with pytest.raises(sysprof.Error, match=message):
        sysprof.record(duration_s=1, output=tmp_path / "t.sysprof")
    assert list(tmp_path.iterdir()) == [tools]
