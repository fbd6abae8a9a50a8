"""The account of a subject: the time that counts, and what filled it. The rules read nothing else of the threads.

It is built one window of time at a time, and only small tables are kept of each.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

import polars as pl

from sysprof import progress
from sysprof.analysis.diagnosis import exchanges, stalls
from sysprof.analysis.diagnosis.job_path import job_path, wall_time
from sysprof.analysis.diagnosis.ledger import described, ledger_of, ledger_of_profile, merged, with_contention
from sysprof.analysis.diagnosis.pieces import as_pieces, blank, clipped, covered, filled
from sysprof.analysis.diagnosis.service_time import busy_stretches, busy_time, is_service
from sysprof.analysis.diagnosis.stack_labels import runtime_threads
from sysprof.analysis.diagnosis.subject import Subject
from sysprof.analysis.diagnosis.timeline import Timeline, estimated_timeline, timeline, timelines_backwards, windows
from sysprof.analysis.diagnosis.waits.activities import ACTIVE
from sysprof.analysis.query.buckets import Buckets
from sysprof.analysis.query.state_pools import pooled_states
from sysprof.trace.view import View, looked_up

Kind: TypeAlias = Literal["job", "service", "machine"]

_LOAD_BUCKETS = 50
_MISSED_SHARE = 0.05


@dataclass(frozen=True)
class Account:
    view: View
    """The subject's range, for all threads."""
    subject: Subject
    kind: Kind
    estimated: bool
    """The trace has no switches, so the time is that of samples and requests."""
    rows: pl.DataFrame
    """The described ledger. A job's adds up to its wall time. A service's is the busy time of all its threads."""
    rivals: pl.DataFrame
    """The `ns` for which each `who_id` had the `cpu` that the subject waited for."""
    trips: pl.DataFrame
    """See `exchanges.round_trips`."""
    requests: pl.DataFrame
    """For each `process` that serves clients, how many `requests` it was busy with, and their `usual_ns`."""
    stalls: pl.DataFrame
    """See `stalls.worst`."""
    stall_rows: pl.DataFrame
    """The described ledger of the stalls."""

    @property
    def wall_ns(self) -> int:
        return self.view.end_ns - self.view.start_ns

    @property
    def whole_ns(self) -> int:
        """What shares are of."""
        return (
            int(self.rows["ns"].sum()) if self.kind == "service" or not self.view.store.info.has_times else self.wall_ns
        )

    def load(self) -> pl.DataFrame:
        """For equal parts of the time, how many `threads` and `processes` of the subject ran or were ready to."""
        view, buckets = self.view, Buckets(self.view, _LOAD_BUCKETS)
        is_own_work = self.subject.has() & ~looked_up(runtime_threads(view.store), "who_id")
        runs = view.scan("thread_states").filter(pl.col("state").is_in(["running", "runnable"]), is_own_work)
        times = buckets.overlaps(runs, ["who_id"]).join(buckets.table, "bucket")
        times = times.with_columns(threads=pl.col("ns") / (pl.col("end_ns") - pl.col("start_ns")))
        by_process = times.group_by("start_ns", "end_ns", *view.who("process_key")).agg(pl.col("threads").sum())
        return by_process.group_by("start_ns", "end_ns").agg(
            pl.col("threads").sum(), processes=pl.col("threads").clip(upper_bound=1).sum()
        )


def account_of(view: View, subject: Subject) -> Account:
    start_ns, end_ns = wall_time(view, subject.roots)
    view = view.everyone().between(start_ns, end_ns)
    estimated = _samples_show_more(view, subject)
    kind: Kind = "machine" if subject.is_machine else "job"
    if kind == "job" and not estimated and is_service(view, subject, timeline(view.store, windows(view)[-1])):
        kind = "service"

    parts: dict[str, list[pl.DataFrame]] = defaultdict(list)
    for lines, pieces in _pieces(view, subject, kind, estimated):
        progress.report("Explaining")
        pieces, rivals = with_contention(view, lines.intervals, pieces)
        parts["ledger"] = [merged([*parts["ledger"], ledger_of(view, lines.intervals, pieces)])]
        parts["rivals"].append(rivals)
        parts["trips"].append(exchanges.round_trips(view, lines, subject))
        stretches = busy_stretches(view, lines, subject).with_columns(view.who("process"))
        parts["requests"].append(exchanges.requests(view, stretches))
        found, filling = stalls.in_window(view, lines, stretches.clear() if kind == "job" else stretches)
        parts["stalls"].append(found)
        parts["stall_ledger"].append(filling)
    worst, stall_rows = stalls.worst(view, parts["stalls"], parts["stall_ledger"])
    requests = (
        pl.concat(parts["requests"]).group_by("process").agg(pl.col("requests").sum(), pl.col("usual_ns").median())
    )
    trips = pl.concat(parts["trips"]).group_by("client", "server").sum()
    rows = described(view, parts["ledger"][0] if view.store.info.has_times else ledger_of_profile(view, subject))
    return Account(view, subject, kind, estimated, rows, pl.concat(parts["rivals"]), trips, requests, worst, stall_rows)


def _pieces(view: View, subject: Subject, kind: Kind, estimated: bool) -> Iterator[tuple[Timeline, pl.DataFrame]]:
    """The time that counts, for one window after another. There is at least one."""
    if estimated:
        lines, is_busy = estimated_timeline(view), ACTIVE & subject.has()
        if kind == "job":
            whole = blank("unknown", view.start_ns, view.end_ns)
            yield lines, filled(covered(lines.intervals, is_busy, whole), whole) if whole.height else whole
        else:
            yield lines, _one_at_a_time(lines, clipped(as_pieces(lines.intervals, is_busy), view.start_ns, view.end_ns))
    elif kind == "job":
        yield from job_path(view, subject)
    else:
        for lines in timelines_backwards(view):
            yield lines, busy_time(lines, subject, max(lines.start_ns, view.start_ns), min(lines.end_ns, view.end_ns))


def _one_at_a_time(lines: Timeline, pieces: pl.DataFrame) -> pl.DataFrame:
    """A thread may have many requests in flight, but it can only spend each moment once."""
    earlier_end_ns = pl.col("end_ns").cum_max().shift().over(looked_up(lines.intervals["thread_key"], "row"))
    pieces = pieces.with_columns(start_ns=pl.max_horizontal("start_ns", earlier_end_ns))
    return pieces.filter(pl.col("start_ns") < pl.col("end_ns"))


def _samples_show_more(view: View, subject: Subject) -> bool:
    """Whether the switches miss most of what the subject did, as when there are none."""
    if view.start_ns == view.end_ns or view.store.scan("thread_states").head(1).collect().is_empty():
        return True
    samples = view.events(pl.col("primary")).filter(~pl.col("idle"), subject.has())
    runs = pooled_states(view).filter(pl.col("state") == "running", subject.has())
    sampled_ns = samples.select(pl.col("cpu_ns").sum()).collect().item()
    running_ns = runs.select(pl.col("duration_ns").sum()).collect().item()
    # One sample can outweigh the runs of a program that hardly ran.
    return bool(sampled_ns > 2 * running_ns + _MISSED_SHARE * (view.end_ns - view.start_ns))
