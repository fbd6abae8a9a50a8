"""Mutated real files end in names or in a problem, never in an exception. SYSPROF_FUZZ_FACTOR lengthens the run."""

import lzma

import polars as pl
import pytest

from sysprof.symbols.names.jit import jit_mappings
from sysprof.symbols.options import SymbolOptions
from sysprof.trace.problems import Problems
from tests.support.binaries import ELSEWHERE, build, build_dll, dll_module, mutations, name, run
from tests.support.jitdumps import MAPPED, MODULES, jitdump

pytestmark = pytest.mark.filterwarnings("error")


def survivors(path, count, module, offsets):
    named = 0
    for content in mutations(path.read_bytes(), count):
        path.write_bytes(content)
        result = name(module, offsets, symbols=[path])
        assert result.problems or all(result.functions)
        named += any(result.functions)
    return named / count


@pytest.mark.parametrize("shape", ["plain", "x86", "aarch64", "packed", "no sections", "debug file", "module"])
def test_elf(tmp_path, shape):
    flags = ["-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,max-page-size=4096,-z,norelro"]
    flags = {"x86": [*flags, "-m32"], "module": ["-c"]}.get(shape, flags)
    path = build(tmp_path / "library", *flags, compiler="aarch64-linux-gnu-gcc" if shape == "aarch64" else "cc")
    if shape == "packed":
        (tmp_path / "mini").write_bytes(lzma.compress(path.read_bytes()))
        run("objcopy", "-S", "--add-section=.gnu_debugdata=mini", "--add-gnu-debuglink=mini", path, cwd=tmp_path)
    elif shape in ("no sections", "debug file"):
        run("llvm-objcopy", "--strip-sections" if shape == "no sections" else "--only-keep-debug", path)
    module = {"kind": "kernel_module" if shape == "module" else "elf", "path": "/gone/library", "load_address": 1 << 40}
    assert survivors(path, 60, module, range(0, 0x800, 8)) > 0.3


@pytest.mark.parametrize(("suffix", "debug"), [(".pdb", True), (".pdb", False), (".dll", False)])
def test_pdb_and_pe(tmp_path, suffix, debug):
    dll = build_dll(tmp_path, debug=debug)
    assert survivors(dll.with_suffix(suffix), 100, dll_module(dll), range(0xFF0, 0x1100, 4)) > 0.3


def test_jitdump(tmp_path):
    content = jitdump(("load", 10, 0x1000, 8, 1, "first"), ("move", 20, 0x1004, 8, 1), ("load", 30, 0x3000, 4, 2, "b"))
    heights = set()
    for mutated in mutations(content, 100):
        (tmp_path / "jit-7.dump").write_bytes(mutated)
        _, mappings = jit_mappings(MODULES, MAPPED, ELSEWHERE, tmp_path, SymbolOptions(), Problems())
        assert mappings.schema["start"] == pl.UInt64
        heights.add(mappings.filter(module_key=MODULES.height).height)
    assert heights >= {0, 1, 3}
