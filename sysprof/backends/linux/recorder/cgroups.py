"""Notes each process's control groups, and their limits, throttled time, memory use and kills."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from sysprof.backends.linux.recorder import procfs
from sysprof.backends.linux.recorder.cgroup_files import Reading, find_hierarchies, groups_of, with_ancestors
from sysprof.backends.linux.recorder.containers import container_id, look_up_name
from sysprof.backends.linux.recorder.events import Scope, format_of, tracepoint
from sysprof.backends.linux.recorder.observer import Observer, Recording
from sysprof.backends.recorder.checks import Check

_MOVES = "cgroup:cgroup_attach_task"
_MOST_SURVEYED = 5000
_OTHERS_EVERY_NS = 500_000_000
_COUNTERS = {"cpu": ("throttled_ns", "throttled_periods"), "memory": ("oom_kills",)}

_Place = tuple[str, str]
"""A hierarchy's role, and the path of a group in it."""


@dataclass(slots=True)
class _Group:
    raw_counters: tuple[int, ...]
    """The kernel's, at the last reading."""
    counted: tuple[int, ...]
    """Since the recording began."""
    noted: Reading | None = None
    unchanged_at_ns: int = 0


class Cgroups(Observer):
    """A survey of all groups at the start gives the counters' zero, since a process may move into any of them. From
    then on only the groups of known processes are read, with their ancestors, whose limits hold for them too.
    """

    title = "limits"
    sweep_every_ns = 50_000_000

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._hierarchies = {hierarchy.role: hierarchy for hierarchy in find_hierarchies()}
        self._groups: dict[_Place, _Group] = {}
        self._paths_of: dict[int, dict[str, str]] = {}
        self._members: Counter[_Place] = Counter()
        self._limited: set[_Place] = set()
        self._looked_up_ids: set[str] = set()
        self._new_groups_start_at_zero = self._started = self._sees_moves = False
        self._others_due_ns = 0
        self._from_ns = time.monotonic_ns()

    def perf_events(self, scope: Scope) -> Iterable[str]:
        """A process that moves itself and lives briefly is gone before /proc can be read."""
        # The event's paths are those of the first namespace.
        self._sees_moves = bool(scope.tracefs and format_of(scope.tracefs, _MOVES)) and procfs.in_first_namespace(
            "cgroup"
        )
        return tracepoint(_MOVES, "none") if self._sees_moves else ()

    def start(self, scope: Scope) -> Iterable[Check]:
        for role, hierarchy in self._hierarchies.items():
            self.recording.journal.write("cgroup_hierarchy", time_ns=time.monotonic_ns(), name=role, value=hierarchy.id)
        self._new_groups_start_at_zero, self._started = self._survey(), True
        detail = "CPU quotas, memory limits and kills for lack of memory are left out (no cgroup is mounted)."
        fix = "Run `mount -t cgroup2 cgroup2 /sys/fs/cgroup` as root."
        return [Check("limits", "Limits of control groups", bool(self._hierarchies), detail, fix)]

    def found(self, pid: int, in_family: bool) -> None:
        # Where perf sees the moves, a new process is known to be in its parent's group until then.
        if not (self._sees_moves and self._others_due_ns):
            self._locate(pid)

    def executed(self, pid: int, in_family: bool) -> None:
        self._locate(pid)

    def ended(self, pid: int) -> None:
        self._leave(self._paths_of.pop(pid, {}))

    def sweep(self, family: Collection[int], everyone: Collection[int]) -> None:
        if time.monotonic_ns() < self._others_due_ns:
            of_family = {place for pid in family for place in _places(self._paths_of.get(pid, {}))}
            places = of_family & self._limited
        else:
            self._others_due_ns = time.monotonic_ns() + _OTHERS_EVERY_NS * self.recording.slowness
            for pid in {*family, *(pid for pid in everyone if pid not in self._paths_of)}:
                self._locate(pid)
            places = set(self._members)
        for place in places:
            self._read(place)

    def stop(self) -> None:
        if self._started:
            self._survey()
        for place, group in self._groups.items():
            self._note_plateau(place, group)

    def _survey(self) -> bool:
        """Read every group, and note those that have a limit. False if there are too many."""
        roles = _COUNTERS.keys() & self._hierarchies.keys()
        places = ((role, path) for role in roles for path in self._hierarchies[role].groups())
        for place in islice(places, _MOST_SURVEYED):
            self._read(place, only_if_limited=True)
        return next(places, None) is None

    def _locate(self, pid: int) -> None:
        now_ns, by_id, before = time.monotonic_ns(), groups_of(pid), self._paths_of.get(pid, {})
        paths = {role: by_id[tree.id] for role, tree in self._hierarchies.items() if tree.id in by_id}
        if not paths or paths == before:
            return
        self._paths_of[pid] = paths
        self.recording.journal.write("cgroup_member", pid=pid, time_ns=now_ns, **paths)
        for place in _places(paths):
            self._members[place] += 1
            if self._members[place] == 1:
                self._read(place)
        self._leave(before)
        for found_id in {found_id for path in paths.values() if (found_id := container_id(path))} - self._looked_up_ids:
            self._looked_up_ids.add(found_id)
            self.recording.journal.write("container", time_ns=now_ns, text=found_id, name=look_up_name(found_id))

    def _leave(self, paths: dict[str, str]) -> None:
        for place in _places(paths):
            self._members[place] -= 1
            if not self._members[place]:
                del self._members[place]
                self._read(place)  # at once, since an empty group is soon removed

    def _read(self, place: _Place, only_if_limited: bool = False) -> None:
        role, path = place
        if (reading := self._hierarchies[role].read(path)) is None:
            return
        if reading.limit is not None:
            self._limited.add(place)
        now_ns, raw = time.monotonic_ns(), reading.counters
        zeros = (0,) * len(raw)
        group = self._groups.setdefault(place, _Group(zeros if self._new_groups_start_at_zero else raw, zeros))
        # A counter that has fallen is of a new group with the old one's name.
        rises = (now - then if now >= then else now for now, then in zip(raw, group.raw_counters, strict=False))
        group.raw_counters, group.counted = raw, tuple(map(sum, zip(group.counted, rises, strict=False)))
        reading = reading._replace(counters=group.counted)
        if reading == group.noted:
            group.unchanged_at_ns = now_ns
        elif reading.limit is not None or not only_if_limited:
            self._note_plateau(place, group)
            group.noted = reading
            self._note(place, reading, now_ns)

    def _note_plateau(self, place: _Place, group: _Group) -> None:
        """Of a run of equal readings, the first and the last say it all."""
        if group.noted and group.unchanged_at_ns:
            self._note(place, group.noted, group.unchanged_at_ns)
            group.unchanged_at_ns = 0

    def _note(self, place: _Place, reading: Reading, time_ns: int) -> None:
        role, path = place
        counters = dict(zip(_COUNTERS[role], reading.counters, strict=False))
        fields = {"limit": reading.limit, "value": reading.level, **counters}
        self.recording.journal.write(f"cgroup_{role}", from_ns=self._from_ns, time_ns=time_ns, text=path, **fields)


def _places(paths: dict[str, str]) -> Iterator[_Place]:
    """All the groups whose limits hold for a process."""
    return ((role, group) for role, path in paths.items() if role in _COUNTERS for group in with_ancestors(path))
