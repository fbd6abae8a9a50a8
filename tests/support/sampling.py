"""Short live recordings of one program with perf, and their stacks."""

import os
import subprocess

import polars as pl

from tests.support.needs import need_perf


def record(folder, *command):
    output = folder / "perf.data"
    options = "-q", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F", "997", "--call-graph", "dwarf,16384"
    need_perf()
    options += ("-m", "16M") if os.geteuid() == 0 else ()  # a busy machine would overflow the default
    subprocess.run(["perf", "record", *options, "-o", output, "--", *command], check=True, capture_output=True)
    return output


def frames_per_sample(trace, stacks):
    per_stack = stacks.sort("depth").group_by("stack_id").agg(pl.exclude("truncated"), pl.col("truncated").first())
    samples = trace.samples.select("stack_id", sampled="function")
    return samples.join(per_stack, on="stack_id", how="left", maintain_order="left").collect()
