"""Stops taking the stacks of an event while it comes too fast, and takes them again when it slows down.

A stack costs several times what the event itself does, and at such rates one is much like the next. perf cannot change
an event while it runs. So each of these events is opened twice, with stacks and without, and exactly one of the twins
is enabled on each CPU. perf starts with every event disabled, and we work them through copies of its descriptors.
"""

import ctypes
import fcntl
import os
import re
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sysprof.backends.linux.recorder import libc, procfs
from sysprof.backends.linux.recorder.events import SUBMISSIONS, format_of
from sysprof.backends.recorder.journal import Journal

# include/uapi/linux/perf_event.h, as encoded on x86, Arm and RISC-V. Elsewhere the calls fail, and nothing is shed.
_ENABLE, _DISABLE, _GET_ID = 0x2400, 0x2401, 0x80082407
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438  # Linux 5.3 and 5.6
_U64 = struct.Struct("Q")
_SHORTEST_LOOK_S = 0.1


class _Rule(NamedTuple):
    events: tuple[str, ...]
    most_per_s: int
    """On one CPU."""
    what: str


_RULES = (
    # explain needs these stacks, so they go only where they would take about half of the CPU. A client that does
    # nothing but ask a local server stays below that.
    _Rule(("sched:sched_switch", "sched:sched_waking"), 110_000, "waits and wake-ups"),
    # These are the deepest stacks, and a thread that waits for its request has the same one in its wait.
    _Rule(SUBMISSIONS, 4_000, "disk requests"),
)


@dataclass
class _Twins:
    """One rule's events on one CPU, as the numbers of perf's descriptors."""

    rule: _Rule
    with_stacks: list[int] = field(default_factory=list)
    without: list[int] = field(default_factory=list)
    count: int = 0
    is_shed: bool = False
    shed_events: int = 0


class StackShedding:
    def __init__(self, perf_pid: int, data: BinaryIO, tracefs: Path) -> None:
        """Enables all of perf's events but the spare twins. Raises OSError where its descriptors are out of reach."""
        self.has_shed_waits = False
        self._looked_s = time.monotonic()
        self._perf = _system_call(_PIDFD_OPEN, perf_pid, 0)
        try:
            numbers = dict(self._ids_and_numbers(perf_pid))
            self._twins = _find_twins(data, tracefs, numbers)
            spare = {number for twins in self._twins for number in twins.without}
            for event_id in sorted(numbers, reverse=True):  # the last is the one that tracks processes and mappings
                if numbers[event_id] not in spare:
                    self._control(numbers[event_id], _ENABLE)
        except OSError:
            os.close(self._perf)
            raise

    def look(self) -> None:
        elapsed_s = time.monotonic() - self._looked_s
        if elapsed_s < _SHORTEST_LOOK_S:
            return
        self._looked_s += elapsed_s
        with suppress(OSError):  # perf has died, which the recorder finds out by itself
            for twins in self._twins:
                rate = self._new_events(twins) / elapsed_s
                # Half the rate, so that a workload near the limit does not go back and forth.
                if twins.is_shed != (rate >= twins.rule.most_per_s / (2 if twins.is_shed else 1)):
                    self._swap(twins)

    def close(self, journal: Journal) -> None:
        with suppress(OSError):
            for twins in self._twins:
                self._new_events(twins)
        os.close(self._perf)
        for rule in _RULES:
            journal.problem(
                "stacks_shed",
                sum(twins.shed_events for twins in self._twins if twins.rule is rule),
                f"While {rule.what} came at over {rule.most_per_s:,} a second on one CPU they were recorded without "
                "stacks, to slow the workload less. Their times and counts hold. --wait-stacks fp takes every stack.",
            )

    def _new_events(self, twins: _Twins) -> int:
        before, twins.count = twins.count, sum(map(self._count, (*twins.with_stacks, *twins.without)))
        twins.shed_events += twins.count - before if twins.is_shed else 0
        return twins.count - before

    def _swap(self, twins: _Twins) -> None:
        twins.is_shed = not twins.is_shed
        self.has_shed_waits |= twins.rule is _RULES[0]
        for pair in zip(twins.with_stacks, twins.without, strict=True):
            old, new = pair if twins.is_shed else reversed(pair)
            # An event that is recorded twice, in the microseconds between the two, does less harm than a lost one.
            with self._copy(old) as old_copy, self._copy(new) as new_copy:
                fcntl.ioctl(new_copy, _ENABLE)
                fcntl.ioctl(old_copy, _DISABLE)

    def _ids_and_numbers(self, perf_pid: int) -> Iterator[tuple[int, int]]:
        for number in procfs.numbered(f"/proc/{perf_pid}/fd"):
            with suppress(FileNotFoundError):
                if Path(f"/proc/{perf_pid}/fd/{number}").readlink().name == "anon_inode:[perf_event]":
                    with self._copy(number) as copy:
                        yield _U64.unpack(fcntl.ioctl(copy, _GET_ID, bytes(_U64.size)))[0], number

    def _control(self, number: int, request: int) -> None:
        with self._copy(number) as copy:
            fcntl.ioctl(copy, request)

    def _count(self, number: int) -> int:
        with self._copy(number) as copy:
            return int(_U64.unpack_from(os.read(copy, 256))[0])

    @contextmanager
    def _copy(self, number: int) -> Iterator[int]:
        """Not kept, since a large machine has thousands."""
        copy = _system_call(_PIDFD_GETFD, self._perf, number, 0)
        try:
            yield copy
        finally:
            os.close(copy)


def _find_twins(data: BinaryIO, tracefs: Path, numbers: dict[int, int]) -> list[_Twins]:
    """perf begins its file with each event's ids, one for each CPU. A spare twin follows the one that has stacks."""
    from sysprof_parsers.errors import FormatError
    from sysprof_parsers.perf.attrs import TRACEPOINT
    from sysprof_parsers.perf.codes import Sample
    from sysprof_parsers.perf.header import read_header

    try:
        attrs = read_header(data)[0].attrs
    except FormatError as error:
        raise OSError(str(error)) from error
    if not attrs or {event_id for attr in attrs for event_id in attr.ids} - numbers.keys():
        raise OSError("perf's file lists events that it does not hold")
    formats = {(rule, name): format_of(tracefs, name) for rule in _RULES for name in rule.events}
    rules = {int(found[1]): rule for (rule, _), text in formats.items() if (found := re.search(rb"\nID: (\d+)", text))}
    found_twins: dict[tuple[_Rule, int], _Twins] = {}
    for attr, spare in pairwise(attrs):
        is_pair = attr.type == spare.type == TRACEPOINT and attr.config == spare.config
        if is_pair and attr.sample_type & Sample.CALLCHAIN and (rule := rules.get(attr.config)):
            for cpu, (first_id, spare_id) in enumerate(zip(attr.ids, spare.ids, strict=True)):
                twins = found_twins.setdefault((rule, cpu), _Twins(rule))
                twins.with_stacks.append(numbers[first_id])
                twins.without.append(numbers[spare_id])
    return list(found_twins.values())


def _system_call(number: int, *arguments: int) -> int:
    """conda's Python lacks `os.pidfd_open`, and older C libraries lack both calls."""
    return libc.call("syscall", *map(ctypes.c_long, (number, *arguments)))
