"""Notes where on the disks the files lie that are in use, so that `tables/disk_files.py` can name each request."""

import os
import re
import stat
import time
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.recorder.access import SUDO
from sysprof.backends.linux.recorder.block_devices import Place
from sysprof.backends.linux.recorder.events import Scope
from sysprof.backends.linux.recorder.extents import Extents, Mount, generation, mounts_on_disks
from sysprof.backends.linux.recorder.fanotify import ClosedFiles
from sysprof.backends.linux.recorder.observer import Observer, Recording
from sysprof.backends.recorder.checks import Check

_SURVEY_EVERY_NS = 1_000_000_000
_SURVEY_BUDGET_NS, _LAST_BUDGET_NS = 3_000_000, 5_000_000_000
_MOST_WAITING = 200_000
_DISK_BYTES = re.compile(rb"^(?:read|write)_bytes: (\d+)", re.MULTILINE)
_LEASED_INODE = re.compile(rb"(?:LEASE|DELEG) .* \w+:\w+:(\d+) ")
_MINOR_BITS = 20

Way: TypeAlias = bytes | tuple[int | str, str]
"""How to open a file: its handle, or a path with the process whose mounts it leads through."""


@dataclass(slots=True)
class _File:
    path: str
    generation: int | None
    way: Way
    settled_as: tuple[int, int] | None = None
    """Its time of change and its size in blocks, if all of it was on the disk at the last look."""
    first_seen_ns: dict[Place, int] = field(default_factory=dict)
    looked_ns: int = 0


