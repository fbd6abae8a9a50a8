"""The start screen, opening, and recording."""

import shutil
import subprocess
import sys
import threading

import pytest

import sysprof
from sysprof import progress
from sysprof.backends.inputs.demo import demo_path
from sysprof.cli.output import terminal
from sysprof.tui.app import Explorer, run
from tests.support.command_line import sysprof_command
from tests.support.needs import need_perf
from tests.support.tui_driver import User, driving, exploring, synchronous


@synchronous
async def test_the_demo_opens_from_the_start_screen():
    async with driving(Explorer()) as user:
        assert all(choice in user.text for choice in ("Open a trace", "Record", "Try the demo"))
        await user.press("down", "down", "enter")
        await user.until(lambda: "Why it was slow" in user.text)
        assert user.lines[0].startswith(" demo")


@synchronous
async def test_a_file_is_chosen_from_a_list_and_a_bad_one_is_explained(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "a[b].txt").write_text("no trace")
    shutil.copy(demo_path(), tmp_path / "runs" / "story.sysprof")
    async with driving(Explorer()) as user:
        await user.press("o", "enter")
        await user.until(lambda: "a[b].txt" in user.text)
        assert user.find("story.sysprof")[1] < user.find("a[b].txt")[1]
        await user.press("down", "enter")
        await user.until(lambda: "a[b].txt is " in user.text)
        await user.press(*["backspace"] * 8, "s", "enter")
        await user.until(lambda: "Why it was slow" in user.text)
        assert user.lines[0].startswith(" story.sysprof")


@synchronous
async def test_loading_shows_progress_and_can_be_cancelled():
    go_on, outcome = threading.Event(), []

    def load(_path):
        progress.report("Reading [the] records", 0.25)
        go_on.wait(60)
        try:
            progress.report("More")
        except sysprof.Error:
            outcome.append("abandoned")
            raise

    app = Explorer("big.data", load=load)
    async with app.run_test() as pilot:
        user = User(app, pilot)
        await user.until(lambda: "Reading [the] records" in user.text and "25%" in user.text)
        await user.press("escape")
        go_on.set()
        await user.until(lambda: outcome)
    assert app.failure is None


@synchronous
async def test_a_file_that_does_not_open_ends_the_program_with_its_error():
    async with driving(Explorer("missing.data")) as user:
        assert isinstance(user.app.failure, sysprof.Error)
        assert "missing.data" in str(user.app.failure)


def test_the_first_screen_waits_for_no_heavy_import():
    code = "import sys, sysprof.tui.app; print(*{'polars', 'numpy', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_the_command_line_gives_the_first_selection_and_the_symbols(monkeypatch):
    calls = []
    monkeypatch.setattr(terminal, "is_interactive", lambda _stream: True)
    monkeypatch.setattr("sysprof.tui.app.run", lambda path, **given: calls.append((path, given)))
    assert sysprof_command("--pid", 10, "t", "--to", "1s", "--symbols", __file__, "--symbol-servers").status == 0
    ((path, given),) = calls
    assert (path, given["first"].pid, given["first"].end) == ("t", [10], "1s")
    assert given["opened_with"]("t") == {"symbols": [__file__], "symbol_servers": True}


@synchronous
async def test_copied_code_opens_the_trace_as_the_command_line_did(story):
    async with exploring(story, opened_with=lambda _path: {"symbols": ["/debug"], "kallsyms": "k"}) as user:
        await user.press("5", "c")
        assert "sysprof.open('trace', symbols=['/debug'], kallsyms='k')" in user.app.clipboard


def test_without_a_terminal_it_says_so():
    with pytest.raises(sysprof.Error, match="needs a terminal"):
        run("perf.data")


@pytest.mark.parametrize(
    ("command", "seconds", "complaint"),
    [("make 'all", "", "No closing quotation"), ("make | tee", "", "No shell"), ("", "soon", "number above zero"),
     ("no-such-program-here", "", "no-such-program-here")],
)  # fmt: skip
@synchronous
async def test_a_recording_that_cannot_start_is_explained(command, seconds, complaint):
    if complaint == command:
        need_perf()
    async with driving(Explorer()) as user:
        await user.press("r")
        await user.type(command)
        await user.press("tab")
        await user.type(seconds)
        await user.press("enter")
        await user.until(lambda: complaint in str(user.app.screen.query(".failure").last().content))


@synchronous
async def test_a_recording_shows_progress_stops_on_a_key_and_opens(planted, tmp_path):
    need_perf()
    async with driving(Explorer()) as user:
        await user.press("r")
        await user.type(f"{planted} cpu 100")
        user.send("enter")
        await user.until(lambda: any(f"Recording {seconds}." in user.text for seconds in range(1, 10)))
        await user.press("enter")
        await user.answer("p", "planted")
        await user.press("2", "v")
        assert "hot_" in user.line_with("▸ ")
    assert (tmp_path / "planted.sysprof").is_dir()
