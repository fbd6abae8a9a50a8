"""Walks the records of a block, and numbers their formats.

Records have one *format* if they agree in all that decides their name and layout: the header's type, the event's
provider, number and version, and a schema that they carry.
"""

from dataclasses import dataclass

import construct as c
import numpy as np

from sysprof_parsers.binary.reads import i64, prefetch, u16, u32
from sysprof_parsers.columns.arrays import Bytes, Int32s, Int64s
from sysprof_parsers.etl.buffers import Block
from sysprof_parsers.etl.headers import (
    COUNTERS_MASK,
    HAS_COMPONENT,
    HAS_GUID,
    HAS_IDS,
    HAS_ITEMS,
    HAS_PEBS_INDEX,
    HAS_SEQUENCE,
    HAS_TIME,
    HEADERS,
    MARKER,
    MESSAGE,
    MESSAGE_MARKER,
    STRING_ONLY,
    Header,
    Item,
)  # fmt: skip
from sysprof_parsers.etl.kernel_events import COUNTER_SAMPLE, kernel_event
from sysprof_parsers.etl.values import fixed_part
from sysprof_parsers.machine_code.decorators import compiled, helper

MAX_FORMATS = 1 << 13
"""Records of any further format share the number MAX_FORMATS."""

# The rows of what the loop writes.
_FORMAT, _PID, _TID, _START, _BEGIN, _SIZE, _STACK_ITEM = range(7)
# The columns of a header type's plan. _KEY_MASKS says, for each of its first words, which bits belong to the format.
_LENGTH, _SIZE_AT, _TID_AT, _TIME_AT, _EXTRAS_AT, _FLAGS_AT, _SOURCE_AT, _KEY_MASKS = range(8)
_STACK_32, _STACK_64, _SCHEMA, _TRAITS = map(int, (Item.STACK_32, Item.STACK_64, Item.SCHEMA, Item.PROVIDER_TRAITS))
_COUNTER_SAMPLE = COUNTER_SAMPLE[0] << 8 | COUNTER_SAMPLE[1]
_FILLER = -1  # the unused end of a buffer
_KEY_WORDS = 6
_BYTES_AHEAD = 1024
_KEY_FIELDS = ("type", "version", "opcode", "group", "provider", "id", "task")


@dataclass(frozen=True)
class Records:
    """Places are in the block. An id that the header lacks is -1."""

    ticks: Int64s
    format: Int32s
    pid: Int32s
    tid: Int32s
    start: Int32s
    begin: Int32s
    size: Int32s
    """`begin` and `size` are the payload's."""
    stack_item: Int32s
    """Where its extended item with a stack is, or 0."""
    counts: Int64s
    """For each buffer: its number of records,"""
    stops: Int64s
    """and where the walk had to stop early, or -1."""


def _plan(header: Header) -> list[int]:
    layout, offsets = header.layout, fixed_part(header.layout)[0]
    mask = bytearray(8 * _KEY_WORDS)
    for field in layout.subcons:
        if field.name in _KEY_FIELDS:
            mask[offsets[field.name] : offsets[field.name] + field.sizeof()] = b"\xff" * field.sizeof()
    counter_sample = kernel_event(*COUNTER_SAMPLE, 2, header.pointer_bytes)[1]
    assert isinstance(counter_sample, c.Struct)
    places = (offsets.get(name, 0) for name in ("size", "tid", "time", "extras", "flags"))
    return [layout.sizeof(), *places, fixed_part(counter_sample)[0]["ProfileSource"], *np.frombuffer(mask, "<i8")]


class Walker:
    def __init__(self) -> None:
        self._plans = np.zeros((256, _KEY_MASKS + _KEY_WORDS), np.int64)
        for header_type, header in HEADERS.items():
            self._plans[header_type] = _plan(header)
        self._slots = np.zeros((4 * MAX_FORMATS, 2), np.int64)
        self._ticks, self._rows = np.zeros(0, np.int64), np.zeros((7, 0), np.int32)
        self.format_count = 0

    def walk(self, block: Block, first_ticks: int) -> Records:
        """A message without a time gets that of the record before it, or `first_ticks`."""
        most = len(block.data) // MESSAGE.sizeof() + len(block.buffers)
        if most > len(self._ticks):
            self._ticks, self._rows = np.empty(2 * most, np.int64), np.empty((7, 2 * most), np.int32)
        outcomes = np.empty((2, len(block.buffers)), np.int64)
        self.format_count = _walk(
            block.data, block.buffers, self._plans, self._slots, self.format_count, first_ticks,
            self._ticks, self._rows, outcomes,
        )  # fmt: skip
        count = outcomes[0].sum()
        return Records(self._ticks[:count].copy(), *self._rows[:, :count].copy(), *outcomes)


@helper
def _mixed(key: int, word: int) -> int:
    key = (key ^ word) * 0x5851F42D4C957F2D
    return key ^ (key >> 31 & 0x1FFFFFFFF)


