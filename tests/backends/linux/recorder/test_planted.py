"""One default recording of the planted workloads, read after its binary is gone and its folder has moved."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import sysprof
from sysprof import analysis
from sysprof.trace.trace import view_of
from tests.support.recording import need_everything, of_command, problems
from tests.support.small_windows import small_windows

MIB = 1 << 20
COLD_PAGES = 40
READS_COLD_FILE = f"""
import mmap, os, time
with open("cold", "w+b") as file:
    file.write(bytes({COLD_PAGES} << 16))
    os.fsync(file.fileno())
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    pages = mmap.mmap(file.fileno(), 0)
    pages.madvise(mmap.MADV_RANDOM)
    for page in range({COLD_PAGES}):
        time.sleep(0.02 + 0 * pages[page << 16])
"""
SCRIPT = f"""
{sys.executable} -ISc '{READS_COLD_FILE}'; rm cold
./planted cpu 0.8; ./planted disk blob; ./planted tree; ./planted leak
dd if=/dev/zero of=buffered bs=1M count=8 status=none; rm buffered planted
sh -c 'sleep 0.1; kill -9 $$' 2>/dev/null; exit 7
"""


@pytest.fixture(scope="module")
def run(planted, tmp_path_factory):
    need_everything()
    folder = tmp_path_factory.mktemp("planted")
    shutil.copy(planted, folder)
    with pytest.MonkeyPatch.context() as patch, (folder / "printed").open("w") as printed:
        patch.chdir(folder)
        sysprof.record(["sh", "-c", SCRIPT], output="run[1].sysprof", stdout=printed, stderr=subprocess.DEVNULL)
    cpu, disk, tree, leak = map(json.loads, (folder / "printed").read_text().splitlines())
    moved = (folder / "run[1].sysprof").rename(tmp_path_factory.mktemp("elsewhere") / "moved.sysprof")
    return SimpleNamespace(
        trace=sysprof.open(moved), path=moved, folder=folder, cpu=cpu, disk=disk, tree=tree, leak=leak
    )


def process(run, pid):
    return of_command(run.trace).processes.filter(pl.col("pid") == pid).collect().row(0, named=True)


def test_idle_kernel_workers_cost_no_stack_and_keep_their_reason(run):
    of_workers = run.trace.thread_states.filter(pl.col("thread").str.starts_with("kworker/"), reason="idle").collect()
    assert of_workers["stack_id"].null_count() > of_workers.height / 2


@pytest.mark.thorough
def test_a_recording_gives_the_same_tables_one_window_at_a_time(run):
    whole = view_of(sysprof.open(run.path / "raw")).store
    with small_windows(whole.info.records // 7):
        windowed = view_of(sysprof.open(run.path / "raw")).store
    uses = whole.frame("descriptor_uses")
    some = pl.col("event_id").is_in(uses["event_id"].tail(3).implode())
    assert uses.height > 3
    assert_frame_equal(windowed.scan("descriptor_uses").filter(some).collect(), uses.filter(some))
    for table in ("descriptor_uses", "thread_states", "disk_io"):
        assert_frame_equal(windowed.frame(table), whole.frame(table))


def test_functions_have_their_planted_shares_and_whole_stacks(run):
    trace = run.trace.only(pid=run.cpu["pid"])
    shares = dict(analysis.top_functions(trace).select("function", "total_share").iter_rows())
    assert [shares[name] for name in ("hot_60", "hot_30", "hot_10")] == pytest.approx([0.6, 0.3, 0.1], abs=0.08)
    assert shares["main"] > 0.95
    assert analysis.callers(trace, "hot_10")["function"].to_list() == ["via_helper"]


def test_disk_requests_and_counters_have_the_planted_bytes(run):
    row = process(run, run.disk["pid"])
    requests = run.trace.only(pid=run.disk["pid"]).disk_io.collect()
    for op, planted_bytes, columns in (
        ("write", run.disk["write_bytes"], ("written_bytes", "dirtied_bytes")),
        ("read", run.disk["read_bytes"], ("read_bytes",)),
    ):
        # The file system adds a little of its own.
        for found in (requests.filter(pl.col("op") == op)["size_bytes"].sum(), *(row[name] for name in columns)):
            assert planted_bytes <= found < planted_bytes + 2 * MIB
    assert set(requests["device"]) <= {path.name for path in Path("/sys/class/block").iterdir()}


def test_a_buffered_write_is_dirtied_but_not_written(run):
    row = of_command(run.trace).only(process="dd").processes.collect().row(0, named=True)
    assert row["dirtied_bytes"] >= 8 * MIB > row["written_bytes"]


def test_command_lines_and_exit_codes(run):
    children = [process(run, pid) for pid in run.tree["children"]]
    assert [(row["command_line"], row["exit_code"], row["parent_pid"]) for row in children] == [
        (f"./planted child {number}", number, run.tree["pid"]) for number in (1, 2, 3)
    ]
    shells = of_command(run.trace).processes.filter(pl.col("process") == "sh").sort("start_ns").collect()
    assert shells["exit_code"].to_list() == [7, -9]
    assert shells["command_line"][0] == run.trace.info.command_line


def test_the_trace_knows_the_recorder_and_saw_the_command_start(run):
    recorder = run.trace.processes.filter(pl.col("role") == "recorder").collect()
    assert os.getpid() in recorder["pid"] and {"perf", "cat"} <= set(recorder["process"])
    assert of_command(run.trace).processes.collect()["start_ns"].null_count() == 0
    assert run.trace.info.system_wide
    assert not [code for code in problems(run.trace) if code.startswith(("not_recorded", "recording_cut"))]


def test_the_leak_has_its_size_and_its_function(run):
    trace, leaked_bytes = run.trace.only(pid=run.leak["pid"]), run.leak["leaked_bytes"]
    assert trace.memory.collect()["resident_bytes"].max() == pytest.approx(leaked_bytes, rel=0.15)
    assert process(run, run.leak["pid"])["peak_resident_bytes"] == pytest.approx(leaked_bytes, rel=0.15)
    faults = trace.page_faults.join(trace.stacks.filter(pl.col("function") == "leak_here"), on="stack_id", how="semi")
    assert faults.collect()["weight"].sum() * os.sysconf("SC_PAGESIZE") == pytest.approx(leaked_bytes, rel=0.3)


def test_only_the_leak_is_reported_as_growth(run):
    def growth(workload):
        findings = analysis.explain(run.trace, pid=workload["pid"])
        return findings.filter(pl.col("cause") == "memory_growth")["summary"].to_list()

    assert "leak_here" in growth(run.leak)[0]
    assert growth(run.cpu) == growth(run.disk) == []


def test_waits_have_reasons_from_the_kept_kernel_symbols(run):
    states = run.trace.only(pid=run.tree["children"][2]).thread_states.collect()
    assert states.filter(pl.col("reason") == "timer")["duration_ns"].sum() >= 290e6


def test_only_the_owner_can_read_it_and_nothing_else_is_left(run):
    assert not [path for path in (run.path, *run.path.rglob("*")) if path.stat().st_mode & 0o077]
    assert [path.name for path in run.folder.iterdir()] == ["printed"]


def test_perf_still_opens_the_raw_file(run):
    command = ["perf", "script", "-i", run.path / "raw" / "perf.data", "-F", "event", "-G", f"--pid={run.cpu['pid']}"]
    events = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert events.count("cpu-clock:") == run.trace.only(pid=run.cpu["pid"]).samples.filter("primary").collect().height


def test_duckdb_reads_the_folder(run):
    import duckdb

    query = f"select count(*) from '{run.path}/samples/*.parquet' where pid = {run.cpu['pid']} and function = 'hot_60'"
    assert duckdb.sql(query).fetchall()[0][0] > 50


def test_hard_faults_name_their_file(run):
    faults = of_command(run.trace).page_faults.filter("hard").collect()
    assert faults.filter(path=str(run.folder / "cold")).height >= COLD_PAGES // 2
