"""Code that no path leads to once the recording is over."""

import os
import shutil
import subprocess
import sys
import threading

import pytest

import sysprof
from tests.support.binaries import build, run
from tests.support.needs import need_program
from tests.support.recording import need_everything, record_raw

if sys.platform != "linux":
    pytest.skip("needs Linux", allow_module_level=True)

from sysprof.backends.linux.recorder.runtime_switches import runtime_switches

SPINNER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
__attribute__((noinline)) static void spin_here(void) { for (volatile int i = 0; i < 1000000; i++) {} }
int main(int count, char **words) {
    puts("ready"), fflush(stdout);
    while (clock() < atof(words[1]) * CLOCKS_PER_SEC) spin_here();
}
"""
JAVA = """
public class Work {
    static long hotMethod(int n) { long s = 0; for (int i = 0; i < n; i++) s = (s * 31 + i) % 1000003; return s; }
    public static void main(String[] words) {
        long sum = 0;
        for (int i = 0; sum != 1; i++) {
            sum += hotMethod(100000);
            if (i == 100) System.out.println("ready");
        }
    }
}
"""


@pytest.fixture(scope="module")
def spinner(tmp_path_factory):
    need_everything()
    return build(tmp_path_factory.mktemp("built") / "spinner", "-static", source=SPINNER)


def leaves(folder, process):
    return sysprof.open(folder).samples.filter("primary", process=process).collect()["function"]


def attach(folder, command, meanwhile=lambda: None):
    """Records half a second of a program that has printed a line. Gives its id, and what else it printed."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
        try:
            assert program.stdout.readline() == "ready\n"
            meanwhile()
            record_raw(folder, threading.Event(), pid=program.pid, duration_s=0.5, cpu_only=True)
        finally:
            program.kill()
        return program.pid, program.stdout.read()


def test_a_binary_that_was_upgraded_before_the_recording_began(spinner, tmp_path):
    binary = shutil.copy(spinner, tmp_path / "upgraded")

    def upgrade():
        binary.unlink()
        shutil.copy(need_program("true"), binary)

    attach(tmp_path / "raw", [binary, "60"], upgrade)
    assert leaves(tmp_path / "raw", "upgraded").mode().to_list() == ["spin_here"]


def test_a_binary_in_a_chroot(spinner, tmp_path):
    (tmp_path / "root").mkdir()
    shutil.copy(spinner, tmp_path / "root" / "jailed")
    record_raw(tmp_path / "raw", command=[need_program("chroot"), tmp_path / "root", "/jailed", "0.2"], cpu_only=True)
    assert leaves(tmp_path / "raw", "jailed").mode().to_list() == ["spin_here"]


def test_a_jvm_that_was_started_with_no_flags_names_its_methods_and_keeps_no_sign_of_it(tmp_path):
    need_everything()
    (tmp_path / "Work.java").write_text(JAVA)
    run("javac", "-J-XX:TieredStopAtLevel=1", "Work.java", cwd=tmp_path)
    pid, printed = attach(tmp_path / "raw", [need_program("java"), "-XX:-UsePerfData", "-cp", tmp_path, "Work"])
    os.unlink(f"/tmp/.java_pid{pid}")  # noqa: PTH108 (a JVM that is killed cannot remove its socket)
    samples = sysprof.open(tmp_path / "raw").samples.filter("primary", pid=pid).collect()
    assert samples["function"].mode()[0] in ("long Work.hotMethod(int)", "void Work.main(java.lang.String[])")
    assert printed == ""
    assert not any(map(os.path.exists, (f"/tmp/perf-{pid}.map", f"/tmp/.attach_pid{pid}")))


def test_the_users_own_switches_win():
    switches = runtime_switches({"NODE_OPTIONS": "--max-old-space-size=99", "COMPlus_PerfMapEnabled": "0"})
    assert switches["NODE_OPTIONS"].endswith(" --max-old-space-size=99")
    assert not any(name.endswith("PerfMapEnabled") for name in switches)
    assert runtime_switches({})["DOTNET_PerfMapEnabled"] == "3"
