import os
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from sysprof import marks
from sysprof.backends.recorder.journal import Journal
from sysprof.backends.recorder.mark_inbox import MARKS, MarkInbox
from sysprof.backends.recorder.mark_rows import add_marks
from sysprof.trace.info import TraceInfo
from sysprof.trace.store import Store


@pytest.fixture
def inboxes(tmp_path, monkeypatch):
    monkeypatch.setattr(marks, "inbox_folder", lambda: str(tmp_path / "inboxes"))
    return tmp_path / "inboxes"


def recording(folder):
    folder.mkdir()
    with closing(Journal(folder)) as journal:
        return closing(MarkInbox(folder, journal))


def test_every_running_recording_gets_each_line_and_nothing_is_left(tmp_path, inboxes):
    assert marks.mark("too early") == 0
    with recording(tmp_path / "a"), recording(tmp_path / "b"):
        with pytest.raises(KeyError), marks.region("two\nlines"):
            raise KeyError
        assert marks.mark("é") == 2
    for name in "ab":
        lines = [line.split("\t") for line in (tmp_path / name / MARKS).read_text(encoding="utf-8").splitlines()]
        assert [(line[0], line[5]) for line in lines] == [("start", "two lines"), ("end", "two lines"), ("mark", "é")]
        assert lines[0][1] == lines[1][1] and int(lines[1][2]) > int(lines[1][1]) and int(lines[0][3]) == os.getpid()
    assert not inboxes.exists()


def test_the_inbox_of_a_killed_recorder_takes_nothing_and_is_cleared_away(tmp_path, inboxes):
    inboxes.mkdir()
    (inboxes / f"1-killed{marks.SUFFIX}").touch()
    assert marks.mark("anyone?") == 0
    with recording(tmp_path / "raw"):
        assert not (inboxes / f"1-killed{marks.SUFFIX}").exists()


def test_a_region_imports_nothing_heavy():
    program = "import sys, sysprof\nwith sysprof.region('a'): print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "sysprof.marks" in modules and not {"polars", "numpy", "typer", "json"} & set(modules)


def test_lines_become_regions_and_what_is_unpaired_or_damaged_is_counted(tmp_path):
    lines = [
        "start\t1100\t1100\t7\t8\touter", "start\t1150\t1150\t7\t8\tnever ends", "mark\t1200\t1200\t9\t9\ta\tb",
        "end\t1100\t1300\t7\t8\touter", "end\t900\t1300\t7\t8\tbegan before", "mark\t9000\t9000\t9\t9\tlate", "end\t11",
    ]  # fmt: skip
    (tmp_path / MARKS).write_bytes("\n".join(lines).encode())
    store = Store(TraceInfo(os="linux", clock_origin_ns=1000, duration_ns=500))
    add_marks(tmp_path, store, SimpleNamespace(who_ids=lambda _time, pid, _tid: np.array(pid)))
    assert store.frame("regions")["start_ns", "duration_ns", "who_id", "kind", "name"].rows() == [
        (100, 200, 7, "activity", "outer"), (150, None, 7, "activity", "never ends"), (200, 0, None, "mark", "a\tb"),
    ]  # fmt: skip
    assert store.problems.table()["code", "count"].rows() == [("recorder_notes", 1), ("unpaired_regions", 2)]
