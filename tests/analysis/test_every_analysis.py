"""What all analyses promise: the same columns and types for any trace, and clear refusals."""

import inspect
import io
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import polars as pl
import pytest

import sysprof
from sysprof import analysis
from sysprof.export import FORMATS, export
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View
from tests.support.needs import ROOT
from tests.support.tiny_trace import MS, tiny_trace

# These tests narrow a trace to nothing on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MEASURES = ("cpu", "off_cpu", "page_faults", "calls", "disk_io")
SPANS = ("disk_io", "file_io", "calls", "page_faults", "off_cpu")
WHO = (None, "process", "thread", "process_name", "cgroup")
WORDS = {
    "top_processes": WHO,
    "cpu_over_time": (*WHO, "cpu", ("cpu", "process")),
    "state_times": WHO,
    "states_over_time": WHO,
    "top_waits": (*WHO, ("state", "reason", "stack", "waker", "process", "thread")),
    "scheduling_delays": (*WHO, "reason"),
    "disk_summary": (*WHO, ("device", "op", "path", "stack")),
    "disk_over_time": (*WHO, ("device", "op", "path")),
    "memory_over_time": (None, "process"),
    "fault_summary": (*WHO, ("path", "hard", "stack")),
    "call_summary": (*WHO, ("function", "caller")),
}
CALLS = [
    *((name, {"by": by}) for name, choices in WORDS.items() for by in choices),
    *(
        (name, {"of": of})
        for name in ("top_functions", "top_modules", "call_tree", "diff_call_tree")
        for of in MEASURES
    ),
    *((name, {"of": of}) for name in ("slowest", "latency_heat_map") for of in SPANS),
    *((name, {"function": "work"}) for name in ("callers", "callees", "top_lines")),
    *((name, {"totals": False}) for name in ("top_functions", "top_modules")),
    *(
        (name, {})
        for name in analysis.__all__
        if name.startswith("diff_") or name in ("event_counts", "memory_summary")
    ),
    ("call_tree", {"inverted": True, "inlined": True, "by_process": True, "search": "w", "under": ["x"]}),
    ("diff_call_tree", {"inverted": True, "search": "w", "under": ["x"], "min_share": 0.1}),
    *(("diff_table", {"part": part}) for part in ("files", "reads_and_writes", "sockets", "limits", "interrupts")),
    ("diff_runs", {"part": "sockets"}),
    ("diff_runs", {"part": "functions"}),
    ("process_tree", {}),
    ("process_tree", {"threads": True}),
]


def full_trace():
    span = {"start_ns": MS, "duration_ns": MS, "stack": "main;work"}
    return tiny_trace(
        samples=[{"stack": "main;work>inner@a.c:3", "count": 3}, {"stack": "main;work;kernel!0x10", "pid": 2}],
        thread_states=[
            span | {"state": "running", "cpu": 0},
            span | {"state": "runnable", "reason": "woken", "pid": 2},
            span | {"state": "sleeping", "reason": "timer", "pid": 3, "waker_tid": 1},
        ],
        disk_io=[span | {"device": "sda", "op": "read", "size_bytes": 512, "path": "/a"}],
        file_io=[span | {"op": "open", "path": "/a"}],
        calls=[span | {"function": "work"}],
        page_faults=[span | {"time_ns": MS, "hard": True, "weight": 1}],
        processes=[{"pid": 1, "cgroup": "/web", "read_calls": 2}],
        sockets=[{"protocol": "tcp", "role": "connected", "remote": "[::1]:80"}],
        cgroups=[{"time_ns": 0, "cgroup": "/web", "throttled_ns": 0, "cpu_limit": 1.0}],
        interrupts=[{"start_ns": MS, "duration_ns": 10, "cpu": 0, "kind": "irq", "name": "eth0", "module": "e1000"}],
        memory=[{"time_ns": MS, "resident_bytes": 4096}],
    )


def run(name, trace, keywords):
    if name == "diff_runs":
        return analysis.diff_runs([trace] * 2, [trace] * 2, **keywords)
    return getattr(analysis, name)(*[trace] * (1 + name.startswith("diff_")), **keywords)


@pytest.mark.parametrize(("name", "keywords"), CALLS, ids=str)
def test_columns_are_the_same_whatever_the_trace_lacks(name, keywords):
    trace = full_trace()
    full, empty = run(name, trace, keywords), run(name, tiny_trace(), keywords)
    assert not full.is_empty()
    assert empty.is_empty() or name in ("diff_totals", "diff_runs", "diff_table")
    assert set(full.dtypes) <= {pl.Int64, pl.Float64, pl.String, pl.Boolean}
    for other in (empty, run(name, trace.between(MS, MS), keywords), run(name, trace.only(pid=99), keywords)):
        assert other.schema == full.schema
        assert all(column.is_finite().all() for column in other.select(pl.col(pl.Float64)))


@pytest.mark.thorough
@pytest.mark.parametrize("odd", [2**63 - 1, -(2**63), -1, 0, None])
def test_absurd_figures_in_a_damaged_trace_give_results_and_no_crash(odd):
    def with_absurd_rows(rows):
        figures = [name for name in rows.collect_schema() if name.endswith(("_ns", "_bytes")) or name == "weight"]
        absurd = [rows.with_columns(pl.lit(odd, pl.Int64).alias(name)) for name in figures]
        return pl.concat([rows, *absurd, rows.with_columns(who_id=pl.lit(None, pl.Int32))]).collect()

    store = view_of(full_trace()).store
    for table in ("events", "thread_states", "disk_io", "file_io", "memory", "page_faults", "calls"):
        store.refine(table, with_absurd_rows)
    store.info = replace(store.info, duration_ns=max(odd or 0, 0), cpus=odd)
    trace = Trace(View(store)).between(odd and 1)
    for name, keywords in CALLS:
        assert run(name, trace, keywords).columns
    for format in FORMATS:
        with suppress(sysprof.Error):
            assert export(trace, io.BytesIO(), format)


def test_every_analysis_and_keyword_is_documented():
    manual = "".join((ROOT / "docs" / page).read_text("utf-8") for page in ("analyses.md", "explain.md"))
    for name in analysis.__all__:
        assert f"{name}(" in manual
        for keyword in inspect.signature(getattr(analysis, name)).parameters:
            assert re.search(rf"\b{keyword}\b", manual)


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("top_functions", {"of": "gpu"}, "of='gpu' is not possible here. Choose from 'cpu', 'off_cpu'"),
        ("top_functions", {"event": "cpu-clok"}, "no event named 'cpu-clok'. Did you mean 'cpu-clock'"),
        ("top_functions", {"event": "cpu-clock", "of": "calls"}, "cannot go with of='calls'"),
        ("disk_summary", {"by": "reason"}, "by='reason' is not possible here. Choose from 'device'"),
        ("disk_summary", {"by": 3}, "by=3 is not possible"),
        ("state_times", {"by": ("thread", "process_name")}, "pools processes"),
        ("cpu_over_time", {"buckets": 0}, "buckets=0 is not possible"),
        ("latency_heat_map", {"bands": 2.5}, "bands=2.5 is not possible"),
        ("stack", {"stack_id": 999}, "no stack 999"),
    ],
)
def test_a_wrong_keyword_gets_a_clear_error(name, keywords, message):
    with pytest.raises(sysprof.Error, match=re.escape(message)):
        run(name, full_trace(), keywords)


def test_analyses_and_exports_load_no_compiler():
    modules = "sysprof.analysis, " + ", ".join(f"sysprof.export.{name}" for name in FORMATS)
    code = f"import sys, {modules}; sys.exit('numba' in sys.modules or 'llvmlite' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
