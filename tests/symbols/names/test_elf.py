import lzma
import shutil
from unittest.mock import patch

import pytest

from sysprof.symbols.table_cache import TableCache
from tests.support.binaries import build, build_id, functions_of, name, run

NAMES = ["local_one", "exported_one", "exported_two", "main"]


def module_of(binary, **hints):
    return {"kind": "elf", "path": binary, "build_id": build_id(binary), **hints}


def offsets_of(binary):
    functions = functions_of(binary)
    return [functions[function][0] for function in NAMES]


@pytest.mark.parametrize(
    "flags",
    [
        "-fuse-ld=bfd -pie -fPIE",
        "-fuse-ld=bfd -no-pie",
        "-fuse-ld=bfd -Wl,-z,max-page-size=0x200000,-z,noseparate-code",
        "-fuse-ld=lld -pie -fPIE",
        "-fuse-ld=lld -no-pie -Wl,-z,max-page-size=0x10000",
        "-m32 -shared -fno-pic -nostdlib -Wl,-z,notext",
    ],
)
def test_each_layout_from_the_binary_and_from_its_debug_file_alone(tmp_path, flags):
    binary = build(tmp_path / "program", "-g", "-falign-functions=64", *flags.split())
    functions, module = functions_of(binary), module_of(binary)
    offsets = [start + within for start, size in map(functions.get, NAMES) for within in (0, size - 1, size)]
    expected = [found for function in NAMES for found in (function, function, None)]
    assert name(module, offsets).functions == expected

    run("objcopy", "--only-keep-debug", binary, tmp_path / "any name")
    binary.unlink()
    assert name(module, offsets, symbols=[tmp_path / "any name"]).functions == expected


def test_kept_symbol_tables_are_read_once_and_again_when_their_file_changes(tmp_path):
    binary, cache = build(tmp_path / "program"), TableCache()
    module, offsets = module_of(binary), offsets_of(binary)
    assert name(module, offsets, cache=cache).functions == NAMES
    with patch("sysprof.symbols.names.elf.read_symbols", side_effect=AssertionError):
        assert name(module, offsets[::-1], cache=cache).functions == NAMES[::-1]
    run("objcopy", "--redefine-sym", "local_one=renamed", binary)
    assert name(module, offsets, cache=cache).functions == ["renamed", *NAMES[1:]]


