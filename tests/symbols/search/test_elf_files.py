"""Only a file that matches the recording may give names."""

import os
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from sysprof.symbols.search.folders import kept_name_by_inode
from tests.support.binaries import ELSEWHERE, build, build_id, functions_of, name, this_machine


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return build(tmp_path_factory.mktemp("built") / "program", "-Wl,--build-id=md5")


@pytest.fixture
def binary(original, tmp_path):
    (tmp_path / "bin").mkdir()
    return shutil.copy(original, tmp_path / "bin/program")


@pytest.fixture(scope="module")
def main(original):
    return [functions_of(original)["main"][0]]


def recorded_now():
    return this_machine(start=datetime.now(UTC))


def by_inode(binary):
    return {"kind": "elf", "path": binary, "inode": binary.stat().st_ino}


def test_a_rebuilt_binary_is_refused_even_when_the_user_names_it(binary, main):
    module = {"kind": "elf", "path": binary, "build_id": build_id(binary)}
    build(binary, "-O0")
    named = name(module, main, info=recorded_now(), symbols=[binary, binary.parent])
    assert named.functions == [None]
    assert "is another build than the recorded one" in named.message()


def test_an_id_that_an_old_perf_padded_matches(binary, main):
    assert name({"kind": "elf", "path": binary, "build_id": build_id(binary) + "0" * 8}, main).functions == ["main"]


def test_without_an_id_the_same_unchanged_file_on_the_same_machine_is_used(binary, main):
    named = name(by_inode(binary), main, info=recorded_now())
    assert (named.functions, named.problems) == (["main"], [])


@pytest.mark.parametrize("hints", [{}, {"inode": None}])
def test_without_an_id_another_machines_trace_gets_no_local_names(binary, main, hints):
    named = name(by_inode(binary) | hints, main, info=replace(ELSEWHERE, start=datetime.now(UTC)))
    assert named.functions == [None]
    assert "from another machine" in named.message()


def test_without_an_id_a_file_written_or_replaced_since_is_refused(binary, main):
    earlier = this_machine(start=datetime.now(UTC) - timedelta(minutes=1))
    assert "was rebuilt or changed" in name(by_inode(binary), main, info=earlier, symbols=[binary.parent]).message()
    module = by_inode(binary)
    shutil.copy(binary, binary.with_name("new")).replace(binary)
    os.utime(binary, (0, 0))
    assert "is not the file that was recorded" in name(module, main, info=recorded_now()).message()


def test_the_id_of_a_file_that_took_the_path_during_the_recording_is_not_believed(binary, main):
    module = by_inode(binary) | {"inode": binary.stat().st_ino + 1, "build_id": build_id(binary)}
    began = datetime.fromtimestamp(binary.stat().st_mtime - 5, UTC)
    assert name(module, main, info=this_machine(start=began, duration_ns=10 * 10**9)).functions == [None]
    assert name(module, main, info=this_machine(start=began, duration_ns=10**9)).functions == ["main"]


def test_a_link_out_of_a_copied_root_gives_no_local_names(original, main, tmp_path):
    (tmp_path / "program").symlink_to(original)
    assert name({"kind": "elf", "path": "/program"}, main, symbols=[tmp_path]).functions == [None]


def test_one_surviving_copy_names_all_copies_of_a_build(binary, main):
    modules = [{"kind": "elf", "path": path, "build_id": build_id(binary)} for path in ("/a/program", binary)]
    assert name(modules, [(0, *main), (1, *main)]).functions == ["main", "main"]


def test_an_undated_trace_is_dated_by_its_file(binary, main, tmp_path):
    trace_file = tmp_path / "perf.data"
    trace_file.touch()
    assert name(by_inode(binary), main, info=this_machine(), trace_file=trace_file).functions == ["main"]
    assert name(by_inode(binary), main, info=this_machine()).functions == [None]
    os.utime(trace_file, (0, 0))
    assert name(by_inode(binary), main, info=this_machine(), trace_file=trace_file).functions == [None]


def test_a_copied_root_without_ids_is_used_on_trust_and_says_so(binary, main, tmp_path):
    named = name({"kind": "elf", "path": "/bin/program (deleted)", "inode": 5}, main, symbols=[tmp_path])
    assert named.functions == ["main"]
    assert "no build id to check" in named.message("unverified_symbols")


def test_the_matching_one_of_several_builds_in_a_folder(original, main, tmp_path):
    build(tmp_path / "a/program", "-O0")
    (tmp_path / "z/deep").mkdir(parents=True)
    shutil.copy(original, tmp_path / "z/deep/program")
    module = {"kind": "elf", "path": "/opt/program", "build_id": build_id(original)}
    assert name(module, main, symbols=[tmp_path]).functions == ["main"]


@pytest.mark.parametrize("has_id", [True, False])
def test_binaries_that_the_recorder_kept(original, main, tmp_path, has_id):
    hints = {"build_id": build_id(original)} if has_id else {"inode": 77}
    (tmp_path / "binaries").mkdir()
    shutil.copy(original, tmp_path / "binaries" / hints.get("build_id", kept_name_by_inode(77, "program")))
    named = name({"kind": "elf", "path": "/in/container/program", **hints}, main, folder=tmp_path)
    assert (named.functions, named.problems) == (["main"], [])


@pytest.mark.parametrize("path", ["", "/", "/a\0b", "/" + "x" * 5000, "/../..", "relative", "[uprobes]"])
@pytest.mark.parametrize("identity", [None, "../../x", "0" * 40, "ab" * 20])
def test_odd_paths_and_ids_only_lack_names(tmp_path, path, identity):
    modules = [{"kind": kind, "path": path, "debug_path": path, "build_id": identity} for kind in ("elf", "pe", "?")]
    named = name(modules, [(0, 1), (1, 1), (2, 1)], info=recorded_now(), symbols=[tmp_path], folder=tmp_path)
    assert named.functions == [None] * 3


def test_thousands_of_missing_modules_make_few_problems():
    modules = [{"kind": "elf", "path": f"/gone/lib{key}.so", "build_id": f"{key + 1:040x}"} for key in range(3000)]
    named = name(modules, [(key, 0) for key in range(3000)] + [(7, offset) for offset in range(1, 1001)])
    assert [count for _, count, _ in named.problems] == [1001, 2999]
    assert "25.0% of the samples are in lib7.so" in named.problems[0][2]
    assert "2,999 lesser modules" in named.problems[1][2]
