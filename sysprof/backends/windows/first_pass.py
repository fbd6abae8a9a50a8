"""One pass over the records of an ETL: spools the events and their payloads, and sets the stack records aside."""

from collections import Counter
from collections.abc import Generator
from contextlib import closing

import numpy as np

from sysprof import progress
from sysprof.backends.assembly.capture import ABSENT, KERNEL, USER
from sysprof.backends.assembly.spool import Spool
from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.compact_switches import CompactSwitches
from sysprof.backends.windows.event_columns import Plan, Role, plan_of
from sysprof.backends.windows.payload_store import StoredPayloads
from sysprof.backends.windows.stack_records import Owners, StackRecords
from sysprof_parsers.columns.arrays import Array, Bools, Columns, Int64s, groups
from sysprof_parsers.columns.prefetch import one_ahead
from sysprof_parsers.columns.ranges import NumberReader, joined, number_reader, numbers_at
from sysprof_parsers.etl import headers
from sysprof_parsers.etl.coverage import ANY_CPU
from sysprof_parsers.etl.formats import Format
from sysprof_parsers.etl.log import MOST_NS, Log, ticks_to_ns
from sysprof_parsers.etl.reader import Batch, EtlReader
from sysprof_parsers.etl.values import fixed_part

_ACTIVITY_AT = fixed_part(headers.EVENT)[0]["activity"]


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
        # Three threads: one walks the records, one takes out the events, and this one takes out the stacks.
        with closing(one_ahead(self._with_events(one_ahead(iter(reader))))) as batches:
            for batch, rows, chunk, others in batches:
                progress.report("Reading events", batch.fraction_done)
                self._add_others(batch, others, Owners(rows, chunk))
                if len(rows):
                    self.events.append(chunk)
        for chunk, data, sizes in self._compact.expanded(self.formats):
            self.payloads.add(int(chunk["type_id"][0]), np.arange(len(sizes)), data, sizes, chunk)
            self.payloads.row_count += len(sizes)
            self.events.append(chunk)
            self.last_kernel_ns = max(self.last_kernel_ns, int(chunk["time_ns"].max()))

    @property
    def is_whole(self) -> bool:
        """Whether nothing was lost or skipped, so that the lack of an event means something."""
        logs = [log.fields for log in self.reader.logs.values()]
        return not (self.reader.flaws + self.flaws) and not any(log.EventsLost or log.BuffersLost for log in logs)

    def scheduler_gaps(self) -> Int64s:
        """Rows of a CPU, a start and an end. Other sessions go on after the kernel's, and show no switches."""
        return np.concatenate([[[ANY_CPU, self.last_kernel_ns, MOST_NS]], *self.reader.coverage.gaps])

    def threadless_formats(self) -> Bools:
        """By format. That of the compact switches comes last, has no plan, and names its threads."""
        return np.array([*(plan.is_threadless for plan in self._plans), False])

    def _with_events(
        self, batches: Generator[Batch, None, None]
    ) -> Generator[tuple[Batch, Int64s, Columns, Int64s], None, None]:
        """Each batch with the rows that are events, those events, and the other rows that are sound."""
        with closing(batches):
            for batch in batches:
                if len(self._plans) < len(self.formats):
                    self._plans += map(plan_of, self.formats[len(self._plans) :])
                    self._roles, self._least_bytes = np.array([(p.role, p.least_bytes) for p in self._plans]).T.copy()
                format_ids = batch.records.format.astype(np.intp)
                is_sound = batch.records.size >= self._least_bytes.take(format_ids)
                is_sound &= (batch.time_ns < MOST_NS) & (batch.time_ns > -MOST_NS)
                self.flaws["malformed_records"] += len(is_sound) - int(np.count_nonzero(is_sound))
                is_event = self._roles.take(format_ids) == Role.EVENT
                rows = np.flatnonzero(is_sound & is_event)
                yield batch, rows, self._events_of(batch, rows), np.flatnonzero(is_sound & ~is_event)

    def _add_others(self, batch: Batch, others: Int64s, owners: Owners) -> None:
        if batch.records.stack_item.any():
            self.stacks.add_items(batch, owners)
        for format_id, group in groups(batch.records.format.take(others)):
            plan, format_, rows = self._plans[format_id], self.formats[format_id], others.take(group)
            if plan.role == Role.SWITCH_BATCH:
                self._compact.add(batch, rows)
            else:
                self.stacks.add(batch, rows, format_, plan, owners)

    def _events_of(self, batch: Batch, rows: Int64s) -> Columns:
        """Also stores their payloads."""
        records = batch.records
        columns: Columns = {"time_ns": batch.time_ns, "type_id": records.format, "cpu": batch.cpu, "pid": records.pid}
        chunk = {name: column.take(rows) for name, column in (columns | {"tid": records.tid}).items()}
        chunk["stack_tid"] = chunk["tid"].copy()
        for format_id, group in groups(chunk["type_id"]):
            plan, format_, own = self._plans[format_id], self.formats[format_id], rows.take(group)
            sizes = records.size.take(own)
            data = joined(batch.data, records.begin.take(own), sizes)
            if format_.by_merging:
                # Its pid is the image's and its tid is the logger's, which would move that thread.
                chunk["tid"][group] = chunk["stack_tid"][group] = ABSENT
            elif format_.provider is None:
                self.last_kernel_ns = max(self.last_kernel_ns, int(chunk["time_ns"].take(group).max()))
            if plan.least_bytes:
                read = number_reader(data, sizes)
                _set_ids(chunk, group, read, format_, plan)
                _set_duration(chunk, group, read, plan, batch.log)
                if "InstructionPointer" in plan.offsets:
                    _set_sample(chunk, group, read, format_, plan)
                    self.sampled_logs.add(id(batch.log))
                elif "Routine" in plan.offsets:
                    _set_address(chunk, group, read, format_, plan.offsets["Routine"])
            self.payloads.add(format_id, group, data, sizes, chunk, **_activity_ids(batch, own, format_))
        # Only the idle threads have the id 0. Beside another process, it stands for no thread.
        chunk["tid"][(chunk["tid"] < 0) | ((chunk["tid"] == 0) & (chunk["pid"] > 0))] = ABSENT
        np.maximum(chunk["pid"], ABSENT, out=chunk["pid"])
        self.payloads.row_count += len(rows)
        return chunk


