"""Files, lines and inlined functions beside llvm-symbolizer's, at every byte of code."""

import json
import posixpath
import random
import shutil
import subprocess

import polars as pl
import pytest

from sysprof.symbols.names.demangling import demangled
from sysprof.symbols.names.source_lines import source_lines
from sysprof.trace.schema import KEYED, conform
from sysprof_parsers.elf.file import ElfFile
from tests.support.needs import need_program
from tests.support.snapshots import PROGRAMS, build, module_of, symbolizer_of

DROPPING = "-DWITH_DROPPED", "-ffunction-sections", "-Wl,--gc-sections"
BUILDS = {
    "gcc-2": ("g++", "-gdwarf-2"),
    "gcc-3": ("g++", "-gdwarf-3", "-no-pie"),
    "gcc-4-compressed": ("g++", "-gdwarf-4", "-gz", "-fdebug-types-section"),
    "gcc-5": ("g++", "-gdwarf-5"),
    "gcc-5-wide": ("g++", "-gdwarf-5", "-gdwarf64", "-fdebug-types-section"),
    "gcc-5-lto": ("g++", "-g", "-flto"),
    "gcc-32-bit": ("g++", "-gdwarf-4", "-m32", "-shared", "-nostdlib", "-fPIC"),
    "clang-4": ("clang++", "-gdwarf-4", "-fuse-ld=lld"),
    "clang-5": ("clang++", "-gdwarf-5", "-ffunction-sections"),
    "clang-lines-only": ("clang++", "-gline-tables-only"),
    "clang-aarch64": ("clang++", "-g", "--target=aarch64-linux-gnu", "-fuse-ld=lld", "-shared", "-nostdlib", "-fPIC"),
}


def built(folder, compiler, *flags, name="program"):
    return build(folder / name, compiler, PROGRAMS / "inlining.cpp", "-O2", "-Wl,--build-id", *flags)


def look_up(binary, step=1, is_return=False, symbolizer=None):
    """For each address of .text that has any: rows of function (if inlined), file and line."""
    symbolizer, text = symbolizer or symbolizer_of([module_of(binary)], binary.parent), ElfFile(binary).section(".text")
    offsets = pl.int_range(text.offset, text.offset + text.size, step, eager=True)
    frames = pl.LazyFrame({"module_offset": offsets}).with_columns(module_key=0, is_return=is_return)
    found = {}
    for frame, level, function, file, line, inlined in source_lines(
        symbolizer, conform(frames, KEYED["frames"]).collect()
    ).rows():
        levels = found.setdefault(text.address + frame * step, [])
        assert level == len(levels)
        levels.append((function if inlined else "", file, line))
    return found


def llvm_look_up(binary, step=1):
    text = ElfFile(binary).section(".text")
    addresses = "\n".join(map(hex, range(text.address, text.address + text.size, step)))
    command = [need_program("llvm-symbolizer"), "--output-style=JSON", "--no-demangle", f"--obj={binary}"]
    printed = subprocess.run(command, input=addresses, capture_output=True, text=True, check=True).stdout
    found = {}
    for answer in map(json.loads, printed.splitlines()):
        levels = answer["Symbol"]
        if any(level["Line"] for level in levels):
            names = [*demangled(level["FunctionName"] for level in levels[:-1]), ""]
            found[int(answer["Address"], 16)] = [
                (name, posixpath.normpath(level["FileName"]), level["Line"] or None)
                for name, level in zip(names, levels, strict=True)
            ]
    return found


def assert_as_llvm(binary, step=1):
    ours, truth = look_up(binary, step), llvm_look_up(binary, step)
    assert max(map(len, truth.values())) >= 5
    for address, levels in truth.items():
        assert [level[1:] for level in ours[address]] == [level[1:] for level in levels], hex(address)
        for (name, *_), (plain, *_) in zip(ours[address], levels, strict=True):
            assert name == plain or name.endswith(f"::{plain}"), hex(address)


def names_in(found):
    return {name for levels in found.values() for name, _, _ in levels[:-1]}


@pytest.mark.parametrize("name", BUILDS)
def test_cplusplus_is_as_in_llvm(tmp_path, name):
    assert_as_llvm(built(tmp_path, *BUILDS[name]))


def test_rust_is_as_in_llvm(tmp_path):
    assert_as_llvm(build(tmp_path / "program", "rustc", PROGRAMS / "inlining.rs", "-O", "-g"), step=211)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return built(tmp_path_factory.mktemp("inlining"), "g++", "-g")


def test_functions_without_a_linker_name_are_qualified(plain):
    expected = {"twice", "shapes::Square::area", "(anonymous namespace)::Hidden::grow", "main::{lambda}::operator()"}
    assert {name for name in names_in(look_up(plain)) if not name.startswith("repeat<")} == expected


def test_a_return_address_has_the_place_of_its_call(plain):
    assert look_up(plain, is_return=True).items() <= {at + 1: levels for at, levels in look_up(plain).items()}.items()


