"""Gives frames their function names, module by module. docs/symbols.md says where it looks and what it accepts.

The readers of ELF and of JIT maps are imported where they are used, since a Windows trace needs none of them.
"""

from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from sysprof import progress
from sysprof.symbols.frame_names import FrameNames
from sysprof.symbols.modules import Lack, Module, Naming
from sysprof.symbols.names.kernel import KernelNames
from sysprof.symbols.names.pe import WindowsNames
from sysprof.symbols.options import SymbolOptions
from sysprof.symbols.problems import report_flaws
from sysprof.symbols.search.elf_files import ElfMatch, ElfSearch
from sysprof.symbols.search.folders import Places
from sysprof.symbols.search.same_machine import Machine
from sysprof.symbols.search.servers import Servers
from sysprof.trace.info import TraceInfo
from sysprof.trace.problems import Problems
from sysprof_parsers.columns.arrays import Array, Int64s, UInt64s
from sysprof_parsers.columns.symbol_table import Hits, no_hits
from sysprof_parsers.elf.file import ElfFile

_ELF_KINDS = ("elf", "vdso", "kernel", "kernel_module")
_UNMAPPED_KERNEL, _UNMAPPED = -1, -2  # in place of a module's key
_PRECOMPILED_DOTNET = Lack(
    "the runtime lists only the methods that it compiles itself",
    "Set DOTNET_ReadyToRun=0 to have it compile these too",
    place="precompiled .NET assemblies",
)
_MODULES_PER_REPORT = 16
_RECORDS_OF_LONG_TRACE = 200_000


