"""Finds the binary and the debug file of a module, and accepts only those that match the recording."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from sysprof.symbols.modules import Module, base_name
from sysprof.symbols.search.folders import SYSTEM_DEBUG_FOLDER, Places, kept_name_by_inode
from sysprof.symbols.search.same_machine import Machine, running_vdso
from sysprof.symbols.search.servers import Servers
from sysprof.symbols.search.trace_paths import MISSING
from sysprof.trace.info import TraceInfo
from sysprof_parsers.binary.blobs import FileBlob
from sysprof_parsers.elf import layouts as elf
from sysprof_parsers.elf.debug_links import checksum, debug_link, supplement_id, supplement_link, unpacked
from sysprof_parsers.elf.file import ElfFile
from sysprof_parsers.errors import FormatError

_CACHED_NAMES = ("elf", "debug", "vdso")
_MAX_COPIES_TRIED = 256
_PACKED_MODULES = (".ko.xz", ".ko.zst", ".ko.gz")


@dataclass
class ElfMatch:
    files: list[ElfFile] = field(default_factory=list)
    """The binary first."""
    objection: str | None = None
    """What was wrong with the likeliest candidate, as a sentence."""
    on_trust: Path | None = None
    """A file of the user's, accepted for its name alone."""

    def add(self, file: ElfFile) -> None:
        if _offers(file) - self.offers:
            self.files = sorted([*self.files, file], key=lambda file: not file.has_code)

    @property
    def offers(self) -> set[str]:
        return {offer for file in self.files for offer in _offers(file)}

    @property
    def complete(self) -> bool:
        return bool(self.files) and self.offers == {"code", "symbols", "dwarf"}


def _offers(file: ElfFile) -> set[str]:
    symbols = any(section.type == elf.SHT_SYMTAB for section in file.sections)
    offers = {"code": file.has_code, "symbols": symbols, "dwarf": file.section(".debug_info")}
    return {offer for offer, present in offers.items() if present}


