import zipfile

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sysprof
from sysprof import analysis, export
from sysprof.backends.profiles.stack_tree import stack_tree
from tests.support.story_trace import story_trace


def opened(folder, text):
    (folder / "input").write_text(text, encoding="utf-8")
    return sysprof.open(folder / "input")


def weights(trace):
    stacks = trace.stacks.group_by("stack_id").agg(pl.col("function").sort_by("depth").reverse().str.join(";"))
    rows = trace.samples.select("stack_id", "weight").join(stacks, on="stack_id")
    return dict(rows.group_by("function").agg(pl.col("weight").sum()).collect().rows())


def problems(trace):
    return trace.problems.collect().rows()


def test_counts_are_samples_and_what_the_file_lacks_is_null(tmp_path):
    trace = opened(tmp_path, "main;f(int, long) 2\n\n# note\nmain;read_[k]\t3\nno count\nmain;f(int, long) 1\nmain 0\n")
    assert weights(trace) == {"main;f(int, long)": 3, "main;read": 3}
    samples = trace.samples.collect()
    assert samples.height == 6
    assert samples.select(pl.col("time_ns", "cpu", "pid", "tid", "process", "cpu_ns").count()).row(0) == (0,) * 6
    assert trace.stacks.filter("kernel").collect()["function"].to_list() == ["read"]
    [unread, lacking] = problems(trace)
    assert unread[:2] == ("unread_lines", 1)
    assert "no times, CPU time, process ids, threads" in lacking[2]


def test_large_and_fractional_counts_keep_their_proportions(tmp_path):
    trace = opened(tmp_path, "a;b 9007199254740993\na;c 1\n")
    assert (weights(trace), trace.samples.collect().height) == ({"a;b": 9007199254740993, "a;c": 1}, 2)
    trace = opened(tmp_path, "a;b 0.25\na;c 2\n")
    assert weights(trace) == {"a;b": 250, "a;c": 2000}
    assert "1,000 times" in problems(trace)[-1][2]


def test_a_difference_is_refused(tmp_path):
    with pytest.raises(sysprof.Error, match="difference of two profiles"):
        opened(tmp_path, "a;b 1 2\na;c 3 0\n")


def test_one_in_a_zip_opens(tmp_path):
    with zipfile.ZipFile(tmp_path / "sent.zip", "w") as archive:
        archive.writestr("out/stacks.txt", "a;b 1\n")
    assert weights(sysprof.open(tmp_path / "sent.zip")) == {"a;b": 1}


def test_our_export_reads_back_equal_also_when_saved_and_compared(tmp_path):
    export.write(story_trace(), tmp_path / "story.folded")
    written = (line.rpartition(" ") for line in (tmp_path / "story.folded").read_text().splitlines())
    sysprof.open(tmp_path / "story.folded").save(tmp_path / "saved")
    trace = sysprof.open(tmp_path / "saved")
    assert weights(trace) == {stack: int(count) for stack, _, count in written}
    assert analysis.top_functions(trace).select("function", "self_share").row(0) == pytest.approx(
        analysis.top_functions(story_trace()).select("function", "self_share").row(0)
    )


@given(st.lists(st.lists(st.integers(0, 2), max_size=4), min_size=1, max_size=8))
def test_the_tree_has_each_stack_and_no_node_twice(stacks):
    nodes, stack_ids = stack_tree(pl.Series(stacks, dtype=pl.List(pl.Int32)))
    parents, frame_ids = nodes["parent"].to_list(), nodes["frame_id"].to_list()

    def spelled(node):
        return [] if node in (None, -1) else [frame_ids[node], *spelled(parents[node])]

    assert list(map(spelled, stack_ids)) == stacks
    assert all(parent < node for node, parent in enumerate(parents))
    assert not nodes.select("parent", "frame_id").is_duplicated().any()
    assert set(nodes["is_stack"].arg_true()) == set(stack_ids.drop_nulls())
