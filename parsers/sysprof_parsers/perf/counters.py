"""Samples that carry counter readings: one row per counter, weighted by how far it advanced."""

import numpy as np
import polars as pl

from sysprof_parsers.columns.arrays import Int64s, positions_of
from sysprof_parsers.columns.ranges import numbers_at
from sysprof_parsers.perf.codes import AttrFlag, Read
from sysprof_parsers.perf.layouts import offsets_in
from sysprof_parsers.perf.metadata import Metadata
from sysprof_parsers.perf.reader import Batch


class CounterReadings:
    """Remembers each counter's last value from batch to batch."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self._last = pl.DataFrame(schema=dict.fromkeys(("id", "tid", "value"), pl.Int64))

    def members(self, batch: Batch, records: Int64s) -> tuple[Int64s, Int64s, Int64s]:
        """For these records, which all have a reading: the record, attr and weight of each counter that advanced."""
        leaders = batch.rows["attr"][records]
        parts = [self._readings(batch, records[leaders == leader], int(leader)) for leader in np.unique(leaders)]
        readings = pl.concat([self._last, pl.concat(parts).sort("record", maintain_order=True)], how="diagonal")
        self._last = readings.select(self._last.columns).unique(("id", "tid"), keep="last")
        advance = pl.col("value") - pl.col("value").shift(fill_value=0).over("id", "tid")
        members = readings.with_columns(weight=advance).filter(pl.col("record").is_not_null(), pl.col("weight") > 0)
        self._metadata.flaws["unknown_event_id"] += int((members["attr"] < 0).sum())
        members = members.filter(pl.col("attr") >= 0)
        return members["record"].to_numpy(), members["attr"].to_numpy(), members["weight"].to_numpy()

    def _readings(self, batch: Batch, records: Int64s, leader: int) -> pl.DataFrame:
        attr, word = self._metadata.attrs[leader], self._metadata.layouts.order + "i8"
        head, member = self._metadata.layouts.read_parts(attr.read_format)
        begins = batch.rows["read_at"][records].astype(np.int64)
        counts = numbers_at(batch.data, begins, word) if attr.read_format & Read.GROUP else np.ones_like(begins)
        places = positions_of(np.zeros_like(counts), counts)
        positions = np.repeat(begins + head.sizeof(), counts) + places * member.sizeof()
        records, field_at = np.repeat(records, counts), offsets_in(member)
        if "id" in field_at:
            ids = numbers_at(batch.data, positions + field_at["id"], word)
            attrs = batch.plans.attrs_of(ids)
        else:  # members follow their leader in the table of attrs, and each CPU has its own counter
            attrs = np.where(leader + places < len(self._metadata.attrs), leader + places, -1)
            ids = -1 - (attrs << 32 | batch.rows["cpu"][records].astype(np.int64) & 0xFFFFFFFF)
        # An inherited counter counts for each thread apart.
        tids = batch.rows["tid"][records].astype(np.int64) if attr.flags & AttrFlag.INHERIT else np.zeros_like(ids)
        values = numbers_at(batch.data, positions + field_at["value"], word)
        return pl.DataFrame({"id": ids, "tid": tids, "value": values, "record": records, "attr": attrs})
