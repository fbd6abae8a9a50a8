"""What each tab shows of a trace whose figures are known, and where Enter leads."""

import sys
from datetime import UTC, datetime

import pytest

from sysprof.tui.place import ViewId
from tests.support.tiny_trace import MS, tiny_trace
from tests.support.tui_driver import LARGE, exploring, synchronous, words


@synchronous
async def test_overview_has_findings_processes_facts_and_problems(story, findings):
    async with exploring(story, LARGE) as user:
        assert "compile (11)" in user.section("Why it was slow")
        assert "copy 12 0 300 ms 0 B 21.0 MiB" in words(user.section("Processes"))
        assert "too low: context switches are missing" in user.section("Machine and trace")
        assert "⚠ 7  Seven events were lost." in user.section("Problems in the data")


@synchronous
async def test_it_opens_on_the_recorded_command_and_the_rest_is_one_key_away():
    processes = [{"pid": 1, "process": "perf", "role": "recorder"}, {"pid": 2, "process": "job", "role": "command"}]
    async with exploring(tiny_trace(processes=processes, samples=[{"pid": 1}, {"pid": 2}])) as user:
        assert "recorded command" in user.lines[0]
        assert "perf" not in user.section("Processes")
        await user.press("a")
        assert "perf (recorder)" in user.section("Processes")


@synchronous
async def test_the_flame_graph_starts_below_a_long_trunk():
    trunk = ";".join(f"start_{depth}" for depth in range(100))
    async with exploring(tiny_trace(samples=[{"stack": f"{trunk};left"}, {"stack": f"{trunk};right"}])) as user:
        await user.press("2")
        assert "right" in user.line_with("▏left")
        await user.press("home")
        assert "▸[all]" in user.text


@synchronous
async def test_narrow_callees_do_not_look_like_self_time():
    samples = [{"stack": "main", "count": 300}, *({"stack": f"main;tiny_{n}"} for n in range(300))]
    async with exploring(tiny_trace(samples=samples)) as user:
        await user.press("2")
        assert user.lines[user.find("▏main")[1] + 1] == " " * 40 + "░" * 39 + " "


@synchronous
async def test_the_flame_graph_zooms_inverts_and_searches(story):
    async with exploring(story) as user:
        await user.press("2")
        await user.click("emit")
        assert user.status == "33.3% (400 ms), self 0.0% · emit · app"
        await user.press("enter")
        assert "zoomed to 33.3%" in user.text
        assert "parse" not in user.text
        await user.press("down", "left")
        assert user.status.endswith("vfs_write · kernel · kernel")
        await user.press("escape")
        assert "parse" in user.text
        await user.answer("/", "AR")
        assert "91.7% match “AR”" in user.text  # parse, warm and start
        await user.press("escape", "i")
        assert user.find("hot")[1] < user.find("parse")[1]
        await user.press("i", "b")
        assert user.find("▏server")[1] < user.find("▏start")[1]


@synchronous
async def test_inlined_frames_show_when_asked_and_look_different(story):
    async with exploring(story) as user:
        await user.press("2")
        assert "spin" not in user.text
        await user.press("n")
        assert user.style_at("↳spin").italic
        assert not user.style_at("hot").italic
        await user.press("v")
        assert "50.0%" in user.line_with("↳ spin")


@synchronous
async def test_functions_lead_to_callers_and_back(story):
    async with exploring(story, LARGE) as user:
        await user.press("2", "v", "down")
        assert "25.0% 300 ms emit" in words(user.section("Callers of warm"))
        await user.press("tab", "enter")
        assert "warm" in user.section("Callees of emit")
        await user.press("escape")
        assert "Callers of warm" in user.text


@pytest.mark.parametrize("recorded_in", [2000, 2999])
@synchronous
async def test_hot_lines_show_in_their_source(tmp_path, recorded_in):
    if sys.platform == "darwin":
        pytest.skip("paths that a trace names are not opened on macOS")
    (tmp_path / "loop.c").write_text("int x;\n\f\nwhile (go)\n\tx++; // \x1b[31m\n")
    samples = [{"stack": "main;hot@loop.c:4", "count": 3}, {"stack": "main;gone@missing.c:9"}]
    async with exploring(tiny_trace(samples=samples, start=datetime(recorded_in, 1, 1, tzinfo=UTC))) as user:
        await user.press("2", "v", "enter")
        assert "loop.c:4" in user.section("Hot lines of hot")
        assert r"75.0% 4 x++; // \x1b[31m" in words(user.section("loop.c"))
        assert ("changed since the recording" in user.text) == (recorded_in == 2000)
        await user.press("f", "down")
        assert "missing.c is not on this machine" in user.text


@synchronous
async def test_cpu_lanes_name_their_process_and_select_it(story):
    async with exploring(story) as user:
        await user.press("2")
        assert "compile" in user.line_with("CPU 0")
        await user.click("▏server")
        assert "100.0% busy, mostly server" in user.status
        await user.press("enter")
        assert "· server" in user.lines[0]
        assert "parse" not in user.text


@synchronous
async def test_another_event_can_be_counted(story):
    async with exploring(story) as user:
        await user.press("2", "x")
        await user.click("cache-misses", times=2)
        assert "scatter" in user.section("Flame graph · cache-misses")
        assert "5 samples" in user.status


