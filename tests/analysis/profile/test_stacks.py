"""Function tables and call trees, against a plain walk over stacks that are spelled out."""

from collections import Counter
from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sysprof import analysis
from sysprof.analysis.profile import call_tree
from sysprof.trace.trace import view_of
from tests.support.tiny_trace import MS, tiny_trace

# Few names, so that stacks recur and recurse. `a@x.c:1` and `a` are two addresses in one function.
FRAMES = st.sampled_from(["a", "a@x.c:1", "b", "b>a", "c>b>d", "lib!a", "kernel!k"])
SAMPLES = st.lists(
    st.fixed_dictionaries(
        {
            "stack": st.tuples(st.sampled_from([(), (), ("...",)]), st.lists(FRAMES, min_size=1, max_size=6)).map(
                lambda parts: [*parts[0], *parts[1]]
            )
            | st.none(),
            "pid": st.integers(1, 3),
            "cpu_ns": st.integers(1, 50),
        },
        optional={"frame": FRAMES},
    ),
    max_size=12,
)
PROCESSES = [{"pid": 1, "process": "one"}, {"pid": 2, "process": "two"}, {"pid": 3, "process": "one"}]


def names_of(frame, inlined):
    if frame == "...":
        return [("[truncated]", None, False)]
    module, _, code = frame.rpartition("!")
    functions = code.partition("@")[0].split(">")
    return [(name, module or "app", level > 0) for level, name in enumerate(functions) if inlined or not level]


def spelled_out(samples, inlined=False, by_process=False):
    """The time of each path, outermost first."""
    paths = Counter()
    for sample in samples:
        frames, own = list(sample["stack"] or ()), sample.get("frame")
        if own and (not frames or names_of(own, False) != names_of(frames[-1], False)):
            frames.append(own)
        path = [name for frame in frames for name in names_of(frame, inlined)] or [("[no stack]", None, False)]
        process = [(PROCESSES[sample["pid"] - 1]["process"], None, False)]
        paths[(*process * by_process, *path)] += sample["cpu_ns"]
    return paths


def tallied(paths, keys_of):
    totals = Counter()
    for path, ns in paths.items():
        totals.update(dict.fromkeys(keys_of(path), ns))
    return totals


def by_name(table, column):
    return Counter({row[:3]: row[3] for row in table.select("function", "module", "inlined", column).rows() if row[3]})


def with_paths(table):
    paths = []
    for row in table.iter_rows(named=True):
        name = row["function"], row["module"], row["inlined"]
        paths.append(() if row["parent"] is None else (*paths[row["parent"]], name))
    return dict(zip(paths, table.iter_rows(named=True), strict=True))


@pytest.fixture(autouse=True, scope="module")
def small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(call_tree, "_CHUNK_NODES", 7)
        yield


@given(SAMPLES, st.booleans())
def test_self_and_total_count_each_sample_once(samples, inlined):
    trace, paths = tiny_trace(samples=samples, processes=PROCESSES), spelled_out(samples, inlined)
    functions = analysis.top_functions(trace, inlined=inlined)
    assert by_name(functions, "self_ns") == tallied(paths, lambda path: path[-1:])
    assert by_name(functions, "total_ns") == tallied(paths, set)
    assert functions["self_ns"].is_sorted(descending=True)
    assert by_name(analysis.top_functions(trace, totals=False), "self_ns") == tallied(
        spelled_out(samples), lambda path: path[-1:]
    )
    modules = dict(analysis.top_modules(trace).select("module", "total_ns").rows())
    assert modules == tallied(paths, lambda path: {name[1] for name in path})

    assert by_name(analysis.callers(trace, "a", inlined=inlined), "total_ns") == tallied(
        paths, lambda path: {caller for caller, callee in pairwise(path) if callee[0] == "a"}
    )
    assert by_name(analysis.callees(trace, "a", module="app", inlined=inlined), "total_ns") == tallied(
        paths, lambda path: {callee for caller, callee in pairwise(path) if caller[:2] == ("a", "app")}
    )


