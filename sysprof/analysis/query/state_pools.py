"""Sums over millions of thread states in milliseconds, for a screen that asks again after every zoom.

`build_pools` cuts `thread_states` into blocks of consecutive rows. Within a block, the intervals that are alike in
everything but their times make one *pool*, which knows their number, their sum and the longest:

    rows     |a|b|a|b|a|b|a|b|   |a|b|a|b|a|b|a|b|   |a|b|a|b|a|b|a|b|
    pools     4 a's, 4 b's        4 a's, 4 b's        4 a's, 4 b's
    a query           [----------------------------------------)
    reads     these rows          only the pools      these rows

A query names the moments at which it cuts time: the ends of its range, and the edges of its buckets. A pool that no cut
passes through stands in for its intervals. The others are read back from a temporary file. So the sums are exact.
"""

import tempfile
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO

import numpy as np
import polars as pl

from sysprof import progress
from sysprof.analysis.profile.call_tree import Array
from sysprof.trace.store import Store
from sysprof.trace.view import View, looked_up

_LEAST_ROWS = 500_000
"""Fewer are read fast enough as they are."""

_KEYS = ("who_id", "state", "reason", "cpu", "stack_id", "waker_key", "waker_tid")
_BLOCK_ROWS = 2048
_BATCH_BLOCKS = 128
_MOST_POOLS = 2_000_000
_RECORD = np.dtype([("start_ns", "i8"), ("duration_ns", "i8"), ("pool", "u4")])
_START, _DURATION = pl.col("start_ns"), pl.col("duration_ns")
_ALONE = {"intervals": pl.lit(1, pl.Int64), "max_ns": _DURATION, "max_start_ns": _START}
_COLUMNS = (*_KEYS, "start_ns", "duration_ns", *_ALONE)


@dataclass(frozen=True)
class _Pools:
    table: pl.DataFrame
    """The _COLUMNS, `end_ns`, and the `first_row` of the pool's block. A pool's number is its row's."""
    file: IO[bytes]
    """One _RECORD for each row of `thread_states`."""
    lock: threading.Lock = field(default_factory=threading.Lock)

    def intervals_of(self, pools: pl.DataFrame) -> pl.LazyFrame:
        """The _KEYS, `start_ns` and `duration_ns` of the intervals in these pools."""
        first_rows = pools["first_row"].unique().sort()
        blocks = []
        with self.lock:
            for first_row in first_rows:
                self.file.seek(first_row * _RECORD.itemsize)
                blocks.append(self.file.read(_BLOCK_ROWS * _RECORD.itemsize))
        records = np.frombuffer(b"".join(blocks), _RECORD)
        is_wanted = np.zeros(self.table.height, np.bool_)
        is_wanted[pools["pool"].to_numpy()] = True
        kept = is_wanted[records["pool"]]
        rows = pl.LazyFrame({name: records[name][kept] for name in _RECORD.names or ()})
        return rows.select(*(looked_up(self.table[key], "pool") for key in _KEYS), _START, _DURATION)


def pooled_states(view: View, cuts_ns: Sequence[int] | pl.Series = ()) -> pl.LazyFrame:
    """`view.scan("thread_states")` for sums. One row may stand for several intervals that lie between the same cuts.

    Such a row starts with the first and has the sum of their durations. `intervals`, `max_ns` and `max_start_ns` say
    how many they are and which is the longest. Without `build_pools`, each row is one interval.
    """
    pools = _built(view.store).get("pools")
    if pools is None or view.stretches:
        return view.scan("thread_states").with_columns(**_ALONE).select(_COLUMNS)
    from_ns, to_ns = view.from_ns, view.to_ns
    ends_ns = [ns for ns in (from_ns, to_ns) if ns is not None]
    cuts = pl.Series([*cuts_ns, *ends_ns], dtype=pl.Int64).unique().sort()
    near = pools.table.lazy().with_row_index("pool")
    if from_ns is not None:
        near = near.filter(pl.col("end_ns") > from_ns)
    if to_ns is not None:
        near = near.filter(pl.col("start_ns") < to_ns)
    if view.chosen is not None:
        near = near.filter(looked_up(view.chosen, "who_id"))
    found = near.collect()
    is_cut = cuts.search_sorted(found["start_ns"], "right") != cuts.search_sorted(found["end_ns"], "left")
    is_several = found["intervals"] > 1
    single = found.lazy().filter(~is_several).select(*_KEYS, _START, _DURATION)
    alone = pl.concat([single, pools.intervals_of(found.filter(is_cut & is_several))])
    whole = found.lazy().filter(is_several & ~is_cut)
    return pl.concat([whole.select(_COLUMNS), view.narrowed(alone, "thread_states").with_columns(**_ALONE)])


def build_pools(store: Store) -> None:
    """One pass over `thread_states`. It is given up if the intervals are too unlike for their pools to stay few."""
    states = store.scan("thread_states").select(*_KEYS, _START, _DURATION)
    if "pools" in _built(store) or states.select(_START).slice(_LEAST_ROWS, 1).collect().is_empty():
        return
    file, parts, rows_done, pools_done = tempfile.TemporaryFile(), [], 0, 0  # noqa: SIM115 (It lives with the Store.)
    for batch in states.collect_batches(chunk_size=_BLOCK_ROWS * _BATCH_BLOCKS):
        progress.report("Indexing the threads' states", batch["start_ns"][0] / max(store.info.duration_ns, 1))
        pools, records = _pooled(batch, rows_done, pools_done)
        file.write(records.tobytes())
        parts.append(pools)
        rows_done, pools_done = rows_done + batch.height, pools_done + pools.height
        if pools_done > _MOST_POOLS:
            file.close()
            return
    weakref.finalize(store, file.close)
    _built(store)["pools"] = _Pools(pl.concat(parts, rechunk=True), file)


def _built(store: Store) -> dict[str, _Pools]:
    return store.cached("state_pools", dict)


def _pooled(batch: pl.DataFrame, first_row: int, first_pool: int) -> tuple[pl.DataFrame, Array]:
    """An interval that outlasts its block is a pool by itself, so that a cut passes through one block's pools only."""
    row, end = pl.col("row"), _START + _DURATION
    rows = batch.with_columns(row=pl.int_range(pl.len(), dtype=pl.Int64))
    rows = rows.with_columns(first_row=first_row + row // _BLOCK_ROWS * _BLOCK_ROWS)
    outlasts = end > _START.max().over("first_row")
    pools = rows.group_by("first_row", *_KEYS, apart=pl.when(outlasts).then(row)).agg(
        row,
        start_ns=_START.min(),
        end_ns=end.max(),
        duration_ns=_DURATION.sum(),
        intervals=pl.len().cast(pl.Int64),
        max_ns=_DURATION.max(),
        max_start_ns=_START.max_by(_DURATION),
    )
    records = np.empty(batch.height, _RECORD)
    records["start_ns"], records["duration_ns"] = batch["start_ns"].to_numpy(), batch["duration_ns"].to_numpy()
    numbers = np.arange(first_pool, first_pool + pools.height)
    records["pool"][pools["row"].explode().to_numpy()] = np.repeat(numbers, pools["intervals"].to_numpy())
    return pools.select(*_COLUMNS, "end_ns", "first_row"), records