@synchronous
async def test_a_trace_without_samples_can_count_a_tracepoint():
    async with exploring(tiny_trace(events=[{"name": "app:mark", "time_ns": MS, "stack": "main;note"}])) as user:
        await user.press("2")
        await user.click("x count another event")
        await user.press("enter")
        assert "note" in user.section("Flame graph · app:mark")


@synchronous
async def test_calls_show_counts_latencies_and_callers(story):
    async with exploring(story) as user:
        await user.show(ViewId.PROBED_CALLS)
        assert "fee 42 210 µs 5.00 µs" in words(user.section("Probed functions"))
        assert "price" in user.section("Who called fee")


@synchronous
async def test_a_wait_in_the_lanes_leads_to_its_waker_and_on_to_what_that_ran(story):
    async with exploring(story) as user:
        await user.press("3")
        await user.click((25, user.find("waiter")[1]))
        assert user.status == "waiter (13) sleeping for 400 ms (futex), woken by holder (14)"
        assert "take_lock" in user.section("Where it waited")
        await user.press("enter")
        assert user.line_with("▸ ").startswith("▸ holder")
        assert "under_lock" in user.section("What it ran")
        await user.press("enter")
        assert "0.200–0.400 s (200 ms) · thread holder (14)" in user.lines[0]
        await user.press("escape", "escape")
        assert user.status.startswith("waiter (13) sleeping for 400 ms")
        await user.press("shift+right", "shift+right", "shift+right", "enter")
        assert "a timer or a device" in user.status


@synchronous
async def test_the_critical_path_is_marked_in_the_lanes(story):
    async with exploring(story) as user:
        await user.answer("p", "compile")
        await user.press("3")
        assert "compile cpu" in user.line_with("Critical path ◆")
        assert "11◆" in user.line_with("▸ compile")


@synchronous
async def test_waits_have_a_flame_graph_and_scheduling_delays(story):
    async with exploring(story) as user:
        await user.press("3")
        await user.click("Off-CPU flame")
        await user.click("take_lock")
        assert "(400 ms)" in user.status
        await user.press("v")
        assert "waiter 13 1 7.00 ms" in words(user.section("Time in the queue"))
        await user.press("enter", "enter")
        assert user.status == "waiter (13) runnable for 7.00 ms (woken)"


@synchronous
async def test_disk_has_charts_a_heat_map_and_requests_by_file(story):
    async with exploring(story, LARGE) as user:
        await user.press("4")
        assert all(label in user.section("Throughput") for label in ("Rate", "IOPS", "Queue"))
        assert "sda 170 ms 22" in words(user.section("By device"))
        await user.click("░ ")
        assert user.status.startswith("1 request here took")
        await user.click("Files")
        await user.click("/data/copy", times=2)
        assert words(user.line_with("▸ ")).startswith("▸ 40.0 ms 0.550000 write 1.00 MiB ● copy")
        assert "sync_all" in user.section("Stack")
        await user.press("f")
        assert "/src/Makefile" in user.line_with("▸ ")


@synchronous
async def test_processes_show_as_a_tree_that_opens_to_threads(story):
    async with exploring(story) as user:
        await user.press("5")
        assert "Command  make -j2 all" in user.text
        assert "◂━" in user.line_with("● make")
        assert " ━" in user.line_with("│ ● copy")
        await user.press("down", "space")
        assert user.line_with("│ │ ◦ holder").split()[4] == "14"
        await user.click("holder", times=2)
        assert "thread holder (14)" in user.lines[0]
        assert "under_lock" in user.text


@synchronous
async def test_memory_has_sizes_first_touches_and_hard_faults(story):
    async with exploring(story) as user:
        await user.press("6")
        assert "peak 100 MiB" in user.section("Resident size of compile (11)")
        assert "+90.0 MiB" in user.line_with("● compile")
        await user.press("enter")
        await user.click("grow")
        assert user.status.startswith("75.0% (75 faults)")
        await user.click("Hard faults")
        assert "/lib/big.so" in user.section("Hard faults by file")


@synchronous
async def test_events_filter_by_sql_and_by_name(story):
    async with exploring(story) as user:
        await user.press("7")
        await user.answer("w", "no_such = 1")
        assert "no_such" in "".join(user.lines[-5:-2])
        await user.press("escape")
        await user.answer("w", "process = 'make'")
        assert user.status == "1 of 1 · make · app:mark"
        assert "note" in user.section("Stack")
        await user.press("v")
        await user.click("cache-misses", times=2)
        assert user.status.startswith("1 of 5 ")


@pytest.mark.parametrize(
    ("os", "key", "lack", "command"),
    [
        ("linux", "2", "CPU samples", "perf record -g -e cpu-clock"),
        ("linux", "3", "context switches", "sched:sched_switch"),
        ("windows", "4", "disk requests", " sysprof record -- COMMAND"),
        ("linux", "6", "memory readings", "sudo sysprof record"),
    ],
)
@synchronous
async def test_a_tab_without_its_events_says_how_to_record_them(os, key, lack, command):
    async with exploring(tiny_trace(events=[{"name": "mark", "time_ns": MS}], os=os)) as user:
        await user.press(key)
        assert lack in user.line_with("This trace has no")
        assert command in user.text
        assert ("sudo" in user.text) == (os == "linux")
