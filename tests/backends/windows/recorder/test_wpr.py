"""The Windows recorder against a stand-in for wpr.exe, on any system, and against the real one where it can run."""

import json
import os
import sys
import threading
from pathlib import Path

import polars as pl
import pytest

import sysprof
from sysprof import progress
from sysprof.backends.recorder import record
from sysprof.backends.recorder.journal import Journal
from sysprof.backends.recorder.request import Request
from sysprof.backends.recorder.session import Session
from sysprof.backends.recorder.signals import Interrupts
from sysprof.backends.windows.recorder import doctor, wpr
from sysprof.backends.windows.recorder.recorder import WprRecorder
from sysprof_parsers.etl.dotnet_events import RUNDOWN, RUNTIME
from tests.support.etl_builder import MS, EtlBuilder
from tests.support.recording import of_command, problems

EXITS_WITH_3 = (sys.executable, "-IS", "-c", "raise SystemExit(3)")
ANOTHERS = {"somebody_else": "their.etl"}


class Machine:
    def __init__(self, folder):
        self.folder, self._path = folder, folder / "state.json"
        self._path.write_text("{}")

    def __getitem__(self, name):
        return json.loads(self._path.read_text())[name]

    def set(self, **state):
        self._path.write_text(json.dumps(json.loads(self._path.read_text()) | state))

    def install(self, name, command):
        if os.name == "nt":
            (self.folder / f"{name}.cmd").write_text(f"@{command} %*\n")
        else:
            (self.folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.folder / name).chmod(0o755)

    def record(self, stop=None, **request):
        raw = self.folder / "it's raw!"
        raw.mkdir()
        session = Session(Request(**{"command": EXITS_WITH_3, **request}), raw, Interrupts(stop))
        session.run(WprRecorder)
        return raw

    def assert_as_before(self):
        assert (self["running"], self["interval"]) == (ANOTHERS, 20_000)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine, etl = Machine(tmp_path), EtlBuilder()
    etl.interval()
    etl.process(100, "app.exe", tids=[104])
    etl.sample(MS, 104, [0x1000])
    etl.write(tmp_path / "built")
    events = EtlBuilder()
    events.event(RUNTIME, MS, id=999)
    machine.set(events_etl=str(events.write(tmp_path / "events")))
    machine.set(
        etl=str(tmp_path / "built"), running=ANOTHERS, interval=20_000, calls=[], fail={},
        stop_options=["-skipPdbGen", "-compress"],
    )  # fmt: skip
    machine.install("wpr", f'"{sys.executable}" -IS "{Path(__file__).with_name("stand_in.py")}"')
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("WPR_STATE", str(tmp_path / "state.json"))
    monkeypatch.setattr(record, "new_recorder", WprRecorder)
    monkeypatch.setattr(wpr, "_PAUSES_S", (0, 0))
    if os.name != "nt":
        monkeypatch.setattr(wpr, "hresult", lambda failed: failed and machine["status"])
    return machine


def test_last_uses_memory_mode_and_a_rule_stops_it(machine):
    log = machine.folder / "app.log"
    program = f"import time; open({str(log)!r}, 'w').write('slow\\n'); time.sleep(0.5)"
    raw = machine.record(command=(sys.executable, "-IS", "-c", program), last_s=30, until=(f"log {log} ~ slow",))
    (start,) = (call for call in machine["calls"] if call[0] == "-start")
    assert "-filemode" not in start and sysprof.open(raw).samples.collect().height == 1
    assert "until: app.log: slow" in (raw / "marks.tsv").read_text()
    machine.assert_as_before()


def test_a_recording_is_saved_with_its_raw_file_and_the_machine_is_put_back(machine):
    output = machine.folder / "t.sysprof"
    trace = sysprof.record(EXITS_WITH_3, output=output, frequency_hz=4000)
    assert trace.samples.collect().height == 1 and trace.info.command_line.endswith(("(3)'", '(3)"'))
    assert (output / "raw" / "trace.etl").read_bytes() == (machine.folder / "built").read_bytes()
    assert [call[0] for call in machine["calls"]] == [
        "-help",
        "-profint",
        "-setprofint",
        "-start",
        "-stop",
        "-setprofint",
    ]
    assert machine["interval_while_recording"] == 2500 and "-compress" in machine["calls"][4]
    assert {"CSwitch", "FileIO", "HardFaults", "MemoryInfoWS", "NetworkTrace", "DPC"} <= set(machine["keywords"])
    assert {"ReadyThread", "ThreadDCEnd", "FileRead"} <= set(machine["stacks"])
    assert machine["providers"] == {RUNTIME: 0x4000_8019, RUNDOWN: 0x118}
    machine.assert_as_before()


