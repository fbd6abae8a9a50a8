"""How many times each process called read and write, and the bytes that those calls moved."""

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.keyed_notes import keyed_notes
from sysprof.trace.schema import FLAG, INT, Schema

_COUNTS = ("read_calls", "write_calls", "read_call_bytes", "write_call_bytes")
_COLUMNS: Schema = {**dict.fromkeys(_COUNTS, INT), "exact": FLAG, "from_ns": INT}
_PART = ("process_key", "from_ns")
"""Counts start at `from_ns`, and a rolling recording has several such starts."""


def with_call_counts(recorded: Recorded, processes: pl.LazyFrame) -> pl.DataFrame:
    """A process's count is the sum of its threads'. Its own reading is better, since it has the threads that ended too
    fast to be read; but that has its children's calls too, and so serves only for a process without any.
    """
    notes, rows = keyed_notes(recorded), processes.collect()
    identities = recorded.assembly.identities
    # A thread that was alive at the end may have been noted again as it exited, and its counts only grow.
    threads = notes.of("thread_calls", _COLUMNS).unique([*_PART, "tid"], keep="last")
    known_threads = identities.threads.group_by("process_key").len("threads")
    has_all = pl.col("tid").n_unique().over("process_key") >= pl.col("threads").fill_null(0)
    threads = threads.join(known_threads, on="process_key", how="left").with_columns(pl.col("exact") & has_all)
    sums = threads.group_by(_PART).agg(pl.col(_COUNTS).sum(), pl.col("exact").all())
    wholes = notes.of("process_calls", _COLUMNS).filter(~pl.col("process_key").is_in(rows["parent_key"].implode()))
    best = (
        pl.concat([sums, wholes.select(sums.columns)]).group_by(_PART).agg(pl.col(_COUNTS).max(), pl.col("exact").any())
    )
    counts = best.group_by("process_key").agg(pl.col(_COUNTS).sum(), pl.col("exact").all())
    inexact = rows.filter(pl.col("role") == "command").join(counts.filter(~pl.col("exact")), on="process_key")
    recorded.store.problems.add(
        "rounded_call_counts",
        inexact.height,
        "These processes ended before their exact counts of reads and writes were taken, so those are a little low, or "
        "null where they were under 1,024.",
    )
    known = (pl.when(pl.col("exact") | (pl.col(name) > 0)).then(name) for name in _COUNTS)
    return rows.update(counts.select("process_key", *known), on="process_key")
