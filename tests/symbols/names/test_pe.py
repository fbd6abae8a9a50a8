import re
import shutil
import struct
import zipfile
from bisect import bisect_right

import pytest

import sysprof
from sysprof_parsers.binary.blobs import FileBlob
from sysprof_parsers.pdb.streams import Streams
from tests.support.binaries import WINDOWS_PROGRAM, build_dll, dll_address, dll_module, name, run
from tests.support.needs import corpus_file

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
    assert named.functions == ["first_export", None, None, "second_export"]
    assert "only its exports are known" in named.message()
    assert named.function_offsets[1] == (dll_address(dll, "hidden_helper") if target == "x86_64" else None)
    assert any("nearest export" in message for *_, message in named.problems) == (target == "i686")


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


def packed_pdb(streams, block_bytes=512):
    """The streams in blocks that run backwards."""
    blocks, directory = [b""], struct.pack(f"<{1 + len(streams)}I", len(streams), *map(len, streams))

    def stored(content):
        pieces = [content[start : start + block_bytes] for start in range(0, len(content), block_bytes)]
        blocks.extend(reversed(pieces))
        return struct.pack(f"<{len(pieces)}I", *range(len(blocks) - 1, len(blocks) - 1 - len(pieces), -1))

    directory += b"".join(map(stored, streams))
    root = stored(stored(directory))
    header = struct.pack("<5I", block_bytes, 1, len(blocks), len(directory), 0)
    blocks[0] = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0" + header + root
    return b"".join(block.ljust(block_bytes, b"\0") for block in blocks)


def test_code_that_was_reordered_after_linking(dll, tmp_path):
    original = Streams(FileBlob(dll.with_suffix(".pdb")))
    streams = [bytearray(original.read(stream)) for stream in range(32)]
    moves = [0x8000, dll_address(dll, "area"), 0x8008, 0, 0x8010, dll_address(dll, "first_export"), 0x8014, 0]
    streams.append(struct.pack("<8I", *moves))
    # The debug stream ends in eleven stream numbers: the fourth translates, the last has the linker's sections.
    extras = list(struct.unpack("<11H", streams[3][-22:]))
    extras[3], extras[10] = 32, extras[5]
    streams[3][-22:] = struct.pack("<11H", *extras)
    (tmp_path / "shapes.pdb").write_bytes(packed_pdb(streams))
    named = name(dll_module(dll), [0x1000, 0x8007, 0x8008, 0x8011, 0x8014], symbols=[tmp_path])
    assert named.functions == [None, "shapes::Circle::area", None, "first_export", None]


def test_mscorlib_is_named_from_the_pdb_in_its_archive_as_llvm_reads_it(tmp_path):
    archive = corpus_file("etl/net.4.5.x86-2016.etl.zip")
    with zipfile.ZipFile(archive) as members:
        [member] = [member for member in members.namelist() if member.endswith("mscorlib.ni.pdb")]
        (tmp_path / "mscorlib.ni.pdb").write_bytes(members.read(member))
    # -publics would list only one of the stubs that share a name.
    listing = run("llvm-pdbutil", "dump", "-gsi-records", "-section-map", tmp_path / "mscorlib.ni.pdb")
    sizes = [int(size) for size in re.findall(r"offset = 0, size = (\d+)", listing)]
    code_start = 0x1000 + sum(size + -size % 0x1000 for size in sizes[:2])
    publics = sorted((int(offset), name) for name, offset in re.findall(r"\] `(.*)`\n.*addr = 0003:(\d+)", listing))

    stacks = sysprof.open(archive).stacks.collect()
    frames = stacks.filter(module="mscorlib.ni.dll").select("module_offset", "function").rows()
    assert len(frames) > 500
    for offset, function in frames:
        rows = (bisect_right(publics, offset - code_start - back, key=lambda row: row[0]) for back in (0, 1))
        assert function in [publics[row - 1][1] for row in rows]
    # That the sections are placed rightly shows in the calls: GetCustomAttribute calls GetCustomAttributes.
    names = stacks["function"].fill_null("").str.replace(r"\(.*", "")
    assert (
        (names == "System.Attribute.GetCustomAttributes") & (names.shift(-1) == "System.Attribute.GetCustomAttribute")
    ).any()
