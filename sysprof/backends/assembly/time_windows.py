"""A table in time order that may be larger than the memory."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from sysprof.backends.assembly.spool import Spool
from sysprof.trace.batches import served
from sysprof.trace.schema import Schema, conform
from sysprof_parsers.columns.arrays import Columns


class TimeWindows:
    """Windows of rows, each later than the one before. A query reads only the windows and columns that it needs.

    A window may lack columns, which are then null. In the `nullable` ones, a negative number stands for null.
    """

    def __init__(self, spool: Spool, schema: Schema, nullable: Collection[str] = ()) -> None:
        self.spool = spool
        self._schema, self._nullable = schema, nullable
        self._extents: list[tuple[int, int]] = []

    def add_extent(self, first_ns: int, last_ns: int) -> None:
        """Say what time the rows of the spool's next window cover, from the first start to the last end."""
        self._extents.append((first_ns, last_ns))

    def between(self, from_ns: int | None = None, to_ns: int | None = None) -> pl.LazyFrame:
        """The rows that touch this range, and others of their windows."""
        return self.scan([
            index
            for index, (first_ns, last_ns) in enumerate(self._extents)
            if (from_ns is None or last_ns >= from_ns) and (to_ns is None or first_ns < to_ns)
        ])  # fmt: skip

    def scan(self, indices: Sequence[int]) -> pl.LazyFrame:
        """The rows of these windows."""
        if not indices:
            return pl.LazyFrame(schema=self._schema)
        if self._is_in_memory():
            return conform(pl.concat([self._frames[index] for index in indices], how="diagonal").lazy(), self._schema)
        source = register_io_source(partial(self._batches, indices), schema=self._schema)
        # The index keeps filters out of the Python source, where they would run on one core and pickle their look-ups.
        return source.with_row_index().drop("index")

    def read(self, index: int, names: Collection[str] | None = None) -> Columns:
        return self.spool.read(index, names)

    def frame(self, columns: Columns) -> pl.DataFrame:
        """These columns of a window, or of some of its rows, with their nulls."""
        with_nulls = [name for name in self._nullable if name in columns and np.min(columns[name], initial=0) < 0]
        rows = pl.DataFrame(columns)
        return rows.with_columns(pl.when(pl.col(name) >= 0).then(name) for name in with_nulls) if with_nulls else rows

    def _is_in_memory(self) -> bool:
        return not self.spool.has_spilled

    @cached_property
    def _frames(self) -> list[pl.DataFrame]:
        return [self.frame(self.read(index)) for index in range(len(self.spool))]

    def _batches(
        self,
        indices: Sequence[int],
        columns: list[str] | None,
        predicate: pl.Expr | None,
        most_rows: int | None,
        _batch_rows: int | None,
    ) -> Iterator[pl.DataFrame]:
        names = {*(columns or self._schema), *([] if predicate is None else predicate.meta.root_names())}

        def window(index: int) -> pl.LazyFrame:
            # If the window has none of these columns, its first still gives the number of rows.
            found = self.read(index, names) or self.read(index, list(self._schema)[:1])
            return conform(self.frame(found).lazy(), self._schema)

        return served(map(window, indices), columns, predicate, most_rows)
