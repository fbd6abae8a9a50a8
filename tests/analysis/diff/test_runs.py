import numpy as np
import pytest

import sysprof
from sysprof import analysis
from sysprof.analysis.diff.gate import while_the_command_ran
from sysprof.analysis.diff.intervals import change_intervals
from sysprof.trace.trace import view_of
from tests.support.tiny_trace import MS, tiny_trace


def runs(chance, rows, mean=100):
    return chance.normal(mean, 5, (rows, 5))


def test_each_end_of_an_interval_is_wrong_one_time_in_twenty():
    chance = np.random.default_rng(1)
    low, high = change_intervals(runs(chance, 4000), runs(chance, 4000, mean=120), many=False)
    assert 0.035 < (low > 20).mean() < 0.06
    assert 0.035 < (high < 20).mean() < 0.06


def test_of_many_functions_only_the_one_that_changed_stands_out():
    chance = np.random.default_rng(2)
    before, after = runs(chance, 200), runs(chance, 200)
    after[7] += 50
    assert (change_intervals(before, after, many=False).low > 0).sum() > 3
    low, high = change_intervals(before, after, many=True)
    assert np.flatnonzero((low > 0) | (high < 0)).tolist() == [7]


def test_a_function_that_a_run_lacks_took_no_time_in_it():
    def run(**counts):
        return tiny_trace(samples=[{"stack": name, "count": count} for name, count in counts.items()])

    before, after = [run(old=10), run(old=10, new=2)], [run(old=10, new=41), run(old=10, new=43)]
    rows = analysis.diff_runs(before, after, part="functions")
    assert rows.select("function", "before_ns", "change_ns", "within_noise").rows() == [
        ("new", MS, 41 * MS, False), ("old", 10 * MS, 0, True),
    ]  # fmt: skip
    assert analysis.diff_runs(before[:1], after[:1])["low_ns"].count() == 0
    assert analysis.diff_runs(before[:1], after).filter(measure="cpu")["low_ns"].item() > 0
    with pytest.raises(sysprof.Error, match="two lists"):
        analysis.diff_runs(before[0], after[0])


def test_a_run_lasts_as_long_as_its_command():
    command = {"pid": 1, "role": "command", "start_ns": 100 * MS, "end_ns": 300 * MS}
    trace = tiny_trace(processes=[command], samples=[{}], duration_ns=500 * MS)
    assert view_of(while_the_command_ran(trace)).covered_ns == 200 * MS
