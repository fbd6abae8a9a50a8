"""The events' own bytes, kept by event type and decoded only when someone asks."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from sysprof.backends.assembly.payload_join import RowIndex
from sysprof.backends.assembly.spool import Spool
from sysprof_parsers.columns.arrays import Array, Bytes, Columns, starts_of
from sysprof_parsers.columns.ranges import joined
from sysprof_parsers.perf.fields import decode_packed
from sysprof_parsers.perf.record_parts import Extents, Parts

_MEMORY_BYTES = 32 << 20
_ROWS_WORTH_DECODING = 4096


@dataclass(frozen=True)
class PayloadChunk:
    columns: Columns
    order: str

    def decode(self, parts: Parts, chosen: Array | None = None) -> list[pl.Series]:
        decoded = []
        for part, fields in parts.items():
            data, sizes = self.columns[f"{part}.bytes"], self.columns[f"{part}.sizes"]
            if chosen is not None:
                data, sizes = joined(data, starts_of(sizes)[chosen], sizes[chosen]), sizes[chosen]
            decoded += decode_packed(data, sizes, fields, self.order)
        return decoded


class Payloads:
    def __init__(self, order: str) -> None:
        self._order = order
        self._spool = Spool(_MEMORY_BYTES)
        self._chunks_of: dict[int, list[int]] = defaultdict(list)
        self._index = RowIndex()

    def add(self, type_id: int, plain: Columns, data: Bytes, extents: Extents) -> None:
        """Keep the parts of some records of one type, and the `plain` columns, among which is `row`."""
        chunk = dict(plain)
        for part, (begins, sizes) in extents.items():
            chunk[f"{part}.bytes"], chunk[f"{part}.sizes"] = joined(data, begins, sizes), sizes.astype(np.uint16)
        self._chunks_of[type_id].append(len(self._spool))
        self._spool.append(chunk)
        self._index.add(plain["row"])

    def table(
        self, parts_by_type: Mapping[int, Parts], plain: Collection[str], rows: Array | None = None
    ) -> tuple[Columns, pl.DataFrame]:
        """These plain columns, and the fields, of the records of these types: all, or at least those of `rows`."""
        pieces: dict[str, list[Array]] = {name: [] for name in plain}
        frames = []
        for type_id, parts in parts_by_type.items():
            for chunk in self.chunks(type_id, rows):
                frames.append(pl.DataFrame(chunk.decode(parts)))
                for name in plain:
                    pieces[name].append(chunk.columns[name])
        columns = {name: np.concatenate(arrays or [np.zeros(0, np.int64)]) for name, arrays in pieces.items()}
        return columns, pl.concat(frames or map(self._empty, parts_by_type.values()), how="diagonal_relaxed")

    def chunks(self, type_id: int, wanted_rows: Array | None = None) -> Iterator[PayloadChunk]:
        """A rare record comes a few to a chunk, and decoding costs as much for a few as for thousands."""
        waiting: list[Columns] = []
        rows, indices = 0, self._chunks_of.get(type_id, [])
        if wanted_rows is not None:
            indices = self._index.chunks_with(wanted_rows, indices)
        for index in indices:
            waiting.append(self._spool.read(index))
            rows += len(waiting[-1]["row"])
            if rows >= _ROWS_WORTH_DECODING or index == indices[-1]:
                merged = {
                    name: np.concatenate([chunk[name] for chunk in waiting]) for name in waiting[0] if waiting[1:]
                }
                yield PayloadChunk(merged or waiting[0], self._order)
                waiting, rows = [], 0

    def _empty(self, parts: Parts) -> pl.DataFrame:
        nothing: Columns = {f"{part}.{what}": np.zeros(0, np.uint8) for part in parts for what in ("bytes", "sizes")}
        return pl.DataFrame(PayloadChunk(nothing, self._order).decode(parts))


def only_fields(parts: Parts, names: Iterable[str]) -> Parts:
    wanted = set(names)
    chosen = {part: tuple(field for field in fields if field.name in wanted) for part, fields in parts.items()}
    return {part: fields for part, fields in chosen.items() if fields}
