"""Names for the kernel and its modules, from a kallsyms that belongs to the recorded kernel."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sysprof.errors import Error
from sysprof.symbols.modules import Lack, Module, Naming
from sysprof.symbols.options import SymbolOptions
from sysprof.symbols.search.folders import Places
from sysprof.symbols.search.same_machine import Machine, running_build_id
from sysprof.symbols.table_cache import version_of
from sysprof_parsers.binary.blobs import FileBlob
from sysprof_parsers.columns.arrays import UInt64s
from sysprof_parsers.columns.symbol_table import Hits, no_hits
from sysprof_parsers.errors import FormatError
from sysprof_parsers.kallsyms import PAGE_BYTES, Kallsyms

MAX_KALLSYMS_BYTES = 256 << 20
_LARGEST_IMAGE_BYTES = 128 << 20
RUNNING_KALLSYMS = Path("/proc/kallsyms")
_SUPPLY = (
    "Copy /proc/kallsyms as root on the recorded machine and give it with --kallsyms, or give vmlinux with --symbols"
)
_UNLISTED = Lack(
    "this may be BPF code, or a part of the kernel whose place the recording does not give",
    "Give a kallsyms copied during the recording with --kallsyms",
)


@dataclass(frozen=True)
class _Chosen:
    symbols: Kallsyms
    shift: int
    """From recorded addresses to listed ones: KASLR moves the kernel at each boot."""
    origin: str
    """`recording`, `user`, `running` or `cache`."""

    @property
    def same_boot(self) -> bool:
        """Modules and BPF programs lie elsewhere at each boot, even where the kernel stays put."""
        return self.origin in ("recording", "user") and not self.shift


def read_given_kallsyms(path: Path) -> Kallsyms:
    try:
        with path.open("rb") as file:
            symbols = Kallsyms(file.read(MAX_KALLSYMS_BYTES))
    except (OSError, FormatError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise Error(f"Cannot use {path} as kallsyms: {cause}. Give a copy of /proc/kallsyms.") from error
    if symbols.hidden:
        raise Error(f"Cannot use {path} as kallsyms: all its addresses are zero. Copy /proc/kallsyms as root.")
    return symbols


class KernelNames:
    def __init__(
        self, kernel: Module | None, options: SymbolOptions, embedded: bytes | None, places: Places, machine: Machine
    ) -> None:
        self._kernel, self._embedded, self._places, self._machine = kernel, embedded, places, machine
        self._given_path, self._cache = options.kallsyms, options.cache
        self._given = read_given_kallsyms(options.kallsyms) if options.kallsyms else None
        self._objection: str | None = None
        self._reading, self._text = threading.Lock(), b""

    def read_ahead(self) -> None:
        """The kernel takes a tenth of a second to print its symbols. It can do so while a long trace is resolved."""
        if not (self._given or self._embedded or any(self._places.kept_kallsyms())) and self._machine.runs_kernel(
            self._kernel
        ):
            threading.Thread(target=self._running_text, daemon=True).start()

    def _running_text(self) -> bytes:
        with self._reading, suppress(OSError):
            self._text = self._text or RUNNING_KALLSYMS.read_bytes()
        return self._text

    def name(self, module: Module, addresses: UInt64s) -> Naming:
        chosen = self._chosen
        if chosen is None:
            return Naming(no_hits(len(addresses)), Lack(self._objection or "no kallsyms was found", _SUPPLY))
        if module.kind == "kernel_module":
            return Naming(self._in_module(chosen, module, addresses), Lack(
                "the kallsyms at hand does not list this build of the module", "Give its .ko file with --symbols"
            ))  # fmt: skip
        table = chosen.symbols.everything if chosen.same_boot else chosen.symbols.core
        return Naming(table.look_up(addresses + np.uint64(chosen.shift % 2**64)), _UNLISTED)

    def name_unmapped(self, addresses: UInt64s) -> Naming:
        """Kernel addresses that the trace puts in no module. Only a list of the same boot can name them."""
        if self._chosen and not self._chosen.same_boot:
            return Naming(no_hits(len(addresses)), _UNLISTED)
        return self.name(Module(), addresses)

    def _in_module(self, chosen: _Chosen, module: Module, addresses: UInt64s) -> Hits:
        name = module.kernel_module_name
        listed = chosen.symbols.module(name)
        if not listed or module.load_address is None:
            return no_hits(len(addresses))
        if chosen.origin == "running" and module.known_id and not module.has_id(running_build_id(name)):
            return no_hits(len(addresses))
        lowest, table = listed
        shift = lowest - lowest % PAGE_BYTES - module.load_address
        if chosen.same_boot and 0 <= shift < (module.size_bytes or 0):
            shift = 0
        elif chosen.origin == "cache" and shift:
            return no_hits(len(addresses))  # another boot may have loaded another build of it
        return table.look_up(addresses + np.uint64(shift % 2**64))

    @cached_property
    def _chosen(self) -> _Chosen | None:
        for symbols, origin in self._candidates():
            kernel = self._kernel
            if symbols.hidden:
                self._object("kallsyms hides its addresses from this user (kernel.kptr_restrict)")
            elif kernel and kernel.load_address and (anchor := symbols.address_of(kernel.anchor_symbol or "_text")):
                shift = anchor - kernel.load_address
                if shift % PAGE_BYTES == 0 and (origin != "user" or _ends_alike(kernel, symbols, anchor)):
                    return _Chosen(symbols, shift, origin)
                self._object("the kallsyms at hand is of another kernel: it does not begin and end as recorded")
            elif origin in ("recording", "user"):
                return _Chosen(symbols, 0, origin)
            else:
                self._object("the trace does not say where the kernel was loaded (kernel.kptr_restrict hides that)")
        return None

    def _candidates(self) -> Iterator[tuple[Kallsyms, str]]:
        kernel, running = self._kernel, self._machine.runs_kernel(self._kernel)
        if self._given and self._given_path:
            other_kernel = not running and (self._machine.other_host or (kernel and kernel.known_id))
            if other_kernel and self._given_path.resolve() == RUNNING_KALLSYMS:
                self._object(f"{RUNNING_KALLSYMS} is of the running kernel, which is not the recorded one")
            else:
                yield self._given, "user"
        for path in self._places.kept_kallsyms():
            yield from self._read(path, "recording")
        if self._embedded:
            with suppress(FormatError):
                yield Kallsyms(self._embedded), "recording"
        if running:
            with suppress(FormatError):
                yield Kallsyms(self._running_text()), "running"
        for build_id in kernel.id_spellings() if kernel else ():
            for path in self._places.by_build_id(build_id, ("kallsyms",)):
                if path.suffix != ".debug":
                    yield from self._read(path, "cache")
        for path in self._places.named("kallsyms"):
            if path.parent.parent.name != "[kernel.kallsyms]":  # perf's cache is searched by build id alone
                yield from self._read(path, "user")
        if not running:
            self._object("the recorded kernel is not the one that runs here")

    def _read(self, path: Path, origin: str) -> Iterator[tuple[Kallsyms, str]]:
        def read() -> Kallsyms:
            return Kallsyms(blob.read(0, min(blob.size_bytes, MAX_KALLSYMS_BYTES)).tobytes())

        with suppress(OSError, FormatError):
            blob = FileBlob(path)
            yield self._cache.get(version_of(blob.status), read) if self._cache else read(), origin

    def _object(self, reason: str) -> None:
        self._objection = self._objection or reason


def _ends_alike(kernel: Module, symbols: Kallsyms, anchor: int) -> bool:
    """A kallsyms has no build id. But perf ends the kernel's map at `_etext` or `_edata`, unless it is too old to."""
    if not kernel.size_bytes or kernel.size_bytes > _LARGEST_IMAGE_BYTES or symbols.lists(anchor + kernel.size_bytes):
        return True
    code_end = symbols.address_of("_etext")
    return not code_end or (anchor + kernel.size_bytes > code_end and not symbols.address_of("_edata"))
