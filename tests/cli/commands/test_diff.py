from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support.command_line import sysprof_command
from tests.support.tiny_trace import MS, tiny_trace


def run_of(hot_samples, noise_samples=0, exit_code=0, **info):
    return tiny_trace(
        processes=[{"pid": 1, "role": "command", "exit_code": exit_code}, {"pid": 2, "process": "cron"}],
        samples=[
            {"stack": "main;hot", "count": hot_samples},
            {"stack": "main;steady", "count": 100},
            *[{"stack": "tick", "count": noise_samples, "pid": 2}][: bool(noise_samples)],
        ],
        **{"duration_ns": 2000 * MS} | info,
    )


@pytest.fixture(autouse=True)
def runs(traces):
    traces.update(
        old=run_of(300), new=run_of(900), similar=run_of(310), noisy=run_of(300, 900),
        slow=run_of(300, duration_ns=4000 * MS),
    )  # fmt: skip


def test_leads_with_the_largest_change_in_time():
    first = sysprof_command("diff", "old", "new", "--json").json["functions"][0]
    assert [first[key] for key in ("function", "module", "before_ns", "after_ns")] == ["hot", "app", 300 * MS, 900 * MS]
    shown = sysprof_command("diff", "old", "new")
    assert shown.line("app  ") == "+600 ms 300 ms 900 ms 75.0% → 90.0% app hot"
    similar = sysprof_command("diff", "old", "similar")
    assert similar.line("app  ").startswith("+10.0 ms ~")
    assert "sampling noise" in similar.out
    assert "sampling noise" not in sysprof_command("diff", "old", "new", "--top", 1).out


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("old new --fail-above 10", "CPU time grew by 150.0%"),
        ("old new --fail-above 200%", None),
        ("new old --fail-above 10", None),
        ("old similar --fail-above 1", None),
        ("old slow --fail-above 10", "duration grew by 100.0%"),
        ("old slow --fail-above 10 --fail-on cpu", None),
        ("old noisy --fail-above 10", None),
        ("old noisy --fail-above 10 --all", "CPU time grew"),
        ("old new --fail-above 10 --fail-on disk", "needs the disk time"),
    ],
)
def test_the_gate(words, complaint):
    outcome = sysprof_command("diff", *words.split())
    assert outcome.status == (1 if complaint else 0)
    assert complaint in outcome.err if complaint else not outcome.err


def test_a_process_may_be_new(traces):
    traces["other"] = tiny_trace(samples=[{"stack": "start", "process": "fresh"}])
    (row,) = sysprof_command("diff", "old", "other", "--process", "fresh", "--json").json["functions"]
    assert (row["before_ns"], row["after_ns"]) == (0, MS)
    assert "No process is named 'typo'" in sysprof_command("diff", "old", "other", "--process", "typo").err


def test_what_only_one_trace_recorded_is_not_compared(traces):
    request = {"start_ns": 0, "duration_ns": MS, "op": "read", "size_bytes": 512}
    traces["disk"] = run_of(300, disk_io=[request])
    assert sysprof_command("diff", "old", "disk").line("Disk") == "Disk cannot be compared: only disk has them"
    assert sysprof_command("diff", "disk", "disk").line("read") == "0 1.00 ms 1.00 ms 512 B → 512 B 1 → 1 read app"


@pytest.mark.parametrize(
    ("flaw", "complaint"),
    [
        ({"problems": [{"code": "recording_cut_short", "count": 1}]}, "incomplete (recording_cut_short)"),
        ({"problems": [{"code": "lost_events", "count": 50}]}, "incomplete (lost_events)"),
        ({"problems": [{"code": "lost_events", "count": 1}]}, None),
        ({"exit_code": 2}, "its command failed"),
    ],
)
def test_a_run_that_only_looks_faster_does_not_pass(traces, flaw, complaint):
    traces["cut"] = run_of(100, **flaw)
    outcome = sysprof_command("diff", "old", "cut", "--fail-above", 10)
    assert outcome.status == (1 if complaint else 0)
    assert (complaint or "lost_events") in outcome.err


