"""Finds where the events are in a trace that is empty for nearly all of its length."""

import polars as pl

from sysprof.analysis.query.buckets import Buckets
from sysprof.trace.trace import Trace, view_of

_BUCKETS = 10_000
_STRAY_SHARE = 0.01
"""So many of the events may lie outside, at each end: a trace's header has the time at which its session began."""
_LONGEST_SHARE = 0.02
"""A longer stretch can be seen on a chart of the whole trace."""


def eventful_range(trace: Trace) -> tuple[int, int] | None:
    """The short stretch that holds all but a few stray events, if there is one.

    A logger that is armed at boot and writes at shutdown gives such a trace. In the trace of a command, and in one of
    only some processes, there is none: there an empty stretch is a wait, which may be the very thing to explain.
    """
    view = view_of(trace)
    if (
        not trace.info.has_times
        or trace.info.system_wide is False
        or "command" in view.store.frame("processes")["role"]
    ):
        return None
    parts, times = Buckets(view, _BUCKETS), view.scan("events").select("time_ns")
    counts = times.group_by(parts.of(pl.col("time_ns"))).agg(
        pl.len(), first_ns=pl.min("time_ns"), last_ns=pl.max("time_ns")
    )
    share = pl.col("len") / pl.col("len").sum()
    inside = counts.sort("bucket").filter(share.cum_sum() > _STRAY_SHARE, share.cum_sum(reverse=True) > _STRAY_SHARE)
    start_ns, end_ns = inside.select(pl.min("first_ns"), pl.max("last_ns") + 1).collect().row(0)
    if start_ns is None or end_ns - start_ns > _LONGEST_SHARE * (view.end_ns - view.start_ns):
        return None
    return start_ns, end_ns
