import os
import sys
import time

import polars as pl
import pytest

from sysprof.backends.recorder.checks import Check
from sysprof.backends.recorder.notes import read_notes
from tests.support.recording import need_everything, notes, record_raw

if sys.platform != "linux":
    pytest.skip("needs Linux", allow_module_level=True)

from sysprof.backends.linux.recorder import observers
from sysprof.backends.linux.recorder.observer import Observer


class Listener(Observer):
    sweep_every_ns = 10_000_000

    def start(self, scope):
        self.pipe = os.pipe()
        return [Check("moon", "The moon", False, "It is day.")]

    def descriptors(self):
        return self.pipe[:1]

    def executed(self, pid, in_family):
        if in_family:
            self.recording.journal.write("heard", pid=pid, time_ns=time.monotonic_ns(), share=0.5)
            self.recording.helpers.start(["echo"], stdout=self.pipe[1]).wait()

    def readable(self, descriptor):
        self.recording.journal.write("read", text=os.read(descriptor, 9).decode())

    def stop(self):
        for descriptor in self.pipe:
            os.close(descriptor)


class Broken(Observer):
    title = "comets"

    def found(self, pid, in_family):
        raise ValueError("no sky")


def test_an_observer_hears_of_the_command_but_not_of_its_own_helper_and_a_broken_one_is_named(tmp_path, monkeypatch):
    need_everything()
    monkeypatch.setattr(observers, "OBSERVERS", [Broken, Listener])
    raw = tmp_path / "raw"
    record_raw(raw, command=["sleep", "0.3"], cpu_only=True)
    heard = read_notes(raw).of("heard", {"share": pl.Float64()})
    assert heard.select("pid", "share").rows() == [(notes(raw, "subject")[0]["pid"], 0.5)]
    assert [note["text"] for note in notes(raw, "read")] == ["\n"]
    problems = {note["name"]: note["text"] for note in notes(raw, "problem")}
    assert problems["not_recorded_moon"] == "It is day." and "comets" in problems["watching_failed"]
