"""Planted causes, recorded on this machine. Other work may share it, so contention is never counted as false."""

import os
import subprocess

import polars as pl
import pytest

import sysprof
from sysprof.analysis import critical_path, explain
from tests.support.loopback import client_of, sleepy_server
from tests.support.needs import need_perf, need_program, need_root


@pytest.fixture
def record(tmp_path):
    need_perf()
    need_root()
    return lambda *command: sysprof.record(
        command, output=tmp_path / "run.sysprof", stacks="fp", stdout=subprocess.DEVNULL
    )


def findings(trace):
    found = explain(trace).filter(pl.col("cause") != "cpu_contention")
    return {row["cause"]: row for row in found.reverse().iter_rows(named=True)}


def test_cpu(record, planted):
    assert {cause: row["function"] for cause, row in findings(record(planted, "cpu", "0.4")).items()} == {
        "cpu": "hot_60"
    }


def test_disk(record, planted, tmp_path):
    assert list(
        findings(record("sh", "-c", 'for _ in 1 2 3; do "$0" disk "$1"; done', planted, tmp_path / "blob"))
    ) == ["disk"]


def test_lock(record, planted):
    found = findings(record(planted, "lock"))
    assert {cause: row["function"] for cause, row in found.items()} == {"lock": "work_under_lock"}
    assert "held by holder" in found["lock"]["summary"]


def test_four_programs_on_one_cpu(record, planted):
    script, cpu = 'for _ in 1 2 3 4; do "$0" cpu 0.1 & done; wait', str(min(os.sched_getaffinity(0)))
    found = explain(record(need_program("taskset"), "-c", cpu, "sh", "-c", script, planted))
    assert found["cause"][0] == "cpu_contention"
    assert set(found["cause"]) <= {"cpu_contention", "cpu"}


def test_children_that_sleep(record, planted):
    trace = record(planted, "tree")
    found = findings(trace)
    assert list(found) == ["sleep"]
    assert found["sleep"]["cost_ns"] == pytest.approx(600e6, rel=0.1)
    root = trace.processes.filter(role="command", process="planted").collect().row(0, named=True)
    assert (
        critical_path(trace).select(pl.col("start_ns").first() + pl.col("duration_ns").sum()).item() == root["end_ns"]
    )


def test_a_commit_for_each_row(record, tmp_path):
    statements = "create table t(a);" + "insert into t values(1);" * 200
    found = explain(record(need_program("sqlite3"), tmp_path / "rows.db", statements))
    top = found.filter(pl.col("cause") != "cpu_contention").row(0, named=True)
    assert top["cause"] == "disk"
    assert "sync less often" in top["summary"]


def test_the_path_ends_in_a_loopback_server(record):
    with sleepy_server() as (server, port):
        found = findings(record("bash", "-c", client_of(port)))
    assert {cause: row["pid"] for cause, row in found.items()} == {"sleep": server}


def test_a_loop_of_short_commands(record):
    assert list(findings(record("bash", "-c", f"for _ in {{1..300}}; do {need_program('true')}; done"))) == [
        "process_churn"
    ]


def test_a_leak(record, planted):
    trace = record(planted, "leak")
    assert trace.only(process="planted").memory.collect()["resident_bytes"].max() == pytest.approx(200 << 20, rel=0.15)
    assert "leak_here" in findings(trace)["memory_growth"]["summary"]
