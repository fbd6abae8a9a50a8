import polars as pl
import pytest

import sysprof
from sysprof import analysis
from sysprof.backends.inputs.demo import demo_path


@pytest.fixture(scope="module")
def demo():
    return sysprof.open(demo_path())


def test_it_is_small_and_from_a_guest(demo):
    assert demo_path().stat().st_size < 2_000_000
    assert demo.info.hostname == "guest" and demo.info.command_line == "nightly"


def test_each_mistake_of_the_workload_can_be_found(demo):
    """fixtures/demo/shop.c planted these."""
    assert analysis.top_functions(demo.only(process="price-orders"))["function"][0] == "build_automaton"
    waits = demo.thread_states.filter(pl.col("thread").str.starts_with("worker-"), reason="futex").collect()
    assert waits["duration_ns"].sum() > 500e6
    assert demo.only(process="backup").processes.collect()["written_bytes"][0] >= 64 << 20
    failed = demo.processes.filter(pl.col("exit_code") != 0).collect()
    assert failed.select("command_line", "exit_code").rows() == [("thumbnail product-7.jpg", 3)]
    assert demo.calls.collect().height == 800
    assert {"cpu", "lock", "disk", "memory_growth"} <= set(analysis.explain(demo)["cause"])
