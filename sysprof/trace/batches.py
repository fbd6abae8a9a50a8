"""What every table that is made a batch at a time owes to polars."""

from collections.abc import Iterable, Iterator

import polars as pl

# A streaming query holds several batches for each thread.
_ROWS_IN_FLIGHT = 1 << 16


def served(
    batches: Iterable[pl.LazyFrame], columns: list[str] | None, predicate: pl.Expr | None, most_rows: int | None
) -> Iterator[pl.DataFrame]:
    """The batches, with the filter, the choice of columns and the limit that a query pushed down."""
    for rows in batches:
        kept = rows if predicate is None else rows.filter(predicate)
        batch = kept.select(columns or pl.all()).slice(0, most_rows).collect(engine="in-memory")
        yield from batch.iter_slices(_ROWS_IN_FLIGHT)
        if most_rows is not None and (most_rows := most_rows - batch.height) <= 0:
            return