class Symbolizer:
    def __init__(
        self,
        modules: pl.DataFrame,
        info: TraceInfo,
        options: SymbolOptions,
        problems: Problems,
        folder: Path | None = None,
        embedded_kallsyms: bytes | None = None,
        trace_file: Path | None = None,
    ) -> None:
        """`modules` is the keyed table. `trace_file` dates a trace that has no date, and may have PDBs beside it."""
        self.modules, self.problems, self._is_linux = modules, problems, info.os == "linux"
        self._rows = modules.select(list(Module.__dataclass_fields__)).rows()
        kernels = (modules["kind"] == "kernel").arg_true()
        kernel = self._module(kernels[0]) if len(kernels) else None
        self._places, self._machine = Places(options, folder, trace_file), Machine(info, trace_file)
        self._servers = Servers(options.servers, problems)
        self._elf_search = ElfSearch(info, self._places, self._machine, self._servers, kernel)
        self._kernel = KernelNames(kernel, options, embedded_kallsyms, self._places, self._machine)
        self._windows = WindowsNames(self._places, self._servers)
        self._cache = options.cache
        self._matches: dict[int, ElfMatch] = {}
        if kernel and info.records > _RECORDS_OF_LONG_TRACE:
            self._kernel.read_ahead()

    def elf_files(self, module_key: int) -> list[ElfFile]:
        """The files that match the recording: the binary first if it was found, then its debug files."""
        return self._match(module_key).files if self._module(module_key).kind in _ELF_KINDS else []

    def link_addresses(self, module_key: int, module_offsets: Array) -> UInt64s:
        """The addresses that the module's ELF files use for these offsets; NO_ADDRESS where that is unknown."""
        from sysprof.symbols.names.elf import link_addresses

        return link_addresses(self._module(module_key), self.elf_files(module_key), module_offsets.astype(np.int64))

    def is_precompiled_dotnet(self, module_key: int) -> bool:
        """Whether it is an assembly with ReadyToRun code, which .NET maps like a library."""
        return self._runs_dotnet and self._module(module_key).file_path.endswith(".dll")

    def supplement(self, debug_file: ElfFile) -> ElfFile | None:
        """The file into which dwz moved part of this one's debug information."""
        return self._elf_search.supplement(debug_file)

    def jit_code(self, module_key: int) -> pl.DataFrame:
        """`start` (as a module offset), `size_bytes` and `function` of the methods that a JIT compiler listed."""
        from sysprof.symbols.names.jit import jit_code

        return jit_code(self._module(module_key), self._places, self._machine)

    def named(self, frames: pl.DataFrame, sample_counts: Array) -> pl.DataFrame:
        """The keyed `frames` with the names that they lacked, or else with the reason. Reports what stays unnamed."""
        pending = self._pending(frames)
        rows, keys = pending["row"].to_numpy(), pending["key"].to_numpy()
        # A call can be a function's last instruction, so its return address may lie in the next function.
        back = pending["is_return"].fill_null(False).to_numpy()
        addresses, offsets = pending["address"].to_numpy() - back, pending["module_offset"].to_numpy() - back
        found = FrameNames(frames.height)
        _, firsts = np.unique(keys, return_index=True)
        for number, (begin, end) in enumerate(pairwise([*firsts.tolist(), len(keys)])):
            if number % _MODULES_PER_REPORT == 0:
                progress.report("Reading symbols", number / len(firsts))
            part, key = slice(begin, end), int(keys[begin])
            if key == _UNMAPPED:
                found.add_unmapped(rows[part])
                continue
            module = Module("the kernel") if key == _UNMAPPED_KERNEL else self._module(key)
            try:
                naming = self._name(key, module, offsets[part], addresses[part])
            except MemoryError:
                naming = Naming(no_hits(end - begin), Lack("its symbols do not fit in memory", "Free some"))
            found.add(rows[part], module, naming)
        columns = found.columns()
        report_flaws(columns.with_columns(samples=np.asarray(sample_counts)), self.problems)
        was_nameless = frames["function"].is_null()
        return frames.with_columns(
            pl.when(was_nameless).then(column).otherwise(column.name).alias(column.name) for column in columns
        )

    def _pending(self, frames: pl.DataFrame) -> pl.DataFrame:
        """The frames that lack a name, in order of `key`: the module whose symbols they share."""
        unmapped = pl.when(pl.col("kernel") & self._is_linux).then(_UNMAPPED_KERNEL).otherwise(_UNMAPPED)
        return (
            frames.with_row_index("row")
            .with_columns(key=self._leaders.gather(frames["module_key"]))
            .filter(pl.col("function").is_null())
            .select(
                "row",
                "is_return",
                pl.col("address").fill_null(0),
                pl.col("module_offset").fill_null(-1),
                key=pl.coalesce("key", unmapped),
            )
            .sort("key")
        )

    def _module(self, module_key: int) -> Module:
        return Module(*self._rows[module_key])

    @cached_property
    def _runs_dotnet(self) -> bool:
        return "libcoreclr.so" in self.modules["module"]

    @cached_property
    def _leaders(self) -> pl.Series:
        """For each module, the first that is the same build: containers and build trees hold many copies."""
        key, is_known = pl.int_range(pl.len()), (pl.col("kind") == "elf") & pl.col("build_id").str.contains("[^0]")
        first_alike = pl.col("key").first().over("kind", "build_id")
        return (
            self.modules.with_columns(key=key).select(pl.when(is_known).then(first_alike).otherwise("key")).to_series()
        )

    @cached_property
    def _followers(self) -> dict[int, list[int]]:
        rows = self._leaders.to_frame("leader").with_row_index("key").filter(pl.col("key") != pl.col("leader"))
        return dict(rows.group_by("leader").agg("key").iter_rows())

    def _match(self, module_key: int) -> ElfMatch:
        leader = self._leaders[module_key]
        if leader not in self._matches:
            self._matches[leader] = self._elf_search.find(map(self._module, [leader, *self._followers.get(leader, ())]))
        return self._matches[leader]

    def _name(self, key: int, module: Module, offsets: Int64s, addresses: UInt64s) -> Naming:
        if key == _UNMAPPED_KERNEL:
            return self._kernel.name_unmapped(addresses)
        if module.kind in ("kernel", "kernel_module"):
            listed = self._kernel.name(module, addresses)
            if (listed.hits.indexes >= 0).any() or not module.load_address or not self._match(key).files:
                return listed
        if self.is_precompiled_dotnet(key):
            return Naming(no_hits(len(offsets)), _PRECOMPILED_DOTNET)
        if module.kind in _ELF_KINDS:
            from sysprof.symbols.names.elf import name_from_elf

            naming = name_from_elf(module, self._match(key), offsets, self._cache)
            if module.kind == "vdso" and not module.known_id:
                # A 32-bit process has another vdso than ours, and only its addresses tell.
                return Naming(
                    Hits(naming.hits.names, np.where(addresses >= 2**32, naming.hits.indexes, -1)), naming.lack
                )
            return naming
        if module.kind == "pe":
            return self._windows.name(module, offsets)
        if module.kind == "anonymous":
            from sysprof.symbols.names.jit import name_from_perf_map

            return name_from_perf_map(module, addresses, self._places, self._machine)
        lack = Lack("the trace does not name the code there", "Record from before the process starts")
        return Naming(no_hits(len(offsets)), lack)