@compiled
def _walk(
    data: Bytes, buffers: Int64s, plans: Int64s, slots: Int64s, formats: int, first_ticks: int,
    ticks: Int64s, rows: Int32s, outcomes: Int64s,
) -> int:  # fmt: skip
    """Writes a column of `rows` for each record, and returns the number of formats known by then.

    For each record: find where its payload begins and ends, while hashing what makes its format into `key`; then look
    `key` up in the open-addressed table `slots`. A record that does not fit its buffer ends the walk of that buffer.
    """
    count = 0
    for buffer in range(len(buffers)):
        at, limit, first, time, stop = buffers[buffer, 0], buffers[buffer, 1], count, first_ticks, -1
        while at < limit:
            stop = at
            if at + 8 > limit:
                break
            prefetch(data, at + _BYTES_AHEAD)
            word = i64(data, at)
            kind, marker = word >> 16 & 0xFF, word >> 24 & 0xFF
            key, ids_at, time_at, stack_item = 1, 0, 0, 0
            if marker == MARKER and plans[kind, _LENGTH]:
                begin, end = at + plans[kind, _LENGTH], at + (word >> 8 * plans[kind, _SIZE_AT] & 0xFFFF)
                if begin > end or end > limit:
                    break
                ids_at, time_at = plans[kind, _TID_AT], plans[kind, _TIME_AT]
                key = _mixed(key, word & plans[kind, _KEY_MASKS])
                if plans[kind, _EXTRAS_AT]:
                    extras = word >> 8 * plans[kind, _EXTRAS_AT]
                    begin += 8 * ((extras & COUNTERS_MASK) + (extras & HAS_PEBS_INDEX != 0))
                    # The samples of each counter are an event of their own.
                    if word >> 48 & 0xFFFF == _COUNTER_SAMPLE and begin + plans[kind, _SOURCE_AT] + 2 <= end:
                        key = _mixed(key, u16(data, begin + plans[kind, _SOURCE_AT]))
                else:
                    for index in range(1, _KEY_WORDS):
                        key = _mixed(key, i64(data, at + 8 * index) & plans[kind, _KEY_MASKS + index])
                flags = word >> 8 * plans[kind, _FLAGS_AT] if plans[kind, _FLAGS_AT] else 0
                key, more = key ^ flags & STRING_ONLY, flags & HAS_ITEMS
                while more and begin + 8 <= end:
                    item = i64(data, begin)
                    item_bytes, item_type, data_bytes = item & 0xFFFF, item >> 16 & 0xFFFF, item >> 48 & 0xFFFF
                    if item_bytes < 8 + data_bytes or begin + item_bytes > end:
                        break
                    if item_type in (_STACK_32, _STACK_64):
                        stack_item = begin
                    elif item_type in (_SCHEMA, _TRAITS):
                        for place in range(begin + 8, begin + 8 + data_bytes):
                            key = _mixed(key, int(np.int64(data[place])))
                    begin, more = begin + item_bytes, item >> 32 & 1
                if more:
                    break
            elif marker == MESSAGE_MARKER:
                flags, end = word >> 48, at + (word & 0xFFFF)
                source = at + (12 if flags & HAS_SEQUENCE else 8)
                begin = source + (4 if flags & HAS_COMPONENT else 16 if flags & HAS_GUID else 0)
                if end > limit or begin > end:
                    break
                key = _mixed(key, word >> 24 & 0xFFFFFF)
                for place in range(source, begin, 4):
                    key = _mixed(key, u32(data, place))
                if flags & HAS_TIME:
                    time_at, begin = begin - at, begin + 8
                if flags & HAS_IDS:
                    ids_at, begin = begin - at, begin + 8
            else:
                stop = -1 if word == _FILLER else at
                break
            if begin > end:
                break

            key |= 1 << 62
            slot = key & (len(slots) - 1)
            while slots[slot, 0] and slots[slot, 0] != key:
                slot = (slot + 1) & (len(slots) - 1)
            if not slots[slot, 0] and formats < MAX_FORMATS:
                slots[slot, 0], slots[slot, 1], formats = key, formats, formats + 1
            time = i64(data, at + time_at) if time_at else time
            ids = i64(data, at + ids_at) if ids_at else -1
            ticks[count], rows[_FORMAT, count] = time, slots[slot, 1] if slots[slot, 0] else MAX_FORMATS
            rows[_PID, count], rows[_TID, count], rows[_START, count] = ids >> 32, ids, at
            rows[_BEGIN, count], rows[_SIZE, count], rows[_STACK_ITEM, count] = begin, end - begin, stack_item
            count, at, stop = count + 1, at + ((end - at + 7) & ~7), -1
        outcomes[0, buffer], outcomes[1, buffer] = count - first, stop
    return formats
