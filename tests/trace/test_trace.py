"""Narrowing a Trace, the slips that people make with it, and sending it to another process."""

import copy
import os
import pickle
import subprocess
import sys
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import sysprof
from sysprof import analysis
from sysprof.trace.trace import view_of
from tests.support.small_trace import small_trace
from tests.support.tiny_trace import MS, tiny_trace


def sampled_ms(trace):
    return (trace.samples.collect()["time_ns"] // MS).to_list()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "ends",
    [(2 * MS, 4 * MS), (2e6, 4e6), ("2ms", "0.004s"), (timedelta(milliseconds=2), np.timedelta64(4, "ms"))],
)
def test_a_range_takes_every_form_that_is_unambiguous(ends):
    assert sampled_ms(small_trace().between(*ends)) == [2, 3]


@pytest.mark.parametrize("end", ["1.5", "soon", float("nan"), [1], b"1s"])
def test_an_ambiguous_end_is_refused(end):
    with pytest.raises(sysprof.Error, match=r"1\.5s"):
        small_trace().between(0, end)


@pytest.mark.parametrize("end", [0.004, 4])
def test_seconds_as_a_number_stay_nanoseconds_but_warn(end):
    with pytest.warns(UserWarning, match=f"takes nanoseconds.*'{end}s'"):
        assert view_of(small_trace().between(0, end)).end_ns == int(end)


@pytest.mark.parametrize(
    ("choice", "warning"),
    [({"process": "biuld"}, "Did you mean 'build'"), ({"pid": [99]}, "no pid 99"), ({"role": "cmd"}, "command and")],
)
def test_a_wrong_name_gives_nothing_and_a_warning(choice, warning):
    with pytest.warns(UserWarning, match=warning):
        assert sampled_ms(small_trace().only(**choice)) == []


@pytest.mark.parametrize(("given", "advice"), [(pl.LazyFrame(), "trace.only"), ("a.data", r"open\('a.data'\)")])
def test_an_analysis_says_how_to_get_a_trace(given, advice):
    with pytest.raises(sysprof.Error, match=advice):
        analysis.top_functions(given)


@pytest.mark.filterwarnings("error")
def test_cgroups_choose_and_group_processes():
    paths = ["/docker/abc", "/docker/abc/inner", "/docker/abcd", "/system.slice/cron.service", None]
    trace = tiny_trace(
        processes=[{"pid": pid, "cgroup": path} for pid, path in enumerate(paths, 1)],
        samples=[{"pid": pid, "count": pid} for pid in range(1, 6)],
        cgroups=[{"time_ns": 0, "cgroup": "/docker/abc", "container": "web"}],
    )
    chosen = {"web": [1, 2], "/docker/abc/": [1, 2], "/docker": [1, 2, 3], "cron.service": [4], "/": [1, 2, 3, 4]}
    assert {name: trace.only(cgroup=name).processes.collect()["pid"].to_list() for name in chosen} == chosen
    rows = analysis.top_processes(trace, by="cgroup").select("cgroup", "container", "samples").rows()
    assert (rows[0], rows[-1]) == ((None, None, 5), ("/docker/abc", "web", 1))


@pytest.fixture
def with_regions():
    regions = [("load", 1, 2), ("load", 2, 2), ("load", 7, 1), ("save", 3, None), ("go", 5, 0)]
    return tiny_trace(
        samples=[{"count": 10, "pid": 0}],
        thread_states=[{"start_ns": 0, "duration_ns": 10 * MS, "state": "running", "pid": 0}],
        regions=[
            {
                "kind": "activity",
                "pid": None,
                "name": name,
                "start_ns": start * MS,
                "duration_ns": length and length * MS,
            }
            for name, start, length in regions
        ],
    )


def test_a_region_narrows_to_all_its_stretches(with_regions, tmp_path):
    load = with_regions.only(region="load")
    load.save(tmp_path / "load")
    for trace in (load, sysprof.open(tmp_path / "load")):
        assert sampled_ms(trace) == [1, 2, 3, 7]
        assert trace.thread_states.collect()[:, :2].rows() == [(MS, 3 * MS), (7 * MS, MS)]
        assert analysis.top_processes(trace)["cpu_ns"][0] == view_of(trace).covered_ns == 4 * MS
    assert analysis.top_processes(with_regions.between(MS, 8 * MS))["cpu_ns"][0] == 7 * MS
    assert sampled_ms(load.only(region="save")) == sampled_ms(load.between("3ms")) == [3, 7]
    assert view_of(load).longest_stretch().covered_ns == 3 * MS


@pytest.mark.parametrize(("name", "message"), [("laod", "Did you mean 'load'"), ("go", "marks a moment, at 0.005s")])
def test_a_region_that_cannot_narrow_is_refused(with_regions, name, message):
    with pytest.raises(sysprof.Error, match=message):
        with_regions.only(region=name)


def test_a_saved_trace_travels_by_its_path(tmp_path):
    small_trace().save(tmp_path / "run")
    packed = pickle.dumps(sysprof.open(tmp_path / "run").between("2ms").only(pid=10))
    assert sampled_ms(pickle.loads(packed)) == [2, 3, 4, 5, 6, 7]
    small_trace(hot_samples=3).save(tmp_path / "run", force=True)
    with pytest.raises(sysprof.Error, match="was replaced"):
        sampled_ms(pickle.loads(packed))


def test_any_other_trace_is_copied_but_not_pickled():
    trace = small_trace()
    assert copy.deepcopy(trace).info == trace.info
    with pytest.raises(sysprof.Error, match=r"trace\.save"):
        pickle.dumps(trace)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_pool_gets_an_error_and_does_not_hang(tmp_path):
    small_trace().save(tmp_path / "run")
    script = (
        "import multiprocessing, sys, sysprof\n"
        "trace = sysprof.open(sys.argv[1]).only(pid=10)\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "    for work, item in ((sysprof.analysis.top_functions, trace), (sysprof.open, sys.argv[1])):\n"
        "        pool.map_async(work, [item], error_callback=print).wait()\n"
    )
    child = subprocess.run([sys.executable, "-c", script, tmp_path / "run"], capture_output=True, text=True, timeout=60)
    assert child.stdout.count("get_context('spawn')") == 2


def test_a_range_keeps_the_spans_that_began_long_before_it(tmp_path, monkeypatch):
    spans = [(0, 5000), (100, 100), (2500, 600), (2900, 200), (3500, 10)]
    trace = tiny_trace(
        thread_states=[
            {"start_ns": start * MS, "duration_ns": length * MS, "state": "sleeping", "pid": pid}
            for pid, (start, length) in enumerate(spans)
        ]
    )
    monkeypatch.setattr("sysprof.trace.saved.reader.IN_MEMORY_ROWS", 0)
    trace.save(tmp_path / "long")
    for whole in (trace, sysprof.open(tmp_path / "long")):
        rows = whole.between("3s", "4s").thread_states.select("pid", pl.col("duration_ns") // MS).collect().rows()
        assert rows == [(0, 1000), (2, 100), (3, 100), (4, 10)]
