import sys
from pathlib import Path

import pytest

import sysprof
from sysprof.backends.recorder import triggers
from sysprof.backends.recorder.triggers import parse_trigger

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize(
    "rule", ["", "cpu", "cpu > 100%", "cpu > 5% for ever", "log x ~ (", "log no/such/x ~ a", "disk"]
)
def test_a_rule_that_cannot_work_is_refused(rule):
    with pytest.raises(sysprof.Error):
        parse_trigger(rule)


def test_only_whole_new_lines_of_a_log_count_and_rotation_is_followed(tmp_path):
    log = tmp_path / "my app.log"
    log.write_bytes(b"took 9999 ms\n")
    trigger = parse_trigger(rf"log {log} ~ took \d{{4}} ms$")
    with log.open("ab", buffering=0) as file:
        file.write(b"took 12 ms\n\xff took 12")
        assert trigger.check() is None
        file.write(b"34 ms\r\n")
        assert trigger.check() == "my app.log: \ufffd took 1234 ms"
    log.rename(tmp_path / "old")
    assert trigger.check() is None
    log.write_bytes(b"took 5000 ms\n")
    assert trigger.check() == "my app.log: took 5000 ms"


def test_an_exit_fires_once_the_process_is_gone():
    living = {7}
    trigger = parse_trigger("exit 7", living.__contains__)
    assert trigger.check() is None
    living.clear()
    assert trigger.check() == "process 7 ended"
    with pytest.raises(sysprof.Error, match="No process has the id 7"):
        parse_trigger("exit 7", living.__contains__)


@on_linux
def test_cpu_must_stay_above_the_level_on_average_for_the_whole_time(monkeypatch):
    trigger = parse_trigger("cpu(web) > 80% for 2s")
    # A spike of one second, a rest, and then steady work.
    seconds, ticks = iter(range(6)), iter([0, 100, 100, 100, 190, 280])
    monkeypatch.setattr(triggers, "time", type("Clock", (), {"monotonic": lambda: next(seconds)}))
    monkeypatch.setattr(trigger, "_busy_ticks", lambda: next(ticks))
    assert [trigger.check() for _ in range(6)] == [None] * 5 + ["web used 90% CPU for 2.0 s"]


@on_linux
def test_disk_latency_is_of_the_requests_since_the_last_look(monkeypatch):
    trigger = parse_trigger("disk > 50")
    lines = iter(f"8 0 sda {reads} 0 0 {ms} 0 0 0 0" for reads, ms in [(10, 9000), (20, 9100), (22, 9300)])
    monkeypatch.setattr(Path, "read_text", lambda *_, **__: next(lines))
    assert [trigger.check() for _ in range(3)] == [None, None, "requests to sda took 100 ms on average"]
