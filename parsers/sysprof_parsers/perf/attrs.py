"""The description of one recorded event: perf_event_attr, its ids and its name."""

from dataclasses import dataclass, field, fields

import numpy as np

from sysprof_parsers.perf.codes import AttrFlag
from sysprof_parsers.perf.layouts import Layouts

HARDWARE, SOFTWARE, TRACEPOINT, CACHE, RAW = range(5)

_GENERIC_NAMES = {
    HARDWARE: (
        "cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses", "bus-cycles",
        "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles",
    ),
    SOFTWARE: (
        "cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults", "major-faults",
        "alignment-faults", "emulation-faults", "dummy", "bpf-output", "cgroup-switches",
    ),
}  # fmt: skip


@dataclass
class Attr:
    type: int
    config: int
    period: int
    """The sampling period, or the frequency in Hz under AttrFlag.FREQUENCY."""
    sample_type: int
    read_format: int
    flags: int
    branch_sample_type: int
    user_registers: int
    interrupt_registers: int
    max_stack: int
    ids: list[int] = field(default_factory=list)
    stored_name: str | None = None

    @property
    def generic_name(self) -> str | None:
        """What the kernel calls this event, whatever the recorder named it."""
        # On a hybrid CPU the high half of a hardware event's config is the core type.
        names, number = _GENERIC_NAMES.get(self.type, ()), self.config & 0xFFFFFFFF
        return names[number] if number < len(names) else None

    @property
    def made_up_name(self) -> str:
        """For a file that stores no names; spelled as perf spells it."""
        if self.type == TRACEPOINT:
            return f"tracepoint:{self.config}"
        name = self.generic_name or (f"raw {self.config:#x}" if self.type == RAW else f"{self.type}:{self.config:#x}")
        spaces = self._included(u=AttrFlag.EXCLUDE_USER, k=AttrFlag.EXCLUDE_KERNEL, h=AttrFlag.EXCLUDE_HYPERVISOR)
        precise_ip = (self.flags & (AttrFlag.PRECISE_LOW | AttrFlag.PRECISE_HIGH)) // AttrFlag.PRECISE_LOW
        precision = "p" * precise_ip
        modifiers = spaces + precision + self._included(H=AttrFlag.EXCLUDE_HOST, G=AttrFlag.EXCLUDE_GUEST)
        return f"{name}:{modifiers}" if modifiers else name

    def _included(self, **exclusions: AttrFlag) -> str:
        letters = "".join(letter for letter, flag in exclusions.items() if not self.flags & flag)
        return "" if len(letters) == len(exclusions) else letters


def parse_attr(layouts: Layouts, raw: bytes, raw_ids: bytes) -> Attr:
    """Older attrs are shorter than ours and newer ones longer."""
    parsed = layouts.attr.parse(raw.ljust(layouts.attr.sizeof(), b"\0"))
    attr = Attr(**{column.name: parsed[column.name] for column in fields(Attr) if column.name in parsed})
    if layouts.order == ">":  # compilers there fill bit fields from the top
        attr.flags = int(f"{attr.flags:064b}"[::-1], 2)
    attr.ids = parse_ids(layouts, raw_ids)
    return attr


def parse_ids(layouts: Layouts, raw: bytes) -> list[int]:
    ids: list[int] = np.frombuffer(raw, layouts.order + "i8", len(raw) // 8).tolist()
    return ids
