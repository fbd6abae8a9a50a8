"""How long `sysprof record` keeps its user waiting, and whether a long recording is saved in bounded memory."""

import os
import statistics
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from sysprof.backends.linux.recorder.cgroup_files import find_hierarchies, groups_of
from tests.benchmarks.inputs import MANY_EVENTS
from tests.benchmarks.memory import MOST_MIB
from tests.benchmarks.timing import SYSPROF, in_turns, print_heading, print_row, timed, with_range

MOST_EMPTY_S, MOST_WAIT_SHARE, PINGPONG_S = 1.05, 0.5, 10
EVENTS_PER_ROUND = 3  # two switches and a wake-up, at the least
STAMPED = 'date +%s.%N; "$@" > /dev/null; date +%s.%N'


def _record(inputs, *command):
    return [SYSPROF, "record", "-o", inputs.folder / "recorded.sysprof", "--force", "--", *command]


def _pingpong(inputs, rounds):
    return ["taskset", "-c", "0", inputs.planted(), "pingpong", str(rounds)]


def _length_and_wait_s(inputs, rounds):
    """Of the recorded command, and from its end to the prompt."""
    run = timed(_record(inputs, "sh", "-c", STAMPED, "sh", *_pingpong(inputs, rounds)), inputs.folder / "output")
    began_s, ended_s = map(float, run.text.split())
    return ended_s - began_s, time.time() - ended_s


def of_waiting(inputs, rounds):
    """Returns the number of missed targets."""
    (empty,) = in_turns([_record(inputs, "true")], inputs.folder, rounds)
    trial_rounds = 300_000
    pingpong_rounds = round(trial_rounds * PINGPONG_S / _length_and_wait_s(inputs, trial_rounds)[0])
    runs = [_length_and_wait_s(inputs, pingpong_rounds) for _ in range(rounds)]
    shares = [wait_s / length_s for length_s, wait_s in runs]
    rows = [
        ("`sysprof record -- true`", empty.runs_s, " s", MOST_EMPTY_S),
        (f"From the end of a {PINGPONG_S} s `pingpong` to the prompt, over its length", shares, "×", MOST_WAIT_SHARE),
    ]
    print_heading("Wait", "Measured", "Target")
    misses = 0
    for title, values, unit, most in rows:
        is_missed = statistics.median(values) > most
        print_row(title, with_range(values, unit), f"{most:g}{unit}" + (" MISSED" if is_missed else ""))
        misses += is_missed
    return misses


@contextmanager
def _memory_group(limit_bytes):
    """In v1 it lies below our own group. In v2 a group that has processes can have no limited children."""
    tree = next(tree for tree in find_hierarchies() if tree.role == "memory")
    parent = groups_of(os.getpid())[tree.id].removeprefix(tree.root) if tree.id else ""
    group = Path(tree.mount, parent.lstrip("/"), f"sysprof-benchmark-{os.getpid()}")
    group.mkdir()
    try:
        (group / ("memory.limit_in_bytes" if tree.id else "memory.max")).write_text(str(limit_bytes))
        yield group
    finally:
        group.rmdir()


def in_a_cgroup(inputs):
    """Ends the benchmark if the recording is killed. Returns 1 if it holds too few events."""
    command = _record(inputs, *_pingpong(inputs, MANY_EVENTS // EVENTS_PER_ROUND + 1))
    with _memory_group(MOST_MIB << 20) as group:
        joining = ["sh", "-c", 'echo $$ > "$0"; exec "$@"', group / "cgroup.procs"]
        run = timed([*joining, *command], inputs.folder / "output")
    counting = [SYSPROF, "query", inputs.folder / "recorded.sysprof", "--csv", "SELECT count(*) FROM events"]
    events = int(subprocess.check_output(counting, stderr=subprocess.DEVNULL).split()[-1])
    print_heading(f"In a cgroup of {MOST_MIB:,} MiB", "Events", "Time", "Peak")
    print_row("`record` of `pingpong`", f"{events:,}", f"{run.seconds:.0f} s", f"{run.peak_mib:,} MiB")
    return int(events < MANY_EVENTS)
