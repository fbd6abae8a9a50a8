"""The live view, on windows that the test hands out one at a time."""

import queue

import pytest

import sysprof
from sysprof.tui import live_windows
from sysprof.tui.live_windows import LiveWindows
from sysprof.tui.top import Top
from tests.support.tiny_trace import tiny_trace
from tests.support.tui_driver import driving, synchronous


class Handed:
    """A rolling recording whose next window is whatever the test puts in."""

    def __init__(self, *windows):
        self.windows, self.asked_s, self.times_less = queue.Queue(), [], 0
        for trace in windows:
            self.windows.put(trace)

    def latest(self, seconds):
        self.asked_s.append(seconds)
        if isinstance(trace := self.windows.get(timeout=120), Exception):
            raise trace
        return trace

    def record_less(self):
        self.times_less += 1
        return True


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(live_windows, "_POLL_S", 0.001)
    monkeypatch.setattr(live_windows, "_BUSY_PERIOD_S", 0)
    monkeypatch.setattr(live_windows, "_LATE_S", 1000)


def window(*work, **more):
    """Each of `work` is a pid, a function and its samples. Keys differ between windows, as they do in real ones."""
    samples = [
        {"pid": pid, "process": f"p{pid}", "process_key": key, "thread_key": key, "stack": function, "count": n}
        for key, (pid, function, n) in enumerate(work)
    ]
    return tiny_trace(samples=samples, **more)


def watching(rolling):
    always_busy = iter(range(10**9))
    return driving(Top(LiveWindows(rolling, always_busy.__next__)), waits_for_findings=False)


@synchronous
async def test_the_screen_follows_the_windows_and_keeps_the_chosen_process(findings):
    lack = {"code": "not_recorded_disk", "count": 1, "message": "Record with sudo."}
    rolling = Handed(window((7, "old", 9), (8, "other", 3), problems=[lack]))
    async with watching(rolling) as user:
        assert "● live" in user.lines[0]
        assert user.status == "Not recorded: disk. ! says why."
        assert "old" in user.section("Functions")
        await user.press("enter")
        rolling.windows.put(window((8, "other", 30), (7, "hot_60", 5)))
        await user.until(lambda: "hot_60" in user.text)
        assert "p7 (7)" in user.lines[0]
        assert "other" not in user.text
        rolling.windows.put(sysprof.Error("Process 7 has ended."))
        await user.until(lambda: "frozen" in user.lines[0] and "Process 7 has ended." in user.status)


@synchronous
async def test_the_cursor_stays_on_its_row_when_the_order_changes(findings):
    rolling = Handed(window((1, "a", 9), (2, "b", 5), (3, "c", 1)))
    async with watching(rolling) as user:
        await user.press("down")
        color = user.style_at("● p2").color
        rolling.windows.put(window((3, "new", 9), (1, "a", 5), (2, "b", 1)))
        await user.until(lambda: "new" in user.text and user.status == "3 of 3 · p2")
        assert user.style_at("● p2").color == color


@synchronous
async def test_a_range_freezes_the_window_and_a_key_saves_it(findings, tmp_path):
    rolling = Handed(window((1, "before", 100)))
    async with watching(rolling) as user:
        await user.until(lambda: len(rolling.asked_s) == 2)
        await user.press("+")
        assert "frozen" in user.lines[0]
        rolling.windows.put(window((1, "missed", 100)))
        await user.answer("W", "kept.sysprof")
        await user.until(lambda: "Saved kept.sysprof" in user.status)
        await user.press("z")
        rolling.windows.put(window((1, "after", 100)))
        await user.until(lambda: "after" in user.text)
        assert "whole trace" in user.lines[0]
    assert set(sysprof.open(tmp_path / "kept.sysprof").samples.collect()["function"]) == {"before"}


def test_late_windows_first_shorten_the_window_and_then_the_recording(monkeypatch):
    monkeypatch.setattr(live_windows, "_LATE_S", -1)
    monkeypatch.setattr(live_windows, "_CHEAP_S", -1)
    rolling = Handed(*[window((1, "f", 1))] * 7)
    windows = LiveWindows(rolling, iter(range(10**9)).__next__)
    shown, notes = windows.first(), []
    for _ in range(6):
        shown = windows.next(shown)
        notes.append(shown.greeting)
    assert "1 s long" in notes[2]
    assert "less is being recorded" in notes[5]
    assert (rolling.asked_s[-1], rolling.times_less) == (1, 1)
