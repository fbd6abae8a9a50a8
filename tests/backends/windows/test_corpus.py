"""Real traces, against the figures that other software gave for them."""

import json
import subprocess
import sys
from datetime import datetime

import polars as pl
import pytest

import sysprof
from sysprof.trace.schema import PUBLIC
from tests.support.etl_builder_checks import fields, problems, rows
from tests.support.needs import CORPUS, FIXTURES, corpus_file

_LIST = CORPUS / "etl" / "expected.json"
EXPECTED = json.loads(_LIST.read_text()) if _LIST.exists() else {"expected.json": {}}
X64, X86 = "net.4.5.2.x64.etl.zip", "net.4.5.x86-2016.etl.zip"
BUSY = ~pl.col("idle")


def count(table, **conditions):
    return (table.filter(**conditions) if conditions else table).select(pl.len()).collect().item()


def answers(trace):
    """In the words of expected.json."""
    done = trace.disk_io.drop_nulls("duration_ns").filter(pl.col("op") != "flush")
    disk = {
        op: {"count": n, "bytes": size}
        for op, n, size in rows(done.group_by("op").agg(pl.len(), pl.sum("size_bytes")), pl.all())
    }
    kinds = dict(rows(trace.events.group_by("kind").len(), "kind", "len"))
    return {
        "cpus": trace.info.cpus,
        "lost": problems(trace).get("lost_events", 0),
        "samples": count(trace.samples),
        "samples_per_pid": {str(pid): n for pid, n in rows(trace.samples.group_by("pid").len(), "pid", "len")},
        "cpu_samples_without_plain_idle": count(trace.samples, idle=False),
        "context_switches": kinds.get("switch"),
        "process_starts": kinds.get("process_start"),
        "process_stops": kinds.get("process_exit"),
        "thread_starts": kinds.get("thread_start"),
        "hard_faults": count(trace.page_faults, hard=True),
        "disk": disk,
        **{f"disk_{op}_{figure}": value for op, figures in disk.items() for figure, value in figures.items()},
        "latest_listed_event_ms": (trace.info.duration_ns + 500) // 1000 / 1000,
        "events_without_header_event": count(trace.events) - 1,
    }


@pytest.mark.parametrize("name", EXPECTED)
def test_figures_agree(corpus_trace, name):
    trace, expected = corpus_trace(name), EXPECTED[name]
    stated = expected.get("reference", {}) | expected.get("unconfirmed", {})
    assert (trace.info.records, trace.info.os_version) == (expected["records"], expected["windows"])
    found = answers(trace)
    assert {key: found[key] for key in stated.keys() & found} == {key: stated[key] for key in stated.keys() & found}
    if "start_utc" in stated:
        assert trace.info.start == datetime.fromisoformat(stated["start_utc"])
    named = {
        (str(pid), (process or "").removesuffix(".exe")) for pid, process in rows(trace.processes, "pid", "process")
    }
    assert named >= stated.get("pid_names", {}).items()
    harmless = {"lost_events", "truncated_stacks", "unfinished_disk_requests", "unpaired_regions"}
    if name in ("etw.etl", "diskio.etl"):  # cut down to a few processes
        harmless |= {"missing_switches", "missing_stacks", "wrong_stacks", "no_wakeups"}
    if "diagsession" in name:
        harmless |= {"missing_exits"}
    assert problems(trace).keys() <= harmless
    assert trace.events.select("time_ns").collect().to_series().is_sorted()


def test_the_corpus_is_whole():
    corpus_file("etl/expected.json")
    assert len(EXPECTED) == 16


@pytest.mark.parametrize("name", [X64, X86])
def test_busy_samples_have_a_stack_that_begins_at_their_address(corpus_trace, name):
    trace = corpus_trace(name)
    leaves = trace.stacks.filter(depth=0).select("stack_id", leaf="address")
    busy = trace.samples.filter(BUSY).join(leaves, on="stack_id", how="left").collect()
    assert busy["leaf"].count() / busy.height >= 0.9
    assert (busy["leaf"] == busy["address"]).all()
    assert busy["cpu_ns"].unique().to_list() == [1_000_000]


def test_the_command_line_shows_the_busy_process_and_its_dotnet_methods(tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "sysprof", words[0], corpus_file(f"etl/{X64}"), *words[1:]]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout

    report = run("report")
    assert 0 < report.index("Test.x64.exe") < report.index("PerfView.exe")
    run("export", "--format", "svg", "-o", tmp_path / "flame.svg")
    assert "System.DateTime.GetDatePart" in (tmp_path / "flame.svg").read_text(encoding="utf-8")


