"""What users come to do, on real recordings."""

import json
import re
import subprocess

import pytest

import sysprof
from sysprof.tui.app import Explorer
from tests.support.needs import CORPUS, FIXTURES, IN_CI, corpus_file, need_perf
from tests.support.tui_driver import LARGE, SMALL, driving, exploring, synchronous


@pytest.fixture(scope="module")
def system():
    """fixtures/workloads/system.sh: 104 wrote to the disk, 105 waited for 106, and 107 to 109 exited with 1 to 3."""
    return sysprof.open(FIXTURES / "system-6.1.data")


@synchronous
async def test_find_hot_60_and_its_caller(planted):
    subprocess.run(
        [need_perf(), "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock", "-g", planted, "cpu", "0.5"],
        check=True,
    )
    async with driving(Explorer("perf.data")) as user:
        await user.click(" 2 CPU  ")
        await user.click("hot_60")
        assert float(re.match(r"[\d.]+", user.status)[0]) == pytest.approx(60, abs=10)
        await user.press("f")
        assert "hot_60" in user.line_with("▸ ")
        assert "run_cpu" in user.section("Callers of hot_60")
        await user.press("enter")
        assert "planted.c:" in user.section("Hot lines of hot_60")
        assert "%" in user.section("planted.c")


@synchronous
async def test_select_the_disk_burst_and_find_the_process_and_its_slowest_request(system):
    async with exploring(system) as user:
        y = user.find("Disk 1")[1]
        burst = [x for x, glyph in enumerate(user.lines[y]) if glyph in "▁▂▃▄▅▆▇█"]
        await user.drag((burst[0], y), (burst[-1], y))
        assert "whole trace" not in user.lines[0]
        await user.press("4")
        assert re.match(r"▸ ● planted +104 .* 16.0 MiB +64.0 MiB", user.line_with("▸ "))
        await user.press("enter")
        assert "planted (104)" in user.lines[0]
        slowest_ns = system.disk_io.filter(pid=104).collect()["duration_ns"].max()
        assert user.line_with("▸ ").startswith(f"▸  {slowest_ns / 1e6:.2f} ms")
        assert "[kernel" in user.section("Stack")


@synchronous
async def test_find_who_woke_the_waiter(system):
    async with exploring(system) as user:
        await user.press("3", "v")
        await user.answer("/", "waiter")
        await user.click("● waiter")
        assert re.search(r"waiter .* ms .* holder \(106\)", user.line_with("▸ "))
        await user.press("enter")
        assert re.match(r"▸ holder +106", user.line_with("▸ "))


@synchronous
async def test_find_the_child_that_exited_with_3(system):
    async with exploring(system) as user:
        await user.press("5")
        await user.click("Exit")
        assert user.line_with("▸ ").split()[3:5] == ["109", "3"]
        assert "exit code 3; child of 101" in user.text


@synchronous
async def test_find_the_busiest_file_in_diskio_etl():
    expected = json.loads(corpus_file("etl/expected.json").read_text())["diskio.etl"]["reference"]
    async with driving(Explorer(str(corpus_file("etl/diskio.etl")))) as user:
        await user.press("4")
        await user.click("Files")
        assert expected["file_with_most_disk_time_ends_with"] in user.line_with("▸ ")


@synchronous
async def test_an_events_own_fields_show_and_can_be_filtered(system):
    async with exploring(system, LARGE) as user:
        await user.press("a", "7")
        await user.answer("/", "sched_switch")
        await user.press("f")
        await user.answer("w", "next_comm = 'holder'")
        assert "prev_comm=" in user.line_with("▸ ")
        assert re.search(r"next_pid +106", user.section("Payload"))


def corpus_names():
    for system in ("perf", "etl"):
        listing = CORPUS / system / "expected.json"
        names = json.loads(listing.read_text()) if listing.exists() else ["expected.json"]
        yield from (f"{system}/{name}" for name in names)
    yield from ("profiles/go-sample.pprof", "profiles/no-times.txt", "profiles/system-wide.txt")


@pytest.mark.parametrize(("number", "name"), list(enumerate(corpus_names()))[:: 1 if IN_CI else 5])
@synchronous
async def test_every_tab_works_for_every_corpus_trace(number, name):
    async with driving(Explorer(str(corpus_file(name))), (SMALL, LARGE)[number % 2]) as user:
        assert user.app.failure is None
        async for tab in user.every_view():
            assert not user.errors
            assert "Working…" not in user.text or tab.title == "Overview"
            if tab.is_empty and user.app.screen.view is tab.views[0]:
                assert re.search("This (trace|profile) has no", user.text)


@pytest.mark.parametrize("name", ["perf/unfinished-empty.data", "perf/v1-sched-2.6.38.data", "etl/diskio.etl"])
@synchronous
async def test_the_overview_explains_a_corpus_trace(name, findings):
    async with driving(Explorer(str(corpus_file(name))), LARGE) as user:
        assert user.section("Where the time went").strip()
        assert not user.errors
        await user.press("enter")
        assert not user.errors
