"""The critical path of a job: the chain of threads that set its length.

The walk goes back from the end. At a wake-up it hops to the waker, and stays there until that thread's own wait or
birth. So in a parallel build it stays on the long step, and passes by the short ones that also woke `make`:

    make    |-|=====wait=====|-|=====wait=====|-|======wait======|-|
    short     |--------------| |--------------|                  ^
    long      |--------------------------------------------------|
    path    make, and then long from its birth to its exit, and then make

Only a hand-over is a hop. A wait for a lock or for a server stays on the path, and is filled with what the other side
did meanwhile.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from sysprof.analysis.diagnosis.pieces import (
    NONE,
    Array,
    blank,
    covered,
    filled,
    first_above,
    followed,
    thread_ranges,
    time_in,
    within,
)
from sysprof.analysis.diagnosis.subject import Subject
from sysprof.analysis.diagnosis.timeline import Timeline, timelines_backwards
from sysprof.analysis.diagnosis.waits.activities import ACTIVE
from sysprof.analysis.query.state_pools import pooled_states
from sysprof.trace.view import View, looked_up

# With this much of a subject's time, one process or thread speaks for it.
_LEADING_SHARE = 0.8
# A thread that waits less than this for another was hardly held up by it, as when it stops a helper on its way out.
_LEAST_HOP_SHARE = 0.02
_TICKING_SHARE = 0.5

_DURATION = pl.col("end_ns") - pl.col("start_ns")
_RUNS = pl.col("state").is_in(["running", "runnable"])


def wall_time(view: View, roots: pl.DataFrame) -> tuple[int, int]:
    """From the first root's start to the last one's end, within the view's range."""
    if roots.is_empty():
        return view.start_ns, view.end_ns
    start_ns, end_ns = roots.select(
        pl.col("start_ns").fill_null(view.start_ns).min(), pl.col("end_ns").fill_null(view.end_ns).max()
    ).row(0)
    root = roots.row(0, named=True)
    if roots.height == 1 and root["role"] == "command" and root["start_ns"] is None and root["end_ns"] is not None:
        # A recorder holds its command back until all is ready.
        runs = pooled_states(view.everyone()).filter(_RUNS, view.who("process_key")[0] == root["process_key"])
        start_ns = runs.select(pl.col("start_ns").min()).collect().item() or start_ns
    start_ns = min(max(start_ns, view.start_ns), view.end_ns)
    return start_ns, max(min(end_ns, view.end_ns), start_ns)


def job_path(view: View, subject: Subject) -> Iterator[tuple[Timeline, pl.DataFrame]]:
    """For each window, the last one first: PIECES in time order that cover its part of the wall time exactly once."""
    wall_start_ns, wall_end_ns = wall_time(view, subject.roots)
    root = _leading_root(view, subject)
    thread_key = None if root is None else _leading_thread(view, subject, root, wall_start_ns, wall_end_ns)
    root_start_ns, root_end_ns = (wall_start_ns, wall_end_ns)
    if root is not None and subject.roots.height > 1:
        root_start_ns, root_end_ns = wall_time(view, root)
    for lines in timelines_backwards(view.between(wall_start_ns, wall_end_ns)):
        start_ns, end_ns = max(lines.start_ns, wall_start_ns), min(lines.end_ns, wall_end_ns)
        if start_ns >= end_ns:
            continue
        intervals, whole = lines.intervals, blank("unknown", start_ns, end_ns)
        busy = partial(covered, intervals, ACTIVE & subject.has())
        if thread_key is None:
            in_doubt = subject.has() & (pl.col("state") == "unknown") & ~pl.col("is_edge")
            pieces = busy(whole)
            if root is None and view.store.info.system_wide is not False and pieces.height:
                whole = blank("outside", start_ns, end_ns)
            yield lines, filled(pieces, whole, partial(covered, intervals, in_doubt))
            continue
        to_member = _leads_to_member(view, subject, intervals)
        hops = _hops(view, intervals, subject, to_member, end_ns - start_ns)
        spans, thread_key = _walk(intervals, hops, thread_key, max(start_ns, root_start_ns), min(end_ns, root_end_ns))
        # A server's other clients have nothing to do with the job.
        pieces = followed(intervals, spans, to_member | intervals["peer"].ne_missing("client").to_numpy())
        is_vague = _is_vague(view, intervals)
        yield lines, filled(pieces.filter(~is_vague), whole, busy, partial(within, pieces.filter(is_vague)))


