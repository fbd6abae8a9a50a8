"""The one pass over a perf.data: sorts each batch's records into events, chains and payloads."""

from contextlib import closing

import numpy as np

from sysprof import progress
from sysprof.backends.assembly.capture import ABSENT, NO_ADDRESS
from sysprof.backends.assembly.spool import Spool
from sysprof.backends.linux.call_arguments import CallArguments
from sysprof.backends.linux.clock import Clock
from sysprof.backends.linux.event_columns import by_attr, event_columns, split_records
from sysprof.backends.linux.event_fields import Payloads
from sysprof.backends.linux.event_types import EventTypes, Origin
from sysprof.backends.linux.perf_command import PerfCommand
from sysprof.backends.linux.user_stacks import UserStacks
from sysprof_parsers.columns.arrays import Array, Bools, Columns, Int64s, groups
from sysprof_parsers.columns.chains import Chains
from sysprof_parsers.columns.ranges import numbers_at
from sysprof_parsers.columns.repeats import first_alike
from sysprof_parsers.errors import FormatError
from sysprof_parsers.perf.attrs import TRACEPOINT
from sysprof_parsers.perf.codes import FIRST_USER_RECORD, Record
from sysprof_parsers.perf.counters import CounterReadings
from sysprof_parsers.perf.layouts import offsets_in
from sysprof_parsers.perf.reader import Batch, PerfReader
from sysprof_parsers.perf.record_parts import record_extents, sample_extents, sample_parts

_EVENT_RECORDS = frozenset(r for r in Record if r < FIRST_USER_RECORD and r != Record.CALLCHAIN_DEFERRED)
_RECORDS_ABOUT_A_TASK = (Record.FORK, Record.EXIT, Record.COMM, Record.MMAP, Record.MMAP2)


