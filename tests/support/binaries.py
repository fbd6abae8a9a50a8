"""Small real binaries, what binutils and LLVM say of them, and a Symbolizer without a recording."""

import os
import platform
import random
import re
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import polars as pl

from sysprof.symbols.options import SymbolOptions
from sysprof.symbols.symbolizer import Symbolizer
from sysprof.trace.info import TraceInfo
from sysprof.trace.problems import Problems
from sysprof.trace.schema import KEYED
from tests.support.needs import need, need_program

ELSEWHERE = TraceInfo(os="linux", hostname="elsewhere.invalid", os_version="5.0.0-other")

PROGRAM = r"""
extern int puts(const char *), atoi(const char *);
#define KEEP __attribute__((noinline, used))
KEEP static int local_one(int x) { return x * 3 + atoi("1"); }
KEEP int exported_one(int x) { return local_one(x) + 7; }
KEEP int exported_two(int x) { return x - 1 + puts("two"); }
int main(int count, char **words) { return exported_one(count) + exported_two(count); }
"""

WINDOWS_PROGRAM = r"""
#define KEEP __attribute__((noinline))
volatile int sink;
extern "C" KEEP __declspec(dllexport) int first_export(int x) { sink = x; return x * 3; }
KEEP static int hidden_helper(int x) { for (int i = 0; i < x; i++) sink += first_export(i); return sink; }
namespace shapes { struct Circle { int radius; KEEP int area(int scale); }; }
int shapes::Circle::area(int scale) { return radius * hidden_helper(scale); }
extern "C" KEEP __declspec(dllexport) int __stdcall second_export(int x) { return shapes::Circle{x}.area(x) + 1; }
"""


def run(program, *arguments, cwd=None, stdin=None):
    command = [need_program(program), *map(os.fspath, arguments)]
    return subprocess.run(command, cwd=cwd, input=stdin, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(path, *flags, source=PROGRAM, compiler="cc"):
    need(sys.platform == "linux", "a Linux toolchain")
    path.parent.mkdir(parents=True, exist_ok=True)
    run(compiler, "-O1", "-xc", "-", "-o", path, "-Wl,--build-id", *flags, stdin=source)
    return path


def build_dll(folder, target="x86_64", debug=True, source=WINDOWS_PROGRAM):
    """shapes.dll and shapes.pdb. Without `debug` the PDB has public symbols only, like Microsoft's own."""
    folder.mkdir(parents=True, exist_ok=True)
    flags = [f"--target={target}-pc-windows-msvc", "-O1", "-ffreestanding", "-ffunction-sections", "-funwind-tables"]
    run(
        "clang",
        *flags,
        *(["-g", "-gcodeview"] if debug else []),
        "-xc++",
        "-c",
        "-",
        "-o",
        folder / "shapes.obj",
        stdin=source,
    )
    linking = ["/dll", "/noentry", "/debug", "/nodefaultlib", "/Brepro", "/pdbaltpath:D:\\out\\shapes.pdb"]
    run("lld-link", *linking, "/map:shapes.map", "shapes.obj", cwd=folder)
    return folder / "shapes.dll"


def dll_module(dll):
    """The hints that an ETL would hold, as llvm-readobj reads them."""
    text = run("llvm-readobj", "--file-headers", "--coff-debug-directory", dll)
    summary = run("llvm-pdbutil", "dump", "-summary", dll.with_suffix(".pdb"))
    return {
        "kind": "pe",
        "path": "C:\\Apps\\shapes.dll",
        "debug_path": "D:\\out\\shapes.pdb",
        "build_id": re.search(r"GUID: \{(.*)\}", summary)[1].replace("-", "") + re.search(r"Age: (\d+)", summary)[1],
        "link_time": int(re.search(r"TimeDateStamp: .*\((\w+)\)", text)[1], 16),
        "size_bytes": int(re.search(r"SizeOfImage: (\d+)", text)[1]),
    }


def dll_address(dll, word):
    """From the linker's map: the relative address of the function whose linker name holds this word."""
    text = dll.with_suffix(".map").read_text()
    base = int(re.search(r"load address is (\w+)", text)[1], 16)
    return int(re.search(rf"^ 0001:\w+ +[_?]?{word}\S* +(\w+)", text, re.MULTILINE)[1], 16) - base


def build_id(binary):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", binary))[1]


def functions_of(binary):
    """Name -> (file offset, size), by nm and objdump."""
    address, offset = re.search(r"\.text +\w+ +(\w+) +\w+ +(\w+)", run("objdump", "-h", binary)).groups()
    rows = (line.split() for line in run("nm", "-S", "--defined-only", binary).splitlines())
    shift = int(offset, 16) - int(address, 16)
    return {row[3]: (int(row[0], 16) + shift, int(row[1], 16)) for row in rows if len(row) == 4 and row[2] in "tT"}


def this_machine(**facts):
    return TraceInfo(os="linux", hostname=platform.node(), os_version=platform.release(), **facts)


@dataclass
class Named:
    functions: list
    problems: list
    symbolizer: Symbolizer
    function_offsets: list

    def message(self, code="missing_symbols"):
        [message] = [message for found, _, message in self.problems if found == code]
        return message


def name(
    modules, offsets, *, info=ELSEWHERE, symbols=(), kallsyms=None, servers=False, is_return=False, cache=None, **source
):
    """Symbolise a sample at each offset, or (module key, offset). Key None: the unmapped kernel."""
    modules = [modules] if isinstance(modules, dict) else modules
    rows = [{"module": re.split(r"[/\\]", str(row["path"]))[-1], **row, "path": str(row["path"])} for row in modules]
    places = [offset if isinstance(offset, tuple) else (0, offset) for offset in offsets]
    frames = [
        {
            "module_key": key,
            "module_offset": None if key is None else offset,
            "address": (((key is not None and modules[key].get("load_address")) or 0) + offset) % 2**64,
            "is_return": is_return,
            "kernel": key is None,
        }
        for key, offset in places
    ]
    problems, options = Problems(), SymbolOptions(tuple(symbols), kallsyms, servers, cache)
    symbolizer = Symbolizer(pl.DataFrame(rows, KEYED["modules"]), info, options, problems, **source)
    named = symbolizer.named(pl.DataFrame(frames, KEYED["frames"]), np.ones(len(frames), np.int64))
    return Named(named["function"].to_list(), problems.table().rows(), symbolizer, named["function_offset"].to_list())


def mutations(content, count, seed=0):
    """Cut copies, and copies with extreme or random words where the original has something other than zeros."""
    count = int(count * float(os.environ.get("SYSPROF_FUZZ_FACTOR", 1)))
    generator = random.Random(seed)
    busy = (np.flatnonzero(np.frombuffer(content[: len(content) & ~7], np.uint64)) * 8).tolist()
    extremes = [b"\xff" * 8, b"\xff" * 4, b"\xff\xff", b"\0" * 4, b"\xff\xff\xff\x7f", b"\0" * 7 + b"\x80", b"\1\0\0\0"]
    for _ in range(count):
        mutated = bytearray(content)
        for _ in range(generator.choice([1, 2, 4, 16])):
            word = generator.choice([*extremes, *(generator.randbytes(size) for size in (1, 1, 1, 2, 4))])
            position = generator.choice(busy) + generator.randrange(8) // len(word) * len(word)
            mutated[position : position + len(word)] = word
        yield bytes(mutated[: generator.randrange(len(content))] if generator.random() < 0.05 else mutated)