def test_modules_have_dos_paths_and_the_ids_of_their_pdbs(corpus_trace):
    found = corpus_trace(X86).modules.filter(module="mscorlib.ni.dll").collect()
    # The archive has the PDB in a folder of this name.
    assert "51E2934144BA15628BA5A31BE2DAE7DC1" in found["build_id"]
    assert found["path"].str.starts_with("C:\\Windows\\assembly\\").all()


def test_a_trace_with_no_samples_says_what_it_holds(corpus_trace):
    trace, reference = corpus_trace("HTTP_Server.etl"), EXPECTED["HTTP_Server.etl"]["reference"]
    stated = reference["first_event"]
    first = trace.events.slice(1, 1).collect().row(0, named=True)
    assert (first["name"], first["pid"], first["tid"]) == (f"{stated['provider']}/EventID({stated['id']})", 0, 0)
    start_filetime = 129402939974768585
    assert start_filetime + first["time_ns"] // 100 == stated["filetime"]
    assert len(fields(trace, first["name"])[0]["raw"]) == stated["payload_length"]
    # The provider's manifest gives Parse, Deliver and FastResp the ids 2, 3 and 8.
    counts = [count(trace.events, name=f"{stated['provider']}/EventID({number})") for number in (2, 3, 8)]
    assert counts == list(reference["counts"].values())


def test_tracelogging_with_a_struct(corpus_trace):
    assert fields(corpus_trace("SelfDescribingSingleEvent.etl"), "MySource/TestEvent") == [
        {"a": {"b": "Hello", "c": "World!"}}
    ]


def test_the_header_names_its_writer(corpus_trace):
    assert rows(corpus_trace("waasmedic.20251005_113019_195.etl").events.head(1), "pid", "tid") == [(29468, 24484)]


def test_the_life_of_hotloop(corpus_trace):
    trace = corpus_trace("etw.etl")
    root = trace.processes.filter(pl.col("process").str.contains("HotLoop")).collect().row(0, named=True)
    child = trace.processes.filter(parent_key=root["process_key"]).collect().row(0, named=True)
    assert (root["end_ns"] - root["start_ns"]) // 10**6 == 619
    assert (child["start_ns"] - root["start_ns"]) // 10**5 == 64
    assert (child["process"], (child["end_ns"] - child["start_ns"]) // 10**6) == ("conhost.exe", 613)
    assert (root["exit_code"], "HotLoopBench" in root["command_line"]) == (0, True)
    assert rows(trace.only(pid=root["pid"]).samples, pl.sum("cpu_ns")) == [139 * 10**6]
    assert root["cpu_ns"] == pytest.approx(139 * 10**6, rel=0.03)


def test_the_file_with_the_most_disk_time(corpus_trace):
    by_file = corpus_trace("diskio.etl").disk_io.group_by("path").agg(pl.sum("duration_ns"))
    assert rows(by_file.top_k(1, by="duration_ns"), "path")[0].endswith("\\$LogFile")


@pytest.mark.parametrize("name", ["etw.etl", "diskio.etl"])
def test_intervals_never_overlap(corpus_trace, name):
    states = corpus_trace(name).thread_states.sort("start_ns").collect()
    begins_early = pl.col("start_ns") < (pl.col("start_ns") + pl.col("duration_ns")).shift()
    assert states.height > 1000
    assert states.filter(begins_early.over("thread_key")).is_empty()
    assert states.filter(state="running").filter(begins_early.over("cpu")).is_empty()


def test_tables_have_the_schemas_of_a_perf_data(corpus_trace):
    linux = sysprof.open(next(FIXTURES.rglob("system-6.1.data"), None) or corpus_file("perf/system-6.1.data"))
    for trace in (corpus_trace(X64), corpus_trace("etw.etl")):
        for table in PUBLIC:
            assert getattr(trace, table).head().collect().schema == getattr(linux, table).collect_schema(), table


def test_a_saved_trace_keeps_the_payloads(corpus_trace, tmp_path):
    trace = corpus_trace("primitive-types.etl.zip")
    trace.save(tmp_path / "saved")
    name = "solar_system/PrimitiveTypesTest"
    assert fields(sysprof.open(tmp_path / "saved"), name) == fields(trace, name)
