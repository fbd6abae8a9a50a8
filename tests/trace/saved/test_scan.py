import polars as pl
import pytest

import sysprof
from sysprof.trace.saved.scan import Traces
from sysprof.trace.schema import PUBLIC
from tests.support.small_trace import small_trace


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    small_trace(hot_samples=3).save(folder / "a.sysprof")
    small_trace(hot_samples=5).save(folder / "run[1].sysprof")
    return folder


def test_names_the_trace_of_each_row(runs, monkeypatch):
    monkeypatch.chdir(runs)
    for paths in ("*.sysprof", ["a.sysprof", "run[1].sysprof", "a.sysprof"]):
        hot = sysprof.scan(paths).samples.filter(function="hot").group_by("trace").len().sort("trace")
        assert hot.collect().rows() == [("a.sysprof", 3), ("run[1].sysprof", 5)]


def test_has_every_table(runs):
    traces = sysprof.scan(runs.iterdir())
    assert list(Traces.__annotations__) == list(PUBLIC)
    for table, schema in PUBLIC.items():
        assert getattr(traces, table).collect().schema == {"trace": pl.String, **schema}
    with pytest.raises(AttributeError, match="The tables are"):
        _ = traces.sample


def test_says_what_is_not_a_saved_trace(runs):
    cases = {"no saved trace at": runs / "*.etl", "sysprof import": runs / "a.sysprof/manifest.json", "empty": []}
    for message, paths in cases.items():
        with pytest.raises(sysprof.Error, match=message):
            sysprof.scan(paths)
