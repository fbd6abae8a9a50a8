"""A perf.data as batches of decoded records, in file order."""

import weakref
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from sysprof_parsers.binary.buffer_pool import Buffers
from sysprof_parsers.columns.arrays import Array, Bytes, Int64s
from sysprof_parsers.columns.chains import FIRST_MARKER, TRUNCATED, USER_FRAMES, signed
from sysprof_parsers.columns.prefetch import one_ahead
from sysprof_parsers.perf.codes import (
    DEFERRED_USER_FRAMES,
    FIRST_USER_RECORD,
    KNOWN_RECORDS,
    REGISTERS_ABI_SIMD,
    Record,
)
from sysprof_parsers.perf.header import read_header
from sysprof_parsers.perf.layouts import offsets_in
from sysprof_parsers.perf.metadata import Metadata
from sysprof_parsers.perf.record_plans import Plans, make_plans
from sysprof_parsers.perf.records import DECODED, MALFORMED, UNKNOWN_ID, decode_records
from sysprof_parsers.perf.stream import Block, RecordStream

_SPARE_WORDS_PER_RECORD = 3


@dataclass(frozen=True)
class Batch:
    data: Bytes
    rows: Array
    """One DECODED row for each record."""
    words: Int64s
    starts: Int64s
    """With `words`: each record's chain."""
    plans: Plans
    number: int
    """Counts from 0."""
    fraction_done: float
    is_sound: bool
    """Whether every record could be decoded."""


class PerfReader:
    """`paths` is the file with the header, then the other parts of a `--threads` recording.

    A pipe stream's metadata is complete only after the last batch, and may be a batch ahead before that.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self.with_chains = True
        """If a caller clears this, batches lack their chains, which `chains_again` can read later."""
        with paths[0].open("rb") as file:
            self.metadata, extent = read_header(file)
        self.record_counts: Counter[int] = Counter()
        self._extents = [(paths[0], extent), *((path, range(path.stat().st_size)) for path in paths[1:])]
        self._plans: Plans | None = None
        self._row_buffers, self._word_buffers = Buffers(), Buffers()
        self._held: dict[Path, BinaryIO] = {}
        if self.metadata.is_directory and len(paths) == 1:
            self.metadata.flaws["missing_parts"] += 1

    def __iter__(self) -> Generator[Batch, None, None]:
        """A caller that stops early closes the generator, to end the thread that reads ahead."""

        def decoded() -> Generator[Batch, None, None]:
            for number, (block, done) in enumerate(self._blocks(self.metadata)):
                self._count_records(block)
                yield self._decode(block, number, done, self.with_chains)

        with closing(one_ahead(decoded())) as batches:
            for batch in batches:
                if not batch.is_sound:
                    self._count_flaws(batch.rows)
                yield batch

    def hold_files(self) -> None:
        """Keep the files open while this reader lasts, so that it can read them again even if they are deleted."""
        for path, _ in self._extents:
            self._held[path] = path.open("rb", buffering=0)
            weakref.finalize(self, self._held[path].close)

    def chains_again(self) -> Generator[Batch, None, None]:
        """The same batches with their chains, unless the file has changed."""
        blocks = enumerate(self._blocks(Metadata(self.metadata.layouts)))
        return one_ahead(self._decode(block, number, done, with_chains=True) for number, (block, done) in blocks)

    def data_again(self, numbers: Collection[int]) -> Generator[Bytes, None, None]:
        """The `data` of these batches in file order, unless the file has changed. It is cheaper than keeping it."""
        blocks = islice(self._blocks(Metadata(self.metadata.layouts)), max(numbers) + 1)
        return one_ahead(block.data for number, (block, _) in enumerate(blocks) if number in numbers)

    def _blocks(self, metadata: Metadata) -> Iterator[tuple[Block, float]]:
        """Each with the fraction done."""
        total_bytes, done_bytes = sum(len(extent) for _, extent in self._extents), 0
        for path, extent in self._extents:
            with nullcontext(self._held[path]) if self._held else path.open("rb", buffering=0) as file:
                stream = RecordStream(file, extent, metadata)
                for block in stream:
                    yield block, min((done_bytes + stream.position - extent.start) / total_bytes, 1)
            done_bytes += len(extent)

    def _count_records(self, block: Block) -> None:
        counts = np.bincount(block.types)
        present = {int(record_type): int(counts[record_type]) for record_type in np.flatnonzero(counts)}
        self.record_counts.update(present)
        if self._plans is None or present.keys() & {Record.ATTR, Record.FEATURE, Record.SIMPLEPERF_EVENT_IDS}:
            self._plans = make_plans(self.metadata)

    def _decode(self, block: Block, number: int, fraction_done: float, with_chains: bool) -> Batch:
        assert self._plans
        layouts, plans, count = self.metadata.layouts, self._plans, len(block.offsets)
        header_at = offsets_in(layouts.record_header)
        types = (int(Record.SAMPLE), int(Record.CALLCHAIN_DEFERRED), FIRST_USER_RECORD)
        markers = (signed(word) for word in (FIRST_MARKER, USER_FRAMES, DEFERRED_USER_FRAMES, TRUNCATED))
        codes = (*types, header_at["misc"], header_at["size"], REGISTERS_ABI_SIMD, *markers)
        rows, starts = self._row_buffers.empty(count, DECODED), np.zeros(count + 1, np.int64)
        rows.view(np.uint8).fill(0)
        words = self._word_buffers.empty(len(block.data) // 8 + _SPARE_WORDS_PER_RECORD * count, np.int64)
        swap = layouts.order == ">"
        tables = (plans.per_attr, plans.ids, plans.attr_of_id, codes)
        sound = decode_records(block.data, block.offsets, swap, *tables, with_chains, rows, words, starts)
        return Batch(block.data, rows, words[: starts[-1]], starts, plans, number, fraction_done, sound == count)

    def _count_flaws(self, rows: Array) -> None:
        self.metadata.flaws["unknown_event_id"] += int(np.count_nonzero(rows["attr"] == UNKNOWN_ID))
        if len(malformed := rows["type"][rows["attr"] == MALFORMED]):
            self.metadata.flaws["malformed_records"] += int(np.isin(malformed, list(KNOWN_RECORDS)).sum())
