"""Finds and reads the files of control groups, v1 and v2.

The kernel's Documentation/scheduler/sched-bwc.rst describes the quota and its counters.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sysprof.backends.linux.recorder import procfs

_CONTROLLER_OF_ROLE = {"cpu": "cpu", "memory": "memory", "unit": "name=systemd"}
_UNIFIED = 0
"""The id of v2's one hierarchy."""
_MOUNT = re.compile(r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$", re.MULTILINE)
_NO_MEMORY_LIMIT = 2**62
"""v1 shows the lack of a limit as nearly 2**63."""


class Reading(NamedTuple):
    limit: float | None
    """CPUs or bytes."""
    level: int | None
    """The bytes in use."""
    counters: tuple[int, ...]
    """For CPU, the throttled nanoseconds and periods. For memory, the kills. Empty if the kernel lacks them."""


@dataclass(frozen=True)
class Hierarchy:
    """A tree of groups. In v2 the same tree has every role; in v1 a process has a place in each of several."""

    role: str
    """`cpu`, `memory`, or `unit` for the tree in which systemd keeps its units."""
    id: int
    mount: str
    root: str
    """The group that is at `mount`. In a container it may not be `/`."""

    def read(self, group: str) -> Reading | None:
        """None if the group is gone, is out of our sight, or lacks the controller."""
        inside = group.removeprefix(self.root.rstrip("/"))
        if not f"{group}/".startswith(f"{self.root.rstrip('/')}/") or ".." in inside.split("/"):
            return None
        readers = {"cpu": (_cpu_v1, _cpu_v2), "memory": (_memory_v1, _memory_v2)}[self.role]
        try:
            return readers[self.id == _UNIFIED](self.mount + inside)
        except (ValueError, KeyError):
            return None

    def groups(self) -> Iterator[str]:
        for folder, _, _ in os.walk(self.mount):
            yield self.root.rstrip("/") + folder.removeprefix(self.mount) or "/"


def find_hierarchies() -> list[Hierarchy]:
    mounts = _MOUNT.findall(os.fsdecode(procfs.read_whole("/proc/self/mountinfo")))
    ids = {controller: id_ for id_, controllers, _ in _lines("self") for controller in controllers.split(",")}
    found = []
    for role, controller in _CONTROLLER_OF_ROLE.items():
        id_ = ids.get(controller, _UNIFIED)
        places = [
            (root, mount)
            for root, mount, kind, options in mounts
            if (kind == "cgroup2" if id_ == _UNIFIED else controller in options.split(","))
        ]
        if places:
            root, mount = min(places, key=lambda place: len(place[0]))
            found.append(Hierarchy(role, id_, procfs.unescaped(mount), procfs.unescaped(root)))
    return found


def groups_of(pid: int) -> dict[int, str]:
    """A process's group in each hierarchy, by the hierarchy's id. Empty if it is gone."""
    groups = {id_: group.removesuffix(" (deleted)") for id_, _, group in _lines(pid)}
    # v1 shows a process that is exiting as if it were in every root.
    in_v1 = {group for id_, group in groups.items() if id_ != _UNIFIED}
    return {} if "/" in in_v1 and procfs.is_exiting(pid) else groups


def with_ancestors(group: str) -> list[str]:
    """The group first, and `/` last."""
    parts = group.rstrip("/").split("/")
    return ["/".join(parts[:count]) or "/" for count in range(len(parts), 0, -1)]


def _lines(pid: int | str) -> list[tuple[int, str, str]]:
    text = os.fsdecode(procfs.read(f"/proc/{pid}/cgroup", 1 << 16))
    return [(int(id_), names, group) for id_, names, group in re.findall(r"^(\d+):([^:]*):(.*)$", text, re.MULTILINE)]


def _cpu_v1(folder: str) -> Reading:
    quota_us, counts = _number(f"{folder}/cpu.cfs_quota_us"), _counts(f"{folder}/cpu.stat")
    limit = quota_us / _number(f"{folder}/cpu.cfs_period_us") if quota_us > 0 else None
    return Reading(limit, None, (counts[b"throttled_time"], counts[b"nr_throttled"]))


def _cpu_v2(folder: str) -> Reading:
    quota_us, period_us = procfs.read(f"{folder}/cpu.max").split()
    limit, counts = None if quota_us == b"max" else int(quota_us) / int(period_us), _counts(f"{folder}/cpu.stat")
    return Reading(limit, None, (counts[b"throttled_usec"] * 1000, counts[b"nr_throttled"]))


def _memory_v1(folder: str) -> Reading:
    limit_bytes, used_bytes = (_number(f"{folder}/memory.{name}_in_bytes") for name in ("limit", "usage"))
    limit = limit_bytes if limit_bytes < _NO_MEMORY_LIMIT else None
    return Reading(limit, used_bytes, _kills(f"{folder}/memory.oom_control"))


def _memory_v2(folder: str) -> Reading:
    # memory.high slows a group down and kills nothing, so it counts only where there is no memory.max.
    limits = (procfs.read(f"{folder}/memory.{name}").strip() for name in ("max", "high"))
    limit = next((int(text) for text in limits if text != b"max"), None)
    return Reading(limit, _number(f"{folder}/memory.current"), _kills(f"{folder}/memory.events"))


def _kills(path: str) -> tuple[int, ...]:
    counts = _counts(path)
    return (counts[b"oom_kill"],) if b"oom_kill" in counts else ()


def _number(path: str) -> int:
    return int(procfs.read(path))


def _counts(path: str) -> dict[bytes, int]:
    words = procfs.read(path).split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))
