"""The critical path of a subject."""

from functools import partial

import polars as pl

from sysprof.analysis.diagnosis.pieces import PIECES, blank, covered, filled, followed, within
from sysprof.analysis.diagnosis.subject import Subject, subject_of
from sysprof.analysis.diagnosis.timeline import ACTIVE, timeline
from sysprof.trace.schema import FLAG, INT, TEXT, WHO, Schema, conform
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View, looked_up

_COLUMNS: Schema = {
    "start_ns": INT, "duration_ns": INT, "activity": TEXT, **WHO, "state": TEXT, "reason": TEXT, "stack_id": INT,
    "waiter_tid": INT, "waiter_key": INT, "waiter_reason": TEXT, "inferred": FLAG,
}  # fmt: skip
# With this much of a subject's time, one process or thread speaks for it.
_LEADING_SHARE = 0.8


def critical_path(trace: Trace, *, pid: int | None = None) -> pl.DataFrame:
    """Intervals in time order that cover the subject's wall-clock time once, each with what the subject was held up by.

    The subject is the process `pid` and its descendants; else the processes that the Trace is narrowed to; else the
    recorded command; else the whole machine. docs/explain.md lists the columns.
    """
    view = view_of(trace)
    intervals = timeline(view.store)
    pieces = path_of(view, subject_of(view, pid), intervals).lazy()
    waiter = looked_up(intervals["who_id"], "waiter_row")
    identities = view.store.frame("identities")
    rows = pieces.with_columns(
        *(looked_up(intervals[name], "row") for name in ("who_id", "state", "reason", "stack_id")),
        duration_ns=pl.col("end_ns") - pl.col("start_ns"),
        waiter_tid=looked_up(identities["tid"], waiter),
        waiter_key=looked_up(identities["thread_key"], waiter),
        waiter_reason=looked_up(intervals["reason"], "waiter_row"),
    )
    return conform(rows.with_columns(view.who()), _COLUMNS).collect()


def is_member(subject: Subject) -> pl.Expr:
    return looked_up(subject.members, "who_id")


def time_in(start_ns: int, end_ns: int) -> pl.Expr:
    """How much of each interval lies in this range."""
    return (pl.col("end_ns").clip(start_ns, end_ns) - pl.col("start_ns").clip(start_ns, end_ns)).alias("ns")


def path_of(view: View, subject: Subject, intervals: pl.DataFrame) -> pl.DataFrame:
    """PIECES that cover the wall time."""
    root = _leading_root(view, subject, intervals)
    start_ns, end_ns = wall_time(view, subject.roots, intervals)
    if start_ns == end_ns:
        return pl.DataFrame(schema=PIECES)
    whole, busy = blank("unknown", start_ns, end_ns), partial(covered, intervals, ACTIVE & is_member(subject))
    thread_key = None if root is None else _leading_thread(view, subject, root, intervals, start_ns, end_ns)
    if root is None or thread_key is None:
        in_doubt = is_member(subject) & (pl.col("state") == "unknown") & ~pl.col("is_edge")
        pieces = busy(whole)
        if root is None and view.store.info.system_wide is not False and pieces.height:
            whole = blank("outside", start_ns, end_ns)
        return filled(pieces, whole, partial(covered, intervals, in_doubt))

    pieces = followed(
        intervals, thread_key, *((start_ns, end_ns) if subject.roots.height == 1 else wall_time(view, root, intervals))
    )
    # Where the leading thread just waits, for nothing that the trace shows, the subject's other threads stand in.
    lost = (looked_up(intervals["state"], "row") == "unknown") & ~looked_up(intervals["is_edge"], "row")
    leads = pl.col("waiter_row").is_null()
    if not (intervals["target"].is_not_null() & ~intervals["inferred"]).any():
        # Without wake-ups, so it is for any thread that has other threads or children to wait for.
        leads |= looked_up(_has_company(view), looked_up(intervals["who_id"], "row"))
    idle = leads & pl.col("activity").is_in(["outside", "unknown"]) & ~lost.fill_null(False)
    return filled(pieces.filter(~idle), whole, busy, partial(within, pieces.filter(idle)))


