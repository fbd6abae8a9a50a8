"""How much a default recording slows a workload, how fast it grows, and what a probed call costs.

    sudo python tests/benchmarks/overhead.py [--rounds 15] [--only build sqlite pingpong calls] [--json] [...]

Run it on a quiet machine, with --folder on a real disk. Plain and recorded runs take turns, and the slowdown is the
median of their ratios. The workload times itself, so starting and saving do not count. Needs perf, cc and make.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from sysprof.backends.recorder.record import new_recorder
from sysprof.backends.recorder.request import Request
from sysprof.backends.recorder.session import Session
from sysprof.backends.recorder.signals import Interrupts

PLANTED = Path(__file__).resolve().parents[2] / "fixtures" / "workloads" / "planted.c"
FLAGS = ["-O2", "-g", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread"]

MOST_SLOWDOWNS = {"build": 0.03, "sqlite": 0.15}

# Not Python, whose stacks the recorder would read: a build has no Python in it.
STOPWATCH = 'began=$(date +%s%N); "$@" > /dev/null && echo $(($(date +%s%N) - began)) > "$0"'
COMMITS = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("create table orders (number, note)")
for number in range(int(sys.argv[2])):
    database.execute("insert into orders values (?, ?)", (number, "x" * 100))
database.close()
os.unlink(sys.argv[1])
"""


def write_project(folder, units):
    """Small files with the usual headers, so that the build starts processes and opens files as real ones do."""
    folder.mkdir()
    headers = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "math", "unistd", "pthread"))
    body = 'int sum = 0; for (int i = 0; i < n; i++) sum += strlen(words[i]) * {0}; return printf("%d", sum);'
    for unit in range(units):
        functions = (f"int f{unit}_{n}(char **words, int n) {{ {body.format(n)} }}\n" for n in range(40))
        (folder / f"unit{unit}.c").write_text(headers + "".join(functions))
    rules = "CFLAGS = -O2 -g -fPIC\nall.so: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -shared -o $@ $^\n"
    (folder / "Makefile").write_text(rules)


def workloads(folder, scale):
    planted, cpus = str(folder / "planted"), os.cpu_count()
    subprocess.run(["cc", *FLAGS, PLANTED, "-o", planted], check=True)
    write_project(folder / "project", max(round(24 * cpus * scale), 1))
    calls = round(200_000 * scale)
    return {
        "build": (["make", "-B", f"-j{cpus}", "-C", str(folder / "project")], 0),
        "sqlite": ([sys.executable, "-I", "-c", COMMITS, str(folder / "orders.db"), str(round(3000 * scale))], 0),
        # On one CPU: where the scheduler puts the two would change the time far more than recording does.
        "pingpong": (["taskset", "-c", "0", planted, "pingpong", str(round(200_000 * scale))], 0),
        "calls": ([planted, "calls", str(calls)], calls),
    }


def timed(request, folder, recorded):
    """Seconds, and the bytes that the recording grew by."""
    result = folder / "seconds"
    result.unlink(missing_ok=True)
    command, size_bytes = ("sh", "-c", STOPWATCH, str(result), *request.command), 0
    if recorded:
        with tempfile.TemporaryDirectory(dir=folder) as raw:
            session = Session(replace(request, command=command), Path(raw), Interrupts())
            session.run(new_recorder)
            if session.result.gaps:
                sys.exit(f"This would not be a whole recording: {session.result.gaps[0].message}")
            size_bytes = sum(Path(raw, name).stat().st_size for name in ("perf.data", "notes.jsonl"))
    else:
        subprocess.run(command, check=True)
    return int(result.read_text()) / 1e9, size_bytes


def measure(request, calls, folder, rounds):
    timed(request, folder, recorded=False)  # fills the caches
    pairs = []
    for number in range(rounds):
        runs = {recorded: timed(request, folder, recorded) for recorded in (number % 2 == 0, number % 2 == 1)}
        pairs.append((runs[False][0], *runs[True]))
    slowdowns = sorted(recorded_s / plain_s - 1 for plain_s, recorded_s, _ in pairs)
    figures = {
        "plain_s": statistics.median(plain_s for plain_s, _, _ in pairs),
        "slowdown": statistics.median(slowdowns),
        "slowdown_least": slowdowns[0],
        "slowdown_most": slowdowns[-1],
        "bytes_per_s": statistics.median(size_bytes / recorded_s for _, recorded_s, size_bytes in pairs),
    }
    if calls:
        figures["ns_per_call"] = statistics.median((after - before) / calls * 1e9 for before, after, _ in pairs)
    return figures


def is_missed(name, figures):
    return name in MOST_SLOWDOWNS and figures["slowdown"] > MOST_SLOWDOWNS[name]


def described(name, figures):
    line = (
        "{plain_s:6.2f} s plain  {slowdown:+8.1%} ({slowdown_least:+.1%} to {slowdown_most:+.1%})  ".format(**figures)
        + f"{figures['bytes_per_s'] / 1e6:.2f} MB/s"
    )
    if name in MOST_SLOWDOWNS:
        line += f"  target {MOST_SLOWDOWNS[name]:+.0%}" + (" MISSED" if is_missed(name, figures) else "")
    return line + (f"  {figures['ns_per_call'] / 1e3:.2f} µs a call" if "ns_per_call" in figures else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--scale", type=float, default=0.4, help="of each workload's length")
    parser.add_argument("--only", nargs="+", choices=["build", "sqlite", "pingpong", "calls"])
    parser.add_argument("--folder", help="where the workloads write; default: the temporary folder")
    parser.add_argument("--cpu-only", action="store_true")
    parser.add_argument("--wait-stacks", choices=["dwarf", "fp", "none"])
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    # Plain and recorded runs must be the same user's.
    os.environ.pop("SUDO_UID", None)
    results = {}
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        for name, (command, calls) in workloads(Path(folder), options.scale).items():
            if name in (options.only or [name]):
                probes = (f"{command[0]}:delivery_fee",) if calls else ()
                request = Request(
                    command=tuple(command), calls=probes, cpu_only=options.cpu_only, wait_stacks=options.wait_stacks
                )
                results[name] = measure(request, calls, Path(folder), options.rounds)
                print(f"{name:9}{described(name, results[name])}", file=sys.stderr if options.json else sys.stdout)
    if options.json:
        print(json.dumps(results, indent=2))
    return int(any(is_missed(name, figures) for name, figures in results.items()))


if __name__ == "__main__":
    sys.exit(main())
