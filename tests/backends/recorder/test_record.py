"""What `sysprof.record` refuses before it records, on any system."""

import sys
from pathlib import Path

import pytest

import sysprof
from sysprof.backends.recorder.record import free_name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"command": "make -j8"}, "as a list"),
        ({"command": []}, "is empty"),
        ({"command": ["make -j8"]}, "No shell is used"),
        ({"command": ["no-such-program"]}, "no such program"),
        ({"command": [Path(__file__).parent]}, "not an executable file"),
        ({"command": ["ls", "\0"]}, "NUL"),
        ({"command": ["ls"], "pid": 1}, "not both"),
        ({"pid": 0}, "not a process id"),
        ({"duration_s": 0}, "above 0"),
        ({"duration_s": float("nan")}, "above 0"),
        ({"frequency_hz": 0.5}, "whole number"),
        ({"max_size_bytes": 0}, "above 0"),
        ({"stacks": "lbr"}, "dwarf, fp, none"),
        ({"cpu_only": True, "wait_stacks": "dwarf"}, "has no use"),
    ],
)
def test_a_bad_request_leaves_nothing_behind(tmp_path, arguments, message):
    with pytest.raises(sysprof.Error, match=message):
        sysprof.record(output=tmp_path / "t.sysprof", **arguments)
    assert list(tmp_path.iterdir()) == []


def test_an_existing_output_is_refused_before_the_command_runs(tmp_path):
    command = [sys.executable, "-c", f"open({str(tmp_path / 'ran')!r}, 'w')"]
    (tmp_path / "empty").mkdir()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "thesis").touch()
    with pytest.raises(sysprof.Error, match="already exists"):
        sysprof.record(command, output=tmp_path / "empty")
    with pytest.raises(sysprof.Error, match="not a saved trace"):
        sysprof.record(command, output=tmp_path / "mine", force=True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["empty", "mine", "thesis"]


def test_the_default_name_is_one_that_is_free(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("make.sysprof").mkdir()
    names = [free_name(["/usr/bin/make", "-j8"]), free_name(["./-my app"]), free_name(pid=12), free_name()]
    assert list(map(str, names)) == ["make-2.sysprof", "my_app.sysprof", "pid-12.sysprof", "system.sysprof"]
