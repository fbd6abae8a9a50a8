"""Helpers for the tests that really record."""

import json
import subprocess
import sys
import time
from pathlib import Path

import polars as pl

from sysprof.backends.recorder.record import new_recorder
from sysprof.backends.recorder.request import Request
from sysprof.backends.recorder.session import Session
from sysprof.backends.recorder.signals import Interrupts
from tests.support.needs import need, need_perf, need_program, need_root

SYSPROF = [sys.executable, "-m", "sysprof"]
NOBODY = 65534


def need_everything():
    need_root()
    need_perf()
    need(Path("/proc/self/ns/pid").stat().st_ino == 0xEFFFFFFC, "the host's pid namespace")


def as_nobody():
    """A prefix for a command. It may read any file, since Python can live in root's home, and has no other power."""
    need_root()
    user = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return [need_program("setpriv"), *user, "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]


def record_raw(folder, stop=None, **request):
    """Only up to the raw folder, which is several times quicker. Gives the session's result, and its warnings."""
    folder.mkdir()
    warnings, request["command"] = [], tuple(map(str, request.get("command", ())))
    session = Session(Request(**request), folder, Interrupts(stop), warnings.append)
    session.run(new_recorder)
    return session.result, warnings


def notes(folder, kind):
    rows = map(json.loads, (folder / "notes.jsonl").read_text(encoding="utf-8").splitlines())
    return [row for row in rows if row["kind"] == kind]


def of_command(trace):
    """Other tests run at the same time, and a system-wide recording has them too."""
    return trace.only(process_key=trace.processes.filter(pl.col("role") == "command").collect()["process_key"])


def problems(trace):
    return dict(trace.problems.select("code", "message").collect().iter_rows())


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_until(condition, timeout_s=120):
    deadline_s = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline_s, "timed out"
        time.sleep(0.05)
    return found


def probes_of(pid):
    listing = subprocess.run(["perf", "probe", "-l"], capture_output=True, text=True, check=True).stdout
    return [line for line in listing.splitlines() if f"sysprof_{pid}_" in line]
