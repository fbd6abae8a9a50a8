"""`interrupts`, from the tracepoints at the entry and the exit of each handler."""

import re
from collections.abc import Iterator

import polars as pl

from sysprof.backends.assembly.brackets import paired
from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.tracepoints import losses_before, rows_of
from sysprof.trace.schema import TEXT

_COLUMNS = ("event_id", "time_ns", "cpu")
# By number, as /proc/softirqs lists them.
_SOFT_NAMES = ("HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU")
# The interrupts of an x86 CPU itself, such as its timer's, each have tracepoints of their own.
_VECTOR = re.compile(r"irq_vectors:(\w+)_entry")


def interrupts(recorded: Recorded) -> pl.DataFrame:
    vectors = sorted({found[1] for name in recorded.names if (found := _VECTOR.match(name))})
    soft_name = pl.col("number").replace_strict(dict(enumerate(_SOFT_NAMES)), default=pl.col("number").cast(TEXT))
    sources = [
        (
            "irq:irq_handler",
            "irq",
            "irq",
            pl.coalesce(pl.col("f_name").cast(TEXT), "irq " + pl.col("number").cast(TEXT)),
        ),
        ("irq:softirq", "vec", "softirq", soft_name),
        *((f"irq_vectors:{vector}", "vector", "irq", pl.lit(vector)) for vector in vectors),
    ]
    parts = [
        runs.select("cpu", "duration_ns", start_ns="time_ns", start_event_id="event_id", kind=pl.lit(kind), name=name)
        for tracepoints, number_field, kind, name in sources
        for runs in _runs(recorded, tracepoints, number_field)
    ]
    return pl.concat(parts).sort("start_event_id") if parts else pl.DataFrame()


def _runs(recorded: Recorded, tracepoints: str, number_field: str) -> Iterator[pl.DataFrame]:
    """The entries with their `number`, `f_name` and `duration_ns`, if the recording has any."""
    fields = (number_field, "name")
    entries, exits = (rows_of(recorded, f"{tracepoints}_{end}", _COLUMNS, *fields) for end in ("entry", "exit"))
    if entries is None:
        return
    entries = entries.with_columns(opens=True)
    parts = [entries] if exits is None else [entries, exits.with_columns(opens=False)]
    events = pl.concat(parts, how="diagonal").rename({f"f_{number_field}": "number"})
    pairs, rest = paired(events.with_columns(losses_before(recorded, events)), ("cpu", "number", "losses"))
    # Recording starts and stops within the interrupt that tells each CPU to, so one at either end is no flaw.
    is_inside = pl.col("event_id").is_between(pl.col("event_id").min(), pl.col("event_id").max(), "none").over("cpu")
    recorded.store.problems.add("unpaired_interrupts", events.filter(is_inside).join(rest, "event_id", "semi").height)
    yield pl.concat([pairs, rest.filter("opens")], how="diagonal")
