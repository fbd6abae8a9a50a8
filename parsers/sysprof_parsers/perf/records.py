"""The compiled passes over a block: find its records, then pull out what every event has and where the rest lies."""

from typing import Any

import numpy as np

from sysprof_parsers.binary.reads import i64, prefetch, u16, u32, wide
from sysprof_parsers.columns.arrays import Array, Bytes, Int32s, Int64s
from sysprof_parsers.machine_code.decorators import compiled, helper

DECODED = np.dtype(
    [(name, np.int64) for name in ("time", "ip", "period", "cookie")]
    + [
        (name, np.int32)
        for name in (
            "type", "misc", "attr", "pid", "tid", "cpu", "offset", "size",
            # Positions in the block; 0 where the part is absent. `raw` of a record that is no sample is its body.
            "read_at", "raw_at", "raw_size", "registers_at", "stack_at", "stack_size", "costs_at", "places_at",
            "branches_at", "branch_count",
            # `registers_at` is 0 too where nothing is left to unwind. This one is not.
            "any_registers_at",
        )
    ],
    align=True,
)  # fmt: skip

UNKNOWN_ID, MALFORMED, NOT_AN_EVENT = -1, -2, -3
"""In place of an attr's index."""

COMPRESSED2_HEAD_BYTES = 16

_HEADER_BYTES = 8
_LENGTH_MASK = (1 << 48) - 1  # keeps a damaged length from overflowing a position
_FIRST_BYTE_AHEAD, _LAST_BYTE_AHEAD, _CACHE_LINE_BYTES = 2048, 2304, 64
_HIGHEST_TYPE = 0xFFFF
_BAD = 1 << 40  # a position past the end of every block


@helper
def _word(data: Bytes, at: int, swap: bool) -> int:
    value = i64(data, at)
    if swap:
        value = (value & 0x00FF00FF00FF00FF) << 8 | (value >> 8) & 0x00FF00FF00FF00FF
        value = (value & 0x0000FFFF0000FFFF) << 16 | (value >> 16) & 0x0000FFFF0000FFFF
        value = value << 32 | (value >> 32) & 0xFFFFFFFF
    return value


@helper
def _short(data: Bytes, at: int, swap: bool) -> int:
    value = u16(data, at)
    return (value & 0xFF) << 8 | value >> 8 if swap else value


@helper
def _half(data: Bytes, at: int, swap: bool) -> int:
    return _short(data, at, swap) << 16 | _short(data, at + 2, swap) if swap else u32(data, at)


@helper
def _count(data: Bytes, at: int, end: int, swap: bool) -> int:
    """A count inside a record. One that no record could hold leads past the record's end, and cannot overflow."""
    value = _word(data, at, swap) if at + 8 <= end else -1
    return value if 0 <= value <= 0xFFFF else 0x10000


@helper
def has_wrapped(stated_bytes: Any, whole_bytes: Any) -> Any:
    """Whether a COMPRESSED2 record's 16-bit size overflowed. It takes numbers or arrays.

    perf does that from 6.16 until commit ad40a000ea59, when one flush packs to more than 64 KiB. The stated size is
    then what is left of the size padded to 8 bytes, and the record in the file has no padding.
    """
    return (whole_bytes > stated_bytes) & ((whole_bytes + 7) & 0xFFF8 == stated_bytes)


