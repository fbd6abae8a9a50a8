"""Real `perf record --call-graph dwarf` recordings, beside what was planted and what `perf script` prints."""

import re
import subprocess
import sys

import polars as pl
import pytest

import sysprof
from tests.support.needs import WORKLOADS, need_perf, need_program
from tests.support.sampling import frames_per_sample, record
from tests.support.snapshots import PROGRAMS, build

PYTHON_WORK = """
import json, re, time
while time.process_time() < 0.3:
    re.sub("a+", "b", str(sorted(json.loads(json.dumps([{"a": str(i)} for i in range(300)])), key=repr)))
"""


def test_planted_without_frame_pointers_stripped_with_a_debuglink(tmp_path):
    flags = "-O2", "-g", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread", "-fuse-ld=lld"
    source = tmp_path / "planted.c"  # churn's 512 functions take seconds to compile
    source.write_text((WORKLOADS / "planted.c").read_text().replace("X512(STEP)", "").replace("X512(ENTRY)", "0"))
    binary, objcopy = build(tmp_path / "planted", "gcc", source, *flags), need_program("objcopy")
    subprocess.run([objcopy, "--only-keep-debug", binary, tmp_path / "planted.dbg"], check=True)
    subprocess.run([objcopy, "--strip-all", f"--add-gnu-debuglink={tmp_path / 'planted.dbg'}", binary], check=True)
    trace = sysprof.open(record(tmp_path, binary, "cpu", "0.6"))

    samples = frames_per_sample(trace, trace.stacks).filter(pl.col("sampled") == "hot_10")
    path = pl.col("function").list.reverse().list.join(">")
    assert samples.height > 20
    assert (
        samples.select((path.str.contains("main>run_cpu>via_helper>hot_10") & ~pl.col("truncated")).mean()).item()
        > 0.98
    )
    spinning = trace.stacks.filter(function="spin").select("inlined", "file", "line").unique().collect()
    loop_line = 1 + next(at for at, line in enumerate(source.read_text().splitlines()) if "volatile int i" in line)
    assert spinning.rows() == [(True, str(source), loop_line)]


def test_python_has_the_frames_that_perf_script_names(tmp_path):
    path = record(tmp_path, sys.executable, "-S", "-c", PYTHON_WORK)
    command = [need_perf(), "script", "--no-inline", "--max-stack", "1000", "-F", "tid,ip,sym", "-i", path]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    truth = [re.findall(r"^\t *\w+ ([^@\n]*)", sample, re.MULTILINE) for sample in printed.strip().split("\n\n")]
    trace = sysprof.open(path)
    samples = frames_per_sample(trace, trace.stacks.filter(~pl.col("inlined")))

    same = [
        depth < len(ours) and (ours[depth] or "").partition("@")[0] == name
        for names, ours in zip(truth, samples["function"].to_list(), strict=True)
        for depth, name in enumerate(names)
        if name != "[unknown]"
    ]
    assert len(same) > 1000
    assert sum(same) / len(same) >= 0.99
    assert samples["truncated"].mean() < 0.05


@pytest.mark.parametrize(
    ("compiler", "linking", "callers"),
    [
        ("musl-gcc", "-static", {"main", "in_thread"}),
        ("musl-gcc", "-pie", {"main", "in_thread"}),
        ("gcc", "-pie", {"main", "in_thread", "in_coroutine"}),
    ],
)
def test_a_stack_that_reaches_its_root_is_whole_whoever_made_the_root(tmp_path, compiler, linking, callers):
    flags = "-O1", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread", linking
    trace = sysprof.open(record(tmp_path, build(tmp_path / "roots", compiler, PROGRAMS / "roots.c", *flags)))
    spinning = frames_per_sample(trace, trace.stacks).filter(sampled="spin")
    assert set(spinning["function"].list.get(1)) == callers
    assert not spinning["truncated"].any()
