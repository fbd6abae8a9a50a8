"""Times whole processes."""

import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SYSPROF = Path(sys.executable).with_name("sysprof")
TUI_ON_EVERY_TAB = "import sys; from tests.benchmarks.tui_latency import measure; measure(sys.argv[1])"
# A child's peak memory starts from its parent's, so the parent is a bare Python.
STOPWATCH = """
import os, sys, time
output = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
began_s = time.perf_counter()
pid = os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, output, 1)])
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - began_s, usage.ru_maxrss)
sys.exit(bool(status))
"""


@dataclass(frozen=True)
class Timing:
    runs_s: tuple[float, ...]
    peak_mib: int
    output: Path

    @property
    def seconds(self):
        return statistics.median(self.runs_s)

    @property
    def described(self):
        return with_range(self.runs_s, " s")

    @property
    def text(self):
        return self.output.read_text(errors="replace")


def timed(command, output):
    """Python may keep its bytecode, as it does for any installed program."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    stopwatch = [sys.executable, "-S", "-c", STOPWATCH, output, *command]
    ended = subprocess.run(stopwatch, env=environment, capture_output=True, text=True, errors="replace", check=False)
    if ended.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{ended.stderr}")
    seconds, peak_kib = ended.stdout.split()
    return Timing((float(seconds),), int(peak_kib) >> 10, output)


def in_turns(commands, folder, rounds):
    """For each command, each round's time and the highest peak. An uncounted round warms the page cache and code."""
    runs = [[timed(command, folder / f"output-{at}") for at, command in enumerate(commands)] for _ in range(rounds + 1)]
    return [
        Timing(tuple(run.seconds for run in own), max(run.peak_mib for run in own), own[0].output)
        for own in zip(*runs[1:], strict=True)
    ]


def with_range(values, unit):
    """The median, and in brackets the least and the greatest."""
    return f"{statistics.median(values):.2f}{unit} ({min(values):.2f} to {max(values):.2f})"


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_heading(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")
