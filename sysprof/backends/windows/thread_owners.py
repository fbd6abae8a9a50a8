"""Which process each thread ran in, by its stack records. That serves for a thread which no event announces."""

import numpy as np
import polars as pl

from sysprof.backends.assembly.pair_ids import PairIds
from sysprof_parsers.columns.arrays import Array, Int64s, with_room

# A thread can attach itself to another process for a moment, and a record names the one that it is in.
_LEAST_SHARE = 0.8


class ThreadOwners:
    def __init__(self) -> None:
        self._pairs = PairIds()
        self._counts, self._seen_ns = np.zeros(0, np.int64), np.zeros(0, np.int64)

    def add(self, pids: Array, tids: Array, times_ns: Int64s) -> None:
        ids, count = self._pairs.ids(pids, tids), self._pairs.count
        self._counts, self._seen_ns = with_room(self._counts, count), with_room(self._seen_ns, count)
        self._counts[:count] += np.bincount(ids, minlength=count)
        self._seen_ns[ids] = times_ns

    def table(self) -> pl.LazyFrame:
        """`pid`, `tid` and a `time_ns` at which they went together, for the threads that leave no doubt."""
        count, (pids, tids) = self._pairs.count, self._pairs.pairs.T
        rows = pl.LazyFrame(
            {"pid": pids, "tid": tids, "time_ns": self._seen_ns[:count], "records": self._counts[:count]}
        )
        is_clear = pl.col("records") >= _LEAST_SHARE * pl.col("records").sum().over("tid")
        return rows.filter(is_clear, pl.col("pid") > 0, pl.col("tid") > 0).drop("records")
