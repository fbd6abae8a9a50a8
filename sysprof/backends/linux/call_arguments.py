"""The first arguments of the system call that a thread was in, from the user registers of its samples."""

import numpy as np
import polars as pl

from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.assembly.payload_join import RowIndex, in_event_order
from sysprof.backends.assembly.spool import Spool
from sysprof.trace.schema import INT, KEY
from sysprof_parsers.columns.arrays import Array, Columns, Int64s
from sysprof_parsers.columns.ranges import numbers_at
from sysprof_parsers.columns.repeats import first_alike
from sysprof_parsers.perf.codes import MODE_MASK, Feature, Mode
from sysprof_parsers.perf.metadata import Metadata
from sysprof_parsers.perf.reader import Batch

ARGUMENTS = tuple(f"argument_{number}" for number in range(4))

# di, si, dx and r10, and x0 to x3, as each architecture's asm/perf_regs.h numbers them.
_REGISTERS = {"x86_64": (5, 4, 3, 18), "aarch64": (0, 1, 2, 3), "arm64": (0, 1, 2, 3)}
_ABI_64 = 2  # PERF_SAMPLE_REGS_ABI_64, in the word before the registers
_MEMORY_BYTES = 16 << 20


class CallArguments:
    def __init__(self, metadata: Metadata) -> None:
        self._metadata, self._spool, self._index = metadata, Spool(_MEMORY_BYTES), RowIndex()

    def add(self, batch: Batch, records: Int64s, attrs: Array, first_row: int) -> Columns:
        """`records` are the samples that become the events from `first_row` on. Gives their `arguments_row`, if any."""
        registers = _REGISTERS.get(self._metadata.texts.get(Feature.ARCH, ""))
        if registers is None or not batch.plans.per_attr["has_user_registers"].any():
            return {}
        arguments_rows = np.full(len(records), ABSENT, np.int32)
        # Only a stack tells which call the arguments are of.
        with_stacks = np.flatnonzero(batch.plans.per_attr["has_chain"].take(attrs))
        records, attrs = records[with_stacks], attrs[with_stacks]
        starts = batch.rows["any_registers_at"][records]
        in_kernel = (starts > 0) & (batch.rows["misc"][records] & MODE_MASK == Mode.KERNEL)
        word = self._metadata.layouts.order + "i8"
        for attr in np.flatnonzero(np.bincount(attrs[in_kernel])).tolist():
            mask = self._metadata.attrs[attr].user_registers
            if all(mask >> register & 1 for register in registers):
                places = np.flatnonzero(in_kernel & (attrs == attr))
                places = places[numbers_at(batch.data, starts[places] - 8, word) & _ABI_64 != 0]
                # A sample holds only the registers of its mask, in their order.
                offsets = (8 * (mask % (1 << register)).bit_count() for register in registers)
                values = np.column_stack([numbers_at(batch.data, starts[places] + offset, word) for offset in offsets])
                events = with_stacks[places]
                arguments_rows[events] = self._keep((first_row + events).astype(np.int32), values)
        return {"arguments_row": arguments_rows}

    def _keep(self, rows: Array, values: Array) -> Array:
        """Gives, for each row, the one under which its values are kept. A loop passes the same again and again."""
        size_bytes = 8 * len(ARGUMENTS)
        begins, sizes = size_bytes * np.arange(len(rows)), np.full(len(rows), size_bytes)
        alike = first_alike(values.reshape(-1).view(np.uint8), begins, sizes)
        firsts = np.flatnonzero(alike == np.arange(len(alike)))
        self._index.add(rows[firsts])
        self._spool.append({"row": rows[firsts]} | dict(zip(ARGUMENTS, values[firsts].T.copy(), strict=True)))
        return rows.take(alike)

    def __bool__(self) -> bool:
        return len(self._spool) > 0

    def of(self, event_rows: Array) -> pl.DataFrame:
        """ARGUMENTS for each of these values of `arguments_row`."""
        chunks = map(self._spool.read, self._index.chunks_with(event_rows, range(len(self._spool))))
        none = pl.DataFrame(schema={"row": KEY} | dict.fromkeys(ARGUMENTS, INT))
        arguments = pl.concat([none, *map(pl.DataFrame, chunks)])
        return in_event_order(arguments.drop("row"), arguments["row"].to_numpy(), event_rows)
