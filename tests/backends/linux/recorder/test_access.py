"""Machines that are set up otherwise than this one."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

if sys.platform != "linux":
    pytest.skip("the Linux recorder", allow_module_level=True)

from sysprof.backends.linux.recorder import access, events, procfs
from sysprof.backends.linux.recorder.events import Scope
from sysprof.backends.recorder.request import Request

TRACEFS = Path("/sys/kernel/tracing")
ROOT = "000001ffffffffff"


@pytest.fixture
def machine(monkeypatch):
    def make(paranoid, capabilities="0", tracefs=TRACEFS, tracepoints=True, container=False):
        monkeypatch.setattr(procfs, "setting", {"perf_event_paranoid": paranoid}.get)
        monkeypatch.setattr(procfs, "status_field", lambda *_: [capabilities])
        monkeypatch.setattr(access, "find_tracefs", lambda: tracefs)
        monkeypatch.setattr(procfs, "in_first_namespace", lambda kind: not (container and kind == "pid"))
        return access.Access(SimpleNamespace(path="/no/perf", knows_tracepoints=lambda: tracepoints))

    return make


@pytest.mark.parametrize(
    ("settings", "widest"),
    [
        ({"paranoid": 4, "capabilities": ROOT}, Scope(True, True, TRACEFS)),
        ({"paranoid": 2, "capabilities": ROOT, "tracepoints": False}, Scope(True, True)),
        ({"paranoid": 2, "capabilities": ROOT, "container": True}, Scope(False, True)),
        ({"paranoid": -1}, Scope(True, True, TRACEFS)),
        ({"paranoid": -1, "tracefs": None}, Scope(True, True)),
        ({"paranoid": 0}, Scope(True, True)),
        ({"paranoid": 1}, Scope(False, True)),
        ({"paranoid": 2}, Scope(False, False)),
    ],
)
def test_the_widest_scope_is_tried_first_and_the_narrowest_last(machine, settings, widest):
    scopes = machine(**settings).scopes()
    assert (scopes[0], scopes[-1]) == (widest, Scope(False, False))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"paranoid": 3}, "is 3, which allows only root to record. Record with sudo, or run `sudo sysctl kernel.perf_"),
        ({"paranoid": None}, "CONFIG_PERF_EVENTS"),
        ({"paranoid": 2, "container": True}, "--cap-add PERFMON"),
    ],
)
def test_a_refusal_names_the_step_that_lifts_it(machine, settings, expected):
    assert expected in machine(**settings).refusal("No permission to enable cpu-clock event").message


def test_a_perf_without_tracepoints_is_told_from_a_lack_of_rights(machine):
    found = machine(2, ROOT, tracepoints=False)
    (gap,) = (check for check in found.checks(Scope(True, True), None) if not check.ok)
    assert "built without tracepoints" in gap.message and "built without tracepoints" in found.uprobes().message


def test_waits_get_stack_copies_only_on_request(tmp_path):
    def copying(**request):
        words = events.event_arguments(Request(**request), Scope(True, True, tmp_path), (), None)
        return [word.partition("/")[0] for word in words if "dwarf" in word]

    assert copying() == ["cpu-clock", "minor-faults", "major-faults"]
    assert copying(wait_stacks="dwarf") == ["cpu-clock", "minor-faults", "major-faults", "sched:sched_switch"]
    assert copying(stacks="fp") == []


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (b"make\0-j8\0two words\0\0", "make -j8 'two words' ''"),
        (b"nginx: worker process\0\0\0\0", "nginx: worker process"),
        (b"ls\0", "ls"),
        (b"echo\0\xff\0", "echo '\ufffd'"),
        (b"", None),
    ],
)
def test_command_lines(monkeypatch, content, line):
    monkeypatch.setattr(procfs, "read", lambda *_: content)
    assert procfs.command_line(1) == line
