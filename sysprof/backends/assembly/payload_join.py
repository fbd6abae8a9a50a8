"""Lines up the events' own fields, which are kept in the order of the file, with the events in time order."""

import numpy as np
import polars as pl

from sysprof_parsers.columns.arrays import Array


def in_event_order(fields: pl.DataFrame, field_rows: Array, event_rows: Array) -> pl.DataFrame:
    """One row of `fields` for each event, or nulls if it has none. Both sides are known by their `row`.

    It empties `fields` a column at a time, so that they are never in memory twice.
    """
    first, last = (int(event_rows.min()), int(event_rows.max())) if len(event_rows) else (0, 0)
    # The two outer places take the rows that no event asks for.
    place_of_row = np.full(last - first + 3, -1, np.int32)
    slots = (field_rows.astype(np.intp) - (first - 1)).clip(0, len(place_of_row) - 1)
    place_of_row[slots] = np.arange(len(field_rows), dtype=np.int32)
    found = place_of_row.take(event_rows.astype(np.intp) - (first - 1))
    places = pl.Series(found.view(np.uint32))
    if found.min(initial=0) < 0:
        places = places.set(pl.Series(found < 0), None)
    return pl.DataFrame([fields.drop_in_place(name).rechunk().gather(places) for name in fields.columns])
