"""What the flight recorder and `sysprof top` cost on a quiet machine, and how soon `top` shows a new program."""

import os
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from sysprof.backends.linux.recorder import procfs
from tests.benchmarks.timing import SYSPROF, print_heading, print_row, with_range

SETTLE_S, MEASURE_S, PATIENCE_S = 6, 30, 10


def cpu_percent(pid):
    """Of one CPU, for the process and its children together."""
    pids = [pid, *procfs.descendants([pid])]
    before = sum(procfs.status(each).cpu_ticks for each in pids)
    time.sleep(MEASURE_S)
    ticks = sum(procfs.status(each).cpu_ticks for each in pids) - before
    return 100 * ticks / os.sysconf("SC_CLK_TCK") / MEASURE_S


def flight_recorder(folder):
    command = [SYSPROF, "record", "--last", "30s", "-o", folder / "flight.sysprof", "--force"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as recorder:
        try:
            time.sleep(SETTLE_S)
            return cpu_percent(recorder.pid)
        finally:
            recorder.send_signal(signal.SIGINT)


@contextmanager
def top_in_tmux(folder):
    """Gives the process's id, and a function that reads its screen."""

    def tmux(*words):
        return subprocess.check_output(["tmux", "-S", folder / "tmux", *words], text=True)

    tmux("new-session", "-d", "-x", "140", "-y", "40", SYSPROF, "top")
    pid = int(tmux("list-panes", "-F", "#{pane_pid}"))
    try:
        yield pid, lambda: tmux("capture-pane", "-p")
    finally:
        tmux("send-keys", "q")
        while procfs.is_running(pid):
            time.sleep(0.1)


def seconds_until_shown(planted, screen):
    began_s = time.monotonic()
    with subprocess.Popen([planted, "cpu", str(PATIENCE_S)], stdout=subprocess.DEVNULL) as program:
        while "hot_60" not in screen() and time.monotonic() - began_s < PATIENCE_S:
            time.sleep(0.1)
        program.kill()
    return time.monotonic() - began_s


def print_table(inputs, rounds):
    """Returns the number of missed targets."""
    flight, top, shown = [], [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory(dir=inputs.folder) as folder:
            flight.append(flight_recorder(Path(folder)))
            with top_in_tmux(Path(folder)) as (pid, screen):
                time.sleep(SETTLE_S)
                top.append(cpu_percent(pid))
                shown.append(seconds_until_shown(inputs.planted(), screen))
    rows = [
        ("`record --last 30s`, of one CPU", flight, "%", 2),
        ("`top`, of one CPU", top, "%", 15),
        ("From the start of `planted cpu` until `top` shows `hot_60`", shown, " s", 3),
    ]
    print_heading("On a quiet machine", "Measured", "Target")
    misses = 0
    for title, values, unit, most in rows:
        is_missed = statistics.median(values) >= most
        print_row(title, with_range(values, unit), f"{most}{unit}" + (" MISSED" if is_missed else ""))
        misses += is_missed
    return misses