def _leads_to_member(view: View, subject: Subject, intervals: pl.DataFrame) -> Array:
    members = view.store.frame("identities")["thread_key"].filter(subject.members)
    return intervals["target"].is_in(members.implode()).fill_null(False).to_numpy()


def _hops(view: View, intervals: pl.DataFrame, subject: Subject, to_member: Array, length_ns: int) -> Array:
    """The rows at which the walk leaves a thread for good: its birth, a child's end, and hand-overs that mattered."""
    rows = intervals.select(
        "thread_key", "target", "reason", "is_poll", ns=_DURATION, row=pl.int_range(pl.len()), is_own=subject.has(),
        to_member=to_member, is_seen=pl.col("state").is_not_null(),
        is_hand_over=~pl.col("is_lock") & ~pl.col("inferred") & pl.col("peer").ne_missing("server"),
    )  # fmt: skip
    # A thread that wakes up to look around, like Go's sysmon, passes work on but does none.
    may_tick = pl.col("thread_key").is_in(rows["thread_key"].filter(rows["is_poll"]).unique().implode())
    times = rows.filter(may_tick, "is_own", "is_seen").group_by("thread_key")
    shares = times.agg(share=pl.col("ns").filter("is_poll").sum() / pl.col("ns").sum())
    tickers = shares.filter(pl.col("share") > _TICKING_SHARE)["thread_key"].implode()
    linked = rows.filter("is_own", "to_member")
    waits = linked.filter("is_seen", "is_hand_over", ~pl.col("target").is_in(tickers))
    finished = view.store.frame("processes").filter(pl.col("signal").is_null()).select("process_key", tid="pid")
    steps = view.store.frame("threads").join(finished, ("process_key", "tid"), "semi")["thread_key"]
    for_a_step = (pl.col("reason") == "child") & pl.col("target").is_in(steps.implode())
    mattered = pl.col("ns").sum().over("thread_key", "target") >= _LEAST_HOP_SHARE * length_ns
    births = linked.filter(~pl.col("is_seen"))
    return pl.concat([waits.filter(for_a_step | mattered)["row"], births["row"]]).sort().to_numpy()


def _walk(
    intervals: pl.DataFrame, hops: Array, thread_key: int, start_ns: int, end_ns: int
) -> tuple[pl.DataFrame, int]:
    """The spans of threads that the walk passes from `end_ns` back to `start_ns`, and the thread that it ends on.

    Each hop leads to one earlier hop: its waker's last. Following those links by doubling, as in list ranking, takes
    a few rounds over all hops instead of one Python step for each.
    """
    threads, starts, untils, targets = (
        intervals[name].gather(hops).to_numpy() for name in ("thread_key", "start_ns", "until_ns", "target")
    )
    waiter_row, passed = NONE, set()
    # The range may end in the middle of a wait, whose waker may be waiting too.
    while thread_key not in passed:
        passed.add(thread_key)
        for hop in np.flatnonzero((threads == thread_key) & (starts < end_ns) & (untils >= end_ns))[:1]:
            thread_key, waiter_row = int(targets[hop]), int(hops[hop])

    def last_hops(of_threads: Array, before_ns: Array) -> Array:
        """`len(hops)` stands for none."""
        low, high = thread_ranges(threads, of_threads)
        found = first_above(untils, low, high, before_ns - 1) - 1
        exists = found >= low
        exists[exists] = untils[found[exists]] > start_ns
        return np.where(exists, found, len(hops))

    links = np.append(last_hops(targets, untils), len(hops))
    chain = last_hops(np.array([thread_key]), np.array([end_ns]))
    while chain[-1] != len(hops):
        chain, links = np.concatenate([chain, links[chain]]), links[links]
    chain = chain[chain != len(hops)]

    waiter_rows = np.append(waiter_row, hops[chain])
    is_wait = np.append(intervals["state"].is_not_null().to_numpy(), False)[waiter_rows]
    spans = pl.DataFrame(
        {
            "thread_key": np.append(thread_key, targets[chain]),
            "start_ns": np.append(untils[chain], start_ns),
            "end_ns": np.append(end_ns, untils[chain]),
            "waiter_row": np.where(is_wait, waiter_rows, NONE),
        }
    )
    return spans.reverse().filter(pl.col("start_ns") < pl.col("end_ns")), int(spans["thread_key"][-1])


