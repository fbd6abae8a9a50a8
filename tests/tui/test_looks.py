"""Sizes, themes, NO_COLOR, hostile names, help and the command palette."""

import random
import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from sysprof.tui.cells import fit
from sysprof.tui.screens.dialogs import TRACE_HELP
from tests.support.tiny_trace import MS, tiny_trace
from tests.support.tui_driver import LARGE, SMALL, exploring, synchronous

NAMES = [
    "[bold red]x[/]",
    "\x1b]0;title\x07\x1b[2J",
    "漢字のとても長い名前" * 9,
    "std::vector<" * 3000,
    "a\nb\u202ec",
    "🔥e\u0301",
]


def hostile_trace():
    numbered = list(enumerate(NAMES, 1))
    return tiny_trace(
        hostname=NAMES[1],
        os_version=NAMES[1],
        processes=[{"pid": pid, "process": name, "command_line": name, "cgroup": f"/{name}"} for pid, name in numbered],
        samples=[{"pid": pid, "name": NAMES[1], "stack": [name, f"{name}!f"], "count": 20} for pid, name in numbered],
        thread_states=[
            {
                "pid": pid,
                "start_ns": start_ms * MS,
                "duration_ns": 60 * MS,
                "state": state,
                "cpu": pid,
                "waker_tid": 2,
                "stack": [name],
            }
            for pid, name in numbered
            for start_ms, state in ((0, "running"), (60, "sleeping"))
        ],
        disk_io=[
            {"pid": pid, "start_ns": MS, "duration_ns": MS, "path": name, "device": name, "op": "read"}
            for pid, name in numbered
        ],
        memory=[{"pid": pid, "time_ns": MS, "resident_bytes": 4096} for pid, _ in numbered],
        page_faults=[{"pid": pid, "time_ns": MS, "hard": True, "weight": 1, "path": name} for pid, name in numbered],
        calls=[{"pid": pid, "start_ns": MS, "duration_ns": 1, "function": name} for pid, name in numbered],
        regions=[
            {"pid": pid, "start_ns": MS, "duration_ns": 50 * MS, "kind": kind, "name": name, "detail": name}
            for pid, name in numbered
            for kind in ("activity", "gc", "jit")
        ],
        sockets=[{"pid": pid, "socket_key": pid - 1, "role": "connected", "remote": name} for pid, name in numbered],
        cgroups=[{"time_ns": 0, "cgroup": f"/{name}", "container": name} for name in NAMES],
        problems=[{"code": "x", "count": 1, "message": name} for name in NAMES],
    )


@pytest.mark.parametrize("size", [SMALL, LARGE])
@synchronous
async def test_names_stay_text_and_break_no_layout(size, findings):
    shown = ""
    async with exploring(hostile_trace(), size, name=NAMES[1]) as user:
        async for _ in user.every_view():
            await user.press("down")
            assert [cell_len(line) for line in user.lines] == [size[0]] * size[1]
            assert not re.search("[\x00-\x1f\u202e]", "".join(user.lines))
            shown += user.text
        for keys in (["2", "F"], ["escape", "p"]):
            await user.press(*keys)
            assert [cell_len(line) for line in user.lines] == [size[0]] * size[1]
            assert not re.search("[\x00-\x1f\u202e]", "".join(user.lines))
    assert all(text in shown for text in ("[bold red]x[/]", r"\x1b]0;title", "漢字のとても"))


@synchronous
async def test_a_name_that_was_cut_can_be_read_in_full():
    name = "std::vector<" * 20 + "int" + ">" * 20 + "::push_back"
    async with exploring(tiny_trace(samples=[{"stack": [name]}])) as user:
        await user.press("2", "down")
        assert "std::vector<…>::push_back" in user.line_with("▸")
        await user.click("m more")
        assert name in "".join(line.strip() for line in user.lines)


