"""The time of a service: its threads' intervals without the idle waits, and the stretches in which they were busy."""

import polars as pl

from sysprof.analysis.diagnosis.pieces import as_pieces, clipped, followed
from sysprof.analysis.diagnosis.stack_labels import runtime_threads
from sysprof.analysis.diagnosis.subject import Subject, bystanders
from sysprof.analysis.diagnosis.timeline import Timeline
from sysprof.analysis.diagnosis.waits.connections import listeners
from sysprof.trace.schema import KEY
from sysprof.trace.view import View, looked_up

# A command that gets a few requests from outside, such as those of a monitor, is still a job.
_FEWEST_TAKES = 5
_LONGEST_GAP_NS = 10_000_000
_NEXT_PART_NS = 1_000_000
_STOPPING = (2, 15)  # SIGINT and SIGTERM


def is_service(view: View, subject: Subject, lines: Timeline) -> bool:
    """Whether the subject takes work from outside, or waits to. `lines` is any window of its life."""
    identities = view.store.frame("identities").filter(subject.members)
    member_threads = identities["thread_key"].implode()
    from_outside = ~pl.col("target").is_in(member_threads).fill_null(False)
    takes = lines.intervals.filter(subject.has(), pl.col("peer") == "client", from_outside).height
    # The recorder itself asks a JVM for the names of its code.
    is_client = ~subject.has() & ~looked_up(bystanders(view), "who_id")
    answers = lines.intervals.filter(is_client, pl.col("peer") == "server", ~from_outside).height
    listens = subject.roots["process_key"].is_in(listeners(view.store).implode()).any()
    was_stopped = (subject.roots["end_ns"].is_null() | subject.roots["signal"].is_in(_STOPPING).fill_null(False)).all()
    requests = max(takes, answers)
    return requests >= _FEWEST_TAKES or bool(was_stopped and (requests or listens))


def busy_time(lines: Timeline, subject: Subject, start_ns: int, end_ns: int) -> pl.DataFrame:
    """PIECES for all that the subject's threads did in the range, except waiting for work. They may overlap."""
    intervals = lines.intervals
    own = clipped(as_pieces(intervals, subject.has() & ~pl.col("is_idle")), start_ns, end_ns)
    goes_on = looked_up(
        intervals["target"].is_not_null() | intervals["is_lock"] | intervals["peer"].is_not_null(), "row"
    )
    waits = own.filter(goes_on).select(looked_up(intervals["thread_key"], "row"), "start_ns", "end_ns")
    pieces = explained(lines, waits)
    # What a member did for another is in the account already.
    is_counted = looked_up(intervals.select(subject.has() & ~pl.col("is_idle")).to_series(), "row")
    says_nothing = pl.col("activity").is_in(["outside", "unknown"])
    pieces = pieces.filter(
        pl.col("lock_row").is_not_null() | ~says_nothing & (~is_counted | (pl.col("row") == pl.col("origin_row")))
    )
    return pl.concat([own.filter(~goes_on, ~says_nothing), pieces])


def explained(lines: Timeline, spans: pl.DataFrame) -> pl.DataFrame:
    """PIECES that fill spans of threads' time. A wait is followed into other programs, but never to their clients."""
    intervals = lines.intervals
    may_follow = intervals["peer"].ne_missing("client") & ~(intervals["is_idle"] & intervals["inferred"])
    return followed(intervals, spans.with_columns(waiter_row=pl.lit(None, KEY)), may_follow.to_numpy())


def busy_stretches(view: View, lines: Timeline, subject: Subject) -> pl.DataFrame:
    """`thread_key`, `who_id`, `start_ns`, `end_ns` and `answered` of each stretch of a worker's time that has no idle
    wait and no answer inside it. That is one request, as far as the trace can tell.
    """
    is_worker = pl.col("thread_key").is_in(lines.workers.implode()) & ~looked_up(runtime_threads(view.store), "who_id")
    rows = lines.intervals.filter(subject.has(), is_worker)
    # Some kernels omit a switch now and then. The short gap that this leaves does not end a request.
    is_short = pl.col("end_ns") - pl.col("start_ns") < _LONGEST_GAP_NS
    is_gap = ((pl.col("state") == "unknown") & ~pl.col("is_edge") & is_short).fill_null(False)
    idle = rows.filter("is_idle", ~is_gap)
    answers = lines.answers.join(rows.select("thread_key").unique(), "thread_key", "semi")
    # A stretch lies between the end of one break and the start of the next.
    breaks = pl.concat(
        [
            idle.select("thread_key", "start_ns", "end_ns", is_answer=False),
            answers.select("thread_key", start_ns="at_ns", end_ns="at_ns", is_answer=True),
        ]
    ).sort("thread_key", "start_ns", "end_ns")
    stretches = breaks.select(
        "thread_key",
        start_ns=pl.col("end_ns").cum_max().shift().over("thread_key"),
        end_ns="start_ns",
        answered="is_answer",
        after_answer=pl.col("is_answer").shift(),
    )
    # An answer often goes out in parts, such as the headers and then the body.
    length_ns = pl.col("end_ns") - pl.col("start_ns")
    is_rest = pl.col("after_answer") & (length_ns < _NEXT_PART_NS) & (4 * length_ns < length_ns.shift())
    stretches = stretches.with_columns(pl.col("answered") & ~is_rest.fill_null(False)).drop("after_answer")
    who = rows.group_by("thread_key").agg(pl.col("who_id").last())
    return stretches.filter(pl.col("start_ns") < pl.col("end_ns")).join(who, "thread_key")
