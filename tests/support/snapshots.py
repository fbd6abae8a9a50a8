"""Runs programs/snapshots.c, and unwinds what it wrote."""

import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from sysprof.backends.assembly.capture import MAPPINGS
from sysprof.symbols.address_maps import build_address_maps
from sysprof.symbols.options import SymbolOptions
from sysprof.symbols.search.same_machine import running_vdso
from sysprof.symbols.symbolizer import Symbolizer
from sysprof.symbols.unwind.unwinder import Unwinder
from sysprof.trace.info import TraceInfo
from sysprof.trace.problems import Problems
from sysprof.trace.schema import KEYED, conform
from sysprof_parsers.columns.arrays import starts_of
from sysprof_parsers.columns.chains import FIRST_MARKER, TRUNCATED, USER_FRAMES
from sysprof_parsers.elf.file import ElfFile
from tests.support.needs import need, need_program

PROGRAMS = Path(__file__).parent / "programs"
JIT_PID = 2**22 + 1  # above any real one
_HEAD = np.dtype([("registers", "<u8", 33), ("frame_count", "<i8"), ("frames", "<u8", 64), ("stack_bytes", "<i8")])
_MASKS = {"x86_64": 0xFF0FFF, "aarch64": 2**33 - 1}
_PROGRAM_COUNTERS = {"x86_64": 8, "aarch64": 32}
_AARCH64_ROOT = "/usr/aarch64-linux-gnu"


def need_x86_linux():
    need((platform.system(), platform.machine()) == ("Linux", "x86_64"), "Linux on x86-64")


def build(output, compiler, source, *flags):
    need_x86_linux()
    subprocess.run([need_program(compiler), *flags, source, "-o", output], check=True)
    return output


def symbolizer_of(rows, folder=None):
    """For modules given as dictionaries."""
    modules = conform(pl.from_dicts(rows).lazy(), KEYED["modules"]).collect()
    options = SymbolOptions(paths=(folder,) if folder else ())
    return Symbolizer(modules, TraceInfo(os="linux"), options, Problems())


def module_of(path):
    return {"module": path.name, "path": str(path), "kind": "elf", "build_id": ElfFile(path).build_id}


@dataclass
class Stack:
    addresses: list
    exact: list
    truncated: bool


class Snapshots:
    def __init__(self, binary, mode, arch="x86_64"):
        self.arch, self.binary, self.mask = arch, binary, _MASKS[arch]
        emulator = [need_program("qemu-aarch64"), "-singlestep", "-L", _AARCH64_ROOT] if arch == "aarch64" else []
        output = binary.with_suffix(f".{mode}")
        printed = subprocess.run(
            [*emulator, binary, output, mode], check=True, capture_output=True, text=True, timeout=120
        )
        rows = [line.split(" ", 3) for line in printed.stdout.splitlines()]
        self.mappings = [tuple(map(int, row[:3])) for row in rows]
        self.modules = [self._module(row[3]) for row in rows]

        self.data, heads, ends = np.fromfile(output, np.uint8), [], [0]
        while ends[-1] < len(self.data):
            heads.append(self.data[ends[-1] :][: _HEAD.itemsize].view(_HEAD)[0])
            ends.append(ends[-1] + _HEAD.itemsize + int(heads[-1]["stack_bytes"]))
        heads = np.array(heads)
        self.registers = heads["registers"][:, [bit for bit in range(33) if self.mask >> bit & 1]]
        self.sizes = heads["stack_bytes"]
        self.starts = starts_of(self.sizes + _HEAD.itemsize)[:-1] + _HEAD.itemsize
        self.leaves = heads["registers"][:, _PROGRAM_COUNTERS[arch]].tolist()
        # libgcc's first two frames are the handler and its return.
        self.libgcc = [head["frames"][2 : head["frame_count"]].tolist() for head in heads]

    def unwind(self):
        """Sets `problems` and `symbolizer` too."""
        self.symbolizer = symbolizer_of(self.modules, self.binary.parent)
        changes = pl.DataFrame(self.mappings, ["start", "size_bytes", "start_offset"], orient="row")
        changes = changes.with_columns(action=pl.lit("map"), module_key=pl.int_range(pl.len()))
        spaces = np.ones(changes.height, np.int32)
        maps = build_address_maps(conform(changes.lazy(), MAPPINGS).collect(), spaces, spaces)
        unwinder = Unwinder(self.symbolizer, maps, self.arch, self.symbolizer.problems)
        roots = np.full(len(self.sizes), maps.roots[-1])
        words, starts = unwinder.unwind(roots, self.registers, self.mask, self.data, self.starts, self.sizes)
        unwinder.count_problems()
        self.problems = {code: message for code, _, message in self.symbolizer.problems.table().rows()}
        return [_stack(chain.tolist()) for chain in np.split(words, starts[1:-1])]

    def place_of(self, address):
        """The module's number, and the offset in it."""
        for key, (start, size_bytes, offset) in enumerate(self.mappings):
            if start <= address < start + size_bytes:
                return key, address - start + offset
        return None, None

    def functions_of(self, stack):
        frames = pl.DataFrame(
            [
                (address, *self.place_of(address), not exact)
                for address, exact in zip(stack.addresses, stack.exact, strict=True)
            ],
            ["address", "module_key", "module_offset", "is_return"],
            orient="row",
        )
        frames = conform(frames.lazy(), KEYED["frames"]).collect()
        return self.symbolizer.named(frames, np.zeros(frames.height, np.int64))["function"].to_list()

    def _module(self, name):
        if name == "anonymous":
            return {"module": "anonymous", "path": f"/tmp/perf-{JIT_PID}.map", "kind": "anonymous", "pid": JIT_PID}
        if "vdso" in name:
            return {"module": "[vdso]", "path": "[vdso]", "kind": "vdso", "build_id": ElfFile(running_vdso()).build_id}
        root = _AARCH64_ROOT if self.arch == "aarch64" else ""
        return module_of(self.binary if name == "program" else Path(root + name))


def _stack(words):
    places = [place for place, word in enumerate(words) if word < FIRST_MARKER]
    return Stack([words[at] for at in places], [words[at - 1] == USER_FRAMES for at in places], words[-1] == TRUNCATED)
