import random

import pytest

from sysprof import analysis
from tests.support.tiny_trace import MS, tiny_trace


def sampled(counts, **columns):
    return tiny_trace(samples=[{"stack": stack, "count": count, **columns} for stack, count in counts.items()])


def test_functions_rank_by_their_change_in_time_and_small_changes_are_noise():
    before = sampled({"main;slower": 100, "main;same": 400, "main;gone": 30})
    after = sampled({"main;slower": 300, "main;same": 420, "main;new": 2})
    rows = analysis.diff_functions(before, after)
    assert rows.select("function", "before_ns", "after_ns", "change_ns", "within_noise").rows() == [
        ("slower", 100 * MS, 300 * MS, 200 * MS, False),
        ("gone", 30 * MS, 0, -30 * MS, False),
        ("same", 400 * MS, 420 * MS, 20 * MS, True),
        ("new", 0, 2 * MS, 2 * MS, True),
    ]
    cpu = analysis.diff_totals(before, after).filter(measure="cpu")
    assert cpu.select("change_ns", "change_ratio", "within_noise").rows() == [(192 * MS, 192 / 530, False)]


def test_two_samplings_of_the_same_work_rarely_differ_beyond_noise():
    chance = random.Random(1)
    names = [f"f{number}" for number in range(100)]
    before, after = (tiny_trace(samples=[{"stack": name} for name in chance.choices(names, k=3000)]) for _ in range(2))
    assert analysis.diff_functions(before, after)["within_noise"].sum() >= 98


def test_time_is_compared_across_sampling_rates():
    rows = analysis.diff_functions(sampled({"f": 400}, cpu_ns=MS), sampled({"f": 100}, cpu_ns=4 * MS))
    assert rows.select("change_ns", "within_noise").rows() == [(0, True)]


def test_without_cpu_time_shares_are_compared():
    rows = analysis.diff_functions(sampled({"a": 90, "b": 10}, cpu_ns=None), sampled({"a": 90, "b": 60, "c": 50}))
    assert rows.select("function", "before_ns", "change_ns", "before_share", "after_share", "within_noise").row(0) == (
        "a", None, None, 0.9, 0.45, False,
    )  # fmt: skip


def test_a_side_with_no_samples_in_its_range_has_no_time():
    trace = sampled({"a": 20})
    assert analysis.diff_functions(trace.only(pid=9), trace).select("before_ns", "change_ns").rows() == [(0, 20 * MS)]


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("f.constprop.0", "f.isra.0.cold", "f"),
        ("f(int) [clone .part.1] [clone .cold]", "f(int)", "f(int)"),
        ("app::run::h0123456789abcdef", "app::run::hfedcba9876543210.llvm.42", "app::run"),
        ("0x10", "0x2f0", "app+?"),
        ("perf-12.map!Main.run", "perf-345.map!Main.run", "Main.run"),
        ("libz.so.1.2!inflate", "libz.so.1.3!inflate", "inflate"),
    ],
)
def test_functions_match_across_rebuilds(old, new, name):
    rows = analysis.diff_functions(sampled({old: 1}), sampled({new: 2}))
    assert rows.select("function", "before_samples", "after_samples").rows() == [(name, 1, 2)]


@pytest.mark.parametrize(
    ("old", "new"),
    [("Text.partition", "Text"), ("gcc!parse;gcc!main", "python!run;python!main"), ("b!x;a!f", "a!x;b!f")],
)
def test_different_functions_stay_apart(old, new):
    assert analysis.diff_functions(sampled({old: 1}), sampled({new: 1})).height == 2


def test_the_differential_tree_keeps_what_vanished():
    before, after = sampled({"main;gone": 20, "main;kept": 20}), sampled({"main;kept.isra.0": 40, "main;new": 20})
    tree = analysis.diff_call_tree(before, after, search="new")
    assert tree.select(
        "function", "offset_share", "total_share", "change_ns", "self_change_ns", "change_score"
    ).rows() == [
        ("[all]", 0.0, 1.0, 20 * MS, 0, 1 / 3),
        ("main", 0.0, 1.0, 20 * MS, 0, 1 / 3),
        ("gone", 0.0, 0.2, -20 * MS, -20 * MS, -1.0),
        ("kept", 0.2, 0.6, 20 * MS, 20 * MS, 0.5),
        ("new", 0.8, 0.2, 20 * MS, 20 * MS, 1.0),
    ]
    assert tree["matched_share"][0] == 0.2
    inverted = analysis.diff_call_tree(before, after, inverted=True, under=["gone"])
    assert inverted.select("function", "change_ns").rows()[1:] == [("gone", -20 * MS), ("main", -20 * MS)]


def busy(pid, count):
    rows = [{"start_ns": 10 * n, "duration_ns": 5, "pid": pid + n, "process": "cc"} for n in range(count)]
    return tiny_trace(
        thread_states=[row | {"state": "running"} for row in rows]
        + [row | {"state": "blocked", "reason": "disk", "start_ns": row["start_ns"] + 5} for row in rows],
        disk_io=[row | {"op": "write", "size_bytes": 100} for row in rows],
        calls=[row | {"function": "fee"} for row in rows],
    )


def test_processes_waits_disk_and_calls_match_by_name():
    before, after = busy(100, 1), busy(200, 3)
    assert analysis.diff_processes(before, after).rows() == [("cc", 5, 15, 10, 1, 3, False)]
    assert analysis.diff_waits(before, after).rows() == [("cc", "blocked", "disk", 5, 15, 10, 1, 3)]
    assert analysis.diff_disk(before, after).rows() == [("cc", "write", 5, 15, 10, 1, 3, 100, 300)]
    assert analysis.diff_calls(before, after).rows() == [("fee", 5, 15, 10, 1, 3)]
    assert analysis.diff_totals(before, after)["change_ns"].to_list() == [20, 10, 10, 10]


def test_events_that_one_trace_lacks_are_unknown_there_rather_than_zero():
    before, after = sampled({"f": 1}), busy(200, 3)
    assert analysis.diff_waits(before, after).rows() == [("cc", "blocked", "disk", None, 15, None, None, 3)]
    assert analysis.diff_totals(before, after).filter(measure="disk").select("before_ns", "change_ratio").rows() == [
        (None, None)
    ]


def test_only_the_sampled_part_of_cpu_time_is_noisy():
    def mixed(exact_ns, count):
        runs = [{"start_ns": 0, "duration_ns": exact_ns, "state": "running", "process": "exact"}]
        samples = [{"process": "exact", "count": 100}, {"pid": 2, "process": "estimated", "count": count}]
        return tiny_trace(thread_states=runs, samples=samples)

    rows = analysis.diff_processes(mixed(100 * MS, 100), mixed(101 * MS, 110), event="cpu-clock")
    assert rows.select("process", "change_ns", "within_noise").rows() == [
        ("estimated", 10 * MS, True),
        ("exact", MS, False),
    ]


def test_events_that_were_watched_for_and_never_came_are_zero():
    watched = [{"name": "block:block_rq_issue", "kind": "disk_io"}, {"name": "probe:fee__return"}]
    before, after = busy(200, 3), tiny_trace(events=[event | {"time_ns": 0} for event in watched])
    assert analysis.diff_disk(before, after).select("change_ns", "after_bytes").rows() == [(-15, 0)]
    assert analysis.diff_calls(before, after).select("before_count", "after_count").rows() == [(3, 0)]
    assert analysis.diff_call_tree(before, after, of="disk_io")["change_ns"][0] == -15