def _is_vague(view: View, intervals: pl.DataFrame) -> pl.Expr:
    """Pieces in which a thread only polls, or waits for nothing that the trace shows. Busy members stand in there."""
    row = partial(looked_up, key="row")
    was_lost = (row(intervals["state"]) == "unknown") & ~row(intervals["is_edge"])
    leads = pl.col("row") == pl.col("origin_row")
    if not (intervals["target"].is_not_null() & ~intervals["inferred"]).any():
        # Without wake-ups, so it is for any thread that has other threads or children to wait for.
        leads |= looked_up(_has_company(view), row(intervals["who_id"]))
    waits_for_nothing = leads & pl.col("activity").is_in(["outside", "unknown"]) & ~was_lost.fill_null(False)
    return (waits_for_nothing | row(intervals["is_poll"])) & pl.col("lock_row").is_null()


def _has_company(view: View) -> pl.Series:
    key, parents = pl.col("process_key"), view.store.frame("processes")["parent_key"]
    company = (pl.col("thread_key").drop_nulls().n_unique().over(key) > 1) | key.is_in(parents.implode())
    return view.store.frame("identities").select(company.fill_null(False)).to_series()


def _states(view: View, members: pl.Series, cuts_ns: Sequence[int] = ()) -> pl.LazyFrame:
    """For sums only: see `pooled_states`."""
    rows = pooled_states(view.everyone(), cuts_ns).filter(looked_up(members, "who_id"))
    return rows.with_columns(end_ns=pl.col("start_ns") + pl.col("duration_ns"))


def _leading_root(view: View, subject: Subject) -> pl.DataFrame | None:
    roots = subject.roots
    if roots.height <= 1:
        return roots if roots.height else None
    runs = _states(view, subject.members).filter(_RUNS | (pl.col("state") == "blocked"))
    times = runs.group_by(view.who("process_key")).agg(pl.col("duration_ns").sum())
    leading = times.filter(pl.col("duration_ns") > _LEADING_SHARE * pl.col("duration_ns").sum()).collect()
    found = roots.join(leading, on="process_key", how="semi")
    return found if found.height else None


def _leading_thread(view: View, subject: Subject, root: pl.DataFrame, start_ns: int, end_ns: int) -> int | None:
    """Where the walk begins: the main thread, unless it idles in a process that goes on; then the busiest."""
    identities = view.store.frame("identities")
    in_root = (identities["process_key"] == root["process_key"][0]).fill_null(False) & subject.members
    ns = time_in(start_ns, end_ns)
    is_active = _RUNS | pl.col("reason").is_in(["disk", "sync", "paging"])
    by_identity = (
        _states(view, in_root, (start_ns, end_ns))
        .group_by("who_id")
        .agg(
            born_ns=pl.col("start_ns").min(),
            active_ns=ns.filter(is_active).sum(),
            involved_ns=ns.filter(is_active | pl.col("waker_key").is_not_null()).sum(),
        )
    )
    pid, tid = view.who("pid", "tid")
    threads = by_identity.group_by(view.who("thread_key")).agg(
        pl.col("born_ns").min(), pl.col("active_ns", "involved_ns").sum(), is_main=(pid == tid).any()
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
