import pytest

from tests.support.command_line import sysprof_command
from tests.support.tiny_trace import MS, tiny_trace


def run_of(hot_samples, noise_samples=0, **info):
    return tiny_trace(
        processes=[{"pid": 1, "role": "command"}, {"pid": 2, "process": "cron"}],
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
    assert shown.line(" hot") == "+600 ms 300 ms 900 ms 75.0% → 90.0% app hot"
    similar = sysprof_command("diff", "old", "similar")
    assert similar.line(" hot").startswith("+10.0 ms ~")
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