class DiskFiles(Observer):
    """Files are found in two ways: those open or mapped in a process that uses a disk, and any that is closed.

    Most are looked at only once, when perf has stopped, so that it costs the workload nothing. Those that are written
    or still open are also looked at on the way, as far as a small budget goes, since they may be gone by the end.
    """

    title = "the files of disk requests"
    sweep_every_ns = 100_000_000

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._is_on = False
        self._extents = Extents()
        self._closed: ClosedFiles | None = None
        self._files: dict[tuple[int, int], _File] = {}
        """By device and inode."""
        self._soon: dict[Way, None] = {}
        self._unlisted: dict[int, None] = {}
        """The processes that have used a disk since their files were listed."""
        self._at_the_end: set[Way] = set()
        self._disk_bytes: dict[int, list[bytes]] = {}
        self._survey_due_ns = 0
        self._mounts: dict[int, Mount | None] = {}
        self._leased: set[int] = set()

    def start(self, scope: Scope) -> Iterable[Check]:
        self._is_on = bool(scope.tracefs) and not self.recording.request.cpu_only
        if not self._is_on:
            return ()  # there are no requests to name
        why = None
        try:
            widest_first = sorted(mounts_on_disks("self").values(), key=lambda mount: len(mount.root))
            self._closed = ClosedFiles(mount.point for mount in widest_first if mount.kind != "overlay")
        except OSError as error:
            why = error.strerror
        detail = f"Disk requests of files that are open only for a moment may lack a path (fanotify: {why})."
        return [Check("brief_files", "Files that are open briefly", not why, detail, SUDO if os.geteuid() else "")]

    def ended(self, pid: int) -> None:
        if self._is_on:
            self._check_disk_use(pid)  # at the end of the recording it is still there
            self._disk_bytes.pop(pid, None)

    def sweep(self, family: Collection[int], everyone: Collection[int]) -> None:
        if not self._is_on:
            return
        self._find_closed_files()
        if time.monotonic_ns() >= self._survey_due_ns:
            is_first = not self._survey_due_ns
            self._survey_due_ns = time.monotonic_ns() + _SURVEY_EVERY_NS * self.recording.slowness
            # Our own files stay until the end, and we write all the time.
            for pid in set(everyone) - {os.getpid()}:
                self._check_disk_use(pid)
            if is_first:
                self._unlisted.clear()
            self._look_for(_SURVEY_BUDGET_NS)

    def stop(self) -> None:
        if not self._is_on:
            return
        try:
            self._find_closed_files()
            self._soon = dict.fromkeys(self._at_the_end) | self._soon
            for file in self._files.values():
                file.settled_as, self._soon[file.way] = None, None
            while self._unlisted:
                self._find_open_files(self._unlisted.popitem()[0])
            self._look_for(_LAST_BUDGET_NS)
            for (_, inode), file in self._files.items():
                self._note(inode, file, file.first_seen_ns)
        finally:
            if self._closed:
                self._closed.close()
        self.recording.journal.problem(
            "disk_files_missed",
            len(self._soon) + (self._closed.overflows if self._closed else 0),
            "More files were used than could be looked at, so some disk requests have no path.",
        )

    def _find_closed_files(self) -> None:
        for handle, was_written in self._closed.since_last_asked() if self._closed else ():
            if was_written and len(self._soon) < _MOST_WAITING:
                self._soon[handle] = None
            elif len(self._at_the_end) < _MOST_WAITING:
                self._at_the_end.add(handle)

    def _check_disk_use(self, pid: int) -> None:
        counts = _DISK_BYTES.findall(procfs.read(f"/proc/{pid}/io"))
        if counts and counts != self._disk_bytes.get(pid, [b"0", b"0"]):
            self._disk_bytes[pid], self._unlisted[pid] = counts, None

    def _find_open_files(self, pid: int) -> None:
        ways = [f"/proc/{pid}/fd/{number}" for number in procfs.numbered(f"/proc/{pid}/fd")]
        ways += {mapping.identity: mapping.ways(pid)[0] for mapping in procfs.file_mappings(pid)}.values()
        self._soon.update(dict.fromkeys((pid, way) for way in ways))

    def _look_for(self, budget_ns: int) -> None:
        """Whatever the budget leaves stays in `_soon` and `_unlisted`."""
        if not (self._soon or self._unlisted):
            return
        deadline_ns = time.thread_time_ns() + budget_ns
        # To open a file would break the lease that a file server holds on it. A mount's id may be used again.
        self._leased, self._mounts = set(map(int, _LEASED_INODE.findall(procfs.read_whole("/proc/locks")))), {}
        while (self._soon or self._unlisted) and time.thread_time_ns() < deadline_ns:
            # The newest first: under a flood of files, the oldest are the likeliest to be gone.
            if self._soon:
                with suppress(OSError), ExitStack() as descriptors:
                    self._look(self._soon.popitem()[0], descriptors)
            else:
                del self._unlisted[pid := next(iter(self._unlisted))]
                self._find_open_files(pid)

    def _look(self, way: Way, descriptors: ExitStack) -> None:
        """O_PATH touches nothing. A file is really opened only once it is known to be a plain one on a local disk."""
        if isinstance(way, bytes):
            assert self._closed
            pid, anchor = "self", self._closed.open(way, os.O_PATH)
        else:
            pid, anchor = str(way[0]), os.open(way[1], os.O_PATH)
        descriptors.callback(os.close, anchor)
        if not (mount := self._mount_of(anchor, pid)):
            return
        status = os.fstat(anchor)
        file, version = self._files.get((status.st_dev, status.st_ino)), (status.st_ctime_ns, status.st_blocks)
        is_worth_a_look = stat.S_ISREG(status.st_mode) and status.st_blocks and status.st_ino not in self._leased
        if not is_worth_a_look or (file and file.settled_as == version):
            return
        link = Path(f"/proc/self/fd/{anchor}")
        path = str(link.readlink())
        path = path if status.st_nlink else path.removesuffix(" (deleted)")
        # A handle leads to no name once the kernel has dropped the file from its cache.
        if isinstance(way, bytes) and not os.path.samestat(status, os.lstat(path)):
            return
        descriptor = os.open(link, os.O_RDONLY | os.O_NONBLOCK)
        descriptors.callback(os.close, descriptor)
        seen = _File(path, generation(descriptor), _lasting(way, path, status), looked_ns=time.monotonic_ns())
        places, is_unsettled = self._extents.of(descriptor, mount)
        seen.settled_as = None if is_unsettled else version
        self._replace(status, seen, places)

    def _replace(self, status: os.stat_result, seen: _File, places: set[Place]) -> None:
        """An extent is noted once, when it is gone, with the first and the last look that saw it."""
        earlier, now_ns = self._files.get((status.st_dev, status.st_ino)), time.monotonic_ns()
        is_same = earlier and (earlier.path, earlier.generation) == (seen.path, seen.generation)
        kept = earlier.first_seen_ns if earlier and is_same else {}
        seen.first_seen_ns = {place: kept.pop(place, now_ns) for place in places}
        if earlier:
            self._note(status.st_ino, earlier, earlier.first_seen_ns)
        self._files[status.st_dev, status.st_ino] = seen

    def _note(self, inode: int, file: _File, first_seen_ns: dict[Place, int]) -> None:
        for (device, start, end), first_ns in first_seen_ns.items():
            self.recording.journal.write(
                "extent", time_ns=file.looked_ns, from_ns=first_ns, text=file.path, inode=inode & 2**63 - 1,
                generation=file.generation, device=os.major(device) << _MINOR_BITS | os.minor(device), start=start,
                end=end,
            )  # fmt: skip

    def _mount_of(self, descriptor: int, pid: str) -> Mount | None:
        found = re.search(rb"mnt_id:\s*(\d+)", procfs.read(f"/proc/self/fdinfo/{descriptor}"))
        number = int(found[1]) if found else -1
        if number not in self._mounts:
            self._mounts |= {number: None, **mounts_on_disks(pid)}
        return self._mounts[number]


def _lasting(way: Way, path: str, status: os.stat_result) -> Way:
    """A way that still leads to the file when its descriptor has been closed."""
    if isinstance(way, bytes):
        return way
    with suppress(OSError):
        if not status.st_nlink:
            return way
        if os.path.samestat(status, os.lstat(path)):
            return "self", path
    return way[0], f"/proc/{way[0]}/root{path}"
