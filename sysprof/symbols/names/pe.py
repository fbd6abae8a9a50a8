"""Names for a Windows image: from the PDB with its GUID and age, or else from its exports."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sysprof.symbols.modules import Doubt, Lack, Module, Naming, base_name, enclosing_starts
from sysprof.symbols.problems import UNVERIFIED
from sysprof.symbols.search.folders import Places, is_file
from sysprof.symbols.search.servers import Servers
from sysprof_parsers.binary.blobs import FileBlob
from sysprof_parsers.columns.arrays import Int64s
from sysprof_parsers.columns.symbol_table import no_hits
from sysprof_parsers.errors import FormatError
from sysprof_parsers.pdb.file import PdbFile
from sysprof_parsers.pe.file import PeFile

_SUPPLY = "Give its PDB with --symbols, or set _NT_SYMBOL_PATH and use --symbol-servers"
_NEAREST_EXPORT = (
    "named after the nearest export. An x86 image does not say where a function ends, so some of that may belong to "
    f"private functions. {_SUPPLY}."
)
_GUID_DIGITS = 32


class WindowsNames:
    def __init__(self, places: Places, servers: Servers) -> None:
        self._places, self._servers = places, servers

    def name(self, module: Module, addresses: Int64s) -> Naming:
        objections: list[str] = []
        image = None
        if module.known_id:
            guessed_name = base_name(module.file_path).rpartition(".")[0] + ".pdb"
            links = [(module.known_id, module.debug_path or guessed_name)]
        else:
            image, links = self._image(module, objections), []
            with suppress(FormatError):
                links = image.pdbs() if image else []
        for identity, debug_path in links:
            for path in self._pdb_paths(module, identity, debug_path):
                if naming := _from_pdb(path, identity, module, addresses, objections):
                    return naming
                self._servers.discard(path)
        if links:
            objections.append(f"{base_name(links[0][1])} with the id {links[0][0].upper()} was not found")
        else:
            objections.append("the trace does not identify its PDB; merging it on the recorded machine adds that")
        if image := self._image(module, objections) if module.known_id else image:
            with suppress(FormatError):
                doubt = None if image.knows_function_bounds else Doubt(UNVERIFIED, _NEAREST_EXPORT)
                lack = Lack(f"only its exports are known, since {objections[0]}", _SUPPLY)
                begins, ends, owners = image.function_parts()
                starts = enclosing_starts(begins, ends, addresses, owners)
                return Naming(image.exports().look_up(addresses), lack, doubt, starts)
        return Naming(no_hits(len(addresses)), Lack(objections[0], _SUPPLY))

    def _pdb_paths(self, module: Module, identity: str, debug_path: str) -> Iterator[Path]:
        name, key = base_name(debug_path), identity[:_GUID_DIGITS].upper() + identity[_GUID_DIGITS:]
        beside_image = module.file_path.removesuffix(base_name(module.file_path)) + name
        yield from self._paths(name, key, [debug_path, beside_image])

    def _paths(self, name: str, key: str | None, recorded_paths: list[str]) -> Iterator[Path]:
        if not name:
            return
        places = self._places
        yield from places.kept_named(name)
        if key:  # a symbol store can be too large to list
            yield from filter(is_file, (root / name / key / name for root in places.roots))
        for path in recorded_paths:
            yield from places.under_roots(path)
        yield from places.named(name)
        yield from (Path(path) for path in recorded_paths if not places.trace_paths.refusal(path))
        yield from places.given_files(Path(name).suffix)
        if key:
            yield from self._servers.symbol_store(name, key)

    def _image(self, module: Module, objections: list[str]) -> PeFile | None:
        name = base_name(module.file_path)
        key = f"{module.link_time:08X}{module.size_bytes:x}" if module.link_time and module.size_bytes else None
        for path in self._paths(name, key, [module.file_path]) if key or module.known_id else ():
            try:
                image = PeFile(FileBlob(path))
                identities = [identity for identity, _ in image.pdbs()] if module.known_id else []
            except (OSError, FormatError) as error:
                objections.append(f"{path} is damaged or unreadable: {error}")
                continue
            same_stamp = (image.link_time, image.image_bytes) == (module.link_time, module.size_bytes)
            if module.known_id in identities if identities else same_stamp:
                return image
            if path.name.lower() == name.lower():
                objections.append(f"{path} is another build than the recorded one")
        return None


def _from_pdb(path: Path, identity: str, module: Module, addresses: Int64s, objections: list[str]) -> Naming | None:
    try:
        file = PdbFile(FileBlob(path), module.size_bytes)
        if file.identity == identity:
            lack = Lack("no symbol in its PDB covers these addresses", "Give its private PDB with --symbols")
            return Naming(file.look_up(addresses), lack)
        if path.name.lower() == base_name(module.debug_path or path.name).lower():
            objections.append(f"{path} is of another build (its id is {file.identity.upper()}, not {identity.upper()})")
    except (OSError, FormatError) as error:
        objections.append(f"{path} is damaged or unreadable: {error}")
    return None
