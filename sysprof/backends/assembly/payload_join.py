"""Lines up the events' own fields, which are kept in the order of the file, with the events in time order."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from sysprof_parsers.columns.arrays import Array

_BLOCK_BITS = 10
_FEW_CHUNKS = 8


class RowIndex:
    """Which chunks of a spool may hold fields of some events, so that a window of time reads no others."""

    def __init__(self) -> None:
        self._blocks: list[slice] = []

    def add(self, rows: Array) -> None:
        """The `row` of each record in the spool's next chunk. It is negative for a record that is no event."""
        first, last = max(int(rows.min(initial=2**31 - 1)), 0), int(rows.max(initial=0))
        self._blocks.append(slice(first >> _BLOCK_BITS, (last >> _BLOCK_BITS) + 1))

    def chunks_with(self, event_rows: Array, among: Iterable[int]) -> list[int]:
        if not len(event_rows):
            return []
        first, last = int(event_rows.min()) >> _BLOCK_BITS, int(event_rows.max()) >> _BLOCK_BITS
        near = [index for index in among if self._blocks[index].start <= last and self._blocks[index].stop > first]
        if len(near) <= _FEW_CHUNKS:
            return near
        # An idle CPU's buffer is written long after its time, so the chunks in between may not be needed.
        is_wanted = np.bincount(event_rows >> _BLOCK_BITS) > 0
        return [index for index in near if is_wanted[self._blocks[index]].any()]


def in_event_order(fields: pl.DataFrame, field_rows: Array, event_rows: Array) -> pl.DataFrame:
    """One row of `fields` for each event, or nulls if it has none. Both sides are known by their `row`.

    It empties `fields` a column at a time, so that they are never in memory twice.
    """
    first, last = (int(event_rows.min()), int(event_rows.max())) if len(event_rows) else (0, 0)
    # The two outer places take the rows that no event asks for.
    place_of_row = np.full(last - first + 3, -1, np.int32)
    slots = (field_rows.astype(np.intp) - (first - 1)).clip(0, len(place_of_row) - 1)
    place_of_row[slots] = np.arange(len(field_rows), dtype=np.int32)
    found = place_of_row.take(np.subtract(event_rows, first - 1, dtype=np.intp))
    places = pl.Series(found.view(np.uint32))
    if found.min(initial=0) < 0:
        places = places.set(pl.Series(found < 0), None)
    return pl.DataFrame([fields.drop_in_place(name).rechunk().gather(places) for name in fields.columns])
