from datetime import UTC, datetime

import pytest
from rich.cells import cell_len

from sysprof.cli.commands.report import SECTIONS
from sysprof.cli.output.sections import BY_NAME
from sysprof.trace.schema import KEYED
from sysprof.trace.trace import view_of
from tests.support.command_line import sysprof_command
from tests.support.needs import corpus_file
from tests.support.tiny_trace import MS, tiny_trace

MIB = 1 << 20


def full_trace(hot="hot", process="make"):
    span = {"start_ns": 0, "duration_ns": 4 * MS, "pid": 2}
    return tiny_trace(
        processes=[
            {"pid": 1, "process": process, "command_line": f"{process} -j8"},
            {"pid": 2, "process": "cc", "parent_pid": 1, "start_ns": 0, "end_ns": 9 * MS, "exit_code": 0xC0000005},
        ],
        samples=[{"stack": ["main", hot], "count": 6}, {"stack": "main;libc.so!read", "count": 2, "pid": 2}],
        thread_states=[span | {"state": "blocked", "reason": "disk", "stack": "main;save"}],
        disk_io=[span | {"device": "sda", "op": "write", "size_bytes": 2 * MIB, "path": "C:\\out.obj"}],
        memory=[{"time_ns": 0, "pid": 2, "resident_bytes": MIB}, {"time_ns": MS, "pid": 2, "resident_bytes": 5 * MIB}],
        page_faults=[{"time_ns": 0, "pid": 2, "hard": True, "weight": 1, "duration_ns": MS, "path": "pagefile.sys"}],
        calls=[span | {"function": "fee", "stack": "run_calls;fee"}],
        problems=[{"code": "lost_events", "count": 3, "message": "Some were lost."}],
    )


def test_every_section_shows_its_figures(traces):
    traces["t"] = full_trace()
    report = sysprof_command("report", "t")
    assert "8.00 ms" in report.line("estimated from samples")
    assert report.line("make (1)").startswith("6.00 ms 75.0% 6 make (1) █")
    assert report.line("libc.so") == "25.0% 2.00 ms 25.0% 2.00 ms libc.so"
    assert report.line(" main") == "0.0% 0 100.0% 8.00 ms app main"
    assert report.line("blocked: disk") == "4.00 ms 1 4.00 ms cc (2) blocked: disk save"
    assert report.line("out.obj") == "4.00 ms 1 2.00 MiB 4.00 ms 4.00 ms C:\\out.obj"
    assert report.line("0xC0000005").startswith("2 2.00 ms 9.00 ms")
    assert report.line("5.00 MiB").endswith("peak 5.00 MiB resident")
    assert report.line("pagefile.sys") == "1 1.00 ms pagefile.sys"
    assert report.line("run_calls") == "1 4.00 ms fee run_calls"
    assert report.line("lost_events") == "! lost_events (3): Some were lost."
    assert "Not in this trace" not in report.out


def shape(value):
    return {key: shape(item) for key, item in value.items()} if isinstance(value, dict) else isinstance(value, list)


def test_json_has_the_same_keys_for_every_trace(traces):
    traces.update(full=full_trace(), empty=tiny_trace(os="windows"))
    full, empty = (sysprof_command("report", name, "--json").json for name in traces)
    assert list(full) == ["file", "info", "selection", *SECTIONS, "problems"]
    assert list(SECTIONS) == list(BY_NAME)
    assert shape(full) == shape(empty)
    hot = full["functions"][0]
    assert (hot["function"], hot["self_ns"], hot["self_share"], hot["total_samples"]) == ("hot", 6 * MS, 0.75, 6)
    assert full["disk"]["devices"][0]["written_bytes"] == 2 * MIB
    assert (full["cpu"]["cpu_ns"], empty["cpu"]["cpu_ns"]) == (8 * MS, None)


