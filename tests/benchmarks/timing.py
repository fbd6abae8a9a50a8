"""Times whole processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SYSPROF = Path(sys.executable).with_name("sysprof")


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mib: int
    output: Path

    @property
    def text(self):
        return self.output.read_text(errors="replace")


def timed(command, output):
    """Python may keep its bytecode, as it does for any installed program."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    with output.open("wb") as stdout, tempfile.TemporaryFile() as stderr:
        began_s = time.perf_counter()
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began_s, os.waitstatus_to_exitcode(status)
        if process.returncode:
            stderr.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{stderr.read().decode(errors='replace')}")
    return Timing(seconds, usage.ru_maxrss >> 10, output)


def in_turns(commands, folder, rounds):
    """For each command, the median time and the highest peak. An uncounted round warms the page cache and the code."""
    runs = [[timed(command, folder / f"output-{at}") for at, command in enumerate(commands)] for _ in range(rounds + 1)]
    return [
        Timing(statistics.median(run.seconds for run in own), max(run.peak_mib for run in own), own[0].output)
        for own in zip(*runs[1:], strict=True)
    ]
