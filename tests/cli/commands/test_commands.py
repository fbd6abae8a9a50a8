"""info, explain, query, export, import and view."""

import io
import sys
from pathlib import Path

import pytest

import sysprof
from tests.support.command_line import sysprof_command
from tests.support.small_trace import MS, small_trace
from tests.support.tiny_trace import tiny_trace


@pytest.fixture(autouse=True)
def small(traces):
    traces["t"] = small_trace()


def test_info():
    facts = sysprof_command("info", "t", "--json").json
    assert (facts["os"], facts["records"], facts["start"]) == ("linux", 9, "2024-05-06T07:08:09+00:00")
    assert facts["events"][0] == {"name": "cpu-clock", "kind": "sample", "primary": True, "count": 8}
    assert (facts["tables"]["disk_io"], facts["problems"][0]["code"]) == (1, "lost_events")
    shown = sysprof_command("info", "t")
    assert shown.line("cpu-clock") == "8 CPU sample cpu-clock"
    assert shown.line("Started") == "Started 2024-05-06 07:08:09 UTC"


def test_explain_gives_findings_and_parts_that_add_up(traces):
    running = {"start_ns": 0, "duration_ns": 900 * MS, "state": "running", "cpu": 0}
    traces["busy"] = tiny_trace(
        processes=[{"pid": 1, "role": "command", "start_ns": 0, "end_ns": 900 * MS}],
        samples=[{"stack": "main;hot", "count": 900}],
        thread_states=[running],
    )
    for subject in ([], ["--pid", 1], ["--process", "app"]):
        result = sysprof_command("explain", "busy", "--json", *subject).json
        assert [(finding["cause"], finding["function"]) for finding in result["findings"]] == [("cpu", "hot")]
        assert sum(part["duration_ns"] for part in result["activities"]) == result["wall_ns"] == 900 * MS
    shown = sysprof_command("explain", "busy")
    assert shown.line("working on a CPU").startswith("900 ms 100.0%")
    assert shown.line("sysprof busy") == "sysprof busy --pid 1 --from 0s --to 0.9s"


def test_explain_invents_nothing(traces):
    traces["empty"] = tiny_trace()
    assert sysprof_command("explain", "empty", "--json").json["findings"] == []
    assert "No findings" in sysprof_command("explain", "empty").out


def test_query_in_three_forms():
    sql = "-- x = 1\nSELECT function, count(*) AS n FROM samples GROUP BY 1 ORDER BY n"
    assert sysprof_command("query", "t", sql, "--json").json == [
        {"function": "cold", "n": 2},
        {"function": "hot", "n": 6},
    ]
    assert sysprof_command("query", "t", sql, "--csv", "--to", "2ms").out == "function,n\nhot,2\n"
    shown = sysprof_command("query", "t", sql)
    assert shown.out == "function  n\ncold      2\nhot       6\n"
    assert "lost_events (3)" in shown.err
    assert '"raw":"00ff"' in sysprof_command("query", "t", 'SELECT * FROM "block:block_rq_issue"').out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_query_from_stdin_as_editors_save_it(monkeypatch, encoding):
    saved = "-- größe\rSELECT count(*) AS n\r\nFROM samples;\r\n".encode(encoding)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved)))
    assert sysprof_command("query", "t", "-", "--json").json == [{"n": 8}]


def test_export_to_stdout_and_by_the_ending():
    assert "main;hot 6" in sysprof_command("export", "t", "--format", "folded").out
    assert sysprof_command("export", "t", "-o", "a.speedscope.json").status == 0
    assert "speedscope" in Path("a.speedscope.json").read_text()


def test_export_replaces_only_when_forced_and_never_its_input():
    Path("old.svg").write_text("mine")
    assert "--force" in sysprof_command("export", "t", "-o", "old.svg").err
    assert sysprof_command("export", "t", "-o", "old.svg", "--force", "--of", "calls").status == 1
    assert "being read" in sysprof_command("export", "old.svg", "-o", "./old.svg", "--force").err
    assert Path("old.svg").read_text() == "mine"
    assert sysprof_command("export", "t", "-o", "old.svg", "--force").status == 0
    assert "<svg" in Path("old.svg").read_text()


def test_import_names_its_output_narrows_and_replaces_only_when_forced(traces):
    traces["runs/a.b.etl.zip"] = traces["t"]
    assert "Open it with: sysprof a.b.sysprof" in sysprof_command("import", "runs/a.b.etl.zip").err
    assert "--force" in sysprof_command("import", "t", "-o", "a.b.sysprof").err
    assert sysprof_command("import", "a.b.sysprof", "--to", "3ms", "--force").status == 0
    assert sysprof.open("a.b.sysprof").samples.collect().height == 3


def test_import_never_deletes_its_input():
    small_trace().save("run")
    Path("run/raw").mkdir()
    Path("run/raw/perf.data").touch()
    assert "would delete" in sysprof_command("import", "run/raw/perf.data", "-o", "run", "--force").err


def test_without_a_terminal_the_tui_gives_way_to_the_report():
    outcome = sysprof_command("demo")
    assert (outcome.status, "Top functions" in outcome.out, "needs a terminal" in outcome.err) == (0, True, True)


def test_many_warnings_are_summed_up_but_losses_are_spelled_out(traces):
    codes = ("missing_symbols", "lost_events", "missing_symbols", "truncated_stacks")
    traces["flawed"] = tiny_trace(problems=[{"code": c, "count": 1, "message": f"{n}."} for n, c in enumerate(codes)])
    assert sysprof_command("query", "flawed", "SELECT 1").err.splitlines() == [
        "warning: lost_events (1): 1.",
        "warning: missing_symbols, truncated_stacks: `sysprof info flawed` explains.",
    ]
    assert sysprof_command("info", "flawed").out.count("  ! ") == 4


def test_a_query_too_wide_for_the_terminal_becomes_blocks(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    shown = sysprof_command("query", "t", "SELECT * FROM processes")
    assert shown.line("--secret") == "command_line copy --secret"
    assert max(map(len, shown.out.splitlines())) <= 40
