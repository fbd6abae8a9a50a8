"""Puts spooled events in time order, a window of time at a time, so that memory stays bounded."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from sysprof.backends.capture import ABSENT
from sysprof.backends.spool import Spool
from sysprof.trace.batches import served
from sysprof.trace.schema import INT, KEYED, conform
from sysprof_parsers.arrays import Columns, Int64s

WINDOW_ROWS = 4_000_000
"""A trace with more events than this keeps them in a temporary file."""

SCHEMA = {**KEYED["events"], "row": INT}
_NULLABLE = ("cpu", "who_id", "stack_id", "duration_ns", "weight", "frame_id", "cpu_ns")
_PROBE_STRIDE = 64


def in_time_order(chunks: Spool) -> pl.LazyFrame:
    """The keyed events and their `row`. Events of equal time keep their order. Empties `chunks`."""
    extents, probes, rows = [], [], 0
    for index in range(len(chunks)):
        times = chunks.read(index, ("time_ns",))["time_ns"]
        extents.append((times.min(), times.max()))
        probes.append(times[::_PROBE_STRIDE].copy())
        rows += len(times)
    if not rows:
        return pl.LazyFrame(schema=SCHEMA)
    if rows <= WINDOW_ROWS:
        parts = [dict(chunk) for chunk in chunks]
        chunks.clear()
        return conform(_frame(_merged(parts, 0)).lazy(), SCHEMA)

    step = max(WINDOW_ROWS // 4 // _PROBE_STRIDE, 1)
    ordered, first_id = Spool(memory_bytes=0), 0
    for parts in _windows(chunks, np.array(extents), np.unique(np.sort(np.concatenate(probes))[step::step])):
        window = _merged(parts, first_id)
        first_id += len(window["time_ns"])
        ordered.append(window)
    chunks.clear()
    return _scan(ordered)


def _windows(chunks: Spool, extents: Int64s, cuts: Int64s) -> Iterator[list[Columns]]:
    for begin, end in zip([-(2**63), *cuts], [*cuts, 2**63 - 1], strict=True):
        parts = []
        for index in np.flatnonzero((extents[:, 0] < end) & (extents[:, 1] >= begin)):
            times = chunks.read(index, ("time_ns",))["time_ns"]
            inside = np.flatnonzero((times >= begin) & (times < end))
            if len(inside):
                parts.append({name: column[inside] for name, column in chunks.read(index).items()})
        if parts:
            yield parts


def _merged(parts: list[Columns], first_id: int) -> Columns:
    lengths = [len(part["time_ns"]) for part in parts]
    dtypes = {name: column.dtype for part in parts for name, column in part.items()}
    times = np.concatenate([part["time_ns"] for part in parts])
    order = None if (times[1:] >= times[:-1]).all() else np.argsort(times, kind="stable")
    merged = {"event_id": np.arange(first_id, first_id + len(times))}
    for name, dtype in dtypes.items():
        filler = ABSENT if name in _NULLABLE else 0
        pieces = [
            part.pop(name) if name in part else np.full(length, filler, dtype)
            for part, length in zip(parts, lengths, strict=True)
        ]
        merged[name] = np.concatenate(pieces) if order is None else np.concatenate(pieces)[order]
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
