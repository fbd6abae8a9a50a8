"""Separate stretches of time, such as all the regions of one name, and what falls inside them."""

from dataclasses import dataclass
from typing import Literal

import polars as pl


@dataclass(frozen=True, eq=False)
class Stretches:
    """Each lasts from its start up to, but without, its end. They are in order, and none touches the next."""

    starts_ns: pl.Series
    ends_ns: pl.Series

    @classmethod
    def merged(cls, spans: pl.DataFrame) -> "Stretches":
        """From `start_ns` and `end_ns` of spans in any order, which may overlap."""
        spans = spans.filter(pl.col("end_ns") > pl.col("start_ns")).sort("start_ns")
        follows_gap = (pl.col("start_ns") > pl.col("end_ns").cum_max().shift()).fill_null(True)
        groups = spans.group_by(stretch=follows_gap.cum_sum(), maintain_order=True)
        rows = groups.agg(pl.col("start_ns").min(), pl.col("end_ns").max())
        return cls(rows["start_ns"], rows["end_ns"])

    def table(self) -> pl.DataFrame:
        return pl.DataFrame({"start_ns": self.starts_ns, "end_ns": self.ends_ns})

    def hold(self, time_ns: pl.Expr) -> pl.Expr:
        return self.touch(time_ns, time_ns + 1)

    def touch(self, start_ns: pl.Expr, end_ns: pl.Expr) -> pl.Expr:
        """Whether a span has some time inside a stretch."""
        return _place(self.ends_ns, start_ns, "right") < _place(self.starts_ns, end_ns, "left")

    def cut(self, spans: pl.LazyFrame) -> pl.LazyFrame:
        """The parts of these spans that lie inside. A span that crosses a gap becomes several rows."""
        start, end = pl.col("start_ns"), pl.col("start_ns") + pl.col("duration_ns")
        touched = pl.int_ranges(_place(self.ends_ns, start, "right"), _place(self.starts_ns, end, "left"))
        parts = spans.filter(self.touch(start, end)).with_columns(stretch=touched).explode("stretch")
        edges = [
            pl.col("stretch").map_batches(edge.gather, pl.Int64, is_elementwise=True)
            for edge in (self.starts_ns, self.ends_ns)
        ]
        start, end = pl.max_horizontal(start, edges[0]), pl.min_horizontal(end, edges[1])
        parts = parts.with_columns(start_ns=start, duration_ns=end - start).drop("stretch")
        return parts.sort("start_ns", maintain_order=True)


def _place(edges_ns: pl.Series, time_ns: pl.Expr, side: Literal["left", "right"]) -> pl.Expr:
    """How many edges lie before each moment. With `right`, an edge at the moment itself counts too."""
    return time_ns.map_batches(
        lambda times: edges_ns.search_sorted(times, side).cast(pl.Int64), pl.Int64, is_elementwise=True
    )
