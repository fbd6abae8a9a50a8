"""The account, the steps, the stalls and the findings on the Overview, and where Enter leads from them."""

import polars as pl
import pytest

from sysprof import analysis, text
from sysprof.analysis.diagnosis.explain import Diagnosis
from tests.support.story_trace import story_trace
from tests.support.tiny_trace import MS, tiny_trace
from tests.support.tui_driver import LARGE, exploring, synchronous, words

pytestmark = pytest.mark.usefixtures("findings")


def build():
    """make waits for configure, which sleeps for 300 ms, and then for link, which runs for 700 ms."""

    def state(pid, start_ms, end_ms, state, **more):
        return {"pid": pid, "start_ns": start_ms * MS, "duration_ns": (end_ms - start_ms) * MS, "state": state} | more

    def process(pid, name, start_ms, end_ms):
        life = {"start_ns": start_ms * MS, "end_ns": end_ms * MS, "parent_pid": None if pid == 1 else 1}
        return {"pid": pid, "process": name, "role": "command", **life}

    return tiny_trace(
        processes=[process(1, "make", 0, 1002), process(2, "configure", 0, 300), process(3, "link", 301, 1002)],
        samples=[{"pid": 3, "time_ns": 302 * MS, "stack": "main;relocate", "count": 700}],
        thread_states=[
            state(1, 0, 300, "sleeping", reason="child", waker_tid=2),
            state(1, 300, 301, "running", cpu=1),
            state(1, 301, 1002, "sleeping", reason="child", waker_tid=3),
            state(2, 0, 299, "sleeping", reason="timer", stack="main;nap"),
            state(2, 299, 300, "running", cpu=0),
            state(3, 301, 302, "runnable", reason="new", waker_tid=1),
            state(3, 302, 1002, "running", cpu=0),
        ],
    )


@synchronous
async def test_a_job_shows_its_account_and_a_waterfall_whose_steps_open_their_range():
    async with exploring(build()) as user:
        assert "make (1) is a job that took 1.00 s." in user.section("Where the time went")
        assert "70% cpu ─ 30% sleep" in words(user.section("Where the time went"))
        first, second = user.section("The critical path").splitlines()[1:3]
        assert words(first).startswith("300 ms 29.9% configure (2)")
        assert words(second).startswith("701 ms 70.0% link (3)")
        assert first.rindex("▆") <= second.index("▆")
        await user.press("shift+tab", "enter")
        assert "0.301–1.002 s" in user.lines[0]
        assert "relocate" in user.section("Flame graph")


@synchronous
async def test_the_evidence_of_every_finding_adds_up_to_its_figure():
    trace = build()
    costs_ns = analysis.explain(trace)["cost_ns"].to_list()
    assert costs_ns == [700 * MS, 299 * MS]
    async with exploring(trace, LARGE) as user:
        for cost_ns in costs_ns:
            await user.press("enter")
            assert text.duration(cost_ns) in user.section(f"What the {text.duration(cost_ns)} are made of")
            assert user.app.screen.pane.data.rows["duration_ns"].sum() == cost_ns
            await user.press("escape", "down")
        await user.press("up", "enter", "enter")
        assert "link (3)" in user.lines[0]
        assert "100.0% match “relocate”" in user.text
        assert "(700 ms)" in user.status


@pytest.mark.parametrize(
    ("cause", "activity", "shown"),
    [
        ("disk", "disk", "Requests, slowest first"),
        ("lock", "lock", "waiter (13) sleeping"),
        ("network", "network", "waiter (13) sleeping"),
        ("cpu_contention", "cpu_queue", "Time in the queue for a CPU"),
        ("process_churn", "cpu", "─ server (13)"),
        ("memory_growth", "cpu", "Where memory was first touched"),
        ("paging", "paging", "Hard faults by file"),
    ],
)
@synchronous
async def test_each_part_of_the_evidence_leads_to_its_view(monkeypatch, cause, activity, shown):
    part = {"pid": 13, "process": "server", "process_key": 13, "function": "f", "start_ns": 0, "end_ns": 400 * MS}
    finding = part | {"cause": cause, "summary": "It was slow.", "confidence": "low", "cost_ns": MS, "tid": 13}
    part |= {"activity": activity, "duration_ns": MS, "share": 1.0, "stack_id": None}
    monkeypatch.setattr(Diagnosis, "findings", pl.DataFrame([finding]))
    monkeypatch.setattr(Diagnosis, "evidence", lambda _self, _row: pl.DataFrame([part]))
    async with exploring(story_trace()) as user:
        assert "It was slow. (Low confidence.)" in user.text
        await user.press("enter", "enter")
        assert "0.000–0.400 s" in user.lines[0]
        assert shown in user.text


@synchronous
async def test_a_stall_opens_its_range_on_its_thread(monkeypatch):
    stall = {"start_ns": 200 * MS, "duration_ns": 200 * MS, "usual_ns": MS, "tid": 14, "process": "server"}
    monkeypatch.setattr(Diagnosis, "stalls", pl.DataFrame([stall | {"filled_by": "working on a CPU"}]))
    async with exploring(story_trace()) as user:
        await user.click("working on a CPU", times=2)
        assert "0.200–0.400 s" in user.lines[0]
        assert user.status == "holder (14) running for 200 ms on CPU 1"
