"""Checks that sysprof and its peer gave the same answer. Each check returns what it compared, or raises."""

import gzip
import json
import re
from collections import Counter


def _folded(text):
    return ((stack.split(";"), int(count)) for stack, _, count in (line.rpartition(" ") for line in text.splitlines()))


def same_folded_stacks(ours, perf, period_ns):
    """Of the workload's own functions, since the two spell unknown frames differently."""

    def own(frames):
        return tuple(frame for frame in frames if frame.startswith(("step_", "run_churn")))

    mine, theirs = Counter(), Counter()
    for frames, count in _folded(ours.text):
        mine[own(frames)] += count * period_ns
    for count, stack in re.findall(r"^(\d+) (\S+)$", perf.text, re.M):
        theirs[own(stack.split(";"))] += int(count)
    del mine[()], theirs[()]
    assert mine == theirs, f"{len(mine.items() ^ theirs.items()):,} stacks differ"
    return f"{len(mine):,} stacks"


def same_sample_count(mine, profile):
    threads = json.loads(gzip.decompress(profile.read_bytes()))["threads"]
    theirs = sum(thread["samples"]["length"] for thread in threads)
    assert mine == theirs, f"{mine:,} samples against {theirs:,}"
    return f"{mine:,} samples"


def same_top_functions(ours, perf):
    rows = json.loads(ours.text)
    total = sum(row["weight"] for row in rows)
    mine = {row["function"]: row["weight"] / total for row in rows}
    theirs = re.findall(r"^ +([\d.]+)% +planted +planted +\[\.\] (\w+)$", perf.text, re.M)
    theirs = [(function, float(percent)) for percent, function in theirs if not function.startswith("0x")]
    assert theirs and all(abs(100 * mine[function] - percent) < 0.0051 for function, percent in theirs)
    return f"{len(theirs):,} shares"


def same_run_times(ours, perf):
    """Where the kernel omitted a switch-in, timehist counts a run from the CPU's last switch. We call that unknown."""
    mine = {row["tid"]: row for row in json.loads(ours.text)}
    theirs = re.findall(r"\[(\d+)(?:/\d+)?\] +-?\d+ +(\d+) +([\d.]+) ", perf.text)
    busy = {int(tid): (int(runs), float(ms) * 1e6) for tid, runs, ms in theirs if float(ms) > 500}
    apart = {tid: figures for tid, figures in busy.items() if abs(mine[tid]["running_ns"] / figures[1] - 1) >= 0.02}
    for tid, (runs, run_ns) in apart.items():
        row = mine[tid]
        assert runs > row["runs"] and 0 < run_ns - row["running_ns"] <= row["unknown_ns"], f"{row} against {run_ns}"
    assert len(apart) < len(busy)
    return f"{len(busy) - len(apart)} run times" + (f"; {len(apart)} differ by omitted switches" if apart else "")


def same_record_count(ours, dissect):
    mine = json.loads(ours.text)["records"]
    assert mine == int(dissect.text), f"{mine:,} records against {dissect.text}"
    return f"{mine:,} records"


def same_stack_count(ours, perf):
    """The tests compare the frames one by one."""
    mine, theirs = int(ours.text.split()[0]), len(re.findall(r"^\S.* cpu-clock", perf.text, re.M))
    assert mine == theirs, f"{mine:,} stacks against {theirs:,}"
    return f"{mine:,} samples"
