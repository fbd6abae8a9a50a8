import os
import subprocess

import pytest
import typer

import sysprof
from sysprof.cli.commands.record import size_bytes
from tests.support.command_line import sysprof_command
from tests.support.needs import need_perf
from tests.support.recording import SYSPROF


def test_the_command_keeps_its_streams_arguments_and_environment(tmp_path):
    need_perf()
    (tmp_path / "out.sysprof").mkdir()
    environment = {name: os.environ[name] for name in ("PATH", "XDG_CACHE_HOME")} | {"ODD": "a=b\n\udcff"}
    script = 'cat; printf "%s|" "$@"; cat /proc/$$/environ; echo to stderr >&2; kill -SEGV $$'
    words = ["record", "-o", "out.sysprof", "--force", "sh", "-c", script, "sh", "-o", "$HOME *", "", "--"]
    done = subprocess.run([*SYSPROF, *words], cwd=tmp_path, env=environment, input=b"typed\n", capture_output=True)
    variables = b"".join(os.fsencode(f"{name}={value}\0") for name, value in environment.items())
    assert done.stdout == b"typed\n-o|$HOME *||--|" + variables
    assert done.returncode == 128 + 11
    said = done.stderr.decode()
    assert "to stderr\n" in said and "ended by signal 11" in said and "sysprof report out.sysprof" in said
    assert "Why it was slow" in said or "No findings" in said
    assert sysprof.open(tmp_path / "out.sysprof").info.command_line.endswith("sh -o '$HOME *' '' --")


@pytest.mark.parametrize(
    "words",
    [
        ["-d", "0"], ["-d", "soon"], ["-p", "1", "true"], ["-p", "-3"], ["-F", "0"], ["--stacks", "lbr"],
        ["--max-size", "big"], ["--max-size", "0"], ["-o", "-"],
    ],
)  # fmt: skip
def test_wrong_usage(words):
    assert sysprof_command("record", *words).status == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [(["-p", "4194305"], "No process has the id 4194305"), (["-F", "99999999"], "Lower -F")],
)
def test_what_cannot_be_recorded_costs_one_line(tmp_path, words, message):
    need_perf()
    outcome = sysprof_command("record", "-o", tmp_path / "t.sysprof", *words)
    assert outcome.status == 1 and message in outcome.err and outcome.err.count("\n") == 1
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [("500M", 500 << 20), ("2GiB", 2 << 30), (" 1.5 gb", 3 << 29), ("64k", 65536), ("1_000", 1000), ("12 B", 12)],
)
def test_sizes(text, expected):
    assert size_bytes(text) == expected


@pytest.mark.parametrize("text", ["", "M", "-1M", "1,5G", "1e9", "5 MM", "1.2.3"])
def test_what_is_no_size(text):
    with pytest.raises(typer.BadParameter):
        size_bytes(text)


def test_doctor_gives_a_fix_for_each_gap():
    need_perf()
    report = sysprof_command("doctor", "--json").json
    assert report["can_record"] and {"perf", "samples", "tracepoints", "calls"} <= {c["code"] for c in report["checks"]}
    assert all(check["detail"] and check["fix"] for check in report["checks"] if not check["ok"])


def test_doctor_fails_where_nothing_can_be_recorded(monkeypatch, tmp_path):
    need_perf()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sysprof.backends.linux.recorder.perf._UBUNTU_TOOLS", tmp_path)
    outcome = sysprof_command("doctor")
    assert outcome.status == 1 and "apt install linux-perf" in outcome.out and "cannot work here" in outcome.out
