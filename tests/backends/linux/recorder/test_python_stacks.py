import os
import sys
import threading

import polars as pl
import pytest

import sysprof
from sysprof import analysis
from tests.support.needs import need
from tests.support.recording import need_everything, notes, record_raw

if sys.platform != "linux":
    pytest.skip("needs Linux", allow_module_level=True)

from sysprof.backends.linux.recorder import python_stacks
from sysprof.backends.linux.recorder.py_spy import find_py_spy

SCRIPT = """
import os, threading, time
def compute():
    while time.thread_time() < 0.8: sum(range(1000))
def nap():
    time.sleep(0.8)
if os.fork():
    threading.Thread(target=nap).start()
    os.wait()
else:
    compute()
"""


def test_a_python_that_a_shell_starts_shows_its_thread_and_its_child(tmp_path):
    need_everything()
    need(find_py_spy(), "py-spy")
    (tmp_path / "job.py").write_text(SCRIPT)
    sysprof.record(["sh", "-c", '"$@"; true', "sh", sys.executable, tmp_path / "job.py"], output=tmp_path / "t")
    trace = sysprof.open(tmp_path / "t")
    own = trace.only(role="command").filter_stacks(own_code=True)
    assert analysis.top_lines(own).select("function", "file", "line").row(0) == ("compute", f"{tmp_path}/job.py", 4)
    waits = analysis.top_waits(own, by=("state", "stack")).filter(state="sleeping", function="nap")
    assert waits["wait_ns"].sum() == pytest.approx(0.8e9, rel=0.05)
    assert own.samples.filter(pl.col("function") == "compute").collect().is_empty()
    assert not [path for path in (tmp_path / "t" / "raw").glob("python-*") if path.suffix != ".zst"]


def test_an_interpreter_is_found_by_its_mappings_whatever_it_is_called(tmp_path):
    need_everything()
    need(find_py_spy(), "py-spy")
    renamed = ["bash", "-c", 'exec -a billing "$@"', "bash", os.path.realpath(sys.executable)]
    work = "import time\ndef compute():\n    while time.thread_time() < 0.8: pass\ncompute()"
    trace = sysprof.record([*renamed, "-I", "-c", work], output=tmp_path / "t", cpu_only=True)
    assert analysis.top_functions(trace.only(role="command").filter_stacks(own_code=True))["function"][0] == "compute"


def test_a_refusal_says_what_would_grant_the_reading(tmp_path, monkeypatch):
    need_everything()
    refusing = tmp_path / "py-spy"
    refusing.write_text("#!/bin/sh\necho Permission Denied: Try running again >&2; exit 1\n")
    refusing.chmod(0o755)
    monkeypatch.setattr(python_stacks, "find_py_spy", lambda: str(refusing))
    record_raw(tmp_path / "raw", command=[sys.executable, "-c", "import time; time.sleep(0.6)"], cpu_only=True)
    told = {note["name"]: note["text"] for note in notes(tmp_path / "raw", "problem")}
    assert "CAP_SYS_PTRACE" in told["python_permission"] and not list((tmp_path / "raw").glob("python-*"))


def test_a_threads_robust_list_lies_within_its_pthread():
    assert 0 <= python_stacks._robust_list_head(threading.get_native_id()) - threading.get_ident() < 4096
