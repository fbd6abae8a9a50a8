"""The one pass over a perf.data: sorts each batch's records into events, chains and payloads."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from sysprof import progress
from sysprof.backends.capture import ABSENT, FOREIGN, KERNEL, NO_ADDRESS, USER
from sysprof.backends.linux.clock import Clock
from sysprof.backends.linux.event_types import EventTypes, Origin
from sysprof.backends.linux.payloads import Payloads
from sysprof.backends.linux.user_stacks import UserStacks
from sysprof.backends.spool import Spool
from sysprof_parsers.arrays import Array, Columns, Int32s, Int64s
from sysprof_parsers.chains import Chains
from sysprof_parsers.perf.codes import FIRST_USER_RECORD, MODE_MASK, Mode, Record
from sysprof_parsers.perf.counters import CounterReadings
from sysprof_parsers.perf.fields import gather
from sysprof_parsers.perf.layouts import offsets_in
from sysprof_parsers.perf.parts import record_extents, sample_extents
from sysprof_parsers.perf.reader import Batch, PerfReader

_SPACE_OF_MODE = np.full(MODE_MASK + 1, FOREIGN, np.int8)
_SPACE_OF_MODE[[Mode.KERNEL, Mode.USER]] = KERNEL, USER
_EVENT_RECORDS = frozenset(r for r in Record if r < FIRST_USER_RECORD and r != Record.CALLCHAIN_DEFERRED)
_RECORDS_ABOUT_A_TASK = (Record.FORK, Record.EXIT, Record.COMM, Record.MMAP, Record.MMAP2)


class Collection:
    """Everything that the pass keeps. Times are still those of perf's clock."""

    def __init__(self, reader: PerfReader) -> None:
        self.metadata = reader.metadata
        self.types = EventTypes(self.metadata)
        self.clock = Clock()
        self.events = Spool()
        self.event_count = 0
        self.chains = Chains()
        self.payloads = Payloads(self.metadata.layouts.order)
        self.user_stacks = UserStacks(reader, self.chains)
        self._counters = CounterReadings(self.metadata)
        self._records_before = 0
        with closing(iter(reader)) as batches:
            for batch in batches:
                progress.report("Reading perf.data", batch.fraction_done)
                self._add(batch)
        self.types.add_silent_attrs()
        self.record_counts = reader.record_counts

    def _add(self, batch: Batch) -> None:
        rows, times = batch.rows, self.clock.times(batch)
        chain_ids = self.chains.intern(batch.words, batch.starts)
        readable, is_sample = rows["attr"] >= 0, rows["type"] == Record.SAMPLE
        if len(samples := np.flatnonzero(readable & is_sample)):
            self._add_samples(batch, samples, times, chain_ids)
        if len(others := np.flatnonzero(readable & ~is_sample)):
            self.user_stacks.add_deferred(rows[others], chain_ids[others])
            self._add_records(batch, others, times)
        self._records_before += len(rows)

    def _add_samples(self, batch: Batch, records: Int64s, times: Int64s, chain_ids: Int32s) -> None:
        rows, plans = batch.rows, batch.plans.per_attr
        attrs, weights = rows["attr"][records], rows["period"][records]
        if plans["read_member_bytes"].any() and (reads := rows["read_at"][records] > 0).any():
            members = self._counters.members(batch, records[reads])
            merged = [
                np.concatenate([own[~reads], more])
                for own, more in zip((records, attrs, weights), members, strict=True)
            ]
            records, attrs, weights = (column[np.argsort(merged[0], kind="stable")] for column in merged)
        if not len(records):
            return
        spaces = _SPACE_OF_MODE[rows["misc"][records] & MODE_MASK]
        chunk = self._who_and_when(rows, records, times)
        chunk |= {"weight": weights, "address": rows["ip"][records].view(np.uint64), "space": spaces}
        chunk["idle"] = (chunk["tid"] == 0) & (chunk["pid"] <= 0) & (spaces != USER)
        # A sample without a time of its own came no earlier than the first that has one.
        chunk["time_ns"] = np.where(chunk["time_ns"] > 0, chunk["time_ns"], self.clock.first_ns or 0)
        if not plans["ip"].all():
            spaces[plans["ip"][rows["attr"][records]] == 0] = NO_ADDRESS
        if plans["has_chain"].any() or len(batch.words):
            chunk["chain_id"] = chain_ids[records]
            chunk |= self.user_stacks.columns(batch, records)
        for attr, places in _groups(attrs):
            type_id = self.types.id_of(Origin(Record.SAMPLE, attr))
            chunk["type_id"][places] = type_id
            tally = self.types.tallies[type_id]
            tally.events += len(places)
            tally.weight += float(weights[places].clip(0).sum(dtype=np.float64))
            tally.in_idle_thread |= bool(chunk["idle"][places].any())
            # The members of a group that was read have no record, and so no fields, of their own.
            own = places[rows["attr"][records[places]] == attr]
            if extents := sample_extents(self.metadata, self.metadata.attrs[attr], rows, records[own]):
                plain = {"row": self.event_count + own, "time": chunk["time_ns"][own]}
                self.payloads.add(type_id, plain, batch.data, extents)
        self._spool(chunk)

    def _add_records(self, batch: Batch, records: Int64s, times: Int64s) -> None:
        """Those without a time describe what was there before: they shape names and maps, and are no events."""
        rows = batch.rows
        records = records[np.isin(rows["type"][records], list(_EVENT_RECORDS))]
        chunk = self._who_and_when(rows, records, times)
        is_event = chunk["time_ns"] > 0
        event_rows = np.where(is_event, self.event_count + np.cumsum(is_event) - 1, ABSENT)
        for record_type, of_type in _groups(rows["type"][records]):
            if record_type in _RECORDS_ABOUT_A_TASK:
                self._take_task_from_body(batch, record_type, records, of_type, chunk)
            is_main = (chunk["pid"][of_type] == chunk["tid"][of_type]) & (record_type in (Record.FORK, Record.EXIT))
            for of_process, among in _groups(is_main):
                places = of_type[among]
                type_id = self.types.id_of(Origin(record_type, of_process=bool(of_process)))
                chunk["type_id"][places] = type_id
                self.types.tallies[type_id].events += int(np.count_nonzero(is_event[places]))
                chosen = records[places]
                plain = {"row": event_rows[places], "time": times[chosen], "misc": rows["misc"][chosen]}
                plain["sequence"] = self._records_before + chosen
                self.payloads.add(type_id, plain, batch.data, record_extents(rows, chosen))
        self._spool({name: column[is_event] for name, column in chunk.items()})

    def _take_task_from_body(
        self, batch: Batch, record_type: int, records: Int64s, places: Int64s, chunk: Columns
    ) -> None:
        """The trailer of a FORK names the parent, and old files have no trailer."""
        layouts = self.metadata.layouts
        offsets = offsets_in(layouts.bodies[record_type])
        places = places[batch.rows["raw_size"][records[places]] >= offsets["tid"] + layouts.i32.sizeof()]
        for name in ("pid", "tid"):
            positions = batch.rows["raw_at"][records[places]] + offsets[name]
            chunk[name][places] = gather(batch.data, positions, layouts.order + "i4").clip(ABSENT)

    @staticmethod
    def _who_and_when(rows: Array, records: Int64s, times: Int64s) -> Columns:
        chunk = {name: np.maximum(rows[name][records], ABSENT) for name in ("pid", "tid", "cpu")}
        return {**chunk, "time_ns": times[records], "type_id": np.empty(len(records), np.int32)}

    def _spool(self, chunk: Columns) -> None:
        if count := len(chunk["time_ns"]):
            self.events.append(chunk)
            self.event_count += count


def _groups(keys: Array) -> Iterator[tuple[int, Int64s]]:
    """Each distinct small number, with the places that hold it."""
    if not len(keys):
        return
    counts = np.bincount(keys)
    present = np.flatnonzero(counts)
    order = np.argsort(keys.astype(np.uint16), kind="stable") if len(present) > 1 else np.arange(len(keys))
    yield from zip(present.tolist(), np.split(order, np.cumsum(counts[present])[:-1]), strict=True)