def test_files_limits_and_interrupts_are_matched_across_the_names_that_chance_gives(traces):
    for name, factor, chance in (("a", 1, "0123456789ab"), ("b", 3, "fedcba987654")):
        span, group = {"start_ns": 0, "duration_ns": factor * 100 * MS}, f"/docker/{chance}"
        traces[name] = tiny_trace(
            processes=[{"pid": 1, "cgroup": group}],
            disk_io=[span | {"op": "read", "size_bytes": factor * 512, "path": f"/tmp/tmp{chance[:8]}/db"}],
            cgroups=[{"time_ns": 0, "cgroup": group, "throttled_ns": factor * 7 * MS, "oom_kills": factor // 3}],
            interrupts=[
                span | {"cpu": 0, "kind": "dpc", "name": "Rx", "module": "ndis.sys", "duration_ns": factor * MS}
            ],
        )
    shown = sysprof_command("diff", "a", "b")
    assert shown.line("file ") == "+200 ms file /tmp/tmp*/db"
    assert shown.line("/docker") == "+14.0 ms 7.00 ms 21.0 ms 0 → 1 /docker/*"
    assert sysprof_command("diff", "a", "b", "--json").json["interrupts"][0]["change_ns"] == 2 * MS


def test_system_calls_and_sockets(traces):
    for name, factor in (("a", 1), ("b", 3)):
        traces[name] = tiny_trace(
            processes=[{"pid": 1, "read_calls": 0, "write_calls": 1000 * factor, "write_call_bytes": 2048}],
            samples=[{"stack": "main;kernel!do_syscall_64;kernel!__x64_sys_write", "count": factor}],
            sockets=[{"protocol": "tcp", "role": "accepted", "remote": f"10.0.0.9:{factor}", "retransmits": 0}],
            network_io=[{"time_ns": 0, "socket_key": 0, "sent_bytes": 100 * factor, "received_bytes": 0}],
        )
    shown = sysprof_command("diff", "a", "b")
    assert shown.line(" write ") == "+2.00 ms 1.00 ms 3.00 ms write app"
    assert shown.line("3,000") == "1,000 → 3,000 2.00 KiB → 2.00 KiB app"
    assert shown.line("10.0.0.9") == "100 B → 300 B 1 → 1 app tcp accepted 10.0.0.9"


def test_profiles_without_times_are_compared_by_their_samples(tmp_path):
    for name, count in (("a", 100), ("b", 300)):
        (tmp_path / name).write_text(f"main;parse {count}\nmain;render 100\n")
    shown = sysprof_command("diff", "a", "b")
    assert shown.line("parse").startswith("100 → 300 50.0% → 75.0%")
    assert "Totals" not in shown.out


def test_one_run_a_side_says_what_it_cannot_know():
    assert "--repeat 5" in sysprof_command("diff", "old", "similar", "--fail-above", 10).line("by chance")


@pytest.fixture
def folder(traces, tmp_path):
    def make(name, *runs):
        for index, run in enumerate(runs):
            (tmp_path / name / f"{index}.sysprof").mkdir(parents=True)
            traces[str(Path(name, f"{index}.sysprof"))] = run

    return make


def test_folders_of_runs_fail_only_where_the_growth_is_more_than_their_noise(folder):
    folder("base", *map(run_of, (300, 340, 280)))
    folder("lucky", *map(run_of, (390, 300, 340)))
    folder("worse", *map(run_of, (500, 540, 480)))
    passed = sysprof_command("diff", "base", "lucky", "--fail-above", 5)
    assert passed.status == 0
    assert "the CPU time by -8.1% to +26.2%" in passed.line("too few runs to tell")
    assert passed.line("app  ").startswith("+36.7 ms ~")
    failed = sysprof_command("diff", "base", "worse", "--fail-above", 5)
    # 200 ms, plus or minus t(4 degrees of freedom) = 2.132 times the standard error of 24.94 ms, of 406.7 ms.
    assert "CPU time grew by 49.2% (+36.1% to +62.3%)" in failed.err
    assert failed.line("function ") == "+200 ms function hot"


def test_markdown_names_a_new_process_and_keeps_names_as_text(traces):
    traces["child"] = tiny_trace(
        processes=[{"pid": 1, "role": "command"}, {"pid": 2, "role": "command", "process": "lint", "parent_pid": 1}],
        samples=[{"stack": "main;hot", "count": 300}, {"stack": ["a|`<b>"], "count": 400, "pid": 2}],
        duration_ns=2000 * MS,
    )
    outcome = sysprof_command("diff", "old", "child", "--markdown", "--fail-above", 5)
    assert (outcome.status, outcome.out.partition("\n")[0]) == (1, "## sysprof diff: failed")
    page = MarkdownIt("commonmark").enable("table").render(outcome.out)
    assert "<td>new process</td>\n<td><code>lint</code></td>" in page
    assert "<td><code>a|`&lt;b&gt;</code></td>" in page
