"""The event types of a perf.data: their names and kinds, and which of them make the CPU profile."""

import re
from dataclasses import dataclass

from sysprof.backends.assembly.capture import EventType
from sysprof_parsers.perf.attrs import TRACEPOINT, Attr
from sysprof_parsers.perf.codes import AttrFlag, Record
from sysprof_parsers.perf.metadata import Metadata
from sysprof_parsers.perf.record_parts import Parts, record_parts, sample_parts
from sysprof_parsers.perf.record_plans import OFF_CPU_EVENT

_TRACEPOINT_KINDS = {
    "sched:sched_switch": "switch",
    "sched:sched_waking": "wakeup",
    "sched:sched_wakeup": "wakeup",
    "sched:sched_wakeup_new": "wakeup",
    "block:block_rq_issue": "disk_io",
    "block:block_rq_complete": "disk_io",
    "block:block_rq_requeue": "disk_io",
}
_RECORD_KINDS = {Record.FORK: "{}_start", Record.EXIT: "{}_exit", Record.SWITCH: "switch"}
_CYCLES = re.compile(r"(^|/)(cpu[-_])?cycles($|[:/,])")
_BOTH_MODES = int(AttrFlag.EXCLUDE_USER | AttrFlag.EXCLUDE_KERNEL)


@dataclass(frozen=True)
class Origin:
    """Where the events of one type come from: the samples of an attr, or the records of another type."""

    record: int
    attr: int = -1
    of_process: bool = False
    """For FORK and EXIT: of a main thread."""


@dataclass(slots=True)
class Tally:
    events: int = 0
    weight: float = 0
    in_idle_thread: bool = False


class EventTypes:
    """Numbers the types as they are met. Names come last, because a pipe stream may send them late."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self.ids: dict[Origin, int] = {}
        self.tallies: list[Tally] = []

    def id_of(self, origin: Origin) -> int:
        if origin not in self.ids:
            self.ids[origin] = len(self.ids)
            self.tallies.append(Tally())
        return self.ids[origin]

    def add_silent_attrs(self) -> None:
        """An event that was recorded and never fired is still known by name."""
        for index, attr in enumerate(self._metadata.attrs):
            if attr.generic_name != "dummy":
                self.id_of(Origin(Record.SAMPLE, index))

    def attr_of(self, origin: Origin) -> Attr | None:
        return self._metadata.attrs[origin.attr] if origin.attr >= 0 else None

    def parts_of(self, origin: Origin) -> Parts:
        attr = self.attr_of(origin)
        return sample_parts(self._metadata, attr) if attr else record_parts(self._metadata, origin.record)

    def described(self) -> list[EventType]:
        primary = self.primary_ids()
        return [EventType(*self._name_and_kind(origin), type_id in primary) for origin, type_id in self.ids.items()]

    def _name_and_kind(self, origin: Origin) -> tuple[str, str]:
        if attr := self.attr_of(origin):
            name = self._metadata.name_of(attr)
            return name, _TRACEPOINT_KINDS.get(name, "other") if attr.type == TRACEPOINT else "sample"
        record = Record.SWITCH if origin.record == Record.SWITCH_CPU_WIDE else Record(origin.record)
        return record.name, _RECORD_KINDS.get(record, "other").format("process" if origin.of_process else "thread")

    def primary_ids(self) -> dict[int, Attr]:
        """A clock, else cycles on every core type, else the first counter."""
        counters = {
            type_id: attr
            for origin, type_id in sorted(self.ids.items(), key=lambda entry: entry[0].attr)
            if (attr := self.attr_of(origin))
            and attr.type != TRACEPOINT
            and attr.generic_name not in ("dummy", "bpf-output")
            and self._metadata.name_of(attr) != OFF_CPU_EVENT
        }
        fired = {type_id: attr for type_id, attr in counters.items() if self.tallies[type_id].events}
        # A clock that never fired still says that no CPU time was used; page faults must not stand in for it.
        for candidates in (fired, counters):
            for is_wanted in (is_clock, self.is_cycles):
                if any(map(is_wanted, candidates.values())):
                    alike = {**candidates, **counters}.items()
                    return _without_overlap({type_id: attr for type_id, attr in alike if is_wanted(attr)})
        return dict(list((fired or counters).items())[:1])

    def is_cycles(self, attr: Attr) -> bool:
        return attr.generic_name == "cycles" or bool(_CYCLES.search(self._metadata.name_of(attr)))


def is_clock(attr: Attr) -> bool:
    return attr.generic_name in ("cpu-clock", "task-clock")


def _without_overlap(attrs: dict[int, Attr]) -> dict[int, Attr]:
    """`cycles:u` and `cycles:k` add up, as do the cycles of two core types. `cycles` twice would count time twice."""
    covered_modes: dict[tuple[int, int], int] = {}
    chosen = {}
    for type_id, attr in attrs.items():
        core_type, modes = (attr.type, attr.config >> 32), ~attr.flags & _BOTH_MODES or _BOTH_MODES
        if not covered_modes.get(core_type, 0) & modes:
            covered_modes[core_type] = covered_modes.get(core_type, 0) | modes
            chosen[type_id] = attr
    return chosen