@compiled
def find_records(
    data: Bytes, swap: bool, size_at: int, appendages: tuple[int, ...], offsets: Int32s, types: Array
) -> tuple[int, int]:
    """The number of whole records, and where the next one starts. That can lie beyond `data`."""
    auxtrace, tracing_data, longest_tracing_record, compressed2 = appendages
    count, at = 0, wide(0)
    while at + _HEADER_BYTES <= len(data):
        # Each record's place is known only from the one before, so every header would be a wait for memory.
        for ahead in range(_FIRST_BYTE_AHEAD, _LAST_BYTE_AHEAD, _CACHE_LINE_BYTES):
            prefetch(data, at + ahead)
        kind, size = _half(data, at, swap), _short(data, at + size_at, swap)
        if kind == compressed2 and at + COMPRESSED2_HEAD_BYTES <= len(data):
            whole = COMPRESSED2_HEAD_BYTES + (_word(data, at + _HEADER_BYTES, swap) & _LENGTH_MASK)
            if has_wrapped(size, whole):
                offsets[count], types[count] = at, kind
                count, at = count + 1, at + whole
                continue
        if size < _HEADER_BYTES or kind > _HIGHEST_TYPE or at + size > len(data):
            break
        offsets[count], types[count] = at, kind
        count += 1
        if kind == auxtrace and size >= 16:
            size += _word(data, at + _HEADER_BYTES, swap) & _LENGTH_MASK
        elif kind == tracing_data and 12 <= size <= longest_tracing_record:
            size += _half(data, at + _HEADER_BYTES, swap)
        at += size
    return count, at


@helper
def _after_registers(data: Bytes, at: int, end: int, swap: bool, value_bytes: int, simd_flag: int) -> int:
    abi = _count(data, at, end, swap)
    at += 8 + (value_bytes if abi else 0)
    if abi & simd_flag:
        vector_words = _count(data, at, end, swap) * _count(data, at + 8, end, swap)
        at += 32 + 8 * (vector_words + _count(data, at + 16, end, swap) * _count(data, at + 24, end, swap))
    return at


