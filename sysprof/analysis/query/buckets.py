"""Cuts the range of a View into equal parts, and shares spans of time out among them."""

from collections.abc import Sequence

import polars as pl

from sysprof.analysis.query.arguments import check_parts
from sysprof.analysis.query.groups import Grouping
from sysprof.trace.view import View, looked_up


class Buckets:
    def __init__(self, view: View, count: int) -> None:
        check_parts("buckets", count)
        self._count, self._start_ns, self._end_ns = int(count), view.start_ns, view.end_ns
        width_ns = self._end_ns - self._start_ns
        self._has_times = view.store.info.has_times
        # Rounded up, to agree with `of`, which rounds down.
        edges = [self._start_ns - (-bucket * width_ns // self._count) for bucket in range(self._count + 1)]
        self.table = pl.DataFrame({"bucket": range(self._count), "start_ns": edges[:-1], "end_ns": edges[1:]})

    def of(self, time_ns: pl.Expr) -> pl.Expr:
        """The bucket of a moment. One outside the range counts in the nearest."""
        bucket = (time_ns - self._start_ns) * self._count // max(self._end_ns - self._start_ns, 1)
        return bucket.clip(0, self._count - 1).alias("bucket")

    def overlaps(self, spans: pl.LazyFrame, keys: Sequence[str]) -> pl.DataFrame:
        """The keys, `bucket`, and the `ns` that spans with these keys spend in it."""
        start, end = self._clipped(pl.col("start_ns"), pl.col("start_ns") + pl.col("duration_ns"))
        # Spans that begin and end in the same two buckets are summed first, so only a few rows are spread out.
        pooled = (
            spans.select(*keys, start=start, end=end)
            .filter(pl.col("end") > pl.col("start"))
            .group_by(*keys, first=self.of(pl.col("start")), last=self.of(pl.col("end") - 1))
            .agg(pl.col("start", "end").sum(), spans=pl.len().cast(pl.Int64))
            .collect()
        )

        def edge(side: str, own_bucket: str) -> pl.Expr:
            whole = pl.col("spans") * looked_up(self.table[f"{side}_ns"], "bucket")
            return pl.when(pl.col("bucket") == pl.col(own_bucket)).then(side).otherwise(whole)

        ns = (edge("end", "last") - edge("start", "first")).sum()
        return self._spread(pooled).group_by(*keys, "bucket").agg(ns=ns).filter(pl.col("ns") > 0)

    def peaks(self, levels: pl.LazyFrame, keys: Sequence[str], value: str) -> pl.DataFrame:
        """The keys, `bucket`, and the highest value in it. Each holds from `start_ns` up to `end_ns`."""
        start, end = self._clipped(pl.col("start_ns"), pl.col("end_ns"))
        pooled = levels.group_by(*keys, first=self.of(start), last=self.of(pl.max_horizontal(start, end - 1)))
        spread = self._spread(pooled.agg(pl.col(value).max()).collect())
        return spread.group_by(*keys, "bucket").agg(pl.col(value).max())

    def timeline(self, rows: pl.DataFrame, grouping: Grouping, recorded: bool) -> pl.DataFrame:
        """The rows with their bucket's edges, in order. Ungrouped, each bucket has one if anything was `recorded`."""
        every = recorded and not grouping.keys
        joined = self.table.join(rows, on="bucket", how="left" if every else "inner")
        if not self._has_times:
            return joined.clear()
        return joined.sort(*grouping.keys, "bucket", nulls_last=True)

    def _clipped(self, *times_ns: pl.Expr) -> list[pl.Expr]:
        return [time_ns.clip(self._start_ns, self._end_ns) for time_ns in times_ns]

    @staticmethod
    def _spread(rows: pl.DataFrame) -> pl.DataFrame:
        return (
            rows.with_columns(bucket=pl.int_ranges("first", pl.col("last") + 1)).explode("bucket").drop_nulls("bucket")
        )
