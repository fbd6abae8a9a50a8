"""The payloads of the events, kept by format until someone asks for their fields."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

import construct as c
import numpy as np
import polars as pl

from sysprof.backends.assembly.spool import Spool
from sysprof.backends.windows import event_kinds
from sysprof.trace.schema import INT, TEXT
from sysprof_parsers.columns import ranges
from sysprof_parsers.columns.arrays import Array, Bytes, Columns, Int64s, starts_of
from sysprof_parsers.etl.columns import read_columns
from sysprof_parsers.etl.formats import Format

_MEMORY_BYTES = 128 << 20
_FREQUENT = (event_kinds.TIMER_SAMPLE, event_kinds.SWITCH, event_kinds.COMPACT_SWITCH, event_kinds.WAKEUP)
_BYTES_AT_ONCE = 8 << 20

Wanted = Mapping[str, pl.DataType]
"""Fields, and the types to give them."""


class StoredPayloads:
    """A *piece* holds records of one format: their `row` among the events, `size`, and `data` end to end.

    All but the most frequent also have `time_ns`, and those of a provider in user mode have `pid` and `tid`.
    A provider's Start and Stop events have the two halves of their activity id.
    """

    def __init__(self, formats: list[Format]) -> None:
        self.formats = formats
        self.counts: Counter[int] = Counter()
        self.pieces_of: defaultdict[int, list[int]] = defaultdict(list)
        self.pieces = Spool(_MEMORY_BYTES)
        self.row_count = 0

    def add(self, format_id: int, rows: Int64s, data: Bytes, sizes: Array, events: Columns, **more: Array) -> None:
        """For these rows of a chunk of events, which follows the first `row_count`. `more` are further columns."""
        format_ = self.formats[format_id]
        piece: Columns = {
            "row": (rows + self.row_count).astype(np.uint32),
            "size": sizes.astype(np.uint16),
            "data": data,
            **more,
        }
        if format_.provider or format_.event not in _FREQUENT:
            piece["time_ns"] = events["time_ns"].take(rows)
        if format_.provider:
            piece["pid"], piece["tid"] = events["pid"].take(rows), events["tid"].take(rows)
        self.counts[format_id] += len(rows)
        self.pieces_of[format_id].append(len(self.pieces))
        self.pieces.append(piece)

    def formats_of(self, events: Collection[str], providers: Collection[str | None] = (None,)) -> list[int]:
        """Those that occur, by `Format.event`. Without `providers`: of the kernel and of merging."""
        found = (number for number in sorted(self.counts) if self.formats[number].event in events)
        return [number for number in found if self.formats[number].provider in providers]

    def fields(
        self, events: Collection[str], wanted: Wanted, providers: Collection[str | None] = (None,)
    ) -> pl.DataFrame:
        return self.fields_of_formats(self.formats_of(events, providers), wanted)

    def fields_of_formats(
        self, format_ids: Collection[int], wanted: Wanted, only_if: pl.Expr | None = None
    ) -> pl.DataFrame:
        """`row`, `time_ns`, `event` and these fields, in no order. A field that a record lacks is null.

        `format_id`, and the columns of a piece, can be asked for like fields. `only_if` is a condition on numbers,
        which spares decoding the text of the records that fail it.
        """
        schema = {"row": INT, "time_ns": INT, "event": TEXT, **wanted}
        frames = []
        for format_id in format_ids:
            format_ = self.formats[format_id]
            layout = format_.layout or c.Struct()
            for whole in self.read(format_id):
                piece = whole if only_if is None else _meeting(only_if, layout, whole)
                count = len(piece["row"])
                found = {column.name: column for column in decoded(layout, piece, schema)}
                found |= {name: pl.Series(name, piece[name]) for name in (piece.keys() & schema.keys()) - {"size"}}
                constants = {"event": format_.event, "format_id": format_id}
                for name in schema.keys() - found.keys():
                    found[name] = pl.Series(name, [constants.get(name)]).new_from_index(0, count)
                frames.append(pl.DataFrame([found[name].cast(dtype, strict=False) for name, dtype in schema.items()]))
        return pl.concat(frames) if frames else pl.DataFrame(schema=schema)

    def read(self, format_id: int, names: Collection[str] | None = None) -> Iterator[Columns]:
        """A format's records, in pieces of a handy size."""
        gathered, size_bytes = [], 0
        for index in self.pieces_of[format_id]:
            gathered.append(self.pieces.read(index, names))
            size_bytes += sum(column.nbytes for column in gathered[-1].values())
            if size_bytes >= _BYTES_AT_ONCE or index == self.pieces_of[format_id][-1]:
                yield merged(gathered)
                gathered, size_bytes = [], 0

    def raw(self, format_id: int) -> Iterator[bytes]:
        """For records that are few."""
        for piece in self.read(format_id):
            starts = starts_of(piece["size"]).tolist()
            yield from (piece["data"][begin:end].tobytes() for begin, end in pairwise(starts))


def _meeting(condition: pl.Expr, layout: c.Struct, piece: Columns) -> Columns:
    numbers = pl.DataFrame(decoded(layout, piece, condition.meta.root_names()))
    return some_of(piece, numbers.select(condition.arg_true()).to_series().to_numpy())


def merged(pieces: list[Columns]) -> Columns:
    if len(pieces) == 1:
        return pieces[0]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def some_of(piece: Columns, rows: Int64s) -> Columns:
    if len(rows) == len(piece["row"]):
        return piece
    data = ranges.joined(piece["data"], starts_of(piece["size"])[rows], piece["size"][rows])
    return {name: data if name == "data" else column[rows] for name, column in piece.items()}


def decoded(layout: c.Struct, piece: Columns, names: Collection[str] | None = None) -> list[pl.Series]:
    return read_columns(layout, piece["data"], starts_of(piece["size"])[:-1], piece["size"], names)
