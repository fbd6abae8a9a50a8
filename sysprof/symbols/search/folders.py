"""The folders and files in which symbols are looked for. What turns up there is only a candidate, to be verified."""

import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from sysprof.symbols.modules import base_name
from sysprof.symbols.options import SymbolOptions
from sysprof.symbols.search.trace_paths import TracePaths
from sysprof_parsers.elf.file import ElfFile
from sysprof_parsers.errors import FormatError

MAX_LISTED_FILES = 200_000
MAX_FILES_READ_FOR_IDS = 2_000
SYSTEM_DEBUG_FOLDER = "usr/lib/debug"
KEPT_BINARIES = "binaries"
_KEPT_NAME_CHARACTERS = 190


class Places:
    def __init__(self, options: SymbolOptions, folder: Path | None, trace_file: Path | None = None) -> None:
        """`folder` came with the trace."""
        self.folder, self._trace_file = folder, trace_file
        self.trace_paths = TracePaths()
        self._given = options.paths
        self.roots = [path for path in options.paths if path.is_dir()]
        self._listings: dict[tuple[Path | str, str], frozenset[str]] = {}

    def kept(self, name: str, subfolder: str = "") -> Iterator[Path]:
        """A file of the trace's own folder, which is as untrusted as the trace."""
        if self.folder and name in self._listing(self.folder, subfolder):
            path = self.folder / subfolder / name
            if not (path.is_symlink() or (subfolder and path.parent.is_symlink())) and path.is_file():
                yield path

    def kept_binaries(self, name: str) -> list[Path]:
        """The recorder's copies with this build id, or this `kept_name_by_inode`."""
        return [path for whole in self._kept_binary_names.get(name, ()) for path in self.kept(whole, KEPT_BINARIES)]

    def kept_kallsyms(self) -> Iterator[Path]:
        """From `sysprof record`, or from `perf record --kcore`, whose trace is a file called `data` in a folder."""
        yield from self.kept("kallsyms")
        if self._trace_file and self._trace_file.name == "data":
            yield from filter(is_file, [self._trace_file.parent / "kcore_dir" / "kallsyms"])

    def kept_named(self, name: str) -> list[Path]:
        """At any depth of the trace's own folder and of WPR's beside the trace, in any case."""
        return self._kept_files.get(name.lower(), [])

    def given_files(self, suffix: str) -> list[Path]:
        """The files that the user named one by one. They may have been renamed."""
        return [path for path in self._given if path.suffix.lower() == suffix.lower() and path not in self.roots]

    def named(self, name: str) -> list[Path]:
        """Among the user's files and at any depth of the user's folders, in any case."""
        return self._given_files.get(name.lower(), [])

    def is_given(self, path: Path) -> bool:
        """False for a link that leads out of a copied root, to this machine's own files."""
        return path in self._given or any(path.resolve().is_relative_to(root.resolve()) for root in self.roots)

    def under_roots(self, recorded_path: str) -> Iterator[Path]:
        """The recorded path in each of the user's folders, taken as a copy of the recorded machine's root."""
        if self.roots:
            steps = [step for step in re.split(r"[/\\]", recorded_path) if step not in ("", ".", "..")]
            for root in self.roots:
                path = root.joinpath(*(step for step in steps if not re.search("[:\0]", step)))
                if is_file(path):
                    yield path

    def by_build_id(self, build_id: str, cached_names: tuple[str, ...]) -> Iterator[Path]:
        """In the layouts of debug packages, perf's cache and debuginfod's. perf's files have `cached_names`."""
        for store in self._stores:
            listing = self._listing(store, f".build-id/{build_id[:2]}")
            for name in (build_id[2:], f"{build_id[2:]}.debug"):
                if name in listing:
                    entry = Path(store, ".build-id", build_id[:2], name)
                    yield from filter(is_file, [entry, *(entry / cached for cached in cached_names)])
            if build_id in self._listing(store, ""):
                yield from filter(is_file, (Path(store, build_id, name) for name in ("executable", "debuginfo")))

    def renamed(self, build_id: str) -> list[Path]:
        """The user's ELF files with this build id, whatever they are called."""
        return self._given_ids.get(build_id[:40], [])

    @cached_property
    def _kept_binary_names(self) -> dict[str, list[str]]:
        """By either half. The first release wrote only one of the two."""
        names: dict[str, list[str]] = {}
        for whole in sorted(self._listing(self.folder, KEPT_BINARIES)) if self.folder else ():
            for name in {whole, *whole.split("+", 1)}:
                names.setdefault(name, []).append(whole)
        return names

    @cached_property
    def _stores(self) -> list[str]:
        stores = [root / inner for root in self.roots for inner in ("", SYSTEM_DEBUG_FOLDER, ".debug")]
        with suppress(RuntimeError):  # no home
            stores.append(_perf_cache())
        if sys.platform == "linux":
            stores += [Path("/", SYSTEM_DEBUG_FOLDER), Path("/usr/lib")]
        return [str(store) for store in stores if self._listing(store, "")]

    def _listing(self, folder: Path | str, subfolder: str) -> frozenset[str]:
        """One listing answers for 100,000 modules that are not there."""
        if (folder, subfolder) not in self._listings:
            try:
                self._listings[folder, subfolder] = frozenset(path.name for path in Path(folder, subfolder).iterdir())
            except OSError:
                self._listings[folder, subfolder] = frozenset()
        return self._listings[folder, subfolder]

    @cached_property
    def _given_list(self) -> list[str]:
        files = [str(path) for path in self._given if path not in self.roots]
        return files + [file for root in self.roots for file in self._files_under(root, follow_links=True)]

    @cached_property
    def _given_files(self) -> dict[str, list[Path]]:
        return _by_name(self._given_list)

    @cached_property
    def _kept_files(self) -> dict[str, list[Path]]:
        folders = [self.folder] if self.folder else []
        if self._trace_file:
            beside = (f"{self._trace_file.name}.{ending}".lower() for ending in ("NGENPDB", "EmbeddedPdbs"))
            listed = {name.lower(): name for name in self._listing(self._trace_file.parent, "")}
            folders += [self._trace_file.with_name(listed[name]) for name in beside if name in listed]
        return _by_name([file for folder in folders for file in self._files_under(folder, follow_links=False)])

    @cached_property
    def _given_ids(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in map(Path, self._given_list[: len(self._given) + MAX_FILES_READ_FOR_IDS]):
            with suppress(OSError, FormatError):
                found.setdefault((ElfFile(path).build_id or "")[:40], []).append(path)
        return found

    def _files_under(self, root: Path, follow_links: bool) -> list[str]:
        """Shallowest first, so that the limit cuts off the least likely. Links to folders are never followed."""
        files: list[str] = []
        folders, room = deque([os.path.realpath(root)]), MAX_LISTED_FILES
        while folders and room > 0:
            with suppress(OSError), os.scandir(folders.popleft()) as listing:
                for entry in sorted(islice(listing, room), key=lambda entry: entry.name):
                    room -= 1
                    if entry.is_dir(follow_symlinks=False):
                        if not self.trace_paths.mount_refusal(entry.path):
                            folders.append(entry.path)
                    elif follow_links or not entry.is_symlink():
                        files.append(entry.path)
        return files


def _perf_cache() -> Path:
    """Where `perf record` keeps the binaries that it has seen."""
    folder = os.environ.get("PERF_BUILDID_DIR")
    with suppress(OSError):
        settings = os.fsdecode(Path(os.environ.get("PERF_CONFIG") or Path.home() / ".perfconfig").read_bytes())
        if found := re.search(r'^\s*\[buildid\][^[]*?^\s*dir\s*=\s*"?([^"\n#;]+)', settings, re.MULTILINE):
            folder = folder or found[1].strip()
    return Path(folder or Path.home() / ".debug")


def _by_name(files: list[str]) -> dict[str, list[Path]]:
    named: dict[str, list[Path]] = {}
    for path in map(Path, files):
        named.setdefault(base_name(path.name).lower(), []).append(path)
    return named


def is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except (OSError, ValueError):
        return False


def kept_name(build_id: str, inode: int, path: str) -> str:
    """What the recorder calls its copy of a binary. The trace may know the binary by either half of that."""
    return f"{build_id}+{kept_name_by_inode(inode, path)}"


def kept_name_by_inode(inode: int, path: str) -> str:
    return f"{inode}-{base_name(path)[-_KEPT_NAME_CHARACTERS:]}"
