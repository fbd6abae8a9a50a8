"""Sums over pools must be those over the intervals themselves."""

import random

import pytest
from polars.testing import assert_frame_equal

from sysprof import analysis
from sysprof.analysis.query import state_pools
from sysprof.analysis.query.kept_samples import keep_samples
from sysprof.analysis.timeline_cells import interval_count, leading_interval
from sysprof.trace.trace import view_of
from tests.support.tiny_trace import tiny_trace


def busy_trace():
    """Three threads take thousands of short turns, with a long wait now and then."""
    choose, states = random.Random(1), []
    durations_ns = choose.sample(range(1, 10_000), 3000)
    for pid in (1, 2, 3):
        time_ns = 0
        for turn in range(1000):
            state = ("running", "sleeping", "runnable")[turn % 3]
            duration_ns = durations_ns.pop() * (1 if turn % 100 != 1 else 101)
            details = {"cpu": pid % 2} if state == "running" else {"stack": choose.choice(["a;b", "a;c"])}
            states.append({"pid": pid, "start_ns": time_ns, "duration_ns": duration_ns, "state": state, **details})
            time_ns += duration_ns
    return tiny_trace(thread_states=states, samples=[{"pid": 1, "stack": "a", "count": 9}])


@pytest.fixture(scope="module")
def plain_and_pooled():
    plain, pooled = busy_trace(), busy_trace()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(state_pools, "_LEAST_ROWS", 0)
        patch.setattr(state_pools, "_BATCH_BLOCKS", 5)
        patch.setattr(state_pools, "_BLOCK_ROWS", 100)
        state_pools.build_pools(view_of(pooled).store)
        keep_samples(view_of(pooled).store)
        yield plain, pooled


def test_most_intervals_are_pooled(plain_and_pooled):
    assert state_pools.pooled_states(view_of(plain_and_pooled[1])).collect().height < 1000
    assert interval_count(plain_and_pooled[1]).item() == 3000


@pytest.mark.parametrize(("from_ns", "to_ns"), [(None, None), (1_234_567, 7_654_321), (3_000_000, 3_000_500)])
@pytest.mark.parametrize("pid", [None, 2])
def test_analyses_give_the_same_rows(plain_and_pooled, from_ns, to_ns, pid):
    plain, pooled = (trace.between(from_ns, to_ns).only(pid=pid) for trace in plain_and_pooled)
    for analyse in (
        analysis.state_times,
        analysis.top_waits,
        analysis.top_processes,
        lambda trace: analysis.cpu_over_time(trace, by="cpu", buckets=7),
    ):
        assert_frame_equal(analyse(pooled), analyse(plain))


def test_a_cell_shows_the_same_interval(plain_and_pooled):
    plain, pooled = (leading_interval(t.only(pid=2), start_ns=10**6, end_ns=5 * 10**6) for t in plain_and_pooled)
    assert plain.height == 1
    assert_frame_equal(pooled, plain)
