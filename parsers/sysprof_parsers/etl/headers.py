"""The layouts of the container: buffers, record headers and the log header.

Each was checked against real traces, except COMPACT, INSTANCE and `extras`, which docs/etl.md lists as untried.
"""

import enum
from dataclasses import dataclass

import construct as c

from sysprof_parsers.etl.values import FILETIME, GUID, I32, I64, U8, U16, U32, U64, WIDE

BUFFER = c.Struct(
    "size" / U32, "saved_end" / U32, c.Padding(32), "cpu" / U16, c.Padding(6), "end" / U32, "flags" / U16, "type" / U16,
    c.Padding(16),
)  # fmt: skip
"""`size` is what the buffer takes in the file. `end` is where its records end, after expansion."""
BUFFER_BYTES = BUFFER.sizeof()
EVENTS_LOST, BUFFER_LOST, WIDE_CPU, COMPRESSED = 0x02, 0x04, 0x20, 0x40
BUFFER_TYPES = 8

MARKER, MESSAGE_MARKER = 0xC0, 0x90

_HOOK = ("version" / U8, "extras" / U8, "type" / U8, "marker" / U8, "size" / U16, "opcode" / U8, "group" / U8)
_WHO_AND_WHEN = ("tid" / I32, "pid" / I32, "time" / I64)
_SIZED = ("size" / U16, "type" / U8, "marker" / U8)
COMPACT = c.Struct(*_HOOK, *_WHO_AND_WHEN)
SYSTEM = c.Struct(*COMPACT.subcons, c.Padding(8))
PERFINFO = c.Struct(*_HOOK, "time" / I64)
CLASSIC = c.Struct(
    *_SIZED, "opcode" / U8, "level" / U8, "version" / U16, *_WHO_AND_WHEN, "provider" / GUID, c.Padding(8)
)
INSTANCE = c.Struct(*CLASSIC.subcons, c.Padding(24))
EVENT = c.Struct(
    *_SIZED, "flags" / U16, "property" / U16, *_WHO_AND_WHEN, "provider" / GUID, "id" / U16, "version" / U8,
    "channel" / U8, "level" / U8, "opcode" / U8, "task" / U16, "keywords" / U64, "processor_time" / U64,
    "activity" / GUID,
)  # fmt: skip
MESSAGE = c.Struct(*_SIZED, "id" / U16, "flags" / U16)
"""Of WPP. Its flags say which of these follow: a sequence number, a GUID or a component, a time, a tid and a pid."""

# In `extras`: how many counter values, and whether a PEBS index, lie between a kernel header and its payload.
COUNTERS_MASK, HAS_PEBS_INDEX = 0x07, 0x80
# In an EVENT's flags.
HAS_ITEMS, STRING_ONLY = 0x01, 0x04
# The opcodes with which any provider brackets an activity.
START, STOP = 1, 2
# In a MESSAGE's flags.
HAS_SEQUENCE, HAS_GUID, HAS_COMPONENT, HAS_TIME, HAS_IDS = 0x01, 0x02, 0x04, 0x18, 0x20

ITEM = c.Struct("size" / U16, "type" / U16, "more" / U16, "data_size" / U16)
"""An extended item. These lie between an EVENT header and its payload."""


class Item(enum.IntEnum):
    STACK_32 = 5
    STACK_64 = 6
    SCHEMA = 11
    PROVIDER_TRAITS = 12


STACK_ITEM = c.Struct("match_id" / U64)
"""The frames follow."""


@dataclass(frozen=True)
class Header:
    layout: c.Struct
    pointer_bytes: int


HEADERS = {
    header_type: Header(layout, pointer_bytes)
    for layout, types in (
        (SYSTEM, (1, 2)), (COMPACT, (3, 4)), (PERFINFO, (16, 17)), (CLASSIC, (10, 20)), (INSTANCE, (11, 21)),
        (EVENT, (18, 19)),
    )
    for header_type, pointer_bytes in zip(types, (4, 8), strict=True)
}  # fmt: skip

CIRCULAR_LOG = 0x02
PERFORMANCE_COUNTER, SYSTEM_TIME, CPU_CYCLES = 1, 2, 3


def log_header(pointer_bytes: int) -> c.Struct:
    """The payload of a file's first record. `ReservedFlags` is the clock's type."""
    return c.Struct(
        "BufferSize" / U32, "Version" / U32, "ProviderVersion" / U32, "NumberOfProcessors" / U32, "EndTime" / FILETIME,
        "TimerResolution" / U32, "MaxFileSize" / U32, "LogFileMode" / U32, "BuffersWritten" / U32, "StartBuffers" / U32,
        "PointerSize" / U32, "EventsLost" / U32, "CPUSpeed" / U32, c.Padding(2 * pointer_bytes),
        "TimeZoneBias" / I32, c.Padding(172), "BootTime" / FILETIME, "PerfFreq" / I64, "StartTime" / FILETIME,
        "ReservedFlags" / U32, "BuffersLost" / U32, "SessionName" / WIDE, "LogFileName" / WIDE,
    )  # fmt: skip
