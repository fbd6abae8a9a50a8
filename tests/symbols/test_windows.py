import re
import shutil

import pytest

from tests.support.binaries import WINDOWS_PROGRAM, build_dll, dll_address, dll_module, name, run

WORDS = ["first_export", "hidden_helper", "area", "second_export"]
NAMES = ["first_export", "hidden_helper", "shapes::Circle::area", "second_export"]


@pytest.fixture(scope="module")
def dll(tmp_path_factory):
    return build_dll(tmp_path_factory.mktemp("dll"))


def addresses(dll):
    return [dll_address(dll, word) + 1 for word in WORDS]


def test_procedures_begin_and_end_where_llvm_says(dll):
    listing = run("llvm-pdbutil", "dump", "-symbols", dll.with_suffix(".pdb"))
    procedures = re.findall(r"PROC32 .*`(.*)`\n.*addr = 0001:(\d+), code size = (\d+)", listing)
    expected = {0x1000 + int(start) + within: name for name, start, size in procedures for within in range(int(size))}
    assert sorted(set(expected.values())) == sorted(NAMES)
    everywhere = range(0xFF0, max(expected) + 32)
    named = name(dll_module(dll), everywhere, symbols=[dll.with_suffix(".pdb")])
    assert named.functions == [expected.get(address) for address in everywhere]


@pytest.mark.parametrize("target", ["x86_64", "i686", "aarch64"])
def test_public_symbols_and_exports_do_not_claim_private_functions(tmp_path, target):
    dll = build_dll(tmp_path, target, debug=False)
    module = dll_module(dll)
    assert name(module, addresses(dll), symbols=[tmp_path]).functions == [NAMES[0], None, *NAMES[2:]]
    named = name(module, addresses(dll), symbols=[dll])
    if target == "i686":
        assert named.functions[0] == "first_export"
        assert "nearest export" in named.message("unverified_symbols")
    else:
        assert named.functions == ["first_export", None, None, "second_export"]
        assert "only its exports are known" in named.message()


@pytest.mark.parametrize(
    "place", ["symbols/shapes.pdb/{id}/SHAPES.PDB", "trace.etl.NGENPDB/shapes.pdb/{id}/shapes.pdb"]
)
def test_pdbs_that_come_with_the_trace(dll, tmp_path, place):
    module = dll_module(dll)
    path = tmp_path / place.format(id=module["build_id"])
    path.parent.mkdir(parents=True)
    shutil.copy(dll.with_suffix(".pdb"), path)
    source = {"folder": tmp_path} if place.startswith("symbols") else {"trace_file": tmp_path / "trace.etl"}
    assert name(module, addresses(dll), **source).functions == NAMES


def test_another_build_or_age_is_refused(dll, tmp_path):
    build_dll(tmp_path, source=WINDOWS_PROGRAM.replace("* 3", "* 5"))
    module = dll_module(dll)
    aged = module | {"build_id": module["build_id"][:-1] + "2"}
    for named in name(module, addresses(dll), symbols=[tmp_path]), name(aged, addresses(dll), symbols=[dll.parent]):
        assert named.functions == [None] * 4
        assert "is of another build" in named.message()


def test_an_unmerged_trace_finds_the_pdb_through_the_image(dll):
    module = dll_module(dll) | {"build_id": None, "debug_path": None}
    assert name(module, addresses(dll), symbols=[dll.parent]).functions == NAMES
    assert name(module | {"link_time": 1}, addresses(dll), symbols=[dll.parent]).functions == [None] * 4


def test_a_damaged_pdb_leaves_the_exports(dll, tmp_path):
    (tmp_path / "shapes.pdb").write_bytes(dll.with_suffix(".pdb").read_bytes()[:9000])
    named = name(dll_module(dll), addresses(dll), symbols=[tmp_path, dll])
    assert named.functions == ["first_export", None, None, "second_export"]
    assert "shapes.pdb is damaged" in named.message()
