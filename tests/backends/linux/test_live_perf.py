"""Fresh recordings by the real perf, against the planted answers and perf's own reading of them."""

import re
import subprocess
import sys

import polars as pl
import pytest

import sysprof
from sysprof.backends.linux import load
from sysprof.trace.trace import view_of
from tests.support.needs import need_perf, need_root


def record(folder, *words):
    output = folder / "perf.data"
    command = [need_perf(), "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock", "-o", output, *words]
    subprocess.run(command, check=True, capture_output=True)
    return output


def test_planted_shares_of_cpu_time(planted, tmp_path):
    trace = sysprof.open(record(tmp_path, "-g", "--", planted, "cpu", "2"))
    times = dict(trace.samples.filter("primary").group_by("function").agg(pl.col("cpu_ns").sum()).collect().rows())
    for function, share in {"hot_60": 0.6, "hot_30": 0.3, "hot_10": 0.1}.items():
        assert times[function] / sum(times.values()) == pytest.approx(share, abs=0.03)
    assert trace.processes.filter(role="command").collect()["process"].to_list() == ["planted"]
    assert trace.info.system_wide is False


@pytest.mark.parametrize("option", ["-z", "--threads", "--buildid-mmap", "--data"])
def test_every_sample_is_as_perf_script_prints_it(planted, tmp_path, option):
    output = record(tmp_path, option, "--", "sh", "-c", f"{planted} cpu 0.1; {planted} churn 0.1")
    command = ["perf", "script", "-i", output, "--ns", "-F", "comm,tid,time,ip,sym,dso"]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    printed = re.findall(r"^ *(.+?) +(\d+) +(\d+)\.(\d+): +([0-9a-f]+) (\S+) \((.*)\)$", lines, re.M)
    trace = sysprof.open(output)
    ours = trace.samples.select("thread", "tid", pl.col("time_ns") + trace.info.clock_origin_ns, "address", "function")
    assert len(printed) > 100
    for row, (thread, tid, seconds, ns, address, function, path) in zip(ours.collect().rows(), printed, strict=True):
        assert row[:4] == (thread, int(tid), int(seconds + ns), int(address, 16))
        assert row[4] == function or path != str(planted) or function == "[unknown]" or "@plt" in function


def test_a_recording_can_be_piped_in(planted):
    command = [
        need_perf(),
        "record",
        "-q",
        "-N",
        "--no-bpf-event",
        "-e",
        "cpu-clock",
        "-o",
        "-",
        "--",
        planted,
        "cpu",
        "0.2",
    ]
    stream = subprocess.run(command, check=True, capture_output=True).stdout
    report = subprocess.run(
        [sys.executable, "-m", "sysprof", "report", "-"], input=stream, capture_output=True, check=True
    )
    assert b"hot_60" in report.stdout


@pytest.mark.parametrize("stacks", ["fp", "dwarf"])
def test_stacks_that_wait_until_they_are_asked_for_are_the_same(planted, tmp_path, monkeypatch, stacks):
    need_root()
    output = record(tmp_path, "-a", "-F", "499", "--call-graph", stacks, "--", planted, "cpu", "0.2")
    whole = sysprof.open(output)
    monkeypatch.setattr(load, "LATE_STACKS_FROM_BYTES", 0)
    late = sysprof.open(output)
    output.unlink()
    assert late.samples.select("function").collect().equals(whole.samples.select("function").collect())
    assert not view_of(late).store.was_read("nodes")
    for table in ("samples", "stacks", "problems"):
        assert getattr(late, table).collect().equals(getattr(whole, table).collect())
