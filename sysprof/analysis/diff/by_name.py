"""Sets the tables of two traces side by side, matching their rows by name."""

from collections.abc import Callable, Sequence

import polars as pl

from sysprof.analysis.events import was_recorded
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View


def has_table(table: str) -> Callable[[View], bool]:
    return lambda view: was_recorded(view, table)


def by_name(
    before: Trace,
    after: Trace,
    is_recorded: Callable[[View], bool],
    side: Callable[[Trace], pl.DataFrame],
    names: list[str],
    figure: str,
) -> pl.DataFrame:
    """The rows that `side` gives for each trace, matched by their `names`. `figure` ranks them."""
    sides = [side(trace) for trace in (before, after)]
    figures = sides[0].drop(names).columns
    unknown = [[] if is_recorded(view_of(trace)) else figures for trace in (before, after)]
    rows = side_by_side(sides, names, unknown)
    both = pl.col(f"before_{figure}"), pl.col(f"after_{figure}")
    rows = largest_first(rows, names, both[1] - both[0], pl.coalesce(both))
    times = ["before_ns", "after_ns", "change_ns"] if "ns" in figures else []
    others = [f"{prefix}_{name}" for name in figures if name != "ns" for prefix in ("before", "after")]
    return rows.select(*names, *times, *others)


def side_by_side(sides: Sequence[pl.DataFrame], names: list[str], unknown: Sequence[list[str]]) -> pl.DataFrame:
    """A name that one side lacks has 0 there, except for the figures that are `unknown` on that side."""
    every_name = pl.concat([side.select(names) for side in sides]).unique()
    columns = []
    for prefix, side, nulls in zip(("before", "after"), sides, unknown, strict=True):
        found = every_name.join(side.with_columns(found=True), names, "left", nulls_equal=True, maintain_order="left")
        for figure in side.drop(names).columns:
            missing = pl.lit(None if figure in nulls else 0, side[figure].dtype)
            columns.append(
                found.select(pl.when("found").then(figure).otherwise(missing).alias(f"{prefix}_{figure}")).to_series()
            )
    return with_change(every_name.with_columns(columns))


def with_change(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(change_ns=pl.col("after_ns") - pl.col("before_ns")) if "before_ns" in rows else rows


def largest_first(rows: pl.DataFrame, names: list[str], *changes: pl.Expr) -> pl.DataFrame:
    descending = [True] * len(changes) + [False] * len(names)
    return rows.sort(*(change.abs() for change in changes), *names, descending=descending, nulls_last=True)
