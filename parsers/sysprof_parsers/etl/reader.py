"""Reads the .etl files of one recording, a batch of records at a time."""

from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sysprof_parsers.columns.arrays import Bytes, Int32s, Int64s
from sysprof_parsers.errors import FormatError
from sysprof_parsers.etl import headers
from sysprof_parsers.etl.buffers import Block, Buffer, BufferStream
from sysprof_parsers.etl.coverage import Coverage
from sysprof_parsers.etl.formats import Format, format_of
from sysprof_parsers.etl.log import Log, read_log
from sysprof_parsers.etl.records import MAX_FORMATS, Records, Walker

_UNNAMED = Format("Unnamed")


@dataclass(frozen=True)
class Batch:
    data: Bytes
    records: Records
    time_ns: Int64s
    cpu: Int32s
    log: Log
    fraction_done: float


class EtlReader:
    """`formats`, `flaws`, `coverage` and `record_count` grow as the batches are read."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.flaws: Counter[str] = Counter()
        self.formats: list[Format] = []
        self.coverage = Coverage()
        self.record_count = 0
        self._walker = Walker()
        logs, failure = {}, FormatError("it holds no .etl file")
        for path in paths:
            try:
                with path.open("rb") as file:
                    logs[path] = read_log(file)
            except FormatError as error:
                self.flaws["unreadable_files"] += 1
                failure = error
        if not logs:
            raise failure
        self.first_log = min(logs.values(), key=lambda log: log.fields.StartTime)
        """The one that gives time zero."""
        self.logs = {path: log.timed_from(self.first_log) for path, log in logs.items()}

    def __iter__(self) -> Generator[Batch, None, None]:
        total_bytes, done_bytes = sum(path.stat().st_size for path in self.logs), 0
        for path, log in self.logs.items():
            with path.open("rb", buffering=0) as file:
                stream = BufferStream(file, log.fields.BufferSize, self.flaws)
                for block in stream:
                    yield self._batch(block, log, min((done_bytes + stream.position) / max(total_bytes, 1), 1))
            done_bytes += stream.position
            is_circular = bool(log.fields.LogFileMode & headers.CIRCULAR_LOG)
            # A circular log counts the buffers that it has overwritten too.
            lacks_buffers = stream.count + stream.skips < log.fields.BuffersWritten and not is_circular
            is_cut, is_unfinished = stream.is_cut or (lacks_buffers and not stream.skips), not log.fields.EndTime
            self.flaws["cut_files"] += is_cut
            self.flaws["unfinished_files"] += is_unfinished and not is_cut
            self.flaws["wrapped_logs"] += self.coverage.end_file(
                is_circular=is_circular, is_cut=is_cut or is_unfinished, skips=stream.skips
            )

    def _batch(self, block: Block, log: Log, fraction_done: float) -> Batch:
        records = self._walker.walk(block, log.clock.origin_ticks)
        buffers = Buffer(*block.buffers.T)
        is_damaged = (records.stops >= 0) & (buffers.is_cut == 0)
        self.flaws["damaged_buffers"] += int(np.count_nonzero(is_damaged))
        self.record_count += len(records.format)
        if records.format.max(initial=-1) >= len(self.formats):
            ids, firsts = np.unique(records.format, return_index=True)
            for row in firsts[ids >= len(self.formats)]:
                start, begin = records.start[row], records.begin[row]
                record = block.data[start : begin + records.size[row]].tobytes()
                self.formats.append(_UNNAMED if len(self.formats) == MAX_FORMATS else format_of(record, begin - start))
        if len(self.formats) > MAX_FORMATS:
            self.flaws["unnamed_records"] += int(np.count_nonzero(records.format == MAX_FORMATS))
        time_ns = log.clock.to_ns(records.ticks)
        self.coverage.add(buffers, is_damaged, records.counts, time_ns)
        cpu = np.repeat(block.buffers[:, Buffer._fields.index("cpu")].astype(np.int32), records.counts)
        return Batch(block.data, records, time_ns, cpu, log, fraction_done)