@given(SAMPLES, st.booleans(), st.booleans(), st.booleans(), st.sampled_from([0, 0.1, 0.5]), st.data())
def test_a_call_tree_has_every_path_and_a_zoom_keeps_its_boxes(samples, inlined, by_process, inverted, min_share, data):
    trace = tiny_trace(samples=samples, processes=PROCESSES)
    paths = Counter({p[:: -1 if inverted else 1]: ns for p, ns in spelled_out(samples, inlined, by_process).items()})
    keywords = {"inlined": inlined, "by_process": by_process, "inverted": inverted, "search": "K"}
    whole = with_paths(analysis.call_tree(trace, **keywords))

    def starts(path):
        return [path[:length] for length in range(len(path) + 1)]

    assert {path: row["total_ns"] for path, row in whole.items()} == tallied(paths, starts)
    assert {path: row["self_ns"] for path, row in whole.items() if row["self_ns"]} == paths
    matched = tallied(paths, lambda path: starts(path) * any("k" in name[0] for name in path))
    passed_ns = 0
    for path, row in whole.items():
        assert row["offset_share"] == pytest.approx(passed_ns / paths.total())
        assert row["matched_share"] == pytest.approx(matched[path] / paths.total())
        assert row["depth"] == len(path)
        passed_ns += row["self_ns"]
    in_order = [[(function, module or "", is_inlined) for function, module, is_inlined in path] for path in whole]
    assert in_order == sorted(in_order) or (inverted and by_process)

    if whole:
        top = data.draw(st.sampled_from(list(whole)))
        under = [*top, *data.draw(st.sampled_from([[], ["absent", "a"]]))]
        zoomed = with_paths(analysis.call_tree(trace, under=under, min_share=min_share, **keywords))
        least_ns = min_share * whole[top]["total_ns"]
        below = [path for path in whole if path[: len(top)] == top and whole[path]["total_ns"] >= least_ns]
        assert set(zoomed) == {*starts(top), *below}
        for path, row in zoomed.items():
            assert row | {"node": 0, "parent": 0} == whole[path] | {"node": 0, "parent": 0}


def test_a_bare_name_zooms_into_the_largest_function_of_that_name():
    trace = tiny_trace(samples=[{"stack": "a!f;x"}, {"stack": "b!f;y", "count": 2}])
    assert analysis.call_tree(trace, under=["f"])["function"].to_list() == ["[all]", "f", "y"]
    assert analysis.call_tree(trace, under=[("f", "a")])["function"].to_list() == ["[all]", "f", "x"]


def test_a_recursion_a_thousand_deep_counts_once():
    trace = tiny_trace(samples=[{"stack": ["main", *["walk"] * depth]} for depth in (1000, 500)])
    assert analysis.top_functions(trace).select("function", "total_samples").rows() == [("walk", 2), ("main", 2)]
    assert analysis.call_tree(trace, inverted=True)["depth"].max() == 1001


def test_self_time_alone_reads_no_stacks():
    trace = tiny_trace(samples=[{"stack": "main;work"}])
    view_of(trace).store.refine("nodes", lambda _rows: pytest.fail("read the stacks"))
    assert analysis.top_functions(trace, totals=False).select("function", "self_share", "total_share").rows() == [
        ("work", 1.0, None)
    ]


def test_idle_samples_and_other_events_stay_out_of_the_profile():
    trace = tiny_trace(
        samples=[
            {"stack": "work"},
            {"stack": "kernel!halt", "idle": True, "count": 5},
            {"stack": "miss", "name": "cache-misses", "weight": 30},
            {"stack": "work", "name": "cache-misses", "weight": 10},
        ],
        events=[{"name": "sched:sched_switch", "time_ns": 0, "stack": "main;wait"}],
    )
    figures = ["function", "self_share", "self_ns"]
    assert analysis.top_functions(trace).select(figures).rows() == [("work", 1.0, MS)]
    assert analysis.top_functions(trace, event="cpu-clock").equals(analysis.top_functions(trace))
    assert analysis.top_functions(trace, event="cache-misses").select(figures).rows() == [
        ("miss", 0.75, None),
        ("work", 0.25, None),
    ]
    assert analysis.top_functions(trace, event="sched:sched_switch", totals=False)["function"].to_list() == ["wait"]
    assert analysis.event_counts(trace).select("name", "count").rows() == [
        ("cpu-clock", 6),
        ("cache-misses", 2),
        ("sched:sched_switch", 1),
    ]


