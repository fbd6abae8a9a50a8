"""What every table here asks of a recording's events."""

import re
from collections.abc import Sequence

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.thread_states.table import GAPS
from sysprof.trace.schema import INT, TEXT
from sysprof.trace.view import looked_up

_TEXT_FIELDS = ("rwbs", "name", "prev_comm", "__filename_val", "__pathname_val")
# Bits of common_flags: TRACE_FLAG_HARDIRQ with TRACE_FLAG_NMI, and TRACE_FLAG_SOFTIRQ.
HARD_INTERRUPT, SOFT_INTERRUPT = 0x08 | 0x40, 0x10
_SAME_WRITE_NS = 20_000


def spelling(recorded: Recorded, *names: str) -> str | None:
    """The first of these events that the recording has, as it spells it: `faults` may be `faults/period=16/u`."""
    for name in names:
        pattern = re.compile(re.escape(name) + r"(/.*|:\w+)?", re.S)
        if spelled := sorted(filter(pattern.fullmatch, recorded.names)):
            return spelled[0]
    return None


def rows_of(
    recorded: Recorded, name: str | None, columns: tuple[str, ...], *fields: str, derived: Sequence[pl.Expr] = ()
) -> pl.DataFrame | None:
    """These columns and `f_<field>` of one event, in time order. A field that is absent or of a wrong type is null.

    `derived` are computed from the fields alone, and take their place. That is quicker than computing them afterwards.
    """

    def typed(own: pl.DataFrame) -> pl.DataFrame:
        rows = own.lazy().with_columns(_typed(field, own.schema.get(f"f_{field}", pl.Null())) for field in fields)
        return rows.select(derived or [f"f_{field}" for field in fields]).collect(engine="in-memory")

    spelled = spelling(recorded, name) if name else None
    rows = recorded.fields(spelled, *fields, columns=columns, derive=typed if fields else None) if spelled else None
    return None if rows is None or rows.is_empty() else rows


def _typed(field: str, dtype: pl.DataType) -> pl.Expr:
    column = f"f_{field}"
    if field in _TEXT_FIELDS:
        return pl.col(column) if dtype == TEXT else pl.lit(None, TEXT).alias(column)
    if dtype == pl.UInt64:
        return pl.col(column).reinterpret(signed=True)
    return pl.col(column).cast(INT) if dtype.is_integer() or dtype == pl.Boolean else pl.lit(None, INT).alias(column)


def in_order(parts: list[pl.DataFrame]) -> pl.DataFrame:
    """The rows of several events as one table, in the order of `event_id`."""
    return pl.concat(parts, how="diagonal_relaxed").sort("event_id")


def key_of(recorded: Recorded, key: str) -> pl.Expr:
    """One of the *who* columns, for rows that have a `who_id`."""
    return looked_up(recorded.assembly.identities.table[key], "who_id")


def gaps(recorded: Recorded) -> pl.DataFrame:
    """Where a buffer was full: from a CPU's last event before a LOST record, to that record."""

    def find() -> pl.DataFrame:
        lost = rows_of(recorded, "LOST", ("event_id", "time_ns", "cpu"))
        if lost is None:
            return pl.DataFrame(schema=GAPS)
        # The kernel writes LOST just ahead of the first event that fits again, which may bear an earlier time.
        losses = lost.select(
            "cpu", end_ns="time_ns", until_ns=pl.col("time_ns") - _SAME_WRITE_NS - 1, start_ns=pl.lit(0, INT)
        )
        losses, windows = losses.with_columns(lane=pl.col("cpu").fill_null(-1)), recorded.assembly.windows
        for index in range(len(windows.spool)):
            events = windows.scan([index]).select("time_ns", lane=pl.col("cpu").fill_null(-1)).collect()
            losses = losses.join_asof(events, left_on="until_ns", right_on="time_ns", by="lane", check_sortedness=False)
            losses = losses.with_columns(start_ns=pl.coalesce("time_ns", "start_ns")).drop("time_ns")
        return losses.select(*GAPS)

    return recorded.store.cached("gaps", find)


def losses_before(recorded: Recorded, rows: pl.DataFrame) -> pl.Series:
    """For each row, how many gaps began before it. Rows with different counts may have lost events between them."""
    return gaps(recorded)["start_ns"].sort().search_sorted(rows["time_ns"], "left").alias("losses")
