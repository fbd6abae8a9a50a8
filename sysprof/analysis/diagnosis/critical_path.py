"""`critical_path`: a subject's wall-clock time, interval by interval."""

import polars as pl

from sysprof.analysis.diagnosis.job_path import job_path
from sysprof.analysis.diagnosis.subject import subject_of
from sysprof.trace.schema import FLAG, INT, TEXT, WHO, Schema, conform
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View, looked_up

_COLUMNS: Schema = {
    "start_ns": INT, "duration_ns": INT, "activity": TEXT, **WHO, "state": TEXT, "reason": TEXT, "stack_id": INT,
    "waiter_tid": INT, "waiter_key": INT, "waiter_reason": TEXT, "inferred": FLAG,
}  # fmt: skip


def critical_path(trace: Trace, *, pid: int | None = None) -> pl.DataFrame:
    """Intervals in time order that cover the subject's wall-clock time once, each with what held the subject up.

    docs/explain.md lists the columns. `critical_steps` gives the same path as a few named steps.

    Args:
        trace: The trace, which may be narrowed to a range or to some processes.
        pid: The subject, with its descendants. By default it is the processes that the trace is narrowed to, else the
            recorded command, else the whole machine.

    Example:
        >>> sysprof.analysis.critical_path(trace).group_by("activity").agg(pl.col("duration_ns").sum())
    """
    view = view_of(trace).longest_stretch()
    parts = [_described(view, lines.intervals, pieces) for lines, pieces in job_path(view, subject_of(view, pid))]
    return pl.concat([pl.DataFrame(schema=_COLUMNS), *reversed(parts)])


def _described(view: View, intervals: pl.DataFrame, pieces: pl.DataFrame) -> pl.DataFrame:
    waiter = looked_up(intervals["who_id"], "waiter_row")
    identities = view.store.frame("identities")
    rows = pieces.lazy().with_columns(
        *(looked_up(intervals[name], "row") for name in ("who_id", "state", "reason", "stack_id")),
        duration_ns=pl.col("end_ns") - pl.col("start_ns"),
        waiter_tid=looked_up(identities["tid"], waiter),
        waiter_key=looked_up(identities["thread_key"], waiter),
        waiter_reason=looked_up(intervals["reason"], "waiter_row"),
    )
    return conform(rows.with_columns(view.who()), _COLUMNS).collect()
