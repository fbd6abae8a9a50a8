"""Stack filters, and which function is charged, against a plain walk over stacks that are spelled out."""

from collections import Counter
from itertools import groupby
from typing import get_args

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sysprof
from sysprof import analysis
from sysprof.analysis.profile.charges import charged_frames
from sysprof.analysis.profile.stack_lists import with_stacks
from sysprof.trace.measure_kinds import MEASURE_KINDS, Of
from sysprof.trace.stack_filters import KERNEL, unmatched
from sysprof.trace.trace import view_of
from tests.support.tiny_trace import MS, tiny_trace

STACKS = st.lists(st.lists(st.sampled_from(["a", "b", "lib!c", "kernel!k"]), min_size=1, max_size=6), min_size=1)
PATTERNS = {"^a$": "a", "^b": "b", "^lib$": "lib!c", KERNEL: "kernel!k"}
SOME_PATTERNS = st.lists(st.sampled_from(list(PATTERNS)), max_size=2)
LOOP = "python3!_PyEval_EvalFrameDefault"


def trace_of(stacks):
    return tiny_trace(samples=[{"stack": stack, "count": count} for stack, count in stacks.items()])


def paths_of(trace, **options):
    """The number of samples that end at each path of the call tree."""
    paths, names = Counter(), {}
    for row in analysis.call_tree(trace, **options).iter_rows(named=True):
        names[row["node"]] = () if row["parent"] is None else (*names[row["parent"]], row["function"])
        paths[";".join(names[row["node"]])] = row["self_samples"]
    return +paths


def selves_of(trace, **options):
    return +Counter(dict(analysis.top_functions(trace, **options).select("function", "self_samples").iter_rows()))


@settings(max_examples=30)
@given(STACKS, SOME_PATTERNS, SOME_PATTERNS, st.booleans(), st.booleans())
def test_filters_do_what_a_walk_over_each_stack_does(stacks, focus, hide, collapse, totals):
    paths, selves = Counter(), Counter()
    for stack in stacks:
        if all(PATTERNS[pattern] in stack for pattern in focus):
            left = [frame[-1] for frame in stack if frame not in map(PATTERNS.get, hide)] or ["[hidden]"]
            paths[";".join([name for name, _ in groupby(left)] if collapse else left)] += 1
            selves[left[-1]] += 1
    trace = tiny_trace(samples=[{"stack": stack} for stack in stacks])
    filtered = trace.filter_stacks(focus=focus).filter_stacks(hide=hide, collapse_recursion=collapse)
    assert (paths_of(filtered), selves_of(filtered, totals=totals)) == (paths, selves)
    assert paths_of(trace).total() == len(stacks)


def test_a_focus_finds_inlined_functions_waits_and_samples_without_stacks():
    waits = [{"start_ns": 0, "duration_ns": MS, "state": "sleeping", "stack": stack} for stack in ("a;read", "b;read")]
    trace = tiny_trace(samples=[{"stack": "main;outer>a"}, {"frame": "a"}, {"stack": "b"}], thread_states=waits)
    focused = trace.filter_stacks(focus="^a$")
    assert paths_of(focused) == {"a": 1}
    assert paths_of(focused, inlined=True) == {"a": 1, "main;outer;a": 1}
    assert paths_of(focused, of="off_cpu") == {"a;read": 1}


@pytest.mark.parametrize(
    ("search", "share"), [("^PAR", 0.5), ("parse|write", 0.75), ("operator[", 0.25), ("r[](", 0.25), ("a+b", 0)]
)
def test_a_search_is_a_regular_expression_or_plain_text(search, share):
    trace = trace_of({"main;parse;parse": 2, "main;write": 1, "main;operator[](int)": 1})
    assert analysis.call_tree(trace, search=search)["matched_share"][0] == share


def test_slips_in_patterns_are_found():
    trace = trace_of({"main;kernel!read": 1})
    view = view_of(trace.filter_stacks(focus=["mian", "main"], hide=["kernel", "("]))
    assert unmatched(view.store, view.stack_filters) == ["mian", "("]
    with pytest.raises(sysprof.Error, match="hide=3"):
        trace.filter_stacks(hide=3)


CHARGED = {
    f"python3!main;py::run:a.py;{LOOP};py::pack:a.py;{LOOP};python3!0x10;libz!deflate": "py::pack:a.py",
    f"...;py::run:a.py;{LOOP}": "py::run:a.py",
    "python3!main;python3!Py_Finalize": "Py_Finalize",
    "main;scan;app!0x10;app!0x20": "scan",
    "main;scan": "scan",
    "libc!__libc_start_call_main;app!0x30;app!0x40": "app+0x40",
}


def test_time_is_charged_to_the_python_function_or_else_the_nearest_name():
    trace = trace_of(dict.fromkeys(CHARGED, 1))
    own = trace.filter_stacks(own_code=True)
    assert selves_of(own) == selves_of(own, totals=False) == Counter(CHARGED.values())
    said = analysis.top_functions(own).filter(pl.col("unnamed_share") > 0)
    assert said.select("function", "unnamed_share").rows() == [("scan", 1 / 6)]

    stack_ids = trace.samples.collect()["stack_id"].extend_constant(None, 1)
    charged = charged_frames(view_of(trace).store, stack_ids)
    assert charged["function"].to_list() == [*CHARGED.values(), None]
    assert (charged["python"].arg_true().to_list(), charged["for_unnamed"].arg_true().to_list()) == ([0, 1], [3])

    assert selves_of(trace)["deflate"] == 1 and "unnamed_share" not in analysis.top_functions(trace)
    assert analysis.top_modules(own).equals(analysis.top_modules(trace))


def test_own_code_folds_the_interpreter_away_but_keeps_what_python_called():
    paths = paths_of(trace_of(dict.fromkeys(list(CHARGED)[:3], 1)).filter_stacks(own_code=True))
    assert set(paths) == {"py::run:a.py;py::pack:a.py;deflate", "py::run:a.py", "main;Py_Finalize"}


def test_the_type_of_measures_lists_them_all():
    assert get_args(Of) == tuple(MEASURE_KINDS)


def test_stacks_as_lists_are_leaf_first_and_obey_the_filters():
    trace = tiny_trace(samples=[{"stack": stack} for stack in ("main;a>b;kernel!k", None, "...;c", "main")])
    assert with_stacks(trace)["stack"].to_list() == [["k", "a", "main"], None, ["c", "[truncated]"], ["main"]]
    first = with_stacks(trace.filter_stacks(hide=KERNEL), trace.samples.head(1), inlined=True)
    assert first["stack"].to_list() == [["b", "a", "main"]]
    assert with_stacks(trace, trace.thread_states).schema["stack"] == pl.List(pl.String)
    for rows in (trace.processes, pl.DataFrame({"stack_id": [99]})):
        with pytest.raises(sysprof.Error, match="stack_id"):
            with_stacks(trace, rows)
