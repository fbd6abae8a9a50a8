"""Which module a sample belongs to, where anonymous memory stands in a file's place."""

import pytest

import sysprof
from tests.support.perf_builder import PerfBuilder

MIB = 1 << 20
PROGRAM, LIBRARY, TEXT_OFFSET = 0x5500_0000_0000, 0x7F00_0000_0000, 16 * MIB
JIT = "perf-7.map"


def place_of(tmp_path, address, *later_maps):
    builder = PerfBuilder()
    builder.name(1, 7, "server", is_exec=True)
    builder.map(2, 7, "/opt/server", PROGRAM, 8 * MIB, TEXT_OFFSET)
    builder.map(3, 7, "/opt/libwork.so", LIBRARY, 8 * MIB, TEXT_OFFSET)
    for time_ns, later in enumerate(later_maps, 4):
        builder.map(time_ns, 7, *later)
    builder.sample(20, 7, address, chain=[address])
    trace = sysprof.open(builder.write(tmp_path / "perf.data"))
    return trace.stacks.select("module", "module_offset").collect().row(0)


@pytest.mark.parametrize(
    ("path", "start", "size_bytes", "module", "offset"),
    [
        ("//anon", PROGRAM + 4096, 4096, "server", 4096),
        ("/anon_hugepage (deleted)", LIBRARY + 2 * MIB, 4 * MIB, "libwork.so", 2 * MIB),
        ("/dev/hugepages/libhugetlbfs.tmp.Ab12Cd (deleted)", PROGRAM, 8 * MIB, "server", 0),
        # As /proc shows text that moved before the recording began.
        ("//anon", LIBRARY + 8 * MIB, 2 * MIB, "libwork.so", 8 * MIB),
        ("//anon", PROGRAM - 2 * MIB, 2 * MIB, "server", -2 * MIB),
    ],
)
def test_text_that_moved_to_huge_pages_is_still_its_files(tmp_path, path, start, size_bytes, module, offset):
    assert place_of(tmp_path, start + 5, (path, start, size_bytes)) == (module, TEXT_OFFSET + offset + 5)


@pytest.mark.parametrize(
    ("path", "start", "size_bytes"),
    [
        ("//anon", LIBRARY + 4096, 65536),  # where a library was unloaded
        ("//anon", LIBRARY - 2 * MIB, 2 * MIB),
        ("//anon", LIBRARY + 6 * MIB, 64 * MIB),
        ("//anon", PROGRAM + 64 * MIB, 2 * MIB),
        ("/memfd:doublemapper (deleted)", LIBRARY + 64 * MIB, 4096),
    ],
)
def test_other_code_without_a_file_is_a_jits(tmp_path, path, start, size_bytes):
    assert place_of(tmp_path, start + 5, (path, start, size_bytes))[0] == JIT


def test_samples_in_no_mapping_raise_a_problem(tmp_path):
    builder = PerfBuilder()
    builder.map(1, 7, "/opt/server", PROGRAM)
    for time_ns, address in enumerate([PROGRAM, LIBRARY, LIBRARY, LIBRARY + 8], 2):
        builder.sample(time_ns, 7, address)
    problems = sysprof.open(builder.write(tmp_path / "perf.data")).problems.filter(code="unmapped_samples").collect()
    assert problems["count"].to_list() == [3]
    assert problems["message"][0].startswith("75.0% of the samples are in no mapping")
