"""For each format: where its payload holds what every event needs."""

import enum
from dataclasses import dataclass, field

from sysprof.backends.windows import event_kinds
from sysprof_parsers.etl.compact_switches import BATCH
from sysprof_parsers.etl.formats import Format
from sysprof_parsers.etl.values import fixed_part


class Role(enum.IntEnum):
    EVENT = 0
    STACK = 1
    STACK_KEY = 2
    KEY_DEFINITION = 3
    SWITCH_BATCH = 4


_ROLES = {
    "StackWalk/Stack": Role.STACK,
    "StackWalk/StackKeyKernel": Role.STACK_KEY,
    "StackWalk/StackKeyUser": Role.STACK_KEY,
    "StackWalk/KeyDelete": Role.KEY_DEFINITION,
    "StackWalk/KeyRundown": Role.KEY_DEFINITION,
    event_kinds.COMPACT_SWITCH: Role.SWITCH_BATCH,
}
# These events are about the process that their payload names, whoever logged them.
_ABOUT_PAYLOAD = ("Process/", "Thread/", "Image/", "TcpIp/", "UdpIp/")
# It names a process that ended long ago, whose id may be another's by now.
_ABOUT_NOBODY = "Process/Defunct"
_SAMPLES = (event_kinds.TIMER_SAMPLE, event_kinds.COUNTER_SAMPLE)
_TID_FIELDS = ("ThreadID", "NewThreadID", "IssuingThreadID")


@dataclass(frozen=True)
class Plan:
    role: Role = Role.EVENT
    least_bytes: int = 0
    """A shorter payload is malformed."""
    offsets: dict[str, int] = field(default_factory=dict)
    pid_at: int | None = None
    tid_at: int | None = None
    is_threadless: bool = False
    """Neither its header nor its payload says on which thread it came. Only its stack record does."""


def plan_of(format_: Format) -> Plan:
    role = _ROLES.get(format_.event, Role.EVENT) if format_.provider is None else Role.EVENT
    layout = BATCH if role == Role.SWITCH_BATCH else format_.layout
    if format_.provider is not None or layout is None:
        return Plan(is_threadless=not format_.has_ids)
    offsets, least_bytes = fixed_part(layout)
    about_payload = format_.event.startswith(_ABOUT_PAYLOAD) and format_.event != _ABOUT_NOBODY
    pid_at = offsets.get("ProcessID") if about_payload else None
    tid_at = next((offsets[name] for name in _TID_FIELDS if name in offsets), None)
    if format_.has_ids and not about_payload and format_.event not in _SAMPLES:
        tid_at = None
    is_read = (
        role != Role.EVENT
        or format_.event in event_kinds.KIND_OF_EVENT
        or pid_at is not None
        or "InitialTime" in offsets
    )
    is_threadless = not format_.has_ids and tid_at is None and format_.event not in event_kinds.INTERRUPTS
    return Plan(role, least_bytes if is_read or tid_at is not None else 0, offsets, pid_at, tid_at, is_threadless)
