"""Real programs under the real perf."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest

import sysprof
from tests.support.binaries import build, run
from tests.support.needs import need, need_perf

SPINNER = r"""
#include <string.h>
#include <time.h>
static char page[1 << 12];
__attribute__((noinline)) static void spin_here(int turns) { for (volatile int i = 0; i < turns; i++) {} }
int main(int count, char **words) {
    for (struct timespec now; clock() < CLOCKS_PER_SEC / 8;)
        for (int i = 0; i < 200; i++) spin_here(200), memset(page, i, count << 11), time(0), clock_gettime(1, &now);
}
"""
JAVASCRIPT = """
function hotScript(n) { let sum = 0; for (let i = 0; i < n; i++) sum = (sum * 31 + i) % 1000003; return sum }
for (const start = process.cpuUsage(); process.cpuUsage(start).user < 2e5; ) hotScript(1e6)
console.log(process.pid)
"""
PYTHON = """
import os
def hot_script(n):
    while n: n -= 1
def outer_script():
    for _ in range(30): hot_script(100000)
outer_script()
print(os.getpid())
"""


def record(folder, options, *command):
    need_perf()
    perf = ["record", "-q", "--no-bpf-event", "-e", "cpu-clock", "-o", folder / "perf.data", *options.split()]
    return run("perf", *perf, "--", *command, cwd=folder)


def use_perf_cache(folder, monkeypatch):
    (folder / "perfconfig").write_text(f"[buildid]\n\tdir = {folder / 'cache'}\n")
    monkeypatch.setenv("PERF_CONFIG", os.fspath(folder / "perfconfig"))
    monkeypatch.delenv("PERF_BUILDID_DIR", raising=False)


def share(trace, pattern):
    return trace.samples.select(pl.col("function").str.contains(pattern).fill_null(False).mean()).collect().item()


def messages(trace):
    return " ".join(trace.problems.collect()["message"])


@pytest.fixture(scope="module")
def spinner(tmp_path_factory):
    return build(tmp_path_factory.mktemp("built") / "spinner", "-g", "-fno-builtin", source=SPINNER)


def test_the_program_libc_the_vdso_and_the_kernel_agree_with_perf(spinner, tmp_path):
    record(tmp_path, "-N -F 8000", spinner)
    lines = (line.split() for line in run("perf", "script", "-F", "ip,sym", cwd=tmp_path).splitlines())
    # perf leaves version suffixes on, and misplaces the names of stubs.
    theirs = {int(ip, 16): symbol.split("@")[0] for ip, symbol in lines if not re.search("unknown|@plt|^_init", symbol)}
    samples = sysprof.open(tmp_path / "perf.data").samples.select("address", "function", "module").collect()
    compared = [(theirs[address], function) for address, function, _ in samples.iter_rows() if address in theirs]
    assert len(compared) > 200
    assert sum(left == right for left, right in compared) / len(compared) >= 0.99
    assert {"spinner", "libc.so.6"} <= set(samples.drop_nulls("function")["module"])


@pytest.mark.parametrize("options", ["", "-N", "-B", "-N --buildid-mmap"])
def test_after_a_rebuild_only_perfs_cache_or_the_old_binary_gives_names(spinner, tmp_path, monkeypatch, options):
    use_perf_cache(tmp_path, monkeypatch)
    binary = shutil.copy(spinner, tmp_path / "spinner")
    record(tmp_path, options, binary)
    assert share(sysprof.open(tmp_path / "perf.data"), "spin_here") > 0.1
    build(binary, source=SPINNER.replace("spin_here", "renamed"))
    trace = sysprof.open(tmp_path / "perf.data")
    assert share(trace, "renamed") == 0
    assert (share(trace, "spin_here") > 0.1) if not options else "rebuilt" in messages(trace)
    assert share(sysprof.open(tmp_path / "perf.data", symbols=spinner), "spin_here") > 0.1


def test_what_perf_archive_writes_serves_as_symbols(spinner, tmp_path, monkeypatch):
    use_perf_cache(tmp_path, monkeypatch)
    record(tmp_path, "--all-user", shutil.copy(spinner, tmp_path / "spinner"))
    run("tar", "cjf", tmp_path / "perf.data.tar.bz2", "-C", tmp_path / "cache", "--exclude=*lib*", ".")
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "spinner").unlink()
    assert share(sysprof.open(tmp_path / "perf.data"), "spin_here") == 0
    assert share(sysprof.open(tmp_path / "perf.data", symbols=tmp_path / "perf.data.tar.bz2"), "spin_here") > 0.1


def test_symbols_are_added_to_a_saved_trace(spinner, tmp_path):
    run("strip", spinner, "-o", tmp_path / "spinner")
    record(tmp_path, "-N -g", tmp_path / "spinner")
    sysprof.open(tmp_path / "perf.data").save(tmp_path / "bare")
    (tmp_path / "perf.data").unlink()
    bare = sysprof.open(tmp_path / "bare")
    assert share(bare, "spin_here") == 0
    assert "are in spinner" in messages(bare)

    sysprof.open(tmp_path / "bare", symbols=spinner).save(tmp_path / "named")
    named = sysprof.open(tmp_path / "named")
    assert share(named, "spin_here") > 0.1
    assert "are in spinner" not in messages(named)
    assert named.stacks.filter(function="spin_here").collect()["line"].null_count() == 0
    others = [trace.samples.filter(pl.col("module") != "spinner").collect() for trace in (bare, named)]
    assert others[0].equals(others[1])


@pytest.fixture
def record_runtime(tmp_path):
    """The program prints its pid last. Its files in /tmp go when the test ends."""
    pids = []

    def recorded(options, *command):
        pids.append(int(record(tmp_path, f"-N -F 1000 {options}", *command).split()[-1]))
        return sysprof.open(tmp_path / "perf.data")

    yield recorded
    for pid in pids:
        for name in (f"perf-{pid}.map", f"jit-{pid}.dump"):
            Path("/tmp", name).unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("options", "flag"), [("", "--perf-basic-prof-only-functions"), ("-k mono -d", "--perf-prof"), ("", "--perf-prof")]
)
def test_node(record_runtime, options, flag):
    run("node", "--version")
    assert share(record_runtime(options, "node", flag, "-e", JAVASCRIPT), "hotScript") > 0.3


def newer_python(minor):
    installed = sorted(Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/3.*/bin/python"))
    for path in [*installed, *filter(None, (shutil.which(f"python3.{later}") for later in range(minor, minor + 6)))]:
        probe = f"import sys; assert sys.version_info >= (3, {minor}); sys.activate_stack_trampoline"
        if subprocess.run([path, "-I", "-S", "-c", probe], capture_output=True, check=False).returncode == 0:
            return path
    return need(False, f"Python 3.{minor} or later")


@pytest.mark.parametrize(("minor", "option"), [(12, "perf"), (13, "perf_jit")])
def test_python(record_runtime, minor, option):
    trace = record_runtime("-k mono --call-graph dwarf", newer_python(minor), "-S", "-X", option, "-c", PYTHON)
    stacks = trace.stacks.group_by("stack_id").agg(pl.col("function").sort_by("depth").str.join(" "))
    nested = pl.col("function").str.contains("py::hot_script.* py::outer_script").fill_null(False)
    assert trace.samples.select("stack_id").join(stacks, on="stack_id").select(nested.mean()).collect().item() > 0.5
