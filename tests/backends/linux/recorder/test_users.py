"""Without privileges, under sudo, and beside containers."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
import pytest

import sysprof
from sysprof import analysis
from tests.support.needs import need, need_perf, need_program
from tests.support.recording import NOBODY, SYSPROF, as_nobody, need_everything, of_command, problems, record_raw


def test_an_unprivileged_user_gets_a_profile_and_is_told_what_is_missing(planted):
    need_perf()
    need(Path("/proc/sys/kernel/perf_event_paranoid").read_text() == "2\n", "kernel.perf_event_paranoid=2")

    # pytest's folders are closed to other users.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.chown(folder, NOBODY, NOBODY)
        shutil.copy(planted, folder)
        script = "./planted cpu 0.4; dd if=/dev/urandom of=/dev/null bs=1M count=60 status=none; exit 4"
        words = [*as_nobody(), *SYSPROF, "record", "sh", "-c", script]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True, env=reusing_compiled_code(folder))
        assert done.returncode == 4, done.stderr
        for expected in ("Not recorded", "time in the kernel", "perf_event_paranoid=1", "disk requests", "sudo /"):
            assert expected in done.stderr
        trace = sysprof.open(folder / "sh.sysprof")
        assert {"not_recorded_kernel", "not_recorded_system", "not_recorded_counters"} <= set(problems(trace))
        assert not trace.info.system_wide
        shares = analysis.top_functions(trace.only(process="planted"))
        assert shares["function"][0] == "hot_60" and shares.filter(function="main")["total_share"][0] > 0.8
        unsampled = analysis.top_functions(trace).filter(function="[kernel, not sampled]")
        assert unsampled["self_ns"][0] > 0.8 * trace.only(process="dd").processes.collect()["cpu_ns"][0] > 0
        rows = of_command(trace).processes.sort("start_ns").collect()
        assert rows["exit_code"][0] == 4 and "./planted cpu 0.4" in rows["command_line"]


def reusing_compiled_code(folder):
    """numba would compile everything again, since this user cannot write to its cache. This gives it a copy."""
    from numba.core.caching import UserProvidedCacheLocator

    import sysprof_parsers

    for package in (sysprof, sysprof_parsers):
        for file in Path(package.__path__[0]).rglob("__pycache__/*.nb[ic]"):
            place = folder / "numba" / UserProvidedCacheLocator.get_suitable_cache_subpath(file.parent)
            place.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, place)
    for path in folder.glob("numba/**"):
        os.chown(path, NOBODY, NOBODY)
    return {**os.environ, "NUMBA_CACHE_DIR": str(folder / "numba"), "XDG_CACHE_HOME": str(folder / "cache")}


def test_under_sudo_the_command_and_the_result_are_the_users(tmp_path, monkeypatch):
    need_everything()
    for name in ("SUDO_UID", "SUDO_GID"):
        monkeypatch.setenv(name, str(NOBODY))
    output, printed = tmp_path / "t.sysprof", tmp_path / "printed"
    with printed.open("w") as stream:
        script = "id -u; id -G; echo $USER"
        sysprof.record(["sh", "-c", script], output=output, stdout=stream, cpu_only=True, stacks="none")
    assert printed.read_text().split() == [str(NOBODY), str(NOBODY), "nobody"]
    assert {(path.stat().st_uid, path.stat().st_gid) for path in (output, *output.rglob("*"))} == {(NOBODY, NOBODY)}


def test_a_containers_binary_and_jit_map_are_kept(planted, tmp_path):
    need_everything()
    raw, inside = tmp_path / "raw", tmp_path / "inside"
    inside.mkdir()
    # The program is process 1 of its own namespace, and neither it nor its map exists outside.
    script = f"""mount -t tmpfs none {inside} && cd {inside} && cp {planted} boxed && mount -t tmpfs none /tmp &&
        echo '1000 10 compiled_inside' > /tmp/perf-1.map && exec ./boxed cpu 0.5"""
    command = [need_program("unshare"), "--mount", "--pid", "--fork", "sh", "-c", script]
    assert record_raw(raw, command=command, cpu_only=True)[0].status == 0
    trace = of_command(sysprof.open(raw)).only(process="boxed")
    assert trace.samples.filter(function="hot_60").collect().height > 20
    (pid,) = trace.processes.collect()["pid"]
    assert "compiled_inside" in (raw / f"perf-{pid}.map").read_text()


def test_inside_a_container_it_records_the_command_and_says_so(planted, tmp_path):
    need_everything()
    program = "import pathlib, sys; from sysprof.backends.recorder import request, session, signals;"
    program += "from sysprof.backends.recorder.record import new_recorder;"
    program += "session.Session(request.Request(command=tuple(sys.argv[1:])), pathlib.Path(), signals.Interrupts())"
    words = [need_program("unshare"), "--pid", "--fork", "--mount-proc", sys.executable, "-c"]
    subprocess.run([*words, program + ".run(new_recorder)", planted, "tree"], cwd=tmp_path, check=True)
    trace = sysprof.open(tmp_path)
    assert "Record on the host" in problems(trace)["not_recorded_process_events"]
    assert f"{planted} child 3" in of_command(trace).processes.collect()["command_line"]


def test_a_default_recording_of_python_reaches_its_entry_point(tmp_path):
    need_perf()
    work = "import json, re, time\nwhile time.process_time() < 0.7: re.findall(r'\\d+', json.dumps(list(range(999))))"
    record_raw(tmp_path / "raw", command=[sys.executable, "-c", work], cpu_only=True)
    trace = of_command(sysprof.open(tmp_path / "raw"))
    whole = trace.stacks.filter(pl.col("function").is_in(["_start", "Py_BytesMain"])).select("stack_id").unique()
    samples = trace.samples.filter("primary")
    reached = samples.join(whole, on="stack_id", how="semi").collect().height
    assert reached / samples.collect().height == pytest.approx(1, abs=0.05)