def test_each_range_and_process_gets_its_own_answer():
    trace = tiny_trace(samples=[{"stack": "a"}, {"stack": "b", "pid": 2}, {"stack": "c"}])
    parts = [trace.between(MS, 2 * MS), trace.only(pid=1), trace.only(pid=2), trace.only(pid=1).between(MS), trace]
    assert ["".join(analysis.top_functions(part)["function"]) for part in parts] == ["b", "ac", "b", "c", "abc"]


def test_off_cpu_time_goes_to_the_stack_that_waited():
    states = [("sleeping", "main;read", 5), ("runnable", "main", 3), ("blocked", None, 2), ("running", None, 9)]
    rows = [{"start_ns": 0, "duration_ns": ns, "state": s, "stack": stack, "tid": ns} for s, stack, ns in states]
    nodes = analysis.call_tree(tiny_trace(thread_states=rows), of="off_cpu")
    assert nodes.select("depth", "function", "total_ns").rows() == [
        (0, "[all]", 10),
        (1, "[blocked]", 2),
        (1, "main", 8),
        (2, "[runnable]", 3),
        (2, "read", 5),
    ]


@pytest.mark.parametrize(
    ("event", "missed_ns"), [("cpu-clock:u", [7 * MS]), ("cpu/cycles/Pu", [7 * MS]), ("cpu-clock:uk", [])]
)
def test_time_that_user_only_samples_missed_is_shown_as_such(event, missed_ns):
    runs = [
        {"start_ns": 0, "duration_ns": ns, "state": "running", "pid": pid} for pid, ns in ((1, 10 * MS), (2, MS // 2))
    ]
    trace = tiny_trace(samples=[{"stack": "work", "name": event, "count": 3}], thread_states=runs)
    for totals in (True, False):
        functions = analysis.top_functions(trace, totals=totals)
        assert functions.filter(function="[kernel, not sampled]")["self_ns"].to_list() == missed_ns
        assert functions["self_share"].sum() == pytest.approx(1)


def test_one_stack_with_inlined_unknown_and_missing_frames():
    trace = tiny_trace(samples=[{"stack": "...;lib!0x2a0;outer@a.c:9>inner@a.h:2"}])
    stack_id = trace.samples.collect()["stack_id"][0]
    assert analysis.stack(trace, stack_id).select("depth", "function", "inlined", "file", "line").rows() == [
        (0, "inner", True, "a.h", 2),
        (1, "outer", False, "a.c", 9),
        (2, "lib+0x2a0", False, None, None),
        (3, "[truncated]", False, None, None),
    ]
    assert analysis.stack(trace, stack_id, inlined=False)["function"].to_list() == ["outer", "lib+0x2a0", "[truncated]"]
    assert analysis.stack(trace, None).schema == analysis.stack(trace, stack_id).schema


def test_source_lines_keep_their_share_of_the_whole():
    samples = [{"stack": "f@a.c:9>g@a.h:2", "count": 2}, {"stack": "f@a.c:7"}, {"stack": "bare"}]
    trace, columns = tiny_trace(samples=samples), pl.col("function", "inlined_function", "file", "line", "self_share")
    assert analysis.top_lines(trace).select(columns).rows() == [("f", "g", "a.h", 2, 0.5), ("f", None, "a.c", 7, 0.25)]
    assert analysis.top_lines(trace, function="g")["line"].to_list() == [2]