class ElfSearch:
    def __init__(self, info: TraceInfo, places: Places, machine: Machine, servers: Servers, kernel: Module | None):
        self._release = base_name(info.os_version or "")
        self._places, self._machine, self._servers, self._kernel = places, machine, servers, kernel

    def find(self, copies: Iterable[Module]) -> ElfMatch:
        """`copies` are one build at several paths. Some may be gone or stripped."""
        matches = []
        for module in islice(copies, _MAX_COPIES_TRIED):
            matches.append(self._find(module))
            if "symbols" in matches[-1].offers:
                return matches[-1]
        return max(matches, key=lambda match: len(match.files))

    def _find(self, module: Module) -> ElfMatch:
        match = ElfMatch()
        if self._has_successors_id(module):
            module = replace(module, build_id=None)
        if module.kind == "vdso":
            self._add_own_vdso(module, match)
        elif not module.known_id:
            self._add_without_id(module, match)
        if not module.known_id and match.files:
            module = replace(module, build_id=match.files[0].build_id)
        if module.known_id:
            self._add_matching(module, match, self._candidates(module, match))
        if match.files and not match.complete:
            self._add_linked(module, match)
        for build_id in module.id_spellings():
            self._add_matching(module, match, self._last_resorts(build_id, match))
        return match

    def _has_successors_id(self, module: Module) -> bool:
        """Without --buildid-mmap, perf takes the id from whatever is at the path when the recording ends."""
        if module.kind == "elf" and module.build_id and module.inode and self._machine.same_host:
            with suppress(OSError):
                if not self._places.trace_paths.refusal(module.file_path):
                    return self._machine.replaced_while_recording(module, Path(module.file_path).stat())
        return False

    def supplement(self, debug_file: ElfFile) -> ElfFile | None:
        with suppress(FormatError):
            link = supplement_link(debug_file)
            if link and (build_id := Module(build_id=link[1]).known_id):
                for path in self._supplements(debug_file, link[0], build_id):
                    if (file := _opened(path, ElfMatch())) and supplement_id(file) == build_id:
                        return file
        return None

    def _supplements(self, debug_file: ElfFile, linked_path: str, build_id: str) -> Iterator[Path]:
        yield from self._places.by_build_id(build_id, _CACHED_NAMES)
        yield from self._places.under_roots(linked_path)
        path = debug_file.path.resolve().parent / linked_path if debug_file.path else Path(linked_path)
        if not self._places.trace_paths.refusal(str(path)):
            yield path
        yield from self._places.named(base_name(linked_path))
        yield from self._servers.debuginfod(build_id, "debuginfo")

    def _candidates(self, module: Module, match: ElfMatch) -> Iterator[Path]:
        places = self._places
        for build_id in module.id_spellings():
            yield from places.kept_binaries(build_id)
        yield from self._kept_by_inode(module)
        for path in self._usual_paths(module):
            yield from places.under_roots(path)
            if refusal := places.trace_paths.refusal(path):
                match.objection = match.objection or (None if refusal == MISSING else f"{path} {refusal}")
            else:
                yield Path(path)
        for build_id in module.id_spellings():
            yield from places.by_build_id(build_id, _CACHED_NAMES)
        yield from self._by_name(module)

    def _kept_by_inode(self, module: Module) -> list[Path]:
        if not module.inode:
            return []
        kept = self._places.kept_binaries(kept_name_by_inode(module.inode, module.file_path))
        return kept if len(kept) == 1 else []  # two containers may each have a file with that number and name

    def _usual_paths(self, module: Module) -> list[str]:
        if module.kind != "kernel":
            return [module.file_path] if module.file_path.startswith("/") else []
        release, debug = self._release, f"/{SYSTEM_DEBUG_FOLDER}"
        images = [
            f"/boot/vmlinux-{release}",
            f"/lib/modules/{release}/vmlinux",
            f"/lib/modules/{release}/build/vmlinux",
        ]
        return [*images, *(debug + image for image in images[:2])]

    def _last_resorts(self, build_id: str, match: ElfMatch) -> Iterator[Path]:
        yield from self._places.renamed(build_id)
        if not match.offers >= {"symbols", "dwarf"}:
            yield from self._servers.debuginfod(build_id, "debuginfo")
        if "code" not in match.offers:
            yield from self._servers.debuginfod(build_id, "executable")

    def _add_matching(self, module: Module, match: ElfMatch, candidates: Iterable[Path]) -> None:
        if match.complete:
            return
        for path in candidates:
            if any(file.path == path for file in match.files):
                continue
            file = _opened(path, match)
            if file and module.has_id(file.build_id):
                match.add(file)
            else:
                self._servers.discard(path)
                found, wanted = file.build_id if file else None, module.known_id
                match.objection = match.objection or (
                    f"{path} is another build than the recorded one (build id {found or 'none':.12}, "
                    f"not {wanted:.12}): it was rebuilt, or the trace is from elsewhere"
                )
            if match.complete:
                return

    def _add_own_vdso(self, module: Module, match: ElfMatch) -> None:
        if image := running_vdso():
            with suppress(FormatError):
                file = ElfFile(image)
                if module.has_id(file.build_id) if module.known_id else self._machine.runs_kernel(self._kernel):
                    match.add(file)

    def _add_without_id(self, module: Module, match: ElfMatch) -> None:
        path = module.file_path
        verified, changed = self._kept_by_inode(module), None
        if module.kind == "elf" and not verified:
            objection = self._places.trace_paths.refusal(path)
            if objection is None:
                with suppress(OSError):
                    objection = self._machine.objection(module, Path(path).stat())
                    verified = [] if objection else [Path(path)]
                    changed = Path(path) if objection and self._machine.same_host else None
            match.objection = f"{path} {objection}" if objection and objection != MISSING else None
        given = chain(self._places.under_roots(path), self._by_name(module))
        for candidate in verified or filter(self._places.is_given, given):
            with suppress(OSError):
                if not (changed and candidate.samefile(changed)) and (file := _opened(candidate, match)):
                    match.add(file)
                    match.on_trust = None if verified else candidate
                    return

    def _by_name(self, module: Module) -> Iterator[Path]:
        name = base_name(module.file_path)
        names = [name, f"{name}.debug"]
        if module.kind == "kernel":
            names = [f"vmlinux-{self._release}", "vmlinux", "vmlinux.debug"]
        elif module.kind == "kernel_module":
            stems = dict.fromkeys([module.kernel_module_name, module.kernel_module_name.replace("_", "-")])
            names += [stem + ending for stem in stems for ending in (".ko", ".ko.debug", *_PACKED_MODULES)]
        for name in names:
            yield from self._places.named(name)

    def _add_linked(self, module: Module, match: ElfMatch) -> None:
        binary = match.files[0]
        with suppress(FormatError):
            link = debug_link(binary)
            for path in self._linked(module, binary, base_name(link.name)) if link else ():
                file = _opened(path, match)
                if not file or not link or file.path == binary.path:
                    continue
                by_id = binary.build_id and file.build_id
                if file.build_id == binary.build_id if by_id else checksum(file.blob) == link.checksum:
                    match.add(file)
                    return
                match.objection = f"its debug file {path} is of another build"

    def _linked(self, module: Module, binary: ElfFile, name: str) -> Iterator[Path]:
        folder = module.file_path.rpartition("/")[0]
        for path in (f"{folder}/{name}", f"{folder}/.debug/{name}", f"/{SYSTEM_DEBUG_FOLDER}{folder}/{name}"):
            yield from self._places.under_roots(path)
            if not self._places.trace_paths.refusal(path):
                yield Path(path)
        yield from self._places.named(name)
        if binary.path:
            beside = (binary.path.absolute().parent / inner / name for inner in ("", ".debug"))
            yield from (path for path in beside if not self._places.trace_paths.refusal(str(path)))


def _opened(path: Path, match: ElfMatch) -> ElfFile | None:
    try:
        blob = FileBlob(path)
        return ElfFile(
            unpacked(blob.read(0, blob.size_bytes).tobytes()) if path.name.endswith(_PACKED_MODULES) else blob
        )
    except (OSError, FormatError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        match.objection = match.objection or f"{path} is damaged or unreadable: {cause}"
        return None
