"""Keeps the files that name addresses, where they would be out of reach once the recording is over.

A binary or a JIT's map can live in a container, or be deleted before the end. Each is held by a descriptor from when it
is first seen, and copied at the end only if it is needed.
"""

import os
import re
import resource
import shutil
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.recorder.journal import Journal, create_private
from sysprof.backends.recorder.session import RESERVE_BYTES

_JITDUMP = re.compile(r"jit-\d+(-\w+)?\.dump")
_DELETED = " (deleted)"
_MOST_HELD, _MOST_COPIED_BYTES = 2048, 2 << 30
_RUNS_UNTIL_FAMILIAR = 4


class SymbolFiles:
    def __init__(self, folder: Path, journal: Journal) -> None:
        self._folder, self._journal = folder, journal
        self.by_build_id = True
        """Whether perf records build ids. If not, the trace knows a binary by its inode."""
        self._began_s = time.time()
        self._room = min(_MOST_HELD, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
        self._seen: set[object] = set()
        self._runs: dict[object, int] = {}
        self._binaries: list[tuple[int, str]] = []
        self._copied_ids: set[str] = set()
        self._jit_files: dict[str, int] = {}
        self._copied_bytes = self._left_out = 0

    def hold_program(self, pid: int) -> bool:
        """Cheap enough for every exec. True for a program of this machine's own that has run several times already."""
        link = f"/proc/{pid}/exe"
        with suppress(OSError):
            found, root = os.stat(link), _root_of(pid)  # noqa: PTH116
            identity = (found.st_dev, found.st_ino, root)
            if identity not in self._seen:
                self._seen.add(identity)
                path = _as_seen_from(root, os.readlink(link))  # noqa: PTH115
                self._hold_binary(path, link)
                if os.path.samestat(found, os.stat(path)):  # noqa: PTH116
                    self._runs[identity] = 0
            elif identity in self._runs:
                self._runs[identity] += 1
                return self._runs[identity] >= _RUNS_UNTIL_FAMILIAR
        return False

    def hold_mapped(self, pid: int, mappings: Iterable[procfs.Mapping]) -> None:
        root = _root_of(pid)
        for listed in mappings:
            if (listed.identity, root) not in self._seen:
                self._seen.add((listed.identity, root))
                file = listed._replace(path=_as_seen_from(root, listed.path))
                ways, name = file.ways(pid), file.path.rpartition("/")[2]
                if _JITDUMP.fullmatch(name):
                    # Each container has a process 1.
                    self._hold_jit_file(f"jit-{pid}.dump", None, *ways)
                else:
                    self._hold_binary(file.path, *ways)
        name = f"perf-{pid}.map"
        if name not in self._jit_files:
            inner_pid = (procfs.status_field(pid, "NSpid") or [str(pid)])[-1]
            with suppress(OSError):
                uid = os.stat(f"/proc/{pid}").st_uid  # noqa: PTH116
                self._hold_jit_file(name, uid, f"/proc/{pid}/root/tmp/perf-{inner_pid}.map")

    def keep(self, pids: set[int]) -> None:
        """Copy what is needed, and let go of the rest. `pids` are all that the recording saw."""
        for path in Path("/tmp").glob("perf-*.map"):
            pid = path.name.removeprefix("perf-").removesuffix(".map")
            with suppress(OSError):
                # An older file is from an earlier process of that number.
                if pid.isdecimal() and int(pid) in pids and path.lstat().st_mtime >= self._began_s - 1:
                    self._hold_jit_file(path.name, path.lstat().st_uid, str(path))
        for name, descriptor in self._jit_files.items():
            self._copy(descriptor, self._folder / name)
            os.close(descriptor)
        for descriptor, path_inside in self._binaries:
            self._keep_binary(descriptor, path_inside)
        self._jit_files, self._binaries = {}, []
        self._journal.problem(
            "symbols_not_kept",
            self._left_out,
            "There was no room to keep some binaries or JIT maps, so their functions may lack names. Give them with "
            "--symbols.",
        )

    def _hold_binary(self, path: str, *ways: str) -> None:
        if (descriptor := _hold(ways)) is None:
            return
        if len(self._binaries) + len(self._jit_files) < self._room:
            self._binaries.append((descriptor, path))
        else:
            self._keep_binary(descriptor, path)

    def _hold_jit_file(self, name: str, uid: int | None, *ways: str) -> None:
        """Anyone can write to /tmp: a map counts only if it is no link, and is the process's own or root's."""
        if name in self._jit_files or (descriptor := _hold(ways, 0 if uid is None else os.O_NOFOLLOW)) is None:
            return
        found = os.fstat(descriptor)
        if uid is None or (found.st_uid in (uid, 0) and found.st_nlink == 1):
            self._jit_files[name] = descriptor
        else:
            os.close(descriptor)

    def _keep_binary(self, descriptor: int, path: str) -> None:
        try:
            with suppress(OSError):
                if os.path.samestat(os.fstat(descriptor), os.stat(path)):  # noqa: PTH116
                    return
            from sysprof.symbols.search.folders import KEPT_BINARIES, kept_name

            build_id = _build_id(_reopened(descriptor))
            if build_id is None or (path.startswith("/memfd:") and not (build_id and self.by_build_id)):
                return  # it is no binary, or the trace will take it for a JIT's memory
            # For a process that was running already, perf reads the id at the path, so a deleted file gets none.
            is_known_by_id = build_id and self.by_build_id and not path.endswith(_DELETED)
            if not (is_known_by_id and (build_id in self._copied_ids or build_id == _build_id(Path(path)))):
                self._copied_ids.add(build_id)
                name = kept_name(build_id, os.fstat(descriptor).st_ino, path.removesuffix(_DELETED))
                self._copy(descriptor, self._folder / KEPT_BINARIES / name)
        finally:
            os.close(descriptor)

    def _copy(self, descriptor: int, target: Path) -> None:
        if target.exists():
            return
        try:
            size_bytes = os.fstat(descriptor).st_size
            usage = shutil.disk_usage(self._folder)
            no_room = usage.total and usage.free < size_bytes + RESERVE_BYTES
            if no_room or self._copied_bytes + size_bytes > _MOST_COPIED_BYTES:
                self._left_out += 1
                return
            self._copied_bytes += size_bytes
            target.parent.mkdir(0o700, exist_ok=True)
            with _reopened(descriptor).open("rb") as original, os.fdopen(create_private(target), "wb") as copy:
                shutil.copyfileobj(original, copy, 1 << 20)
        except PermissionError:
            pass  # the symbols say so, where it matters
        except OSError:
            self._left_out += 1
            target.unlink(missing_ok=True)


def keep_kernel_symbols(folder: Path) -> bool:
    """False if the kernel hides their addresses."""
    if not kernel_shows_addresses():
        return False
    with suppress(OSError), os.fdopen(create_private(folder / "kallsyms"), "wb") as copy:
        copy.write(procfs.read_whole("/proc/kallsyms"))
    return True


def kernel_shows_addresses() -> bool:
    # Per-CPU variables come first on some kernels, and have true addresses of zero; functions never do.
    with suppress(OSError), Path("/proc/kallsyms").open("rb") as symbols:
        for line in symbols:
            if b" T " in line:
                return bool(line.split()[0].strip(b"0"))
    return False


def _root_of(pid: int) -> str:
    try:
        return os.readlink(f"/proc/{pid}/root")  # noqa: PTH115
    except OSError:
        return "/"


def _as_seen_from(root: str, path: str) -> str:
    """/proc spells a path from our own root, but the kernel's records spell it from that of the process."""
    return path.removeprefix(root) if path.startswith(f"{root}/") else path


def _hold(ways: tuple[str, ...], flags: int = 0) -> int | None:
    """O_PATH does not open the file, so a mapped device or a FIFO is left in peace."""
    for way in ways:
        with suppress(OSError):
            descriptor = os.open(way, os.O_PATH | flags)
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                return descriptor
            os.close(descriptor)
    return None


def _reopened(descriptor: int) -> Path:
    return Path(f"/proc/self/fd/{descriptor}")


def _build_id(path: Path) -> str | None:
    """Empty for a binary without one, and None for what is no binary."""
    from sysprof_parsers.elf.file import ElfFile
    from sysprof_parsers.errors import FormatError

    try:
        build_id = ElfFile(path).build_id
    except (OSError, FormatError):
        return None
    return (build_id or "")[:40]  # as much as perf records
