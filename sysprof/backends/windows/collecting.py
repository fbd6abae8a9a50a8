"""One pass over the records of an ETL: spools the events and their payloads, and sets the stack records aside."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np

from sysprof import progress
from sysprof.backends.capture import ABSENT, KERNEL, USER
from sysprof.backends.spool import Spool
from sysprof.backends.windows import kinds
from sysprof.backends.windows.compact import CompactSwitches
from sysprof.backends.windows.plans import Plan, Role, plan_of
from sysprof.backends.windows.stack_records import StackRecords
from sysprof.backends.windows.stored_payloads import StoredPayloads
from sysprof_parsers.arrays import Array, Bytes, Columns, Int64s
from sysprof_parsers.etl.formats import Format
from sysprof_parsers.etl.log import MOST_NS, Log, ticks_to_ns
from sysprof_parsers.etl.ranges import numbers_at
from sysprof_parsers.etl.reader import Batch, EtlReader


class Collection:
    """In the spooled events, `type_id` is still the format's number.

    They have two more columns: `count`, of a sample, and `stack_tid`, the thread whose stack belongs to the event.
    """

    def __init__(self, reader: EtlReader) -> None:
        self.reader, self.formats = reader, reader.formats
        self.events = Spool()
        self.payloads = StoredPayloads(self.formats)
        self.stacks = StackRecords()
        self.flaws: Counter[str] = Counter()
        self.sampled_logs: set[int] = set()
        self.last_kernel_ns = 0
        self._compact = CompactSwitches()
        self._plans: list[Plan] = []
        self._roles, self._least_bytes = np.zeros((2, 0), np.int32)
        for batch in _read_ahead(iter(reader)):
            progress.report("Reading events", batch.fraction_done)
            self._add(batch)
        for chunk, data, begins, sizes in self._compact.expanded(self.formats):
            self.payloads.add(data, begins, sizes, chunk, _by_format(chunk["type_id"]))
            self.events.append(chunk)
            self.last_kernel_ns = max(self.last_kernel_ns, int(chunk["time_ns"].max()))

    def _add(self, batch: Batch) -> None:
        records = batch.records
        if len(self._plans) < len(self.formats):
            self._plans += map(plan_of, self.formats[len(self._plans) :])
            self._roles, self._least_bytes = np.array([(p.role, p.least_bytes) for p in self._plans], np.int32).T.copy()
        is_sound = (records.size >= self._least_bytes.take(records.format)) & (np.abs(batch.time_ns) < MOST_NS)
        self.flaws["malformed_records"] += len(is_sound) - int(np.count_nonzero(is_sound))
        is_event = self._roles.take(records.format) == Role.EVENT
        others = np.flatnonzero(is_sound & ~is_event)
        for format_id, group in _by_format(records.format.take(others)):
            plan, format_, rows = self._plans[format_id], self.formats[format_id], others[group]
            if plan.role == Role.SWITCH_BATCH:
                self._compact.add(batch, rows)
            else:
                self.stacks.add(batch, rows, format_, plan)
        if len(rows := np.flatnonzero(is_sound & is_event)):
            self._add_events(batch, rows)

    def _add_events(self, batch: Batch, rows: Int64s) -> None:
        records = batch.records
        columns = {"time_ns": batch.time_ns, "type_id": records.format, "cpu": batch.cpu}
        chunk = {
            name: column.take(rows) for name, column in (columns | {"pid": records.pid, "tid": records.tid}).items()
        }
        chunk["stack_tid"] = chunk["tid"].copy()
        begins, groups = records.begin.take(rows), _by_format(chunk["type_id"])
        for format_id, group in groups:
            plan, format_ = self._plans[format_id], self.formats[format_id]
            if format_.by_merging:
                # Its pid is the image's and its tid is the logger's, which would move that thread.
                chunk["tid"][group] = chunk["stack_tid"][group] = ABSENT
            elif format_.provider is None:
                self.last_kernel_ns = max(self.last_kernel_ns, int(chunk["time_ns"].take(group).max()))
            if plan.least_bytes:
                read = _reader(batch.data, begins[group])
                _set_ids(chunk, group, read, format_, plan)
                _set_duration(chunk, group, read, plan, batch.log)
                if "InstructionPointer" in plan.offsets:
                    _set_sample(chunk, group, read, format_, plan)
                    self.sampled_logs.add(id(batch.log))
        # Only the idle threads have the id 0. Beside another process, it stands for no thread.
        chunk["tid"][(chunk["tid"] < 0) | ((chunk["tid"] == 0) & (chunk["pid"] > 0))] = ABSENT
        np.maximum(chunk["pid"], ABSENT, out=chunk["pid"])
        if records.stack_item.any():
            chunk["chain_id"] = self.stacks.chains_of_items(batch.data, records.stack_item.take(rows))
        self.payloads.add(batch.data, begins, records.size.take(rows), chunk, groups)
        self.events.append(chunk)


def _read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Reads the next batch on the other core, while this one is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(copy_context().run, next, batches, None)
        while batch := coming.result():
            coming = pool.submit(copy_context().run, next, batches, None)
            yield batch


def _by_format(format_ids: Array) -> list[tuple[int, Int64s]]:
    """Each format that occurs, with its rows."""
    order = np.argsort(format_ids.astype(np.uint16), kind="stable")
    counts = np.bincount(format_ids)
    present = np.flatnonzero(counts)
    return list(zip(present.tolist(), np.split(order, np.cumsum(counts[present])), strict=False))


Read = Callable[[int, str], Array]
"""From an offset in the payload and a type, that number of each record of a group."""


def _reader(data: Bytes, begins: Array) -> Read:
    places = begins.astype(np.int64)
    return lambda offset, dtype: numbers_at(data[offset:], places, dtype)


def _column(chunk: Columns, name: str, dtype: type, filler: int = 0) -> Array:
    if name not in chunk:
        chunk[name] = np.full(len(chunk["time_ns"]), filler, dtype)
    return chunk[name]


def _set_ids(chunk: Columns, group: Int64s, read: Read, format_: Format, plan: Plan) -> None:
    tids = None if plan.tid_at is None else read(plan.tid_at, "<i4")
    if plan.pid_at is not None:
        # The stack of another process would be read with the wrong address space.
        pids = read(plan.pid_at, "<i4")
        strangers = group[chunk["pid"][group] != pids]
        chunk["tid"][strangers] = chunk["stack_tid"][strangers] = ABSENT
        chunk["pid"][group] = pids
    elif tids is not None:
        chunk["stack_tid"][group] = tids
        if format_.has_ids:
            chunk["pid"][group] = ABSENT
    if tids is not None:
        chunk["tid"][group] = tids


def _set_duration(chunk: Columns, group: Int64s, read: Read, plan: Plan, log: Log) -> None:
    if "InitialTime" in plan.offsets:
        spans_ns = chunk["time_ns"][group] - log.clock.to_ns(read(plan.offsets["InitialTime"], "<i8"))
    elif "HighResResponseTime" in plan.offsets:
        spans_ns = ticks_to_ns(read(plan.offsets["HighResResponseTime"], "<i8"), log.counter_hz)
    else:
        return
    is_possible = (spans_ns >= 0) & (spans_ns < MOST_NS)
    _column(chunk, "duration_ns", np.int64, ABSENT)[group] = np.where(is_possible, spans_ns, ABSENT)


def _set_sample(chunk: Columns, group: Int64s, read: Read, format_: Format, plan: Plan) -> None:
    addresses = read(plan.offsets["InstructionPointer"], f"<u{format_.pointer_bytes}")
    _column(chunk, "address", np.uint64)[group] = addresses
    _column(chunk, "space", np.int8)[group] = np.where(addresses >> 8 * format_.pointer_bytes - 1, KERNEL, USER)
    is_idle, counts = chunk["tid"][group] == 0, np.ones(1, np.uint16)
    if "Flags" in plan.offsets:
        is_idle &= read(plan.offsets["Flags"], "<u1") & (kinds.IN_DPC | kinds.IN_ISR) == 0
        counts = np.maximum(read(plan.offsets["Count"], "<u2"), 1)
    _column(chunk, "idle", np.bool_)[group] = is_idle
    _column(chunk, "count", np.uint16)[group] = counts
