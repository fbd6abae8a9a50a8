"""The records that describe tasks and mappings, as tables."""

import numpy as np
import polars as pl

from sysprof.backends.assembly.capture import BEFORE_TRACE
from sysprof.backends.linux.event_types import Origin
from sysprof.backends.linux.first_pass import Collection
from sysprof_parsers.perf.codes import Record


def records_of(collection: Collection, record: Record) -> pl.DataFrame:
    """The whole records of one type: their fields, `misc`, `time_ns` and `sequence`, their number in the file."""
    types = collection.types
    parts = types.parts_of(Origin(record))
    type_ids = [types.ids.get(Origin(record, of_process=of_process), -1) for of_process in (False, True)]
    plain, fields = collection.payloads.table(dict.fromkeys(type_ids, parts), ("time", "misc", "sequence"))
    time_ns = np.where(plain["time"] > 0, plain["time"] - (collection.clock.first_ns or 0), BEFORE_TRACE)
    return fields.with_columns(
        time_ns=time_ns, misc=plain["misc"].astype(np.int64), sequence=plain["sequence"]
    ).drop_nulls()


def has_misc(bit: int) -> pl.Expr:
    return pl.col("misc") & bit != 0


def made_up() -> pl.Expr:
    """Whether perf made a record up from /proc, about something that was there before."""
    return pl.col("time_ns") == BEFORE_TRACE