def test_filters_narrow_every_figure(traces):
    traces["t"] = full_trace()
    result = sysprof_command("report", "t", "--json", "--process", "MAKE", "--from", "1ms", "--to", "0.003").json
    assert [(row["pid"], row["samples"]) for row in result["processes"]] == [(1, 2)]
    assert result["selection"] == {"start_ns": MS, "end_ns": 3 * MS, "pids": [], "processes": ["MAKE"], "event": None}
    assert result["disk"]["devices"] == []
    assert len(sysprof_command("report", "t", "--json", "-s", "functions", "-n", 1).json["functions"]) == 1


def test_text_opens_on_the_recorded_command_and_json_on_everything(traces):
    traces["t"] = tiny_trace(
        processes=[{"pid": 1, "role": "command"}, {"pid": 2, "process": "cron"}],
        samples=[{"stack": "main;work"}, {"stack": "tick", "pid": 2}],
    )
    shown = sysprof_command("report", "t").out
    assert "--all shows every process" in shown
    assert "cron" not in shown
    assert all("tick" in sysprof_command("report", "t", *more).out for more in (["--all"], ["--pid", 2], ["--json"]))


def test_groups_and_filters_by_cgroup(traces):
    traces["t"] = tiny_trace(
        processes=[{"pid": 1, "cgroup": "/docker/abc"}, {"pid": 2, "cgroup": "/init.scope"}],
        samples=[{"stack": "serve", "count": 3}, {"stack": "tick", "pid": 2}],
        cgroups=[{"time_ns": 0, "cgroup": "/docker/abc", "container": "web"}],
    )
    assert sysprof_command("report", "t", "-s", "cgroups").line("web") == "3.00 ms 75.0% web /docker/abc"
    assert [row["pid"] for row in sysprof_command("report", "t", "--cgroup", "web", "--json").json["processes"]] == [1]
    assert "Did you mean 'web'" in sysprof_command("report", "t", "--cgroup", "we").err


def test_a_region_narrows_the_report(traces):
    regions = [{"kind": "activity", "name": "load", "start_ns": start * MS, "duration_ns": MS} for start in (1, 5)]
    traces["t"] = tiny_trace(samples=[{"stack": "work", "count": 9}], regions=regions)
    assert sysprof_command("report", "t", "--region", "load").line("Only").endswith("the 2.00 ms inside load")
    assert sysprof_command("report", "t", "--region", "load", "--json").json["cpu"]["samples"] == 2


def test_a_line_of_a_log_gives_the_clock_times_to_narrow_by(traces, tmp_path):
    traces["t"] = tiny_trace(samples=[{"count": 900}], start=datetime(2024, 5, 6, 12, 3, 7, tzinfo=UTC))
    (tmp_path / "app.log").write_text("2024-05-06 14:03:07.250 slow request\n")
    zone = ("--time-zone", "+02:00")
    found = sysprof_command("query", "t", "SELECT start_ns FROM regions", "--json", "--log", "app.log", *zone).json
    assert found == [{"start_ns": 250 * MS}]
    part = sysprof_command("report", "t", "--from", "14:03:07.25", "--to", "0.3", "--json", *zone).json
    assert (part["selection"]["start_ns"], part["cpu"]["samples"]) == (250 * MS, 50)
    assert "misses the trace" in sysprof_command("report", "t", "--to", "14:03:01", *zone).err


def test_an_imported_profile_says_what_it_lacks(traces, tmp_path):
    (tmp_path / "p").write_text("main;parse 3\nmain;render 5\n")
    report = sysprof_command("report", "p")
    assert report.line("p ·") == "p · folded stacks"
    assert "no times" in report.line("profile_only")
    assert sysprof_command("report", "p", "--json").json["cpu"]["over_time"] == []
    assert "no range" in sysprof_command("report", "p", "--to", "1s").err
    assert sysprof_command("query", "p", "SELECT DISTINCT time_ns FROM samples", "--json").json == [{"time_ns": None}]


