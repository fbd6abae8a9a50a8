import json
import subprocess

import polars as pl
import pytest

import sysprof
from sysprof.analysis import explain
from sysprof.trace.schema import PUBLIC
from tests.support.loopback import client_of, sleepy_server
from tests.support.needs import corpus_file, need_perf, need_root
from tests.support.small_windows import small_windows

TRACEPOINTS = (
    "sched:sched_switch", "sched:sched_waking", "sched:sched_wakeup_new", "syscalls:sys_enter_exit_group",
    "block:block_getrq", "block:block_rq_issue", "block:block_rq_complete", "block:block_rq_requeue",
)  # fmt: skip


@pytest.fixture(scope="module")
def expected():
    return json.loads(corpus_file("perf/expected.json").read_text())["system-6.1.data"]


@pytest.fixture(scope="module")
def stored(expected):
    return sysprof.open(corpus_file("perf/system-6.1.data")), expected["planted"]


@pytest.fixture(scope="module")
def live(planted, tmp_path_factory):
    need_root()
    folder = tmp_path_factory.mktemp("live")
    events = [word for name in TRACEPOINTS for word in ("-e", name)]
    with sleepy_server() as (server, port):
        script = f'"$0" disk blob; "$0" lock; "$0" tree; {client_of(port)}'
        command = [
            need_perf(),
            "record",
            "-qNag",
            "--no-bpf-event",
            "-o",
            "perf.data",
            "-m",
            "32M",
            *events,
            "--",
            "bash",
            "-c",
            script,
        ]
        printed = subprocess.run([*command, planted], cwd=folder, capture_output=True, text=True, check=True).stdout
    answers = dict(zip(("disk", "lock", "tree"), map(json.loads, printed.splitlines()), strict=True))
    return sysprof.open(folder / "perf.data"), answers | {"server": server}


@pytest.fixture(params=["stored", "live"])
def recording(request):
    return request.getfixturevalue(request.param)


def test_a_real_recording_gives_the_same_tables_in_many_windows(stored):
    with small_windows(stored[0].info.records // 5):
        windowed = sysprof.open(corpus_file("perf/system-6.1.data"))
    for table in ("events", "thread_states", "disk_io"):
        assert getattr(windowed, table).collect().equals(getattr(stored[0], table).collect())
    name = "sched:sched_switch"
    assert windowed.payload(name).collect().equals(stored[0].payload(name).collect())


def test_run_times_agree_with_perf_sched_timehist(stored, expected):
    ran_ns = dict(stored[0].threads.select("tid", "cpu_ns").collect().rows())
    # timehist leaves out the holder's last run, whose switch-out bears the tid -1. `perf script` shows that run from
    # 12.478633 to 12.514767, with samples all through it.
    ran_ns[106] -= 36_134_000
    for tid, ms in expected["run_ms_per_tid"].items():
        assert ran_ns[int(tid)] / 1e6 == pytest.approx(ms, rel=0.02)


def test_every_disk_request_has_a_latency(stored):
    requests = stored[0].disk_io.collect()
    assert (requests.height, requests["duration_ns"].count()) == (326, 326)


def test_the_disk_workload_has_its_bytes(recording):
    trace, planted = recording
    requests = trace.only(pid=planted["disk"]["pid"]).disk_io
    moved = dict(requests.group_by("op").agg(pl.col("size_bytes").sum()).collect().rows())
    # The file system reads and writes a little of its own.
    assert 0 <= moved["write"] - planted["disk"]["write_bytes"] < 1 << 20
    assert 0 <= moved["read"] - planted["disk"]["read_bytes"] < 2 << 20


def test_the_waiter_sleeps_until_the_holder_wakes_it(recording):
    trace, planted = recording
    states = trace.only(tid=planted["lock"]["waiter"]).thread_states.collect()
    slept_s = states.filter(state="sleeping", waker_tid=planted["lock"]["holder"])["duration_ns"].sum() / 1e9
    # The workload's own clock also runs while it queues for a CPU.
    doubt_s = states.filter(pl.col("state").is_in(["runnable", "unknown"]))["duration_ns"].sum() / 1e9
    assert 0.95 * (planted["lock"]["waited_seconds"] - doubt_s) <= slept_s < states["duration_ns"].sum() / 1e9


def test_the_stored_waiter_slept_about_as_long_as_it_measured(stored):
    waits = stored[0].thread_states.filter(tid=105, state="sleeping", waker_tid=106).collect()
    assert waits["duration_ns"].sum() / 1e9 == pytest.approx(0.55, abs=0.03)


def test_the_children_exit_with_their_codes(recording):
    trace, planted = recording
    children = trace.only(pid=planted["tree"]["children"]).processes.sort("start_ns").collect()
    assert children["exit_code"].to_list() == [1, 2, 3]
    assert set(children["parent_pid"]) == {planted["tree"]["pid"]}


def test_live_waits_have_their_reasons_and_a_timer_has_no_waker(live):
    trace, planted = live

    def longest_wait(pid):
        waits = trace.only(tid=pid).thread_states.filter(state="sleeping").sort("duration_ns").collect()
        return waits.select("reason", "waker_tid").row(-1)

    assert longest_wait(planted["lock"]["waiter"]) == ("futex", planted["lock"]["holder"])
    assert longest_wait(planted["tree"]["children"][0]) == ("timer", None)
    assert longest_wait(planted["tree"]["pid"]) == ("child", planted["tree"]["children"][2])


def test_a_loopback_server_is_the_waker_of_its_client(live):
    trace, planted = live
    client = trace.processes.filter(role="command", process="bash").collect()["pid"]
    waits = trace.only(pid=client).thread_states.filter(pl.col("duration_ns") > 50_000_000, reason="socket").collect()
    assert set(waits["waker_tid"]) == {planted["server"]}


@pytest.mark.parametrize("table", PUBLIC)
def test_a_table_has_one_schema_on_both_systems(stored, windows, table):
    assert getattr(stored[0], table).collect().schema == getattr(windows, table).collect().schema == PUBLIC[table]


def test_a_trace_cut_down_to_a_few_processes_charges_nothing_to_strangers(windows):
    states = windows.thread_states.collect()
    assert set(states.filter(pl.col("state") != "unknown")["pid"]) == set(windows.samples.collect()["pid"])
    assert "cpu_contention" not in explain(windows)["cause"]


@pytest.fixture(scope="module")
def windows():
    return sysprof.open(corpus_file("etl/diskio.etl"))
