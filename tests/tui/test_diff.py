import sysprof
from sysprof.tui.diff import Comparison
from tests.support.tiny_trace import MS, tiny_trace
from tests.support.tui_driver import driving, synchronous


def profile(**counts):
    return tiny_trace(samples=[{"stack": f"main;{function}", "count": count} for function, count in counts.items()])


@synchronous
async def test_slower_is_red_and_faster_is_blue():
    before, after = profile(slower=100, faster=400, steady=300), profile(slower=700, faster=100, steady=305)
    async with driving(Comparison(before, after, ("old.data", "new.data"))) as user:
        assert "before old.data → after new.data" in user.lines[0]
        slower, faster = (user.style_at(name).bgcolor.triplet for name in ("▲slower", "▼faster"))
        assert slower.red > slower.blue + 80
        assert faster.blue > faster.red + 80
        await user.click("steady")
        assert "300 ms → 305 ms" in user.status
        assert "within noise" in user.status
        await user.press("2")
        assert user.line_with("▸ ").split()[1:9] == ["+600", "ms", "▲", "100", "ms", "700", "ms", "slower"]
        await user.press("enter")
        assert user.status.startswith("100 ms → 700 ms (+600 ms")


@synchronous
async def test_one_selection_narrows_both_traces_and_can_be_widened(monkeypatch):
    def run(first_pid, job_samples):
        processes = [{"pid": first_pid, "process": "job", "role": "command"}, {"pid": 9, "process": "cron"}]
        samples = [
            {"pid": first_pid, "stack": "main;work", "count": job_samples},
            {"pid": 9, "stack": "tick", "count": 50},
        ]
        return tiny_trace(processes=processes, samples=samples)

    traces = {"a": run(1, 100), "b": run(2, 400)}
    monkeypatch.setattr(sysprof, "open", traces.__getitem__, raising=False)
    async with driving(Comparison(*traces.values(), tuple(traces))) as user:
        assert "recorded command" in user.lines[0]
        assert "tick" not in user.text
        assert user.line_with("Before  ").count("█") * 3 < user.line_with("After  ").count("█")
        await user.press("a", "2")
        assert "tick" in user.text
        await user.answer("p", "job")
        await user.answer("t", "0-200ms")
        assert user.line_with("▸ ").split()[1:9] == ["+100", "ms", "▲", "100", "ms", "200", "ms", "work"]
        await user.press("c")
        exec(user.app.clipboard, names := {})
        assert names["table"].row(0, named=True)["change_ns"] == 100 * MS


@synchronous
async def test_every_tab_works_against_a_trace_that_lacks_its_events(story):
    async with driving(Comparison(tiny_trace(), story, ("a", "b"))) as user:
        async for _ in user.every_view():
            await user.press("down", "enter", "s")
            assert not user.errors
