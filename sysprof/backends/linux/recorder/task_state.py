"""The threads, names and mappings at one moment, kept up from perf's records and written back as perf's own first ones.

The layouts are those of `enum perf_event_type` in include/uapi/linux/perf_event.h, in this machine's byte order.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from sysprof_parsers.perf.codes import Record

SIDE_BAND = (Record.MMAP, Record.MMAP2, Record.COMM, Record.FORK, Record.EXIT)

_HEADER, _IDS, _TASK, _PLACE = (struct.Struct(f"={codes}") for codes in ("IHH", "ii", "iiiiQ", "QQ"))
_BODY_AT, _AFTER_IDS = _HEADER.size, _HEADER.size + _IDS.size
_BIT_13 = 1 << 13
"""On COMM it marks an exec. On FORK it marks a task that was running already, and copies no mappings."""
_MOST_MAPPINGS = 65_530
"""As many as a process may have at once. perf does not record unmapping, so beyond that the oldest go."""


@dataclass
class _Process:
    parent_pid: int = 0
    names: dict[int, bytes] = field(default_factory=dict)
    """By thread id, padded as in a COMM record."""
    mappings: dict[tuple[int, int], bytes] = field(default_factory=dict)
    """Whole records, oldest first, by their start and length."""

    def copy(self) -> "_Process":
        return _Process(self.parent_pid, dict(self.names), dict(self.mappings))


class TaskState:
    def __init__(self, trailer_bytes: int) -> None:
        """Each record ends with so many bytes of ids and time, which are zeros in those that perf makes up."""
        self._trailer_bytes = trailer_bytes
        self._processes: dict[int, _Process] = {}

    def copy(self) -> "TaskState":
        other = TaskState(self._trailer_bytes)
        other._processes = {pid: process.copy() for pid, process in self._processes.items()}
        return other

    def apply(self, record: bytes) -> None:
        """They must come in time order."""
        kind, misc, _ = _HEADER.unpack_from(record)
        if kind in (Record.FORK, Record.EXIT):
            pid, parent_pid, tid, parent_tid, _ = _TASK.unpack_from(record, _BODY_AT)
            if kind == Record.FORK:
                self._fork(pid, parent_pid, tid, parent_tid, was_running=bool(misc & _BIT_13))
            else:
                self._exit(pid, tid)
            return
        pid, tid = _IDS.unpack_from(record, _BODY_AT)
        process = self._processes.setdefault(pid, _Process())
        if kind == Record.COMM:
            if misc & _BIT_13:
                process.names, process.mappings = {}, {}
            process.names[tid] = record[_AFTER_IDS : -self._trailer_bytes]
        else:
            place = _PLACE.unpack_from(record, _AFTER_IDS)
            process.mappings.pop(place, None)
            process.mappings[place] = record
            if len(process.mappings) > _MOST_MAPPINGS:
                del process.mappings[next(iter(process.mappings))]

    def records(self) -> Iterator[bytes]:
        for pid, process in self._processes.items():
            for tid in sorted(process.names, key=lambda tid: tid != pid):  # the main thread first
                parent = process.parent_pid if tid == pid else pid
                yield self._made_up(Record.FORK, _BIT_13, _TASK.pack(pid, parent, tid, parent, 0))
                if name := process.names[tid]:
                    yield self._made_up(Record.COMM, 0, _IDS.pack(pid, tid) + name)
            for record in process.mappings.values():
                kind, misc, _ = _HEADER.unpack_from(record)
                # An inherited one still has the parent's ids. The kernel's have the pid -1.
                yield self._made_up(kind, misc, _IDS.pack(pid, max(pid, 0)) + record[_AFTER_IDS : -self._trailer_bytes])

    def _fork(self, pid: int, parent_pid: int, tid: int, parent_tid: int, was_running: bool) -> None:
        parent = _Process() if was_running else self._processes.get(parent_pid, _Process())
        if tid == pid and not was_running:
            self._processes[pid] = _Process(mappings=dict(parent.mappings))
        process = self._processes.setdefault(pid, _Process())
        process.names.setdefault(tid, parent.names.get(parent_tid, b""))
        if tid == pid:
            process.parent_pid = parent_pid

    def _exit(self, pid: int, tid: int) -> None:
        if process := self._processes.get(pid):
            process.names.pop(tid, None)
            if not process.names:
                del self._processes[pid]

    def _made_up(self, kind: int, misc: int, body: bytes) -> bytes:
        size_bytes = _HEADER.size + len(body) + self._trailer_bytes
        return _HEADER.pack(kind, misc, size_bytes) + body + bytes(self._trailer_bytes)
