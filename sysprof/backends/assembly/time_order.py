"""Puts spooled events in time order, a window of time at a time, so that memory stays bounded."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.assembly.spool import Spool
from sysprof.trace.batches import served
from sysprof.trace.schema import KEY, KEYED, conform
from sysprof_parsers.columns.arrays import Array, Columns, Int32s, Int64s

WINDOW_ROWS = 6_000_000
"""A trace with more events than this keeps them in a temporary file."""

SCHEMA = {**KEYED["events"], "row": KEY}
_NULLABLE = ("cpu", "who_id", "stack_id", "duration_ns", "weight", "frame_id", "cpu_ns")
_PROBE_STRIDE = 64


def places_in_time(events: Spool) -> Int32s | None:
    """Each event's place in time order, or None if they are too many for memory. Equal times keep their order."""
    if sum(map(len, events.column("time_ns"))) > WINDOW_ROWS:
        return None
    return _places(np.concatenate([np.zeros(0, np.int64), *events.column("time_ns")]))


def in_time_order(chunks: Iterable[Columns], places: Int32s | None) -> pl.LazyFrame:
    """The keyed events and their `row`. With `places` known ahead, each chunk goes straight to its own."""
    if places is not None:
        return conform(_frame(_merged(places, chunks, 0)).lazy(), SCHEMA)

    unordered, extents, probes = Spool(), [], []
    for chunk in chunks:
        unordered.append(chunk)
        extents.append((chunk["time_ns"].min(), chunk["time_ns"].max()))
        probes.append(chunk["time_ns"][::_PROBE_STRIDE].copy())
    step = max(WINDOW_ROWS // 4 // _PROBE_STRIDE, 1)
    ordered, first_id = Spool(memory_bytes=0), 0
    for parts in _windows(unordered, np.array(extents), np.unique(np.sort(np.concatenate(probes))[step::step])):
        window = _merged(_places(np.concatenate([part["time_ns"] for part in parts])), parts, first_id)
        first_id += len(window["time_ns"])
        ordered.append(window)
    unordered.clear()
    # The index keeps filters out of the Python source, where they would run on one core and pickle their look-ups.
    return _scan(ordered).with_row_index().drop("index")


def _windows(chunks: Spool, extents: Int64s, cuts: Int64s) -> Iterator[list[Columns]]:
    for begin, end in zip([-(2**63), *cuts], [*cuts, 2**63 - 1], strict=True):
        parts = []
        for index in np.flatnonzero((extents[:, 0] < end) & (extents[:, 1] >= begin)).tolist():
            times = chunks.read(index, ("time_ns",))["time_ns"]
            inside = np.flatnonzero((times >= begin) & (times < end))
            if len(inside):
                parts.append({name: column[inside] for name, column in chunks.read(index).items()})
        if parts:
            yield parts


def _places(times_ns: Int64s) -> Int32s:
    places = np.empty(len(times_ns), np.int32)
    places[np.argsort(times_ns, kind="stable")] = np.arange(len(times_ns), dtype=np.int32)
    return places


def _merged(places: Int32s, parts: Iterable[Columns], first_id: int) -> Columns:
    count, first = len(places), 0
    merged: Columns = {"event_id": np.arange(first_id, first_id + count)}
    written: list[tuple[Array, set[str]]] = []
    for part in parts:
        own = places[first : first + len(part["time_ns"])]
        indices = own.astype(np.intp)
        for name, column in part.items():
            if name not in merged:
                merged[name] = np.empty(count, column.dtype)
            merged[name][indices] = column
        written.append((own, {"event_id", *part}))
        first += len(own)
    for own, names in written:
        for name in merged.keys() - names:
            merged[name][own] = ABSENT if name in _NULLABLE else 0
    return merged


def _frame(columns: Columns) -> pl.DataFrame:
    gaps = [name for name in _NULLABLE if name in columns and columns[name].min() < 0]
    return pl.DataFrame(columns).with_columns(pl.when(pl.col(name) >= 0).then(name) for name in gaps)


def _scan(windows: Spool) -> pl.LazyFrame:
    def batches(
        columns: list[str] | None, predicate: pl.Expr | None, most_rows: int | None, _batch_rows: int | None
    ) -> Iterator[pl.DataFrame]:
        needed = {"event_id", *(columns or SCHEMA), *([] if predicate is None else predicate.meta.root_names())}
        frames = (conform(_frame(windows.read(index, needed)).lazy(), SCHEMA) for index in range(len(windows)))
        return served(frames, columns, predicate, most_rows)

    return register_io_source(batches, schema=SCHEMA)