@pytest.mark.parametrize("target", ["aarch64_be-linux-gnu", "thumbv7-linux-gnueabi"])
def test_other_byte_orders_and_thumb(tmp_path, target):
    flags = [f"--target={target}", "-fuse-ld=lld", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,separate-loadable-segments"]
    binary = build(tmp_path / "library", *flags, compiler="clang")
    listed = {line.split()[-1]: line.split()[0] for line in run("llvm-nm", "--defined-only", binary).splitlines()}
    offsets = [int(listed[function], 16) & ~1 for function in NAMES]  # these flags make offsets equal addresses
    assert name(module_of(binary), offsets).functions == NAMES


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return build(tmp_path_factory.mktemp("built") / "program", "-g", "-rdynamic")


@pytest.fixture
def stripped(original, tmp_path):
    (tmp_path / "bin").mkdir()
    run("strip", original, "-o", tmp_path / "bin/program")
    return tmp_path / "bin/program"


def test_a_return_address_belongs_to_the_call_before_it(original):
    start, size = functions_of(original)["local_one"]
    assert name(module_of(original), [start + size], is_return=True).functions == ["local_one"]


def test_a_stripped_binary_names_its_exports_and_says_what_it_lacks(original, stripped):
    named = name(module_of(stripped), offsets_of(original))
    assert named.functions == [None, *NAMES[1:]]
    assert named.problems[0][:2] == ("missing_symbols", 1)
    assert "25.0% of the samples are in program" in named.message()
    assert "it is stripped. Install its debug symbols" in named.message()


def test_nameless_addresses_know_where_their_function_begins(original, stripped):
    start, size = functions_of(original)["local_one"]
    named = name(module_of(stripped), [start, start + size - 1, functions_of(original)["main"][0], 1])
    assert named.function_offsets == [start, start, None, None]


def test_exports_without_section_headers(original, stripped):
    run("llvm-objcopy", "--strip-sections", stripped)
    assert name(module_of(original, path=stripped), offsets_of(original)).functions == [None, *NAMES[1:]]


def test_a_symbol_without_a_size_does_not_swallow_a_function_whose_own_was_removed(original, tmp_path):
    run("strip", "-N", "local_one", original, "-o", tmp_path / "program")
    assert name(module_of(tmp_path / "program"), offsets_of(original)).functions == [None, *NAMES[1:]]


def test_assembly_without_a_size_runs_to_the_next_symbol(tmp_path):
    source = r'__asm__(".text\nby_hand: nop; nop; nop; ret"); int main(void) { return 0; }'
    binary = build(tmp_path / "program", source=source)
    start = functions_of(binary)["main"][0]
    assert name(module_of(binary), [start - 2, start]).functions == ["by_hand", "main"]


@pytest.mark.parametrize(
    "place",
    [".build-id/{a}/{b}.debug", "usr/lib/debug/.build-id/{a}/{b}.debug", ".build-id/{a}/{b}/elf", "{a}{b}/debuginfo"],
)
def test_folders_by_build_id(original, stripped, tmp_path, place, monkeypatch):
    monkeypatch.setattr("sysprof.symbols.search.folders.MAX_FILES_READ_FOR_IDS", 0)
    identity = build_id(original)
    debug_file = tmp_path / "root" / place.format(a=identity[:2], b=identity[2:])
    debug_file.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", original, debug_file)
    named = name(module_of(stripped), offsets_of(original), symbols=[tmp_path / "root"])
    assert (named.functions, named.problems) == (NAMES, [])
    assert [file.path for file in named.symbolizer.elf_files(0)] == [stripped, debug_file]


@pytest.mark.parametrize("place", ["bin/symbols.dbg", "bin/.debug/symbols.dbg"])
@pytest.mark.parametrize("with_id", [True, False])
def test_debug_links(tmp_path, place, with_id):
    flags = ["-g"] if with_id else ["-g", "-Wl,--build-id=none"]
    binary, debug_file = build(tmp_path / "bin/program", *flags), tmp_path / place
    offsets = offsets_of(binary)
    debug_file.parent.mkdir(exist_ok=True)
    run("objcopy", "--only-keep-debug", binary, debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", binary)
    module = module_of(binary) if with_id else {"kind": "elf", "path": "/gone/program"}
    symbols = [] if with_id else [binary]
    assert name(module, offsets, symbols=symbols).functions == NAMES

    run("objcopy", "--only-keep-debug", build(tmp_path / "other", *flags, "-O0"), debug_file)
    named = name(module, offsets, symbols=symbols)
    assert named.functions == [None] * 4
    assert "symbols.dbg is of another build" in named.message()


def test_mini_debug_info_adds_to_the_exports(original, stripped, tmp_path):
    run("objcopy", "--only-keep-debug", original, tmp_path / "mini")
    run("objcopy", "-S", "--keep-symbol=local_one", tmp_path / "mini")
    (tmp_path / "mini.xz").write_bytes(lzma.compress((tmp_path / "mini").read_bytes()))
    run("objcopy", f"--add-section=.gnu_debugdata={tmp_path / 'mini.xz'}", stripped)
    assert name(module_of(stripped), offsets_of(original)).functions == NAMES


def test_a_damaged_binary_costs_only_its_own_names(original, tmp_path):
    shutil.copy(original, tmp_path / "cut")
    modules = [module_of(tmp_path / "cut", build_id="ab" * 20), module_of(original)]
    (tmp_path / "cut").write_bytes(original.read_bytes()[:5000])
    named = name(modules, [(key, offsets_of(original)[0]) for key in (0, 1)])
    assert named.functions == [None, "local_one"]
    assert "cut is damaged" in named.message()
