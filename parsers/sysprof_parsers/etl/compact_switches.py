"""Compact context switches: one CPU's batch of small packets, each of which names only the thread that leaves."""

import construct as c
import numpy as np

from sysprof_parsers.binary.reads import i64, u16, u32
from sysprof_parsers.columns.arrays import Array, Bytes, Columns, Int64s
from sysprof_parsers.columns.ranges import numbers_at
from sysprof_parsers.etl.values import I8, I32, I64, U8, U32, fixed_part
from sysprof_parsers.machine_code.decorators import compiled

BATCH = c.Struct("first_time" / I64, "tids" / U32[16], "base_priorities" / I8[16], "packets" / c.GreedyBytes)
SWITCH = c.Struct(
    "NewThreadID" / I32, "OldThreadID" / I32, "OldThreadPriority" / I8, "OldThreadWaitReason" / U8,
    "OldThreadState" / U8,
)  # fmt: skip
"""The payload that stands for a packet. NewThreadID is -1 where no later packet tells."""

IDLE_SHORT, IDLE, LITE, FULL = range(4)
PACKETS = {
    IDLE_SHORT: {"form": 2, "delta": 14},
    IDLE: {"form": 2, "delta": 30},
    LITE: {"form": 2, "index": 4, "priority": 3, "state": 6, "delta": 17},
    FULL: {"form": 2, "delta": 30, "index": 4, "state": 6, "priority": 5, "wait": 17},
}
"""The widths of each form's fields, from the low bit up. LITE's priority counts from the thread's base priority."""

RUNNING, WAITING = 2, 5
# By the first build that has them: how many wait reasons Windows knows. `state` is a reason, or this plus a state.
_WAIT_REASONS = {26100: 43, 22000: 42, 20348: 41, 15063: 40, 9200: 39, 0: 37}


def wait_reason_count(build: int) -> int:
    return next(count for first_build, count in _WAIT_REASONS.items() if build >= first_build)


def packets_of(data: Bytes, begins: Array, sizes: Array, build: int) -> Columns:
    """For each packet of these batches: `batch`, `ticks`, and the three last fields of SWITCH and OldThreadID."""
    offsets = fixed_part(BATCH)[0]
    found = np.empty((2, int(sizes.sum()) // 2), np.int64)
    form_bytes = np.array([sum(PACKETS[form].values()) // 8 for form in range(4)])
    count = _split(data, begins.astype(np.int64), sizes.astype(np.int64), offsets["packets"], form_bytes, found)
    batches, words = found[:, :count]
    delta, index, state, priority = (_bits(words, name) for name in ("delta", "index", "state", "priority"))
    begins, forms = begins[batches].astype(np.int64), words & 3

    # The deltas of a batch add up from its first time.
    sums = np.cumsum(delta)
    before = (sums - delta)[np.searchsorted(batches, batches)]
    ticks = numbers_at(data, begins + offsets["first_time"], "<i8") + sums - before
    tids = numbers_at(data, begins + offsets["tids"] + 4 * index, "<i4")
    priority += np.where(forms == LITE, numbers_at(data, begins + offsets["base_priorities"] + index, "<i1"), 0)
    is_idle, reasons = forms < LITE, wait_reason_count(build)
    return {
        "batch": batches,
        "ticks": ticks,
        "OldThreadID": np.where(is_idle, 0, tids),
        "OldThreadPriority": priority,
        "OldThreadWaitReason": np.where(state < reasons, state, 0),
        "OldThreadState": np.where(is_idle, RUNNING, np.where(state < reasons, WAITING, state - reasons)),
    }


def _bits(words: Int64s, name: str) -> Int64s:
    """A field of each packet; 0 where its form lacks it."""
    shifts, masks = np.zeros((2, len(PACKETS)), np.int64)
    for form, widths in PACKETS.items():
        if name in widths:
            shifts[form], masks[form] = sum(list(widths.values())[: list(widths).index(name)]), (1 << widths[name]) - 1
    values: Int64s = words >> shifts[words & 3] & masks[words & 3]
    return values


@compiled
def _split(data: Bytes, begins: Int64s, sizes: Int64s, packets_at: int, form_bytes: Int64s, found: Int64s) -> int:
    count = 0
    for batch in range(len(begins)):
        at, end = begins[batch] + packets_at, begins[batch] + sizes[batch]
        while at < end and at + form_bytes[data[at] & 3] <= end:
            size = form_bytes[data[at] & 3]
            found[0, count] = batch
            found[1, count] = u16(data, at) if size == 2 else u32(data, at) if size == 4 else i64(data, at)
            count, at = count + 1, at + size
    return count
