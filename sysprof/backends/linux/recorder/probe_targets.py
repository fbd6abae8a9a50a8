"""From BINARY:FUNCTION to the places to probe."""

import difflib
import fnmatch
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.recorder.probes import Target
from sysprof.backends.recorder.request import Request
from sysprof.errors import Error
from sysprof.symbols.names.demangling import demangled
from sysprof.symbols.options import SymbolOptions
from sysprof.symbols.symbolizer import Symbolizer
from sysprof.trace.info import TraceInfo
from sysprof.trace.problems import Problems
from sysprof.trace.schema import KEYED, conform
from sysprof_parsers.elf import layouts as elf
from sysprof_parsers.elf.file import ElfFile
from sysprof_parsers.elf.symbols import read_symbols
from sysprof_parsers.errors import FormatError

MOST_FUNCTIONS = 32
"""The kernel takes tens of milliseconds to take down each probe."""

_COPY_SUFFIX = re.compile(r"(\.(isra|constprop|lto_priv|llvm)\.\d+)+$|( \[clone \.(isra|constprop)\.\d+\])+$")
# A return probe replaces the return address. These have none, or use it twice, and would crash.
_NOT_CALLED = re.compile(
    r".*\.cold(\.\d+)?\]?|_start|_dl_runtime_\w+|__restore_rt|_*(sig)?setjmp|_*vfork|_*(get|swap)context|_*clone3?"
)


class _Function(NamedTuple):
    name: str
    linker_name: str
    address: int
    is_selector: bool
    """An IFUNC, which runs once and picks the real function."""


def find_targets(request: Request) -> list[Target]:
    targets: dict[tuple[Path, int], Target] = {}
    for wish in request.calls:
        binary, pattern = _split(wish, request)
        try:
            file = ElfFile(binary)
            if file.section(".gopclntab") or file.section(".go.buildinfo"):
                raise Error(f"Cannot count calls in {binary}: Go moves its stacks, and a return probe would crash it.")
            imports = file.section(".dynstr")
            is_cpp = imports is not None and b"__gxx_personality" in imports.data.tobytes()
            for function in _matching(_functions(file, binary), pattern, binary):
                offset = _file_offset(file, function.address)
                unwinds = function.linker_name != function.name or is_cpp
                targets.setdefault((binary, offset), Target(binary, function.name, offset, unwinds))
        except (OSError, FormatError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not an ELF program or library"
            raise Error(f"Cannot count calls in {binary}: {cause}.") from error
        if len(targets) > MOST_FUNCTIONS:
            raise Error(
                f"With {wish!r}, --calls matches {len(targets):,} functions, and the limit is {MOST_FUNCTIONS}. "
                "Narrow the pattern."
            )
    return list(targets.values())


def _split(wish: str, request: Request) -> tuple[Path, str]:
    """Both a path and a C++ name can hold a colon."""
    splits = [(wish[: colon.start()], wish[colon.end() :]) for colon in re.finditer(r"(?<!:):", wish)]
    splits = [(name, pattern.strip()) for name, pattern in splits if name and pattern.strip(": ")]
    if not splits or "\0" in wish:
        raise Error(f"--calls takes BINARY:FUNCTION, such as ./server:parse_request or libc:malloc, not {wish!r}.")
    for name, pattern in splits:
        for path in _binaries(name, request):
            if os.path.isfile(path):  # noqa: PTH113
                # A link under /proc leads into another mount namespace, and would lose that by being resolved.
                return Path(path if path.startswith("/proc/") else os.path.realpath(path)), pattern
    raise Error(f"--calls {wish}: there is no program or library {splits[0][0]}. Give its path.")


def _binaries(name: str, request: Request) -> Iterator[str]:
    name = os.path.expanduser(name)  # noqa: PTH111
    if "/" in name:
        yield name
        return
    is_meant = re.compile(rf"{re.escape(name)}((-[\d.]+)?\.so[\d.]*|[\d.]*)").fullmatch
    for word in request.command:
        if Path(word).name == name:
            yield shutil.which(word) or word
    if request.pid:
        for file in procfs.file_mappings(request.pid, only_code=True):
            if is_meant(Path(file.path.removesuffix(" (deleted)")).name):
                yield from file.ways(request.pid)
    yield name
    yield shutil.which(name) or ""
    with suppress(OSError):
        listing = subprocess.run([shutil.which("ldconfig") or "/sbin/ldconfig", "-p"], capture_output=True, check=False)
        libraries = re.findall(r"(\S+) \(.*\) => (.+)", os.fsdecode(listing.stdout))
        yield from (path for library, path in libraries if is_meant(library))


def _functions(file: ElfFile, binary: Path) -> list[_Function]:
    functions: list[_Function] = []
    for source in (file, *_debug_files(file, binary)):
        for table in filter(None, (read_symbols(source, kind) for kind in (elf.SHT_SYMTAB, elf.SHT_DYNSYM))):
            kinds = table.rows["info"] & 0xF
            rows = np.flatnonzero(np.isin(kinds, (elf.STT_FUNC, elf.STT_GNU_IFUNC)) & (table.rows["section"] != 0))
            names = [table.name(row).partition("@")[0] for row in rows.tolist()]
            selectors = (kinds[rows] == elf.STT_GNU_IFUNC).tolist()
            functions += map(_Function, demangled(names), names, table.rows["value"][rows].tolist(), selectors)
    return functions


def _debug_files(file: ElfFile, binary: Path) -> list[ElfFile]:
    if not file.build_id or file.section(".symtab"):
        return []
    module = pl.LazyFrame({"module_key": [0], "path": [str(binary)], "build_id": [file.build_id], "kind": ["elf"]})
    modules = conform(module, KEYED["modules"]).collect()
    return Symbolizer(modules, TraceInfo(os="linux"), SymbolOptions(), Problems()).elf_files(0)


def _matching(functions: list[_Function], pattern: str, binary: Path) -> list[_Function]:
    def spellings(function: _Function) -> tuple[str, ...]:
        return function.name, function.linker_name, _COPY_SUFFIX.sub("", function.name)

    # Exact names go first: `operator*` and `operator[]` are no globs.
    found = [function for function in functions if pattern in spellings(function)]
    if not found:
        matches = re.compile(fnmatch.translate(pattern)).match
        found = [function for function in functions if any(map(matches, spellings(function)))]
    safe = [f for f in found if not (f.is_selector or _NOT_CALLED.fullmatch(f.linker_name))]
    if safe:
        return safe
    if any(function.is_selector for function in found):
        raise Error(
            f"{pattern} in {binary} only picks one of several versions when the program loads. Probe those, as "
            f"'__{pattern}_*'; that needs the library's debug symbols."
        )
    if found:
        raise Error(f"{pattern} in {binary} does not return like a function, and a probe would crash it.")
    raise Error(f"{binary} has no function {pattern}. {_hint(pattern, sorted({f.name for f in functions}))}")


def _hint(pattern: str, names: list[str]) -> str:
    core = pattern.strip("*?").lower()
    near = sorted((name for name in names if core in name.lower()), key=len)[:5]
    if near := near or difflib.get_close_matches(pattern, names, n=5):
        return f"Did you mean {', '.join(near)}?"
    return "It may be inlined, in a library, or stripped of its name."


def _file_offset(file: ElfFile, address: int) -> int:
    for segment in file.segments:
        if segment.type == elf.PT_LOAD and 0 <= address - segment.address < segment.file_bytes:
            return address - segment.address + segment.offset
    raise FormatError(f"address {address:#x} lies in no segment")
