import os
import re
import subprocess
import sys

import pytest
import typer

import sysprof
from sysprof.backends.recorder.record import Outcome
from sysprof.backends.recorder.session import Result
from sysprof.backends.recorder.sudo import sudo_line
from sysprof.cli.commands.record import size_bytes
from sysprof.cli.output import record_summary
from sysprof.trace.problem_codes import PROBLEM_CODES
from tests.support.command_line import sysprof_command
from tests.support.needs import need_perf
from tests.support.recording import SYSPROF, of_command
from tests.support.tiny_trace import tiny_trace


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
    assert re.search(r"If that is cut short, out-\w+\.raw has the recording", said)
    assert "Why it was slow" in said or "No findings" in said
    assert sysprof.open(tmp_path / "out.sysprof").info.command_line.endswith("sh -o '$HOME *' '' --")


@pytest.mark.parametrize(
    "words",
    [
        ["-d", "0"], ["-d", "soon"], ["-p", "1", "true"], ["-p", "-3"], ["-F", "0"], ["--stacks", "lbr"],
        ["--max-size", "big"], ["--max-size", "0"], ["-o", "-"], ["--repeat", "2"], ["--repeat", "0", "true"],
        ["--runtimes", "-p", "1"], ["--until", "soon"], ["--last", "0"],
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
    assert outcome.status == 1 and "Install it" in outcome.out and "cannot work here" in outcome.out


def test_a_series_with_marks_and_runtime_switches_stops_at_a_failing_run(tmp_path, monkeypatch):
    need_perf()
    monkeypatch.delattr(os, "memfd_create", raising=False)  # as in conda's Python
    monkeypatch.chdir(tmp_path)
    program = """
import os, sys, sysprof
with sysprof.region(os.environ["NODE_OPTIONS"]):
    os.mkdir("once")
"""
    words = ["record", "--repeat", 3, "-o", "runs", "--runtimes", "--cpu-only", "--stacks", "none"]
    outcome = sysprof_command(*words, sys.executable, "-c", program)
    assert outcome.status == 1 and "with 1 run in runs" in " ".join(outcome.err.split())
    assert os.listdir("runs") == ["run-01.sysprof"] and (tmp_path / "runs-stopped.sysprof").is_dir()  # noqa: PTH208
    trace = of_command(sysprof.open("runs/run-01.sysprof"))
    (region,) = trace.regions.filter(kind="activity").collect().iter_rows(named=True)
    assert "--perf-basic-prof" in region["name"] and region["duration_ns"] > 0 and region["pid"]

    assert "holds runs already" in sysprof_command(*words, "true").err
    (tmp_path / "runs" / "notes.txt").touch()
    assert "holds notes.txt" in sysprof_command(*words, "--force", "true").err
    assert (tmp_path / "runs" / "run-01.sysprof").is_dir()


@pytest.mark.parametrize("code", [None, "unread_bytes", "lost_events", "recording_cut_short"])
def test_a_recording_with_losses_is_never_summed_up_as_healthy(tmp_path, capsys, code):
    trace = tiny_trace(processes=[{"pid": 1}], problems=[{"code": code, "count": 9}] if code else [])
    record_summary.show(Outcome(trace, Result()), str(tmp_path), [], "")
    said = " ".join(capsys.readouterr().err.split())
    assert ("not whole" in said and "No verdict" in said and "healthy" not in said) if code else "not whole" not in said
    assert code is None or PROBLEM_CODES[code].message in said


@pytest.mark.skipif(sys.platform == "win32", reason="sudo")
def test_the_sudo_line_needs_nothing_of_the_users_path(tmp_path, monkeypatch):
    # Like the real one, this sudo drops the environment and has a PATH of its own.
    for name, script in {"sudo": 'exec /usr/bin/env -i PATH=/usr/bin:/bin "$@"', "own-tool": "true"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "typer.py").write_text("raise SystemExit('a file of the user was imported')")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    line = sudo_line(["--version"], ["own-tool"])
    done = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert sysprof.__version__ in done.stdout and '"PATH=$PATH"' in line
