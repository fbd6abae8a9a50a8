"""`Trace.payload`: the events' own fields, decoded a window of events at a time."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import construct as c
import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.payload_store import decoded, merged, some_of
from sysprof.backends.windows.recorded_events import Recorded
from sysprof.trace.batches import served
from sysprof.trace.schema import INT, Schema, conform
from sysprof_parsers.columns.arrays import Columns, Int64s
from sysprof_parsers.etl.formats import RAW
from sysprof_parsers.etl.log import Log, ticks_to_ns

WINDOW_ROWS = 1 << 19
MAX_SCHEMAS_PER_NAME = 64

_FLAGS = pl.col("Flags")
# What PerfView shows of fields that hold several values.
_DERIVED = {
    event_kinds.TIMER_SAMPLE: {
        "ExecutingDPC": _FLAGS & event_kinds.IN_DPC != 0, "ExecutingISR": _FLAGS & event_kinds.IN_ISR != 0,
        "Priority": _FLAGS // 8
    },
    **{event: {"Priority": pl.col("IrpFlags") // 2**17 % 8} for event in ("DiskIO/Read", "DiskIO/Write")},
    event_kinds.SWITCH: {"OldThreadWaitMode": pl.col("OldThreadFlags") % 2},
}  # fmt: skip
_NO_RECORDS: Columns = {
    "row": np.zeros(0, np.int64),
    "time_ns": np.zeros(0, np.int64),
    "size": np.zeros(0, np.uint16),
    "data": np.zeros(0, np.uint8),
}


class Payloads:
    def __init__(self, recorded: Recorded, log: Log) -> None:
        self._recorded, self._stored, self._log = recorded, recorded.payloads, log

    def __call__(self, name: str) -> pl.LazyFrame | None:
        if name not in self._formats_of_name:
            return None
        manifests, formats = self._recorded.types.manifests, self._stored.formats
        layouts = {
            number: formats[number].full_layout(manifests) if place < MAX_SCHEMAS_PER_NAME else RAW
            for place, number in enumerate(self._formats_of_name[name])
        }
        schema, renames = _common_schema(
            {n: self._frame(n, layout, _NO_RECORDS).schema for n, layout in layouts.items()}
        )

        def windows() -> Iterator[pl.LazyFrame]:
            for pieces in self._windows(list(layouts)):
                frames = (self._frame(n, layouts[n], piece).lazy().rename(renames[n]) for n, piece in pieces.items())
                yield pl.concat(conform(frame, schema) for frame in frames).sort("event_id")

        def batches(
            columns: list[str] | None, predicate: pl.Expr | None, most_rows: int | None, _batch_rows: int | None
        ) -> Iterator[pl.DataFrame]:
            return served(windows(), columns, predicate, most_rows)

        if sum(self._stored.counts[number] for number in layouts) <= WINDOW_ROWS:
            return next(windows())
        return register_io_source(batches, schema=schema)

    @cached_property
    def _formats_of_name(self) -> dict[str, list[int]]:
        types, found = self._recorded.types, defaultdict(list)
        for format_id in sorted(self._stored.counts):
            found[types.described[types.type_of_format[format_id]].name].append(format_id)
        return found

    @cached_property
    def _event_ids(self) -> Int64s:
        """By row."""
        every_type = range(len(self._recorded.types.described))
        rows = self._recorded.assembly.scan(every_type).select("row").collect().to_series().to_numpy()
        event_ids = np.empty(len(rows), np.int64)
        event_ids[rows] = np.arange(len(rows))
        return event_ids

    def _windows(self, format_ids: list[int]) -> Iterator[dict[int, Columns]]:
        """By format, the records of one range of event ids after another."""
        pieces = [(number, index) for number in format_ids for index in self._stored.pieces_of[number]]
        ids = [self._event_ids[self._stored.pieces.read(index, ("row",))["row"]] for _, index in pieces]
        extents = np.array([(own.min(), own.max()) for own in ids])
        cuts = np.sort(np.concatenate(ids))[::WINDOW_ROWS].tolist()
        for first, end in zip(cuts, [*cuts[1:], len(self._event_ids)], strict=True):
            found = defaultdict(list)
            for place in np.flatnonzero((extents[:, 0] < end) & (extents[:, 1] >= first)):
                format_id, index = pieces[place]
                inside = np.flatnonzero((ids[place] >= first) & (ids[place] < end))
                found[format_id].append(some_of(self._stored.pieces.read(index), inside))
            yield {format_id: merged(parts) for format_id, parts in found.items()}

    def _frame(self, format_id: int, layout: c.Struct, piece: Columns) -> pl.DataFrame:
        rows = pl.DataFrame([pl.Series("event_id", self._event_ids[piece["row"]]), *decoded(layout, piece)])
        if self._stored.formats[format_id].provider is not None:
            return rows
        start_ns = piece.get("time_ns", _NO_RECORDS["time_ns"])
        if "InitialTime" in rows:
            start_ns = self._log.clock.to_ns(rows["InitialTime"].fill_null(0).to_numpy())
        elif "HighResResponseTime" in rows:
            start_ns = start_ns - ticks_to_ns(rows["HighResResponseTime"].fill_null(0).to_numpy(), self._log.counter_hz)
        if "InitialTime" in rows or "HighResResponseTime" in rows:
            rows = rows.with_columns(ElapsedTimeMSec=(piece["time_ns"] - start_ns) / 1e6)
        if "FileName" in rows:
            rows = rows.with_columns(self._recorded.volumes.dos_paths(rows["FileName"]))
        elif "FileKey" in rows:
            rows = rows.with_columns(FileName=self._recorded.file_names.at(rows["FileKey"], pl.Series(start_ns)))
        return rows.with_columns(**_DERIVED.get(self._stored.formats[format_id].event, {}))


def _common_schema(schemas: dict[int, pl.Schema]) -> tuple[Schema, dict[int, dict[str, str]]]:
    """The fields of all formats. Where two give one name different types, the later field gets a number."""
    common: Schema = {"event_id": INT}
    names: dict[tuple[str, pl.DataType], str] = {("event_id", INT): "event_id"}
    stated = {name for schema in schemas.values() for name in schema}
    for schema in schemas.values():
        for name, dtype in schema.items():
            if (name, dtype) not in names:
                free, number = name, 1
                while free in common or (number > 1 and free in stated):
                    number += 1
                    free = f"{name}_{number}"
                names[name, dtype], common[free] = free, dtype
    return common, {number: {field[0]: names[field] for field in schema.items()} for number, schema in schemas.items()}
