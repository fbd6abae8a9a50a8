"""How commands end, and what they load: partly in processes of their own."""

import os
import signal
import subprocess
import sys

import pytest

import sysprof
from sysprof import progress
from tests.support.command_line import sysprof_command
from tests.support.needs import ROOT
from tests.support.small_trace import small_trace

SYSPROF = [sys.executable, "-m", "sysprof"]
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals, terminals or devices")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "run.sysprof"
    small_trace().save(path)
    return path


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "sysprof", *words]
    lines = subprocess.run(command, capture_output=True, text=True, errors="replace", check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_help_loads_nothing_heavy():
    loaded = imported_by("--help")
    assert "typer" in loaded
    assert not loaded & {"polars", "numpy", "numba", "rich", "textual", "construct", "pyroute2"}


def test_a_report_on_a_saved_trace_loads_no_compiler(saved):
    loaded = imported_by("report", saved)
    assert "polars" in loaded
    assert not loaded & {"numba", "llvmlite", "textual"}


@pytest.mark.parametrize(
    ("line", "offered"), [("sysprof ex", "explain\nexport\n"), ("sysprof report t -s fu", "functions\n")]
)
def test_the_shell_can_complete(monkeypatch, line, offered):
    monkeypatch.setenv("_SYSPROF_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", line)
    monkeypatch.setenv("COMP_CWORD", str(line.count(" ")))
    assert sysprof_command().out == offered


def test_version_and_help():
    assert sysprof_command("--version").out == f"sysprof {sysprof.__version__}\n"
    assert "Commands:" in sysprof_command().out
    assert "--fail-above" in sysprof_command("help", "diff").out


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("reprot t", 2, "Did you mean 'report'"),
        ("report", 2, "Missing argument"),
        ("--jsno", 2, "No such option"),
        ("report t --from soon", 2, "not a time"),
        ("report t --from 2s --to 1s", 2, "range is empty"),
        ("report t --section nope", 2, "none of cpu"),
        ("info t --top -1", 2, "not a number of rows"),
        ("query t x --jsno", 2, "--jsno"),
        ("query t x --json --csv", 2, "either"),
        ("export t -o out.txt", 2, "choose one of folded"),
        ("diff t t --tui --json", 2, "only one of --tui"),
        ("report missing.data", 1, "missing.data does not exist"),
        ("missing.data", 1, "missing.data does not exist"),
        ("report t --pid 99999999999999999999", 1, "t: No process has the pid"),
        ("explain t --process biuld", 1, "Did you mean 'build'"),
        ("export t -f svg --event nope", 1, "The trace has 'cpu-clock'"),
        ("report t --focus nothing", 1, "No function or module matches 'nothing'"),
        ("import t --hide hot", 2, "keeps all stacks"),
        ("report t --from 200", 1, "a bare number is seconds"),
        ("import t -o nowhere/out", 1, "no folder"),
        ("query t nonsense", 1, "The query failed"),
    ],
)
def test_mistakes_get_a_status_and_a_message(traces, words, status, message):
    traces["t"] = small_trace()
    outcome = sysprof_command(*words.split())
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err
    assert status == 2 or outcome.err.count("\n") == 1


def test_a_log_is_told_of_compiling_once_and_gets_no_bar(monkeypatch):
    def slow_open(_path, _options, **_named):
        for stage in (progress.COMPILING, "Reading", progress.COMPILING):
            progress.report(stage, 0.5)
        return small_trace()

    monkeypatch.setattr("sysprof.backends.inputs.open.open_for", slow_open)
    assert sysprof_command("info", "t").err == progress.COMPILING + "\n"


@pytest.mark.parametrize(("words", "status"), [(["report", "--json"], 0), (["diff", "--fail-above", "1", "old"], 1)])
def test_a_closed_pipe_is_quiet_but_opens_no_gate(saved, tmp_path, words, status):
    if status:
        small_trace(hot_samples=3).save(tmp_path / "old")
    reader, writer = os.pipe()
    os.close(reader)
    child = subprocess.run([*SYSPROF, *words, saved], stdout=writer, stderr=subprocess.PIPE, cwd=tmp_path, check=False)
    os.close(writer)
    assert (child.returncode, child.stderr.count(b"\n")) == (status, status)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_stdout_is_one_line(saved):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        child = subprocess.run([*SYSPROF, "info", saved], stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (child.returncode, child.stderr.count("\n")) == (1, 1)
    assert "No space left" in child.stderr


@posix_only
def test_a_short_write_to_unbuffered_stdout_is_a_failure(saved, tmp_path):
    import resource

    with (tmp_path / "out").open("wb") as out:
        child = subprocess.run(
            [*SYSPROF, "info", saved, "--json"], stdout=out, stderr=subprocess.PIPE, text=True, check=False,
            env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )  # fmt: skip
    assert (child.returncode, child.stderr.count("\n")) == (1, 1)


@posix_only
def test_ctrl_c_is_130_whatever_an_interrupted_import_makes_of_it():
    script = (
        "import signal, sysprof.cli.app\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def run(_words):\n"
        "    try: signal.raise_signal(signal.SIGINT)\n"
        "    finally: raise ImportError\n"
        "sysprof.cli.app.run = run; sysprof.cli.main()"
    )
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (child.returncode, child.stderr) == (130, b"")


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupted_import_leaves_nothing(traces, tmp_path, monkeypatch, name):
    traces["t"], number = small_trace(), getattr(signal, name)
    previous = signal.signal(number, signal.default_int_handler if name == "SIGINT" else signal.SIG_DFL)
    monkeypatch.setattr(progress, "report", lambda _stage, done: done > 0.5 and signal.raise_signal(number))
    try:
        assert sysprof_command("import", "t").status == 128 + number
    finally:
        signal.signal(number, previous)
    assert list(tmp_path.iterdir()) == []


@posix_only
def test_a_terminal_gets_a_bar_while_the_work_lasts():
    import pty

    work = (
        "import sys; from sysprof import progress; from sysprof.cli.output import terminal\n"
        "with terminal.progress_bar(): progress.report('Reading [x]', 0.5); sys.stdin.read()"
    )
    screen, terminal_end = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [sys.executable, "-c", work], stdin=subprocess.PIPE, stderr=terminal_end, cwd=ROOT, env=environment
    ):
        os.close(terminal_end)
        shown = b""
        while b"50%" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert b"Reading [x]" in shown
