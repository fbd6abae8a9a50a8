"""Sockets, files, system calls, limits, interrupts, regions and .NET's work, and profiles that lack them all."""

import sysprof
from sysprof.tui.place import ViewId
from tests.support.tiny_trace import MS, tiny_trace
from tests.support.tui_driver import LARGE, exploring, synchronous, words


def span(start_ms, took_ms, **more):
    return {"start_ns": start_ms * MS, "duration_ns": took_ms * MS} | more


@synchronous
async def test_a_connection_leads_to_its_sockets_and_on_to_the_peer():
    to_redis = {"pid": 1, "protocol": "tcp", "role": "connected", "remote": "127.0.0.1:6379", "peer_key": 2}
    trace = tiny_trace(
        processes=[{"pid": 1, "process": "client"}, {"pid": 2, "process": "redis"}],
        samples=[{"pid": 2, "stack": "main;serve", "count": 100}],
        sockets=[to_redis | {"socket_key": key, "local": f"127.0.0.1:{5000 + key}"} for key in range(2)],
        network_io=[{"pid": 1, "time_ns": 50 * MS, "socket_key": key, "sent_bytes": 1024} for key in range(2)],
    )
    async with exploring(trace) as user:
        await user.press("8")
        assert "client connected 127.0.0.1:6379 redis 2.00 KiB" in words(user.line_with("▸ "))
        await user.press("enter")
        assert user.section("The sockets of one connection").count("1.00 KiB") == 2
        await user.press("enter")
        assert "· redis" in user.lines[0]
        assert "serve" in user.section("Flame graph")


@synchronous
async def test_the_disk_tab_names_files_or_else_what_the_requests_were_for():
    write = {"device": "sda", "op": "write", "size_bytes": 4096}
    requests = [span(0, 9, path="/db/wal", service_ns=2 * MS, **write), span(10, 5, content="journal", **write)]
    opens = [span(ms, 1, op="open", path="/etc/gone", status=2) for ms in range(3)]
    async with exploring(tiny_trace(disk_io=requests, file_io=opens)) as user:
        await user.press("4")
        assert "(journal)" in user.section("By file")
        await user.click("/db/wal", times=2)
        assert words(user.line_with("▸ ")).startswith("▸ 9.00 ms 2.00 ms")
        assert "journal" not in user.text
        await user.show(ViewId.FILE_TOTALS)
        assert "/etc/gone open 3 3 3.00 ms" in words(user.line_with("▸ "))


@synchronous
async def test_tiny_writes_are_plain_to_see():
    dd = {"pid": 1, "process": "dd", "write_calls": 2_000_000, "write_call_bytes": 2_000_000}
    samples = [{"stack": "main;libc.so!write;kernel!do_syscall_64;kernel!__x64_sys_write", "count": 30}]
    async with exploring(tiny_trace(processes=[dd], samples=samples)) as user:
        await user.show(ViewId.SYSTEM_CALLS)
        assert "2,000,000 1 B" in words(user.section("Reads and writes"))
        assert "30.0 ms 0 write" in words(user.section("Kernel time by call"))


@synchronous
async def test_a_quota_shows_in_the_strip_the_lanes_and_its_cgroup():
    group = {"cgroup": "/docker/1f", "container": "shop", "cpu_limit": 0.2}
    trace = tiny_trace(
        processes=[{"pid": 1, "cgroup": "/docker/1f", "signal": 9, "end_ns": 100 * MS}, {"pid": 2, "process": "cron"}],
        thread_states=[span(0, 20, state="running", cpu=0), span(20, 80, state="runnable", reason="cpu_quota")],
        cgroups=[group | {"time_ns": 0, "throttled_ns": 0}, group | {"time_ns": 99 * MS, "throttled_ns": 80 * MS}],
    )
    async with exploring(trace, LARGE) as user:
        assert words(user.line_with("Throttle ")).startswith("Throttle 80.0 ms")
        await user.press("3")
        assert "▚▚▚" in user.line_with("▸ ")
        assert "▚ throttled" in user.text
        await user.show(ViewId.CGROUPS)
        assert "peak 80.8%" in user.section("shop, limited to 0.2 CPU")
        await user.press("enter")
        assert "cgroup shop" in user.lines[0]
        assert "cron" not in user.text
        assert "by SIGKILL" in user.text


@synchronous
async def test_interrupts_are_listed_by_driver():
    runs = [span(ms, 2, cpu=0, kind="dpc", name="poll", module="net.sys") for ms in (0, 8)]
    async with exploring(tiny_trace(interrupts=runs, os="windows")) as user:
        await user.show(ViewId.INTERRUPTS)
        assert "4.00 ms 20.0% dpc poll net.sys 2" in words(user.line_with("▸ "))


@synchronous
async def test_enter_selects_a_region_or_all_of_one_name():
    regions = [span(100, 100, kind="activity", name="load"), span(600, 300, kind="activity", name="load")]
    regions.append(span(400, 0, kind="mark", name="deployed"))
    async with exploring(tiny_trace(samples=[{"stack": "main", "count": 1000}], regions=regions)) as user:
        await user.show(ViewId.REGIONS)
        assert user.status.startswith("300 ms at 0.600 s · load")
        await user.press("left", "enter")
        assert "0.100–0.200 s (100 ms)" in user.lines[0]
        await user.press("escape", "down")
        assert "deployed" in user.status
        await user.press("v", "enter", "2")
        assert "in “load”" in user.lines[0]
        assert "(400 ms)" in user.status


@synchronous
async def test_dotnet_has_a_tab_of_its_own():
    regions = [span(10, 4, kind="gc", name="gen 2", detail="induced"), span(20, 7, kind="jit", name="App.Main")]
    async with exploring(tiny_trace(regions=regions, os="windows")) as user:
        assert "9 .NET" in user.lines[1]
        await user.press("9")
        assert "gen 2 induced 1 4.00 ms" in words(user.section("Pauses"))
        await user.press("v")
        assert "7.00 ms 1 App.Main" in words(user.section("JIT time by method"))


@synchronous
async def test_a_profile_opens_on_its_flame_graph_and_says_what_it_lacks(tmp_path):
    (tmp_path / "stacks.folded").write_text("main;work 3\nmain;rest 1\n")
    async with exploring(sysprof.open(tmp_path / "stacks.folded")) as user:
        await user.press("+")
        assert "▏work  75.0%" in user.text
        assert "no timeline" in user.lines[2]
        await user.press("1")
        assert "times" in user.section("What this profile lacks")
        await user.press("3")
        assert "This profile has no context switches" in user.text
