"""Machines that are set up otherwise than this one."""

import os
import platform
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

if sys.platform != "linux":
    pytest.skip("the Linux recorder", allow_module_level=True)

from sysprof.backends.linux.recorder import access, events, install_advice, procfs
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
        ({"paranoid": 4, "capabilities": f"{1 << 38:x}"}, "(CAP_PERFMON is not enough). Record with sudo"),
        ({"paranoid": 3, "container": True}, "--cap-add SYS_ADMIN"),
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


def test_a_perf_without_zstd_is_asked_for_a_quarter_of_the_bytes_unless_the_user_chose_a_rate(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 8)

    def samples(compressed, **request):
        return events.event_arguments(Request(**request), Scope(True, True), (), None, compressed=compressed)[1]

    assert "freq=199,call-graph=dwarf,stack-size=32768" in samples(True)
    assert "freq=99,call-graph=dwarf,stack-size=16384" in samples(False)
    assert "freq=999," in samples(False, frequency_hz=999)


@pytest.mark.parametrize(("features", "spelled"), [(b"fp asimd sve sve2", True), (b"fp asimd", False)])
def test_with_sve_the_registers_are_spelled_out(monkeypatch, features, spelled):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(procfs, "read", lambda *_: b"processor\t: 0\nFeatures\t: " + features + b"\n")
    words = events.event_arguments(Request(cpu_only=True), Scope(False, False), (), None)
    assert any(re.fullmatch(r"--user-regs=x0,x1,.*,x29,lr,sp,pc", word) for word in words) == spelled


@pytest.mark.parametrize(
    ("release", "kernel", "has_modules", "command"),
    [
        ({"ID": "ubuntu", "ID_LIKE": "debian"}, "6.8.0-45-aws", True, "apt install linux-tools-6.8.0-45-aws"),
        ({"ID": "ubuntu"}, "6.6.87.2-microsoft-standard-WSL2", True, "apt install linux-tools-generic"),
        ({"ID": "pop", "ID_LIKE": "ubuntu debian"}, "6.1.0-37-amd64", False, "apt install linux-tools-generic"),
        ({"ID": "debian"}, "6.1.0-37-amd64", True, "apt install linux-perf"),
        ({"ID": "rocky", "ID_LIKE": "rhel centos fedora"}, "5.14.0", True, "dnf install perf"),
    ],
    ids=["Ubuntu", "WSL2", "a container", "Debian", "Rocky"],
)
def test_the_package_to_install_exists_on_that_machine(monkeypatch, tmp_path, release, kernel, has_modules, command):
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: release)
    monkeypatch.setattr(platform, "release", lambda: kernel)
    monkeypatch.setattr(install_advice, "_MODULES", tmp_path)
    if has_modules:
        (tmp_path / kernel).mkdir()
    assert f"{command}`" in install_advice.install_advice()


@pytest.mark.parametrize(
    ("files", "counts"),
    [
        ({"task_delayacct": b"0", "osrelease": b"6.1.0"}, False),
        ({"osrelease": b"5.10.0-33-amd64", "cmdline": b"ro quiet"}, True),
        ({"osrelease": b"5.4.0", "cmdline": b"ro nodelayacct"}, False),
        ({"osrelease": b"6.1.0"}, None),
    ],
)
def test_kernels_without_the_switch_count_delays_by_default(monkeypatch, files, counts):
    monkeypatch.setattr(procfs, "read", lambda path: files.get(Path(path).name, b""))
    assert procfs.counts_delays() is counts