def test_an_old_wpr_gets_no_new_options_and_no_setting_changes_unasked(machine):
    machine.set(stop_options=[])
    assert (machine.record(cpu_only=True, stacks="none") / "trace.etl").exists()
    assert [call[0] for call in machine["calls"]] == ["-help", "-start", "-stop"]
    assert "CSwitch" not in machine["keywords"] and machine["stacks"] == []


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (0xC5585011, "Run as administrator"),
        (0xC5583001, "already running"),
        (0xC5583014, "another tool holds"),
        (0x800705AA, "too many ETW loggers"),
        (0xC5580601, "another wpr call"),
        (0x80004005, r"\(0x80004005\): Ein Fehler"),
    ],
)
def test_a_failed_start_is_explained_and_leaves_nothing(machine, status, message):
    machine.set(fail={"-start": [status] * 3})
    with pytest.raises(sysprof.Error, match=message):
        sysprof.record(EXITS_WITH_3, output=machine.folder / "t.sysprof", frequency_hz=100)
    assert not list(machine.folder.glob("t[.-]*"))
    machine.assert_as_before()


def test_an_overlapping_call_is_tried_again(machine):
    machine.set(fail={"-stop": [0xC5580601]})
    assert "recording_cut_short" not in problems(sysprof.open(machine.record()))
    machine.assert_as_before()


@pytest.mark.parametrize(("status", "message"), [(0x80010106, "PDBs"), (0x80071069, "full disk")])
def test_a_failed_stop_keeps_what_was_written_and_cancels(machine, status, message):
    machine.set(fail={"-stop": [status]})
    trace = sysprof.open(machine.record(frequency_hz=100))
    assert trace.samples.collect().height == 1 and message in problems(trace)["recording_cut_short"]
    assert trace.events.filter(pl.col("name").str.ends_with("EventID(999)")).collect().height == 1
    machine.assert_as_before()


@pytest.mark.parametrize("way", ["stop", "size", "duration", "failure"])
def test_every_way_out_stops_our_logger(machine, way):
    stop = threading.Event()

    def listen(stage, _fraction):
        if stage.startswith("Recording") and way == "stop":
            stop.set()
        elif stage != "Starting" and way == "failure":
            raise RuntimeError("the screen is gone")

    limits = {"size": {"max_size_bytes": 1000}, "duration": {"duration_s": 0.01}}.get(way, {})
    with progress.listening(listen):
        if way == "failure":
            with pytest.raises(RuntimeError):
                machine.record(stop, command=())
        else:
            machine.record(stop, command=(), **limits)
    assert machine["calls"][-1][0] == "-stop"
    machine.assert_as_before()


@pytest.mark.parametrize(
    ("arguments", "message"), [({"calls": ("a.exe:f",)}, "no uprobes"), ({"frequency_hz": 9000}, "at most 8,190")]
)
def test_what_windows_cannot_do(machine, arguments, message):
    with pytest.raises(sysprof.Error, match=message):
        machine.record(**arguments)
    assert machine["calls"] == []


def test_roles_survive_reused_ids_and_a_lack_of_samples_is_explained(tmp_path):
    etl = EtlBuilder()
    etl.process(8, "python.exe")
    etl.process(12, "wpr.exe", ParentID=8)
    etl.process(20, "stranger.exe", MS, "Start", ParentID=4)
    etl.process(20, "stranger.exe", 2 * MS, "Stop", ParentID=4)
    etl.process(20, "make.exe", 3 * MS, "Start", ParentID=8)
    etl.process(24, "cl.exe", 4 * MS, "Start", ParentID=20)
    etl.write(tmp_path / "trace.etl")
    journal = Journal(tmp_path)
    for kind, pid in (("recorder", 8), ("recorder_tree", 12), ("subject", 20)):
        journal.write(kind, pid=pid, text="make")
    journal.close()
    trace = sysprof.open(tmp_path)
    roles = dict(trace.processes.select("process", "role").drop_nulls().collect().iter_rows())
    assert roles == {"python.exe": "recorder", "wpr.exe": "recorder", "make.exe": "command", "cl.exe": "command"}
    assert "Antivirus" in problems(trace)["no_samples"]


def test_doctor_finds_a_recording_that_a_kill_left_behind(machine, monkeypatch):
    sessions = f"sysprof_4194308_0123abcd_Collector sysprof_{os.getpid()}_00000000_Collector"
    machine.install("logman", f"echo {sessions}")
    monkeypatch.setattr(doctor, "is_elevated", lambda: True)
    (gap,) = (check for check in doctor.check_windows() if not check.ok)
    assert gap.fix == "End it with `wpr -cancel -instancename sysprof_4194308_0123abcd`."


@pytest.mark.skipif(not (doctor.is_elevated() and wpr.find_program("wpr")), reason="needs wpr on elevated Windows")
def test_the_real_wpr(tmp_path):
    busy = "import time\nwhile time.process_time() < 1: pass\nraise SystemExit(3)"
    trace = of_command(sysprof.record([sys.executable, "-c", busy], output=tmp_path / "t.sysprof"))
    assert 3 in trace.processes.collect()["exit_code"]
    assert trace.samples.filter("primary").select(pl.col("cpu_ns").sum()).collect().item() > 500e6
    assert trace.thread_states.collect().height and trace.memory.collect().height
    assert all(check.ok for check in doctor.check_windows() if check.code == "leftovers")
