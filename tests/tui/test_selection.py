"""The one range and process filter, by keys and by mouse."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from textual import events

import sysprof
from sysprof.trace.info import TraceInfo
from sysprof.tui.first_selection import FirstSelection
from sysprof.tui.selection import Selection
from sysprof.tui.times import parse_range, ruler
from tests.support.tiny_trace import MS, tiny_trace
from tests.support.tui_driver import exploring, synchronous


@synchronous
async def test_keys_zoom_and_pan_and_esc_undoes_each_gesture(story):
    async with exploring(story) as user:
        assert "whole trace · all processes" in user.lines[0]
        await user.press("+")
        assert "0.250–0.750 s (500 ms)" in user.lines[0]
        await user.press("right", "right", "right")
        assert "0.500–1.000 s" in user.lines[0]
        await user.press("5")
        assert "0.500–1.000 s" in user.lines[0]
        await user.press("escape", "escape")
        assert "0.250–0.750 s" in user.lines[0]
        assert "Why it was slow" in user.text
        await user.press("escape")
        assert "whole trace" in user.lines[0]


@synchronous
async def test_zoom_stops_at_a_microsecond_and_the_range_stays_visible(story):
    async with exploring(story) as user:
        await user.type("+" * 25)
        assert "(1.00 µs)" in user.lines[0]
        assert "╰─" in user.line_with("zoomed in")
        await user.press("0")
        assert "whole trace" in user.lines[0]


@synchronous
async def test_keys_move_each_edge(story):
    async with exploring(story) as user:
        await user.press("[", *["right"] * 6, "]", "shift+left", "left", "left", "left", "left", "enter")
        assert "0.100–0.800 s" in user.lines[0]
        await user.press("[", "right", "escape")
        assert "0.100–0.800 s" in user.lines[0]
        await user.press("escape")
        assert "whole trace" in user.lines[0]


@synchronous
async def test_a_drag_selects_in_either_direction_and_the_wheel_zooms(story):
    async with exploring(story) as user:
        await user.drag((18 + 35, 3), (18 + 30, 3))
        assert "0.500–0.600 s" in user.lines[0]
        await user.mouse(events.MouseScrollDown, 18 + 30, 3)
        assert "0.500–0.625 s" in user.lines[0]


@synchronous
async def test_a_typed_range_and_process_narrow_every_figure(story):
    async with exploring(story) as user:
        await user.press("5")
        await user.answer("t", "100-350ms")
        await user.answer("p", "Server")
        assert "0.100–0.350 s (250 ms) · server" in user.lines[0]
        assert "150 ms" in user.section("Process tree")
        assert "compile" not in user.section("Process tree")
        await user.answer("p", "11, 10")
        assert "250 ms" in user.line_with("● compile")
        await user.press("a")
        assert "all processes" in user.lines[0]


@synchronous
async def test_a_process_is_chosen_from_a_list_that_narrows_as_one_types(story):
    async with exploring(story) as user:
        await user.press("p")
        assert user.find("all processes  ")[1] < user.find("compile (11)  ")[1] < user.find("server (13)  ")[1]
        await user.type("CO")
        assert "server (13)  " not in user.text
        await user.press("down", "enter")
        assert "· copy (12)" in user.lines[0]
        await user.press("p")
        await user.type("-j2")
        await user.click("make -j2 all")
        assert "· make (10)" in user.lines[0]
        await user.press("p", "enter")
        assert "all processes" in user.lines[0]


@synchronous
async def test_a_name_or_a_cgroup_selects_all_its_processes():
    processes = [{"pid": pid, "process": name, "cgroup": cgroup} for pid, name, cgroup in
                 ((1, "cc", "/build"), (2, "cc", "/build"), (3, "ld", "/build/link"), (4, "cron", "/"))]  # fmt: skip
    async with exploring(tiny_trace(processes=processes, samples=[{"pid": pid} for pid in range(1, 5)])) as user:
        await user.press("5")
        await user.answer("p", "cc")
        assert user.section("Process tree").count("●") == 2
        await user.answer("p", "/build")
        assert user.section("Process tree").count("●") == 3


@pytest.mark.parametrize(("role", "first_range"), [(None, "999.9"), ("command", "whole trace")])
@synchronous
async def test_it_opens_where_the_events_are_unless_the_emptiness_is_a_commands_wait(role, first_range):
    events = [{"name": "tick", "time_ns": ms * MS} for ms in (0, *range(1_000_000, 1_000_200))]
    async with exploring(tiny_trace(events=events, processes=[{"pid": 1, "role": role}])) as user:
        assert first_range in user.lines[0]
        assert ("0 selects the whole trace" in user.status) == (role is None)


@synchronous
async def test_a_wrong_answer_is_explained_and_can_be_corrected(story):
    async with exploring(story) as user:
        await user.answer("p", "compil,")
        assert "Did you mean 'compile'?" in user.lines[-3]
        await user.press("backspace", "e", "enter")
        assert "· compile" in user.lines[0]
        await user.answer("t", "5s-6s")
        assert "ends at 1.00 s" in user.lines[-3]
        await user.press("escape")
        assert "whole trace" in user.lines[0]


@synchronous
async def test_the_command_line_makes_the_first_selection(story):
    first = FirstSelection(process=["compile"], event="cache-misses", end="500ms")
    async with exploring(story, first=first) as user:
        assert "0.000–0.500 s (500 ms) · compile" in user.lines[0]
        assert "scatter" in user.section("Flame graph · cache-misses")


@pytest.mark.parametrize(
    ("typed", "range_ms"),
    [("1.5s-2s", (1500, 2000)), ("1.5 2", (1500, 2000)), ("200 ms – 1 s", (200, 1000)), ("200..350MS", (200, 350)),
     ("200ms", (200, None)), ("-3", (None, 3000)), ("0 to .5", (0, 500)), ("", (None, None)),
     ("1000us-1m", (1, 60_000))],
)  # fmt: skip
def test_ranges_as_people_type_them(typed, range_ms):
    assert parse_range(typed, TraceInfo(os="linux", duration_ns=10**12)) == tuple(ms and ms * MS for ms in range_ms)


@pytest.mark.parametrize("typed", ["2-1", "soon", "1-2-3", "1d-2d", "9" * 400])
def test_other_text_is_no_range(typed):
    with pytest.raises(sysprof.Error):
        parse_range(typed, TraceInfo(os="linux", duration_ns=10**12))


@given(st.integers(0, 10**14), st.integers(0, 10**14), st.integers(0, 10**14), st.floats(0.01, 100), st.floats(-2, 2))
def test_a_range_stays_inside_the_trace_and_its_window(duration_ns, start_ns, span_ns, factor, fraction):
    selection = Selection(duration_ns).between(start_ns, start_ns + span_ns).zoomed(factor).panned(fraction)
    assert 0 <= selection.start_ns <= selection.end_ns <= duration_ns
    assert selection.span_ns >= min(1000, duration_ns)
    assert selection.surroundings().holds(selection)
    assert len(ruler(selection, 60)) == 60