@synchronous
async def test_neighbouring_boxes_and_the_busiest_processes_differ_in_colour():
    # Keys that are equal modulo the number of hues, however many there are.
    pids = [2520 * number for number in range(1, 9)]
    processes = [{"pid": pid, "process": f"p{pid}"} for pid in pids]
    samples = [{"pid": pid, "stack": f"f{pid}", "count": 10} for pid in pids]
    async with exploring(tiny_trace(processes=processes, samples=samples), LARGE) as user:
        assert len({user.style_at(f"● p{pid} ").color for pid in pids}) == len(pids)
        await user.press("2")
        assert len({user.style_at(f"■ p{pid} ").color for pid in pids}) == len(pids)
        boxes = [user.style_at(f"▏{name} ").bgcolor for name in sorted(f"f{pid}" for pid in pids)]
        assert all(left != right for left, right in pairwise(boxes))


@synchronous
async def test_ctrl_c_says_how_to_quit(story):
    async with exploring(story) as user:
        await user.press("ctrl+c")
        assert user.status == "Press q to quit."
        await user.press("p", "ctrl+c")
        assert user.status == "Cancelled. Press q to quit."
        assert "by CPU time" not in user.text


@given(st.text(), st.integers(0, 30), st.booleans())
def test_fitted_text_has_its_width(text, width, keep_end):
    assert cell_len(fit(text, width, keep_end=keep_end)) == width


@synchronous
async def test_without_colour_states_and_the_cursor_still_show(story, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with exploring(story) as user:
        await user.press("3", "end")
        lanes = {name: set(user.line_with(f"{name} ")[18:78]) - set(" ┃") for name in ("waiter", "holder", "copy")}
        assert lanes["copy"] == {"═"}
        assert "─" in lanes["waiter"]
        assert "▆ running  ═ blocked  ─ sleeping" in user.text
        assert lanes["holder"] <= {"▆", "█"}
        assert user.style_at("▸ ").reverse
        await user.press("2")
        await user.answer("/", "ar")
        assert "*warm" in user.text
        styles = {segment.style for strip in user.strips for segment in strip}
        assert all(color is None or color.is_default for style in styles for color in (style.color, style.bgcolor))


@synchronous
async def test_the_theme_switches_between_dark_and_light(story, findings):
    async with exploring(story) as user:
        assert max(user.style_at("Why it was slow").bgcolor.triplet) < 50
        await user.press("d")
        await user.until(lambda: min(user.style_at("Why it was slow").bgcolor.triplet) > 200)
        assert min(user.style_at("compile (11)").bgcolor.triplet) > 150


@synchronous
async def test_help_lists_the_keys_and_the_palette_runs_them(story):
    async with exploring(story, LARGE) as user:
        await user.click("? help")
        await user.until(lambda: "Back one step" in user.text)
        await user.press("escape", "ctrl+p")
        await user.type("slowest")
        await user.until(lambda: "View Disk: Slowest" in user.text)
        await user.press("enter")
        await user.until(lambda: "Requests, slowest first" in user.text)
        listed = {key for section in TRACE_HELP.values() for keys in section for key in keys.split()}
        async for _ in user.every_view():
            named = {key.keys.split()[0] for key in user.app.screen.commands() if key.title}
            assert named - {"?"} <= listed


@synchronous
async def test_it_fills_any_size(story):
    async with exploring(story) as user:
        for size in ((250, 70), (40, 12), (3, 3)):
            await user.pilot.resize_terminal(*size)
            async for _ in user.every_view():
                assert [cell_len(line) for line in user.lines] == [size[0]] * size[1]
        await user.pilot.resize_terminal(*SMALL)
        await user.settle()
        assert "q quit" in user.lines[-1]


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(2))
@synchronous
async def test_random_keys_and_clicks_break_nothing(story, seed):
    choose = random.Random(seed)
    keys = [
        *"12345678vvvVibfnxsS+-,.[]0a!T/pFK*",
        "space",
        "tab",
        "escape",
        "end",
        "pagedown",
        *["enter", "up", "down", "left", "right"] * 3,
    ]
    async with exploring(story, (SMALL, LARGE)[seed % 2]) as user:
        for _ in range(40):
            user.send(*choose.choices(keys, k=4))
            await user.drain()
            assert user.lines
            await user.drag(*((choose.randrange(80), choose.randrange(2, 22)) for _ in range(2)))
            assert not user.errors