def _column(chunk: Columns, name: str, dtype: type, filler: int = 0) -> Array:
    if name not in chunk:
        chunk[name] = np.full(len(chunk["time_ns"]), filler, dtype)
    return chunk[name]


def _set_ids(chunk: Columns, group: Int64s, read: NumberReader, format_: Format, plan: Plan) -> None:
    tids = None if plan.tid_at is None else read(plan.tid_at, "<i4")
    if plan.pid_at is not None:
        # The stack of another process would be read with the wrong address space.
        pids = read(plan.pid_at, "<i4")
        strangers = group[chunk["pid"][group] != pids]
        chunk["tid"][strangers] = chunk["stack_tid"][strangers] = ABSENT
        chunk["pid"][group] = pids
        if format_.event == event_kinds.THREAD_RUNDOWN:
            # Windows walks the stack of the thread that is listed, and not that of the one which lists it.
            chunk["stack_tid"][group] = tids
    elif tids is not None:
        chunk["stack_tid"][group] = tids
        if format_.has_ids:
            chunk["pid"][group] = ABSENT
    if tids is not None:
        chunk["tid"][group] = tids


def _set_duration(chunk: Columns, group: Int64s, read: NumberReader, plan: Plan, log: Log) -> None:
    if "InitialTime" in plan.offsets:
        spans_ns = chunk["time_ns"][group] - log.clock.to_ns(read(plan.offsets["InitialTime"], "<i8"))
    elif "HighResResponseTime" in plan.offsets:
        spans_ns = ticks_to_ns(read(plan.offsets["HighResResponseTime"], "<i8"), log.counter_hz)
    else:
        return
    is_possible = (spans_ns >= 0) & (spans_ns < MOST_NS)
    _column(chunk, "duration_ns", np.int64, ABSENT)[group] = np.where(is_possible, spans_ns, ABSENT)


def _activity_ids(batch: Batch, rows: Int64s, format_: Format) -> Columns:
    if not format_.has_activity_id or format_.opcode not in (headers.START, headers.STOP):
        return {}
    places = batch.records.start.take(rows) + _ACTIVITY_AT
    low, high = (numbers_at(batch.data, places + offset, "<u8") for offset in (0, 8))
    return {"activity_low": low, "activity_high": high}


def _set_address(chunk: Columns, group: Int64s, read: NumberReader, format_: Format, offset: int) -> None:
    addresses = read(offset, f"<u{format_.pointer_bytes}")
    top_bits = addresses >> (8 * format_.pointer_bytes - 1)
    _column(chunk, "address", np.uint64)[group] = addresses
    _column(chunk, "space", np.int8)[group] = np.where(top_bits, KERNEL, USER)


def _set_sample(chunk: Columns, group: Int64s, read: NumberReader, format_: Format, plan: Plan) -> None:
    _set_address(chunk, group, read, format_, plan.offsets["InstructionPointer"])
    is_idle, counts = chunk["tid"][group] == 0, np.ones(1, np.uint16)
    if "Flags" in plan.offsets:
        is_idle &= read(plan.offsets["Flags"], "<u1") & (event_kinds.IN_DPC | event_kinds.IN_ISR) == 0
        counts = np.maximum(read(plan.offsets["Count"], "<u2"), 1)
    _column(chunk, "idle", np.bool_)[group] = is_idle
    _column(chunk, "count", np.uint16)[group] = counts
