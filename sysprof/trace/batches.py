"""What every table that is made a batch at a time owes to polars."""

from collections.abc import Iterable, Iterator

import polars as pl

# A streaming query holds several batches for each thread.
_ROWS_IN_FLIGHT = 1 << 16


def served(
    batches: Iterable[pl.LazyFrame], columns: list[str] | None, predicate: pl.Expr | None, most_rows: int | None
) -> Iterator[pl.DataFrame]:
    """The batches, with the limit, then the filter, then the choice of columns that a query pushed down."""
    for rows in batches:
        if most_rows is not None:
            first = rows.head(most_rows).collect(engine="in-memory")
            rows, most_rows = first.lazy(), most_rows - first.height
        kept = rows if predicate is None else rows.filter(predicate)
        yield from kept.select(columns or pl.all()).collect(engine="in-memory").iter_slices(_ROWS_IN_FLIGHT)
        if most_rows == 0:
            return