class Collection:
    """Everything that the pass keeps. Times are still those of perf's clock."""

    def __init__(self, reader: PerfReader) -> None:
        self._reader = reader
        self.metadata = reader.metadata
        self.types = EventTypes(self.metadata)
        self.clock = Clock()
        self.events = Spool()
        self.event_count = 0
        self.chains = Chains()
        self.payloads = Payloads(self.metadata.layouts.order)
        self.user_stacks = UserStacks(reader, self.chains)
        self.call_arguments = CallArguments(self.metadata)
        self._counters = CounterReadings(self.metadata)
        self._records_before = 0
        with closing(iter(reader)) as batches:
            for batch in batches:
                progress.report("Reading perf.data", batch.fraction_done)
                self._add(batch)
        self.types.add_silent_attrs()
        self.record_counts = reader.record_counts
        self.perf_command = PerfCommand.of(self.metadata.command_line)
        started_ns, sleep_ns = self.metadata.started_ns, self.perf_command.sleep_ns
        if self.perf_command.is_attached and started_ns and sleep_ns:
            self.clock.widen(started_ns, started_ns + sleep_ns)

    def add_chains(self, chunks: Spool) -> None:
        """Give the chunks of samples the chains that the pass left out, from a second reading of the file."""
        if self._reader.with_chains:
            return
        index_of = {int(chunks.read(index, ["batch"])["batch"][0]): index for index in range(len(chunks))}
        with closing(self._reader.chains_again()) as batches:
            for batch in batches:
                progress.report("Reading stacks", batch.fraction_done)
                self.user_stacks.add_deferred(batch, split_records(batch.rows)[1])
                if (index := index_of.get(batch.number)) is None:
                    continue
                chunk = chunks.read(index, ["batch", "record"])
                if not np.array_equal(chunk["batch"], _fingerprint(batch)):
                    break
                chunks.update(index, self._chain_columns(batch, chunk["record"].astype(np.int64)))
                del index_of[batch.number]
        if index_of:
            raise FormatError("it has changed since it was opened")
        for index in range(len(chunks)):
            chunk = chunks.read(index, ["tid", "cookie", "chain_id"])
            self.user_stacks.join_deferred(chunk)
            chunks.update(index, {"chain_id": chunk["chain_id"]})

    def _chain_columns(self, batch: Batch, records: Int64s) -> Columns:
        if not (len(batch.words) or batch.plans.per_attr["has_chain"].any()):
            return {}
        chain_ids = self.chains.intern(batch.words, batch.starts)[records]
        return {"chain_id": chain_ids} | self.user_stacks.columns(batch, records)

    def _add(self, batch: Batch) -> None:
        rows, times = batch.rows, self.clock.times(batch)
        samples, others = split_records(rows)
        if len(samples):
            self._add_samples(batch, samples, times)
        if len(others):
            if self._reader.with_chains:
                self.user_stacks.add_deferred(batch, others)
            self._add_records(batch, others, times)
        self._records_before += len(rows)

    def _add_samples(self, batch: Batch, records: Int64s, times: Int64s) -> None:
        rows, plans = batch.rows, batch.plans.per_attr
        members = None
        if plans["read_member_bytes"].any() and (reads := rows["read_at"][records] > 0).any():
            members = self._with_members(batch, records, reads)
            records = members[0]
        if not len(records):
            return
        # A sample without a time of its own came no earlier than the first that has one.
        chunk = event_columns(rows, records, times, self.clock.first_ns or 0)
        record_attrs = chunk["type_id"]
        attrs, chunk["weight"] = members[1:] if members else (record_attrs, chunk["weight"])
        if not plans["ip"].all():
            chunk["space"][plans["ip"][record_attrs] == 0] = NO_ADDRESS
        if self._reader.with_chains:
            chunk |= self._chain_columns(batch, records)
        else:
            chunk |= {"record": records.astype(np.int32), "batch": _fingerprint(batch)}
        chunk |= self.call_arguments.add(batch, records, record_attrs, self.event_count)
        type_of_attr = np.zeros(len(plans), np.int32)
        for attr, places, weight, has_idle in by_attr(attrs, chunk, len(plans)):
            type_id = type_of_attr[attr] = self.types.id_of(Origin(Record.SAMPLE, attr))
            tally = self.types.tallies[type_id]
            tally.events += len(places)
            tally.weight += weight
            tally.in_idle_thread |= has_idle
            if sample_parts(self.metadata, self.metadata.attrs[attr]):
                # The members of a group that was read have no record, and so no fields, of their own.
                own = places[record_attrs[places] == attr] if members else places
                self._add_fields(batch, attr, records, own, chunk)
        chunk["type_id"] = type_of_attr.take(attrs)
        self._spool(chunk)

    def _add_fields(self, batch: Batch, attr: int, records: Int64s, places: Int64s, chunk: Columns) -> None:
        """Keep the fields of the chunk's events at `places`. Those of a tracepoint are kept once, and shared."""
        described = self.metadata.attrs[attr]
        extents = sample_extents(self.metadata, described, batch.rows, records.take(places))
        rows = (self.event_count + places).astype(np.int32)
        if described.type == TRACEPOINT:
            alike = first_alike(batch.data, *extents["raw"])
            if "row" not in chunk:
                chunk["row"] = np.arange(self.event_count, self.event_count + len(records), dtype=np.int32)
            chunk["row"][places] = rows.take(alike)
            firsts = np.flatnonzero(alike == np.arange(len(alike), dtype=np.int32))
            rows, extents = rows[firsts], {"raw": (extents["raw"][0][firsts], extents["raw"][1][firsts])}
        latest_times = np.full(len(rows), chunk["time_ns"].take(places).max(initial=0))
        type_id = self.types.id_of(Origin(Record.SAMPLE, attr))
        self.payloads.add(type_id, {"row": rows, "latest_time": latest_times}, batch.data, extents)

    def _with_members(self, batch: Batch, records: Int64s, reads: Bools) -> list[Array]:
        """The record, attr and weight of each sample, with one for each counter of a group that was read."""
        plain = records[~reads]
        singles = (plain, batch.rows["attr"][plain], batch.rows["period"][plain])
        members = self._counters.members(batch, records[reads])
        merged = [np.concatenate(parts) for parts in zip(singles, members, strict=True)]
        return [column[np.argsort(merged[0], kind="stable")] for column in merged]

    def _add_records(self, batch: Batch, records: Int64s, times: Int64s) -> None:
        """Those without a time describe what was there before: they shape names and maps, and are no events."""
        rows = batch.rows
        records = records[np.isin(rows["type"][records], list(_EVENT_RECORDS))]
        chunk = event_columns(rows, records, times, 0)
        chunk = {name: chunk[name] for name in ("time_ns", "type_id", "pid", "tid", "cpu")}
        is_event = chunk["time_ns"] > 0
        event_rows = np.where(is_event, self.event_count + np.cumsum(is_event) - 1, ABSENT)
        for record_type, of_type in groups(rows["type"][records]):
            if record_type in _RECORDS_ABOUT_A_TASK:
                self._take_task_from_body(batch, record_type, records, of_type, chunk)
            is_main = (chunk["pid"][of_type] == chunk["tid"][of_type]) & (record_type in (Record.FORK, Record.EXIT))
            for of_process, among in groups(is_main):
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
            chunk[name][places] = numbers_at(batch.data, positions, layouts.order + "i4").clip(ABSENT)

    def _spool(self, chunk: Columns) -> None:
        if count := len(chunk["time_ns"]):
            self.events.append(chunk)
            self.event_count += count


def _fingerprint(batch: Batch) -> Int64s:
    """The batch's number, and what would differ in another recording."""
    return np.array([batch.number, len(batch.rows), batch.rows["time"].sum()])
