"""Completes the chains whose user frames the kernel left out: deferred to a later record, or dumped as raw stack."""

import zlib
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from sysprof.backends.assembly.capture import Unwind
from sysprof.symbols.address_maps import AddressMaps
from sysprof.symbols.symbolizer import Symbolizer
from sysprof.trace.problems import Problems
from sysprof_parsers.columns.arrays import Array, Bytes, Columns, Int32s, Int64s
from sysprof_parsers.columns.chains import TRUNCATED, USER_FRAMES, Chains
from sysprof_parsers.columns.ranges import numbers_at
from sysprof_parsers.errors import FormatError
from sysprof_parsers.perf.codes import Record
from sysprof_parsers.perf.reader import Batch, PerfReader


class UserStacks:
    def __init__(self, reader: PerfReader, chains: Chains) -> None:
        self.count_problems: Callable[[], None] = lambda: None
        """Says why stacks ended early, once all are unwound."""
        self._reader, self._metadata, self._chains = reader, reader.metadata, chains
        self._batches_with_dumps: set[int] = set()
        self._deferred = [pl.DataFrame(schema={"tid": pl.Int32, "cookie": pl.Int64, "user_chain": pl.Int32})]

    @property
    def has_dumps(self) -> bool:
        return bool(self._batches_with_dumps)

    def add_deferred(self, batch: Batch, records: Int64s) -> None:
        if len(chosen := records[batch.rows["type"][records] == Record.CALLCHAIN_DEFERRED]):
            columns = {name: batch.rows[name][chosen] for name in ("tid", "cookie")}
            columns["user_chain"] = self._chains.intern(batch.words, batch.starts)[chosen]
            self._deferred.append(pl.DataFrame(columns))

    def columns(self, batch: Batch, records: Int64s) -> Columns:
        """What a chunk of these samples must carry for their stacks to be completed later.

        Dumps are nearly all of the file, so they are read from it a second time.
        """
        rows, plans = batch.rows, batch.plans.per_attr
        columns: Columns = {"cookie": rows["cookie"][records]} if rows["cookie"].any() else {}
        if not plans["has_stack"].any():
            return columns
        places = np.flatnonzero((rows["registers_at"][records] > 0) & (plans["has_stack"][rows["attr"][records]] > 0))
        if not len(places):
            return columns
        self._batches_with_dumps.add(batch.number)
        dumped = rows[records[places]]
        dumps = {
            "dump_places": places,
            "dump_masks": np.array([attr.user_registers for attr in self._metadata.attrs], np.uint64)[dumped["attr"]],
            "dump_registers_at": dumped["registers_at"].copy(),
            "dump_starts": dumped["stack_at"].copy(),
            "dump_sizes": dumped["stack_size"].copy(),
        }
        return columns | dumps | {"dump_fingerprint": _fingerprint(batch.data, self._registers(batch.data, dumps))}

    def join_deferred(self, chunk: Columns) -> None:
        if "cookie" not in chunk:
            return
        if len(self._deferred) > 1:
            self._deferred = [pl.concat(self._deferred).unique(("tid", "cookie"))]
        places = np.flatnonzero(chunk["cookie"])
        waiting = pl.DataFrame({"tid": chunk["tid"][places], "cookie": chunk["cookie"][places]})
        found = waiting.join(self._deferred[0], on=("tid", "cookie"), how="left", maintain_order="left")["user_chain"]
        user_chains = found.fill_null(self._word(TRUNCATED)).to_numpy()
        self._continue(chunk, places, self._chains.joined(np.full(len(places), self._word(USER_FRAMES)), user_chains))

    def unwinding(self, symbolizer: Symbolizer, maps: AddressMaps, arch: str | None, problems: Problems) -> Unwind:
        from sysprof.symbols.unwind.unwinder import Unwinder

        unwinder = Unwinder(symbolizer, maps, arch, problems)
        self.count_problems = unwinder.count_problems

        blocks = self._reader.data_again(self._batches_with_dumps)

        def unwind(chunk: Columns, user_roots: Int32s) -> Int32s:
            """Takes the chunks in their order."""
            if "dump_places" not in chunk:
                return chunk["chain_id"]
            data, registers = self._read_again(blocks, chunk)
            for mask in np.unique(chunk["dump_masks"]).tolist():
                alike = np.flatnonzero(chunk["dump_masks"] == mask)
                places, starts, sizes = (chunk[f"dump_{name}"][alike] for name in ("places", "starts", "sizes"))
                frames = unwinder.unwind(
                    user_roots[places], registers[alike, : mask.bit_count()], mask, data, starts, sizes
                )
                self._continue(chunk, places, self._chains.intern(*frames))
            return chunk["chain_id"]

        return unwind

    def _read_again(self, blocks: Iterator[Bytes], chunk: Columns) -> tuple[Bytes, Array]:
        """The chunk's batch, and its registers."""
        data, fingerprint = next(blocks, None), chunk["dump_fingerprint"]
        if data is not None and len(data) == fingerprint[0]:
            registers = self._registers(data, chunk)
            if np.array_equal(_fingerprint(data, registers), fingerprint):
                return data, registers
        raise FormatError("it changed while it was being read")

    def _registers(self, data: Bytes, dumps: Columns) -> Array:
        words = np.arange(int(np.bitwise_count(dumps["dump_masks"]).max()))
        positions = np.minimum(dumps["dump_registers_at"][:, None] + 8 * words, len(data) - 8)
        return numbers_at(data, positions, self._metadata.layouts.order + "u8")

    def _continue(self, chunk: Columns, places: Int64s, user_chain_ids: Array) -> None:
        chunk["chain_id"][places] = self._chains.joined(chunk["chain_id"][places], user_chain_ids)

    def _word(self, marker: int) -> int:
        """The id of the chain that is this marker alone."""
        return int(self._chains.intern(np.array([marker], np.uint64), np.arange(2))[0])


def _fingerprint(data: Bytes, registers: Array) -> Int64s:
    """Tells another recording at the same path, and lets one that has only grown pass."""
    return np.array([len(data), zlib.crc32(registers.tobytes())], np.int64)
