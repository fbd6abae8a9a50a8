"""Sorting, searching, scrolling, export, and the code that reproduces a table."""

import json
import threading
import time

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from textual import events

import sysprof
from sysprof import analysis, progress
from sysprof.tui.app import Explorer
from sysprof.tui.place import ViewId
from tests.support.needs import FIXTURES
from tests.support.tiny_trace import MS, tiny_trace
from tests.support.tui_driver import LARGE, driving, exploring, synchronous


@synchronous
async def test_a_heading_or_a_key_sorts(story):
    async with exploring(story) as user:
        await user.press("2", "v")
        await user.click("Function  ")
        assert "Function▴" in user.text
        assert "emit" in user.line_with("▸ ")
        await user.press("S")
        assert "warm" in user.line_with("▸ ")
        await user.press("escape")
        assert "hot" in user.line_with("▸ ")
        await user.press("s", "s", "s")
        assert "Total▾" in user.text
        assert "main" in user.line_with("▸ ")


@synchronous
async def test_search_is_live_and_plain_and_esc_takes_it_back(story):
    async with exploring(story) as user:
        await user.press("2", "v", "/")
        await user.type("WAR")
        assert "warm" in user.line_with("▸ ")
        await user.type("(.*")
        assert "Nothing matches “WAR(.*”" in user.text
        await user.press("escape")
        assert "hot" in user.line_with("▸ ")


@synchronous
async def test_keys_typed_ahead_act_in_order_on_the_rows_that_they_were_meant_for(story):
    async with exploring(story) as user:
        user.send("5", "/", *"server", "enter", "enter")
        await user.drain()
        await user.settle()
        assert "server (13)" in user.lines[0]
        assert "under_lock" in user.section("Flame graph")


@synchronous
async def test_a_long_table_is_fetched_a_page_at_a_time():
    trace = tiny_trace(samples=[{"stack": "main", "count": 9_000}])
    async with exploring(trace) as user:
        await user.press("7", "end")
        assert user.status.startswith("9,000 of 9,000")
        assert "8.999000" in user.line_with("▸ ")
        assert user.app.screen.pane.data.rows.height <= 2_000
        await user.mouse(events.MouseScrollUp, 10, 10)
        assert "8.996000" in user.line_with("▸ ")
        await user.press("home", "pagedown")
        assert "0.000000" not in user.text


@synchronous
async def test_a_slow_query_blocks_no_key_and_only_the_newest_is_run(story, findings, monkeypatch):
    ranges, go_on, real = [], threading.Event(), analysis.explain

    def slow(trace):
        ranges.append(trace._view.from_ns)
        if trace._view.from_ns:
            go_on.wait(60)
        return real(trace)

    monkeypatch.setattr(analysis, "explain", slow)
    async with exploring(story) as user:
        user.send("+")
        await user.until(lambda: len(ranges) == 2)
        user.send("+", "+")
        await user.until(lambda: "(125 ms)" in user.lines[0] and "working…" in user.line_with("Why it was slow"))
        go_on.set()
        await user.settle()
        assert "working…" not in user.text
    assert ranges == [None, 250 * MS, 437_500_000]


@synchronous
async def test_an_explanation_that_is_no_longer_wanted_is_given_up(story, findings, monkeypatch):
    started, ended, real = threading.Event(), [], analysis.explain

    def endless(trace):
        if trace._view.from_ns:
            started.set()
            try:
                while True:
                    progress.report("Explaining")
                    time.sleep(0.01)
            finally:
                ended.append(True)
        return real(trace)

    monkeypatch.setattr(analysis, "explain", endless)
    async with exploring(story) as user:
        user.send("+")
        await user.until(started.is_set)
        await user.press("0")
        await user.until(lambda: ended)
        assert not user.errors
        assert "compile (11)" in user.section("Why it was slow")


@synchronous
async def test_a_failed_query_shows_in_its_pane_alone(story, findings, monkeypatch):
    monkeypatch.setattr(analysis, "explain", lambda _trace: 1 / 0)
    async with exploring(story) as user:
        assert "ZeroDivisionError" in user.section("Why it was slow")
        assert "compile" in user.section("Processes")
        monkeypatch.setattr("sysprof.tui.panes.thread_data.thread_cells", lambda _trace, **_keywords: 1 / 0)
        await user.press("3")
        assert "ZeroDivisionError" in user.line_with("─ Threads")


@pytest.mark.parametrize(
    ("suffix", "read"),
    [
        ("csv", pl.read_csv),
        ("parquet", pl.read_parquet),
        ("json", lambda path: pl.DataFrame(json.loads(path.read_text()))),
    ],
)
@synchronous
async def test_export_writes_the_rows_that_are_shown(story, tmp_path, suffix, read):
    async with exploring(story) as user:
        await user.press("2", "v")
        await user.answer("/", "ar")
        await user.answer("e", f"out.{suffix}")
        await user.until(lambda: user.status == f"Wrote 3 rows to out.{suffix}.")
    assert read(tmp_path / f"out.{suffix}")["function"].sort().to_list() == ["parse", "start", "warm"]


@synchronous
async def test_export_replaces_nothing_unasked(story, tmp_path):
    (tmp_path / "tree.csv").write_text("mine")
    async with exploring(story) as user:
        await user.press("5", "e", "enter")
        assert "tree.csv exists" in user.status
        await user.press("enter")
        assert (tmp_path / "tree.csv").read_text() == "mine"
        await user.answer("e", "nowhere/tree.csv")
        assert "there is no folder" in user.text
        await user.press("escape", "e", "enter", "y", "enter")
        await user.until(lambda: user.status.startswith("Wrote 4 rows"))


@synchronous
async def test_copied_code_reproduces_every_table(findings, monkeypatch):
    path = str(FIXTURES / "system-6.1.data")
    trace = sysprof.open(path)
    monkeypatch.setattr(sysprof, "open", {path: trace}.__getitem__, raising=False)
    async with driving(Explorer(path), LARGE) as user:
        await user.press("7", "v")
        await user.answer("t", "1s-4s")
        await user.answer("p", "planted")
        await user.click("sched:sched_switch", times=2)
        await user.answer("w", "next_pid = 0")
        await user.answer("/", "plant")
        await user.press("s")
        screen, copied = user.app.screen, set()
        for tab in screen.tabs:
            for view in tab.views:
                screen.show_tab(tab, view)
                await user.settle()
                for pane in screen.panes:
                    if pane.id not in copied and (query := pane.table_query()):
                        copied.add(pane.id)
                        exec(screen.source.code(query), names := {})
                        assert_frame_equal(names["table"], screen.source.rows(query).collect())
        assert len(copied) > 20
        await user.show(ViewId.EVENT_LIST)
        await user.press("c")
        assert "sysprof.open(" in user.text
        exec(user.app.clipboard, names := {})
        assert set(names["table"]["next_pid"]) == {0}
