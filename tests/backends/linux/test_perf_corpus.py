"""Every real perf.data of the corpus, against what perf itself printed for it."""

import json
import re
from collections import Counter
from pathlib import PurePosixPath

import numpy as np
import polars as pl
import pytest

import sysprof
from sysprof.trace.schema import PUBLIC
from sysprof.trace.trace import view_of
from sysprof_parsers.perf.codes import Record
from tests.support.needs import CORPUS, corpus_file

INDEX = CORPUS / "perf" / "expected.json"
EXPECTED = json.loads(INDEX.read_text()) if INDEX.exists() else {"expected.json": {}}
SAMPLES_THAT_PERF_REFUSES = {"simpleperf-data-loc.data": 10, "simpleperf-sched-4.4.data": 45}
# The stream names this event after perf has made a name up for it.
STORED_NAMES = {"pipe-intel-pt-4.14.data": {"cycles": "cycles:H"}}


def counts(rows, key):
    return dict(rows.group_by(key.alias("key")).len().iter_rows())


def as_perf_may_spell_it(per_module):
    """perf shows the kernel as the vmlinux that it found, and a module in brackets unless it has a build id."""
    plain = Counter()
    for path, count in per_module.items():
        name = PurePosixPath(path).name
        module = re.fullmatch(r"(.*)\.ko(\.\w+)?", name)
        plain["[kernel.kallsyms]" if name == "vmlinux" else f"[{module[1]}]" if module else path] += count
    return plain


@pytest.mark.parametrize("name", EXPECTED)
def test_agrees_with_perf(name):
    trace, expected = sysprof.open(corpus_file(f"perf/{name}")), EXPECTED[name]
    store = view_of(trace).store
    paths = store.frame("modules")["path"].gather(store.frame("frames")["module_key"])
    events = trace.events.collect().with_columns(paths.gather(store.frame("events")["frame_id"]))
    assert events["time_ns"].is_sorted()
    assert np.array_equal(events["event_id"], np.arange(events.height))
    for table, schema in PUBLIC.items():
        assert getattr(trace, table).collect().schema == pl.Schema(schema)
    for event, count in counts(events, pl.col("name")).items():
        assert trace.payload(event).collect().height == count

    events = events.filter(~pl.col("name").is_in([record.name for record in Record]))
    if name in SAMPLES_THAT_PERF_REFUSES:
        assert events.height == SAMPLES_THAT_PERF_REFUSES[name]
        return
    samples = trace.samples.collect()
    assert counts(samples, pl.col("name").replace(STORED_NAMES.get(name, {}))) == expected["samples"]
    assert counts(events.filter(pl.col("kind") != "sample"), pl.col("name")) == expected["tracepoints"]
    assert samples["weight"].sum() == expected["sample_weight"]
    assert (events["time_ns"].max() or 0) - (events["time_ns"].min() or 0) == expected["span_ns"]
    assert counts(events, pl.col("pid").fill_null(-1).cast(pl.String)) == expected["per_pid"]
    if expected["per_thread_name"]:
        thread = pl.coalesce("thread", pl.format(":{}", pl.col("tid").fill_null(-1)))
        assert counts(events, thread) == expected["per_thread_name"]
    ours = counts(events, pl.col("path").fill_null("[unknown]"))
    assert as_perf_may_spell_it(ours) == as_perf_may_spell_it(expected["per_module"])
    assert trace.problems.filter(code="lost_events").collect()["count"].sum() == expected["lost"]
    if not re.search("dwarf|lbr|group-read-lost", name):  # there, stacks hold more than the stored chain
        depths = trace.stacks.filter(~pl.col("inlined")).group_by("stack_id").len().collect()
        rows_per_record = 2 if "read-group" in name else 1
        assert events.join(depths, on="stack_id")["len"].sum() == expected["stored_frames"] * rows_per_record


def test_both_core_types_make_the_profile_of_a_hybrid_cpu():
    types = view_of(sysprof.open(corpus_file("perf/zstd-dwarf-hybrid-6.6.data"))).store.frame("event_types")
    assert sorted(types.filter("primary")["name"]) == ["cpu_atom/cycles:Pu/", "cpu_core/cycles:Pu/"]


@pytest.mark.parametrize("name", ["lbr-callstack-5.4.data", "lbr-callstack-6.12.data"])
def test_lbr_gives_user_stacks_that_start_at_the_sample(name):
    trace = sysprof.open(corpus_file(f"perf/{name}"))
    leaves = trace.stacks.group_by("stack_id").agg(leaf=pl.col("address").first(), user=(~pl.col("kernel")).sum())
    samples = trace.samples.join(leaves, on="stack_id").collect()
    assert samples["user"].max() > 3
    skid_bytes = samples["leaf"].reinterpret(signed=True) - samples["address"].reinterpret(signed=True)
    assert (skid_bytes.abs() < 1024).mean() > 0.7


def test_payload_has_typed_fields_and_located_text():
    trace = sysprof.open(corpus_file("perf/system-6.1.data"))
    started = trace.payload("sched:sched_process_exec").select("pid", fields=pl.col("fields")).collect()
    assert (started["pid"] == started["fields"].struct.field("pid")).all()
    assert started["fields"].struct.field("filename").str.ends_with("planted").sum() == 4


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("unfinished-empty.data", "unfinished"),
        ("pipe-zstd2-6.16.data", "unread_bytes"),
        ("intel-pt-4.14.data", "hardware_trace"),
        ("v1-lost-2.6.38.data", "throttled"),
    ],
)
def test_flaws_of_real_files_are_listed(name, code):
    assert code in sysprof.open(corpus_file(f"perf/{name}")).problems.collect()["code"]