@pytest.mark.parametrize("flags", [("g++", "-gdwarf-4"), ("g++", "-gdwarf-5"), ("clang++", "-g", "-fuse-ld=lld")])
def test_a_dropped_function_does_not_claim_the_addresses_near_zero(tmp_path, flags):
    found = look_up(built(tmp_path, *flags, *DROPPING))
    source = (PROGRAMS / "inlining.cpp").read_text().splitlines()
    dropped = 1 + next(number for number, line in enumerate(source) if line.startswith("void dropped"))
    assert len(found) > 50
    assert dropped not in {line for levels in found.values() for _, _, line in levels}


@pytest.mark.parametrize("method", ["zlib-gnu", "zlib-gabi", "zstd"])
def test_a_compressed_debug_file_beside_a_stripped_binary(plain, tmp_path, method):
    objcopy, debug_file = need_program("objcopy"), tmp_path / "lines.debug"
    subprocess.run([objcopy, "--only-keep-debug", f"--compress-debug-sections={method}", plain, debug_file], check=True)
    subprocess.run([objcopy, "--strip-all", f"--add-gnu-debuglink={debug_file}", plain, tmp_path / "bare"], check=True)
    assert look_up(tmp_path / "bare") == look_up(plain)


@pytest.mark.parametrize("flags", [(), ("--dwarf-5",)])
def test_names_that_dwz_moved_to_a_shared_file(tmp_path, flags):
    first = built(tmp_path, "g++", "-g")
    second, expected = shutil.copy(first, tmp_path / "second"), look_up(first)
    subprocess.run([need_program("dwz"), *flags, "-m", tmp_path / "shared", first, second], check=True)
    assert look_up(first) == expected
    (tmp_path / "shared").unlink()
    symbolizer = symbolizer_of([module_of(first)])
    assert None in names_in(look_up(first, symbolizer=symbolizer))
    assert "dwz" in symbolizer.problems.table()["message"].item()


def test_a_kernel_is_found_from_its_anchor_at_the_top_of_the_address_space(tmp_path):
    flags = "-g", "-mcmodel=kernel", "-fno-pie", "-static", "-nostdlib", "-Wl,-e,main,-Ttext-segment=0xffffffff81000000"
    image = built(tmp_path, "g++", *flags, "-Wl,--defsym=_text=ADDR(.text)", name="vmlinux")
    kernel = module_of(image) | {"kind": "kernel", "load_address": 0xFFFF_FFFF_9000_0000, "anchor_symbol": "_text"}
    text = ElfFile(image).section(".text")
    frames = pl.LazyFrame({"module_offset": range(text.size)}).with_columns(module_key=0)
    found = source_lines(symbolizer_of([kernel], tmp_path), conform(frames, KEYED["frames"]).collect())
    truth = [(at - text.address, line) for at, levels in llvm_look_up(image).items() for _, _, line in levels]
    assert len(truth) > 50
    assert set(truth) <= set(found.select("frame_id", "line").rows())


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_split_dwarf_gives_the_innermost_lines_and_says_so(plain, tmp_path, version):
    binary = built(tmp_path, "g++", version, "-gsplit-dwarf")
    symbolizer = symbolizer_of([module_of(binary)])
    assert look_up(binary, symbolizer=symbolizer) == {
        at: [("", *levels[0][1:])] for at, levels in look_up(plain).items()
    }
    assert "-gsplit-dwarf" in symbolizer.problems.table()["message"].item()


def test_a_binary_without_debug_information_has_no_rows(tmp_path):
    assert look_up(built(tmp_path, "g++")) == {}


@pytest.mark.parametrize("name", ["gcc-3", "gcc-5", "clang-5"])
def test_damage_costs_only_the_lines_of_that_binary(plain, tmp_path, name):
    binary, generator = built(tmp_path, *BUILDS[name]), random.Random(name)
    intact, modules = binary.read_bytes(), [module_of(binary), module_of(plain)]
    sections = [section for section in ElfFile(binary).sections if section.name.startswith(".debug_")]
    sections = [section for section in sections if not section.name.startswith((".debug_loc", ".debug_ar"))]
    texts = [ElfFile(file).section(".text") for file in (binary, plain)]
    rows = [(key, text.offset + at) for key, text in enumerate(texts) for at in range(0, min(text.size, 400), 3)]
    frames = conform(pl.LazyFrame(rows, ["module_key", "module_offset"], orient="row"), KEYED["frames"]).collect()
    in_other = pl.col("frame_id") >= frames["module_key"].search_sorted(1)
    expected, reported = source_lines(symbolizer_of(modules), frames).filter(in_other), 0
    for _ in range(15):
        content, section = bytearray(intact), generator.choice(sections)
        for _ in range(generator.choice((1, 4, 30))):
            at = section.offset + generator.randrange(min(section.size, generator.choice((40, 1000))))
            content[at] = generator.choice((0, 0xFF, 0x80, generator.randrange(256)))
        binary.write_bytes(content)
        symbolizer = symbolizer_of(modules)
        assert source_lines(symbolizer, frames).filter(in_other).equals(expected)
        reported += symbolizer.problems.table().height
    assert reported
