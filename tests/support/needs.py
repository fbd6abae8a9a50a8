"""What a test needs from the machine. A lack skips the test on a user's machine, and fails it in CI."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "fixtures"
WORKLOADS = FIXTURES / "workloads"
CORPUS = Path(os.environ.get("SYSPROF_CORPUS", ROOT.parent / "shared" / "corpus"))
IN_CI = bool(os.environ.get("SYSPROF_FULL_TESTS"))


def need(condition, reason):
    if not condition:
        (pytest.fail if IN_CI else pytest.skip)(f"needs {reason}")


def need_program(name):
    path = shutil.which(name)
    need(path, f"{name} on PATH")
    return path


def need_root():
    need(hasattr(os, "geteuid") and os.geteuid() == 0, "root")


@cache
def _perf_records():
    command = ["perf", "record", "-N", "--no-bpf-event", "-e", "cpu-clock", "-o", "-", "--", "true"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def need_perf():
    path = need_program("perf")
    need(_perf_records(), "a perf that may record")
    return path


def corpus_file(relative):
    """A real trace of someone else's, such as `perf/fp-3.8.data`. These are not part of the project."""
    path = CORPUS / relative
    need(path.exists(), f"the trace corpus ({relative}); set SYSPROF_CORPUS")
    return path