def test_top_functions_alone_build_no_other_table(traces):
    traces["t"] = trace = full_trace()
    for table in KEYED.keys() - {"events", "event_types", "frames", "modules", "identities", "processes"}:
        view_of(trace).store.refine(table, lambda _rows, table=table: pytest.fail(f"built {table}"))
    report = sysprof_command("report", "t", "--section", "functions", "--no-totals")
    assert report.line("hot") == "75.0% 6.00 ms app hot"
    assert "lost_events" in report.out


@pytest.mark.parametrize(("system", "command"), [("linux", "perf record -a -g -e block:"), ("windows", "wpr -start")])
def test_says_what_a_trace_without_samples_holds_and_how_to_record_more(traces, system, command):
    traces["t"] = tiny_trace(os=system, events=[{"name": "Http/Request", "time_ns": 0, "stack": "serve"}] * 3)
    report = sysprof_command("report", "t")
    assert report.line("Http/Request") == "3 other Http/Request"
    assert command in report.line("disk requests")
    assert sysprof_command("report", "t", "--event", "request").line("serve") == "100.0% 3 100.0% 3 app serve"


def test_a_quiet_disk_is_not_called_unrecorded(traces):
    traces["t"] = tiny_trace(events=[{"name": "block:block_rq_issue", "kind": "disk_io", "time_ns": 0}])
    assert sysprof_command("report", "t", "-s", "disk").line("disk") == "Recorded, but none here disk requests"


def test_a_long_tree_keeps_the_failed_and_the_busy(traces):
    children = [{"pid": pid, "parent_pid": 1, "start_ns": pid, "exit_code": int(pid == 70)} for pid in range(2, 99)]
    traces["t"] = tiny_trace(processes=[{"pid": 1}, *children], samples=[{"pid": 90}])
    tree = sysprof_command("report", "t", "-s", "tree", "--top", 3, "--json").json["tree"]
    assert ([row["pid"] for row in tree["processes"]], tree["count"], tree["failed"]) == ([1, 70, 90], 98, 1)


@pytest.mark.parametrize("width", [50, 80])
def test_hostile_names_stay_text_and_fit(traces, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    traces["t"] = full_trace(hot="\x1b[2J[red]" + "長" * 200, process="\x07[/b]\n")
    report = sysprof_command("report", "t")
    assert not set(report.out) & {"\x1b", "\x07"}
    assert r"\x07[/b]\n (1)" in report.out
    assert max(map(cell_len, report.out.splitlines())) <= width


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_works_in_any_encoding(traces, encoding):
    traces["t"] = full_trace(hot="日本")
    shown = sysprof_command("report", "t", encoding=encoding).raw_out.decode(encoding)
    assert r"\u65e5\u672c" in shown
    assert "####" in shown
    assert sysprof_command("report", "t", "--json", encoding=encoding).json["functions"][0]["function"] == "日本"


def test_colour_only_where_it_is_wanted(traces, monkeypatch):
    traces["t"] = full_trace(hot="[blink]x")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    coloured = sysprof_command("report", "t", "-s", "functions").out
    assert "\x1b[1m" in coloured
    assert "[blink]x" in coloured
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in sysprof_command("report", "t", "-s", "functions").out


def test_a_linux_trace_shows_what_was_planted():
    report = sysprof_command("report", corpus_file("perf/system-6.1.data"), "--all")
    assert report.line("Disk") == "Disk 326 requests: 16.0 MiB read, 64.0 MiB written"
    assert report.line("planted (103)").startswith("2.18 s")
    assert report.line("Process tree").endswith("3 failed")


def test_a_windows_trace_shows_its_busiest_process_and_its_faults():
    result = sysprof_command("report", corpus_file("etl/net.4.5.2.x64.etl.zip"), "--json", "-n", 3).json
    assert result["processes"][0]["process"] == "Test.x64.exe"
    assert result["cpu"]["samples"] == 6320
    assert result["memory"]["total_faults"][0]["hard_faults"] == 153