@compiled
def decode_records(
    data: Bytes,
    offsets: Int32s,
    swap: bool,
    plans: Array,
    ids: Int64s,
    attr_of_id: Int64s,
    codes: tuple[int, ...],
    with_chains: bool,
    rows: Array,
    words: Int64s,
    starts: Int64s,
) -> int:
    """Fill the zeroed `rows`, and lay each record's chain into `words` in the form that Chains takes. Returns how many
    records are sound.

    A sample's parts follow each other in the order of Layouts.sample, and `at` walks over those that its plan has. A
    count that cannot be true moves `at` past the record's end, so one check after the walk finds every flaw. Until a
    row has passed it, its `attr` is MALFORMED.
    """
    sample_type, deferred_type, first_user_type, misc_at, size_at, simd_flag = codes[:6]
    first_marker, user_marker, deferred_marker, truncated_marker = codes[6:]
    used = sound = 0
    for index in range(len(offsets)):
        row: Any = rows[index]
        begin = wide(offsets[index])
        end = begin + _short(data, begin + size_at, swap)
        row.type, row.misc = _half(data, begin, swap), _short(data, begin + misc_at, swap)
        row.offset, row.size, row.pid, row.tid, row.cpu = begin, end - begin, -1, -1, -1
        starts[index + 1] = used
        is_sample = row.type == sample_type
        if row.type >= first_user_type or not len(plans):
            row.attr = UNKNOWN_ID if is_sample else NOT_AN_EVENT
            sound += not is_sample
            continue

        attr = 0
        id_at = begin + plans[0].id if is_sample else end - plans[0].trailer_id
        if len(plans) > 1 and begin < id_at <= end - 8:
            wanted, low, high = _word(data, id_at, swap), 0, len(ids)
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if ids[middle] < wanted else (low, middle)
            if low < len(ids) and ids[low] == wanted:
                attr = attr_of_id[low]
            elif is_sample and wanted:
                row.attr = UNKNOWN_ID
                continue
        plan: Any = plans[attr]
        row.attr = MALFORMED
        at = begin + (plan.start_bytes if is_sample else _HEADER_BYTES)
        if at + (0 if is_sample else plan.trailer_bytes) > end:
            continue
        base, step = (begin, 1) if is_sample else (end, -1)
        if pid_at := plan.pid if is_sample else plan.trailer_pid:
            row.pid, row.tid = _half(data, base + step * pid_at, swap), _half(data, base + step * pid_at + 4, swap)
        if time_at := plan.time if is_sample else plan.trailer_time:
            row.time = _word(data, base + step * time_at, swap)
        if cpu_at := plan.cpu if is_sample else plan.trailer_cpu:
            row.cpu = _half(data, base + step * cpu_at, swap)

        chain_at = chain_count = calls_at = call_count = 0
        if not is_sample:
            end -= plan.trailer_bytes
            row.raw_at, row.raw_size = at, end - at
            if row.type == deferred_type:
                chain_at, chain_count = at + 16, _count(data, at + 8, end, swap)
                row.cookie = _word(data, at, swap) if chain_at <= end else 0
                at = chain_at + 8 * chain_count
        else:
            row.ip = _word(data, begin + plan.ip, swap) if plan.ip else 0
            row.period = _word(data, begin + plan.period, swap) if plan.period else plan.fixed_period
            if plan.read_member_bytes:
                row.read_at = at
                members = _count(data, at, end, swap) if plan.read_is_group else 1
                at += plan.read_head_bytes + members * plan.read_member_bytes
            if plan.has_chain:
                chain_at, chain_count = at + 8, _count(data, at, end, swap)
                at = chain_at + 8 * chain_count
            if plan.has_raw:
                raw_at, raw_size = at + 4, _half(data, at, swap) if at + 4 <= end else _BAD
                row.raw_at, row.raw_size, at = raw_at, raw_size, raw_at + raw_size
                if plan.is_off_cpu and at <= end and raw_size >= 24:
                    row.pid, row.tid = _half(data, raw_at, swap), _half(data, raw_at + 4, swap)
                    row.period = _word(data, raw_at + 8, swap)
                    chain_at, chain_count = raw_at + 24, min(_count(data, raw_at + 16, end, swap), raw_size // 8 - 3)
                    row.ip = _word(data, chain_at + 8, swap) if chain_count > 1 else 0
            if plan.has_branches:
                branch_count = _count(data, at, end, swap)
                calls_at, call_count = at + plan.branch_head_bytes, branch_count if plan.branch_call_depth else 0
                row.branches_at, row.branch_count = calls_at, branch_count
                at = calls_at + branch_count * plan.branch_bytes
            if plan.has_user_registers:
                row.registers_at = row.any_registers_at = at + 8 if _count(data, at, end, swap) else 0
                at = _after_registers(data, at, end, swap, plan.user_register_bytes, simd_flag)
            if plan.has_stack:
                room = _count(data, at, end, swap)
                at += 8
                if room:
                    row.stack_at, row.stack_size = at, min(_count(data, at + room, end, swap), room)
                    at += room + 8
            row.costs_at = at
            at += plan.cost_bytes
            if plan.has_interrupt_registers:
                at = _after_registers(data, at, end, swap, plan.interrupt_register_bytes, simd_flag)
            row.places_at = at
            at += plan.place_bytes
        if at > end:
            continue
        row.attr, sound = attr, sound + 1
        if not with_chains:
            continue

        addresses, user_at = 0, -1
        for position in range(chain_count):
            word = _word(data, chain_at + 8 * position, swap)
            if not first_marker <= word < 0:
                addresses += 1
            elif word == user_marker:
                user_at = used
            elif word == deferred_marker:
                row.cookie = _word(data, chain_at + 8 * position + 8, swap) if position + 1 < chain_count else 0
                break
            words[used] = word
            used += 1
        truncated = addresses == plan.max_stack
        has_user_frames = 0 <= user_at < used - 1
        if has_user_frames or truncated:
            row.registers_at = 0  # nothing is left to unwind
        if call_count:
            # LBR: the sampled user address, then where each open call was made. All of these are exact.
            if has_user_frames:
                used = user_at + 2
            else:
                words[used], words[used + 1] = user_marker, _word(data, calls_at + 8, swap)
                used += 2
            for call in range(call_count):
                words[used], words[used + 1] = user_marker, _word(data, calls_at + 24 * call, swap)
                used += 2
            truncated = call_count >= plan.branch_call_depth
        if truncated:
            words[used] = truncated_marker
            used += 1
        starts[index + 1] = used
    return sound
