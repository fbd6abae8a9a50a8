"""Times sysprof beside its peers, and checks that both give the same answer. docs/performance.md has the method."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import answers, live, memory, record_times, scale, tui_latency
from tests.benchmarks.inputs import CHURN_HZ, MANY_EVENTS, Inputs
from tests.benchmarks.timing import SYSPROF, in_turns, print_heading, print_row, timed, with_range

STATE_TIMES = "import sys, sysprof; print(sysprof.analysis.state_times(sysprof.open(sys.argv[1])).write_json())"
TOP_FUNCTIONS = """
import sys, polars as pl, sysprof
functions = sysprof.open(sys.argv[1]).samples.group_by("function").agg(pl.col("weight").sum())
print(functions.sort("weight").collect().write_json())
"""
SAMPLES_PER_PROCESS = """
import json, sys, sysprof
trace = sysprof.open(sys.argv[1])
samples = trace.samples.group_by("process").len().collect()
print(json.dumps({"records": trace.info.records, "samples": samples.rows()}))
"""
UNWOUND_STACKS = """
import sys, sysprof
tree = sysprof.analysis.call_tree(sysprof.open(sys.argv[1]))
print(tree["total_samples"][0], tree.write_csv())
"""
WALK_RECORDS = "import sys; from dissect.etl import ETL; print(sum(1 for _ in ETL(open(sys.argv[1], 'rb'))))"
PERF_REPORT = ["perf", "report", "--stdio", "--no-children"]
_DISSECT_SHARE = 64  # of the built ETL: dissect.etl would take many minutes over all of it


class Benchmark:
    def __init__(self, inputs, rounds):
        self.inputs, self.rounds, self.misses = inputs, rounds, 0

    def time(self, *commands):
        return in_turns(commands, self.inputs.folder, self.rounds)

    def row(self, work, peer_name, ours, peer, target, answer, size_ratio=1):
        """The speed is the median of each round's own ratio, since the machine's speed drifts between rounds."""
        ratios = [size_ratio * theirs / mine for mine, theirs in zip(ours.runs_s, peer.runs_s, strict=True)]
        is_missed = statistics.median(ratios) < target
        self.misses += is_missed
        print_row(
            work, ours.described, f"{ours.peak_mib:,} MiB", peer_name, peer.described, f"{peer.peak_mib:,} MiB",
            with_range(ratios, "×"), f"{target:g}× MISSED" if is_missed else f"{target:g}×", answer,
        )  # fmt: skip

    def folded(self):
        path, profile = self.inputs.churn(), self.inputs.folder / "profile.json.gz"
        ours, perf, samply = self.time(
            [SYSPROF, "export", path, "--format", "folded"],
            [*PERF_REPORT, "-i", path, "-g", "folded,0,caller,period"],
            [self.inputs.samply(), "import", "--save-only", "-o", profile, path],
        )
        work = "2 M samples to folded stacks"
        self.row(
            work, "`perf report -g folded`", ours, perf, 8, answers.same_folded_stacks(ours, perf, 10**9 // CHURN_HZ)
        )
        counted = timed([SYSPROF, "query", path, "--csv", "SELECT count(*) FROM samples"], ours.output)
        answer = answers.same_sample_count(int(counted.text.split()[-1]), profile)
        self.row("the same", "`samply import`", ours, samply, 7, answer)

    def functions(self):
        path = self.inputs.churn()
        ours, perf = self.time([sys.executable, "-c", TOP_FUNCTIONS, path], [*PERF_REPORT, "-i", path, "-g", "none"])
        work = "2 M samples to top functions"
        self.row(work, "`perf report -g none`", ours, perf, 1.2, answers.same_top_functions(ours, perf))

    def scheduler(self, events=3_000_000, target=0.8):
        path = self.inputs.pingpong(events)
        ours, perf = self.time(
            [sys.executable, "-c", STATE_TIMES, path], ["perf", "sched", "timehist", "-s", "-i", path]
        )
        work = f"{events // 10**6} M scheduler events to time per thread and state"
        self.row(work, "`perf sched timehist -s`", ours, perf, target, answers.same_run_times(ours, perf))

    def scheduler_large(self):
        self.scheduler(MANY_EVENTS, 1)

    def unwinding(self):
        path = self.inputs.dwarf()
        ours, perf = self.time(
            [sys.executable, "-c", UNWOUND_STACKS, path], ["perf", "script", "--no-inline", "-i", path]
        )
        work = "100,000 dwarf samples to named stacks"
        self.row(work, "`perf script --no-inline`", ours, perf, 3, answers.same_stack_count(ours, perf))

    def _etl_pair(self, path, dissect_path):
        dissect = [self.inputs.dissect_python(), "-c", WALK_RECORDS, dissect_path]
        return self.time([sys.executable, "-c", SAMPLES_PER_PROCESS, path], dissect)

    def real_etl(self):
        ours, dissect = self._etl_pair(self.inputs.real_etl(), self.inputs.real_etl())
        work = "net.4.5.2.x64.etl to samples per process"
        self.row(work, "dissect.etl, walking", ours, dissect, 5, answers.same_record_count(ours, dissect))

    def built_etl(self):
        part = self.inputs.built_etl((1 << 30) // _DISSECT_SHARE)
        ours, dissect = self._etl_pair(self.inputs.built_etl(1 << 30), part)
        ratio = json.loads(ours.text)["records"] / int(dissect.text)
        ours_on_part = timed([sys.executable, "-c", SAMPLES_PER_PROCESS, part], self.inputs.folder / "output-part")
        answer, peer_name = answers.same_record_count(ours_on_part, dissect), f"dissect.etl on 1/{_DISSECT_SHARE} of it"
        self.row("1 GiB built ETL, in records a second", peer_name, ours, dissect, 50, answer, ratio)

    def help(self):
        ours, polars = in_turns([[SYSPROF, "--help"], [sys.executable, "-c", "import polars"]], self.inputs.folder, 15)
        self.row("`sysprof --help`", "`import polars`", ours, polars, 1, "")

    def saved(self):
        inputs, saved = self.inputs, self.inputs.folder / "saved.sysprof"
        for path in (inputs.churn(), inputs.pingpong(), inputs.real_etl(), inputs.built_etl(1 << 30)):
            importing, ours = self.time([SYSPROF, "import", path, "-o", saved, "--force"], [SYSPROF, "report", saved])
            command = [sys.executable, "-X", "importtime", "-m", "sysprof", "report", saved]
            imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            assert "numba" not in imported and "llvmlite" not in imported
            self.row(f"`report` on {path.name}, saved", "`sysprof import`", ours, importing, 1, "no compiler loaded")


ROWS = ("folded", "functions", "scheduler", "scheduler_large", "unwinding", "real_etl", "built_etl", "help", "saved")
TABLES = ("tui", "ranges", "memory", "tui_memory", "recording", "waiting", "cgroup", "live", "scale")
_USUAL = (*ROWS, "tui", "ranges")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(ROWS + TABLES)}; default: up to {_USUAL[-1]}")
    parser.add_argument("--folder", default=Path(tempfile.gettempdir()) / "sysprof-benchmark", help="keeps the inputs")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    inputs, parts = Inputs(options.folder), options.parts or _USUAL
    benchmark = Benchmark(inputs, options.rounds)
    if unknown := set(parts) - {*ROWS, *TABLES}:
        parser.error(f"no such part: {', '.join(unknown)}")
    if rows := [part for part in ROWS if part in parts]:
        print_heading("Work", "sysprof", "Peak", "Beside", "Its time", "Its peak", "Speed", "Target", "Same answer")
    for part in rows:
        getattr(benchmark, part)()
    for path in (inputs.churn(), memory.saved(inputs, MANY_EVENTS)) if "tui" in parts else ():
        print(f"\nThe TUI on {path.name}", flush=True)
        subprocess.run([sys.executable, "-m", tui_latency.__name__, path], check=True)
    if "ranges" in parts:
        benchmark.misses += memory.of_ranges(inputs, options.rounds)
    if "memory" in parts:
        benchmark.misses += memory.of_commands(inputs)
    if "tui_memory" in parts:
        benchmark.misses += memory.of_tui(inputs)
    if "recording" in parts:
        overhead = [sys.executable, "-m", "tests.benchmarks.overhead", "--folder", inputs.folder]
        benchmark.misses += subprocess.run(overhead, check=False).returncode
    if "waiting" in parts:
        benchmark.misses += record_times.of_waiting(inputs, options.rounds)
    if "cgroup" in parts:
        benchmark.misses += record_times.in_a_cgroup(inputs)
    if "live" in parts:
        benchmark.misses += live.print_table(inputs, options.rounds)
    if "scale" in parts:
        scale.print_table(inputs)
    return int(benchmark.misses > 0)


if __name__ == "__main__":
    sys.exit(main())