def _has_company(view: View) -> pl.Series:
    key, parents = pl.col("process_key"), view.store.frame("processes")["parent_key"]
    company = (pl.col("thread_key").drop_nulls().n_unique().over(key) > 1) | key.is_in(parents.implode())
    return view.store.frame("identities").select(company.fill_null(False)).to_series()


def wall_time(view: View, roots: pl.DataFrame, intervals: pl.DataFrame) -> tuple[int, int]:
    """From the first root's start to the last one's end, within the view's range."""
    if roots.is_empty():
        return view.start_ns, view.end_ns
    start_ns, end_ns = roots.select(
        pl.col("start_ns").fill_null(view.start_ns).min(), pl.col("end_ns").fill_null(view.end_ns).max()
    ).row(0)
    if roots.height == 1 and roots["role"][0] == "command" and roots["start_ns"][0] is None:
        # A recorder holds its command back until all is ready.
        own = view.who("process_key")[0] == roots["process_key"][0]
        first_ns = intervals.lazy().filter(ACTIVE, own).select(pl.col("start_ns").min()).collect().item()
        start_ns = first_ns if first_ns is not None and roots["end_ns"][0] is not None else start_ns
    start_ns = min(max(start_ns, view.start_ns), view.end_ns)
    return start_ns, max(min(end_ns, view.end_ns), start_ns)


def _leading_root(view: View, subject: Subject, intervals: pl.DataFrame) -> pl.DataFrame | None:
    roots = subject.roots
    if roots.height <= 1:
        return roots if roots.height else None
    active = intervals.lazy().filter(ACTIVE, is_member(subject))
    times = active.group_by(view.who("process_key")).agg(time_in(view.start_ns, view.end_ns).sum())
    leading = times.filter(pl.col("ns") > _LEADING_SHARE * pl.col("ns").sum()).collect()
    found = roots.join(leading, on="process_key", how="semi")
    return found if found.height else None


def _leading_thread(
    view: View, subject: Subject, root: pl.DataFrame, intervals: pl.DataFrame, start_ns: int, end_ns: int
) -> int | None:
    """The main thread, unless it idles in a process that goes on: then the busiest."""
    identities = view.store.frame("identities")
    in_root = (identities["process_key"] == root["process_key"][0]).fill_null(False) & subject.members
    keys = identities["thread_key"].filter(in_root).drop_nulls().unique()
    if len(keys) == 1:
        return int(keys[0]) if keys[0] in intervals["thread_key"] else None
    own = intervals.lazy().filter(looked_up(in_root, "who_id"), pl.col("state").is_not_null())
    ns, (pid, tid) = time_in(start_ns, end_ns), view.who("pid", "tid")
    threads = (
        own.with_columns(is_main=pid == tid)
        .group_by("thread_key")
        .agg(
            pl.col("is_main").any(),
            born_ns=pl.col("start_ns").min(),
            active_ns=ns.filter(ACTIVE).sum(),
            involved_ns=ns.filter(ACTIVE | pl.col("target").is_not_null()).sum(),
        )
    )
    found = threads.sort("is_main", -pl.col("born_ns"), -pl.col("thread_key"), descending=True).collect()
    if found.is_empty():
        return None
    main = found.row(0, named=True)
    # Windows marks no thread as the main one. It is the first, if the trace saw the process start.
    is_known = main["is_main"] or root["start_ns"][0] is not None
    if is_known and (root["end_ns"][0] is not None or main["involved_ns"] >= _LEADING_SHARE * (end_ns - start_ns)):
        return int(main["thread_key"])
    return int(found.sort("active_ns", descending=True, maintain_order=True)["thread_key"][0])
