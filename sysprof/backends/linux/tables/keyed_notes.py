"""The recorder's notes on the trace's clock, with the process that each id stood for at its moment."""

import numpy as np
import polars as pl

from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.recorder.notes import NO_NOTES, Notes, read_notes
from sysprof.trace.schema import INT, KEY, Schema

_TIMES = ("time_ns", "from_ns", "to_ns")


class KeyedNotes:
    def __init__(self, notes: Notes, recorded: Recorded) -> None:
        origin_ns = recorded.store.info.clock_origin_ns
        has_clock = origin_ns is not None and 0 <= origin_ns < 2**62
        self._notes, self._identities = notes if has_clock else NO_NOTES, recorded.assembly.identities
        self.origin_ns = origin_ns or 0
        """What `time.monotonic_ns()` gave at the trace's time 0."""

    def timed(self, kind: str, columns: Schema | None = None) -> pl.DataFrame:
        """As `Notes.of`, with `time_ns`, `from_ns` and `to_ns` on the trace's clock. They may lie outside the trace."""
        rows = self._notes.of(kind, columns).filter(pl.col("time_ns") >= 0)
        return rows.with_columns(pl.col(name) - self.origin_ns for name in _TIMES if name in rows.columns)

    def of(self, kind: str, columns: Schema | None = None) -> pl.DataFrame:
        """As `timed`, plus `who_id` and `process_key`. Notes of a `pid` or `tid` that the trace lacks are left out."""
        rows = self.timed(kind, columns)
        pids, tids = (rows[name].cast(KEY, strict=False).fill_null(ABSENT).to_numpy() for name in ("pid", "tid"))
        who_ids = self._identities.who_ids(np.maximum(rows["time_ns"].to_numpy(), 0), pids, tids)
        keys = pl.Series(self._identities.process_key_of[who_ids], dtype=INT)
        return rows.with_columns(who_id=pl.Series(who_ids), process_key=keys).filter(pl.col("process_key") >= 0)

    def last(self, kind: str, *columns: str | pl.Expr) -> pl.DataFrame:
        return self.of(kind).unique("process_key", keep="last", maintain_order=True).select("process_key", *columns)


def keyed_notes(recorded: Recorded, notes: Notes | None = None) -> KeyedNotes:
    """For a table's builder or step. A bare perf.data has no notes, so each kind is empty.

    Whoever has read the notes already may pass them.
    """
    store = recorded.store
    return store.cached("keyed_notes", lambda: KeyedNotes(notes or read_notes(store.raw_folder) or NO_NOTES, recorded))
