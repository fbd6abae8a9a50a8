"""Real files from other tools, beside what was counted in them."""

import json

import polars as pl

import sysprof
from tests.support.needs import corpus_file


def test_each_file_gives_its_figures():
    for name, expected in json.loads(corpus_file("profiles/expected.json").read_text()).items():
        trace = sysprof.open(corpus_file(f"profiles/{name}"))
        samples = trace.samples.collect()
        figures = {
            "samples": dict(samples.group_by("name").len().rows()),
            "frame_lines": samples.join(trace.stacks.collect(), on="stack_id").height,
            "weight": samples["weight"].sum(),
            "distinct_stacks": samples["stack_id"].n_unique(),
            "totals": {"samples/count": samples.height, "cpu/nanoseconds": samples["cpu_ns"].sum()},
        }
        stated = expected.keys() & figures.keys()
        assert stated
        assert {key: figures[key] for key in stated} == {key: expected[key] for key in stated}, name
        assert trace.problems.filter(pl.col("code") == "unread_lines").collect().is_empty(), name
