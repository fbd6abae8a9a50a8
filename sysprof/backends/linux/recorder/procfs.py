"""Reads /proc. A process can vanish at any moment, so each reader has an answer for that."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sysprof.backends.recorder.request import command_line as joined

_EXITING, _KERNEL_THREAD = 0x4, 0x00200000  # PF_EXITING and PF_KTHREAD
_FIRST_NAMESPACES = {"cgroup": 0xEFFFFFFB, "pid": 0xEFFFFFFC, "user": 0xEFFFFFFD}  # PROC_*_INIT_INO
_MAX_COMMAND_LINE_BYTES = 32 << 10
_FILE_MAPPING = re.compile(rb"(\w+)-(\w+) ..(.). \w+ (\S+ [1-9]\d*) +(/.*)")


class Status(NamedTuple):
    name: str
    parent_pid: int
    ended: bool
    kernel_thread: bool
    cpu_ticks: int
    hard_faults: int


class Calls(NamedTuple):
    """The first lines of an `io` file."""

    read_call_bytes: int
    write_call_bytes: int
    read_calls: int
    write_calls: int


class Mapping(NamedTuple):
    start: int
    end: int
    is_code: bool
    identity: bytes
    """Device and inode."""
    path: str
    """As the process sees it."""

    def ways(self, pid: int) -> tuple[str, str]:
        """Paths that lead to the file from here, also in a container. The first is exact, but only for root."""
        return f"/proc/{pid}/map_files/{self.start:x}-{self.end:x}", f"/proc/{pid}/root{self.path}"


def read(path: str, most_bytes: int = 4096) -> bytes:
    """Empty if it cannot be read. Several times faster than a file object, which counts at this rate."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(descriptor, most_bytes)
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def read_whole(path: str) -> bytes:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return file.read()
    except OSError:
        return b""


def unescaped(path: str) -> str:
    """A path from a list of mounts, which writes spaces and the like as octal codes."""
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


def setting(name: str) -> int | None:
    """A number under `sysctl kernel`."""
    try:
        return int(read(f"/proc/sys/kernel/{name}"))
    except ValueError:
        return None


def counts_delays() -> bool | None:
    """Whether the kernel counts each thread's disk delay. None if it was built without the means.

    Linux 5.14 brought the switch. Before that the counting was on, unless the kernel was booted with `nodelayacct`.
    """
    if (switch := setting("task_delayacct")) is not None:
        return switch == 1
    version = tuple(map(int, re.findall(rb"\d+", read("/proc/sys/kernel/osrelease"))[:2]))
    return b"nodelayacct" not in read("/proc/cmdline").split() if version < (5, 14) else None


def numbered(folder: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder) if name.isdecimal()]  # noqa: PTH208
    except OSError:
        return []


def _stat(pid: int) -> tuple[str, list[bytes]]:
    """The name, and the fields after it: number N of proc_pid_stat(5) is at N - 3."""
    head, _, tail = read(f"/proc/{pid}/stat").rpartition(b") ")
    return head.partition(b"(")[2].decode(errors="replace"), tail.split()


def status(pid: int) -> Status | None:
    name, fields = _stat(pid)
    if len(fields) < 18:
        return None
    # A main thread that has ended is a zombie while the other threads run on.
    ended = fields[0] in b"ZX" and int(fields[17]) <= 1
    cpu_ticks = int(fields[11]) + int(fields[12])
    return Status(name, int(fields[1]), ended, bool(int(fields[6]) & _KERNEL_THREAD), cpu_ticks, int(fields[9]))


def status_field(pid: int | str, name: str) -> list[str]:
    found = re.search(rf"^{name}:(.*)$", read_whole(f"/proc/{pid}/status").decode(errors="replace"), re.MULTILINE)
    return found[1].split() if found else []


def is_running(pid: int) -> bool:
    found = status(pid)
    return found is not None and not found.ended


def is_exiting(pid: int) -> bool:
    """Or gone."""
    fields = _stat(pid)[1]
    return len(fields) < 7 or bool(int(fields[6]) & _EXITING)


def is_main_thread(tid: int) -> bool:
    """Every other thread has -1 as its exit signal."""
    return _stat(tid)[1][35:36] not in ([], [b"-1"])


def calls(path: str) -> Calls | None:
    counts = read(path).split()[1:8:2]
    return Calls(*map(int, counts)) if len(counts) == len(Calls._fields) else None


def in_first_namespace(kind: str) -> bool:
    try:
        return os.stat(f"/proc/self/ns/{kind}").st_ino == _FIRST_NAMESPACES[kind]  # noqa: PTH116
    except OSError:
        return True  # a kernel without such namespaces


def command_line(pid: int) -> str | None:
    content = read(f"/proc/{pid}/cmdline", _MAX_COMMAND_LINE_BYTES)
    words = content.removesuffix(b"\0").decode(errors="replace").split("\0")
    if not any(words[1:]) and (" " in words[0] or len(words) != 2):
        return words[0].strip() or None  # a title such as "nginx: worker process", padded with NULs
    return joined(words) + (" …" if len(content) == _MAX_COMMAND_LINE_BYTES else "")


def resident_pages(pid: int) -> int:
    fields = read(f"/proc/{pid}/statm").split()
    return int(fields[1]) if fields else 0


def file_mappings(pid: int, only_code: bool = False) -> list[Mapping]:
    lines = read_whole(f"/proc/{pid}/maps").split(b"\n")
    matches = (_FILE_MAPPING.match(line) for line in lines if not only_code or b"xp " in line or b"xs " in line)
    return [
        Mapping(int(found[1], 16), int(found[2], 16), found[3] == b"x", found[4], os.fsdecode(found[5]))
        for found in matches
        if found and (found[3] == b"x" or not only_code)
    ]


def descendants(roots: Iterable[int]) -> list[int]:
    children = defaultdict(list)
    for pid in numbered("/proc"):
        if (found := status(pid)) and not found.ended:
            children[found.parent_pid].append(pid)
    family = [child for root in roots for child in children.pop(root, ())]
    for pid in family:
        family += children.pop(pid, ())
    return family


def may_inspect(pid: int) -> bool:
    """The kernel applies the same test to this link as to perf."""
    try:
        return bool(os.readlink(f"/proc/{pid}/exe"))  # noqa: PTH115
    except OSError:
        return False


def switch_counts() -> tuple[int, int]:
    """Context switches since the boot, and the threads that can run now."""
    counts = dict(re.findall(rb"^(ctxt|procs_running) (\d+)", read_whole("/proc/stat"), re.MULTILINE))
    return int(counts.get(b"ctxt", 0)), int(counts.get(b"procs_running", 0))


def device_names() -> dict[int, str]:
    """By the kernel's own dev_t, which block events carry."""
    rows = re.findall(rb"^ *(\d+) +(\d+) +(\S+)", read_whole("/proc/diskstats"), re.MULTILINE)
    return {int(major) << 20 | int(minor): name.decode(errors="replace") for major, minor, name in rows}
