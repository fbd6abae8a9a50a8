"""Completes the chains whose user frames the kernel left out: deferred to a later record, or dumped as raw stack."""

from collections.abc import Callable

import numpy as np
import polars as pl

from sysprof.backends.assembly import Unwind
from sysprof.symbols.address_maps import AddressMaps
from sysprof.symbols.symbolizer import Symbolizer
from sysprof.trace.problems import Problems
from sysprof_parsers.arrays import Array, Columns, Int32s, Int64s, starts_of
from sysprof_parsers.chains import TRUNCATED, USER_FRAMES, Chains
from sysprof_parsers.perf.codes import Record
from sysprof_parsers.perf.fields import gather, packed
from sysprof_parsers.perf.metadata import Metadata
from sysprof_parsers.perf.reader import Batch


class UserStacks:
    def __init__(self, metadata: Metadata, chains: Chains) -> None:
        self.has_dumps = False
        self.count_problems: Callable[[], None] = lambda: None
        """Says why stacks ended early, once all are unwound."""
        self._metadata, self._chains = metadata, chains
        self._deferred = [pl.DataFrame(schema={"tid": pl.Int32, "cookie": pl.Int64, "user_chain": pl.Int32})]

    def add_deferred(self, rows: Array, chain_ids: Int32s) -> None:
        if (chosen := rows["type"] == Record.CALLCHAIN_DEFERRED).any():
            columns = {"tid": rows["tid"][chosen], "cookie": rows["cookie"][chosen], "user_chain": chain_ids[chosen]}
            self._deferred.append(pl.DataFrame(columns))

    def columns(self, batch: Batch, records: Int64s) -> Columns:
        """What a chunk of these samples must carry for their stacks to be completed later."""
        rows, plans = batch.rows, batch.plans.per_attr
        columns: Columns = {"cookie": rows["cookie"][records]} if rows["cookie"].any() else {}
        if not plans["has_stack"].any():
            return columns
        places = np.flatnonzero((rows["registers_at"][records] > 0) & (plans["has_stack"][rows["attr"][records]] > 0))
        if not len(places):
            return columns
        self.has_dumps, dumped = True, rows[records[places]]
        masks = np.array([attr.user_registers for attr in self._metadata.attrs], np.uint64)[dumped["attr"]]
        words = np.arange(int(np.bitwise_count(masks).max()))
        positions = np.minimum(dumped["registers_at"][:, None] + 8 * words, len(batch.data) - 8)
        return columns | {
            "dump_places": places,
            "dump_masks": masks,
            "dump_registers": gather(batch.data, positions, self._metadata.layouts.order + "u8"),
            "dump_sizes": dumped["stack_size"].astype(np.int64),
            "dump_bytes": packed(batch.data, dumped["stack_at"], dumped["stack_size"]),
        }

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
        from sysprof.symbols.unwinding import Unwinder

        unwinder = Unwinder(symbolizer, maps, arch, problems)
        self.count_problems = unwinder.count_problems

        def unwind(chunk: Columns, user_roots: Int32s) -> Int32s:
            if "dump_places" in chunk:
                starts = starts_of(chunk["dump_sizes"])[:-1]
                for mask in np.unique(chunk["dump_masks"]).tolist():
                    alike = np.flatnonzero(chunk["dump_masks"] == mask)
                    places, registers = chunk["dump_places"][alike], chunk["dump_registers"][alike, : mask.bit_count()]
                    frames = unwinder.unwind(
                        user_roots[places],
                        registers,
                        mask,
                        chunk["dump_bytes"],
                        starts[alike],
                        chunk["dump_sizes"][alike],
                    )
                    self._continue(chunk, places, self._chains.intern(*frames))
            return chunk["chain_id"]

        return unwind

    def _continue(self, chunk: Columns, places: Int64s, user_chain_ids: Array) -> None:
        chunk["chain_id"][places] = self._chains.joined(chunk["chain_id"][places], user_chain_ids)

    def _word(self, marker: int) -> int:
        """The id of the chain that is this marker alone."""
        return int(self._chains.intern(np.array([marker], np.uint64), np.arange(2))[0])
