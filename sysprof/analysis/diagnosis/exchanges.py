"""Counts of what the subject asked of servers, and of what clients asked of it, in one window of time."""

import polars as pl

from sysprof.analysis.diagnosis.subject import Subject
from sysprof.analysis.diagnosis.timeline import Timeline
from sysprof.trace.schema import KEY
from sysprof.trace.view import View

# With fewer answers than this in sight, the clients are probably on other machines.
_FEWEST_ANSWERS = 10


def round_trips(view: View, lines: Timeline, subject: Subject) -> pl.DataFrame:
    """For each `client` and `server` process (null if remote): the `trips`, and how many `questions` woke the server.

    A trip shows as the client waking the server, then the server waking the client. Where the two share a CPU, one
    may never get to sleep, so either half counts.
    """
    ended = lines.intervals.filter(
        pl.col("end_ns").is_between(max(lines.start_ns, view.start_ns), min(lines.end_ns, view.end_ns), "left")
    )
    ended = ended.filter(pl.col("peer").is_not_null(), ~pl.col("inferred"))
    answers = ended.filter(pl.col("peer") == "server").select("end_ns", asker="thread_key", asked="target", asks=False)
    questions = ended.filter(pl.col("peer") == "client").select("end_ns", asker="target", asked="thread_key", asks=True)
    threads = view.store.frame("identities").with_columns(is_member=subject.members).unique("thread_key", keep="last")
    key = pl.col("thread_key").cast(KEY)
    halves = (
        pl.concat([answers, questions])
        .join(threads.filter("is_member").select(asker=key, client="process_key"), "asker")
        .join(threads.select(asked=key, server="process_key"), "asked", "left")
        .sort("end_ns")
    )
    follows_question = pl.col("asks").shift(fill_value=False).over("asker", "server")
    halves = halves.with_columns(trips=pl.col("asks") | ~follows_question)
    return halves.group_by("client", "server").agg(pl.col("trips").sum(), questions=pl.col("asks").sum())


def is_request() -> pl.Expr:
    """For busy stretches: those that end in an answer, or all of them where answers cannot be seen."""
    return pl.col("answered") | (pl.col("answered").sum().over("process") < _FEWEST_ANSWERS)


def requests(view: View, stretches: pl.DataFrame) -> pl.DataFrame:
    """For each `process`, the number of `requests` in the view's range, and the median length in the whole window."""
    inside = (pl.col("end_ns") > view.start_ns) & (pl.col("start_ns") < view.end_ns)
    return (
        stretches.filter(is_request())
        .group_by("process")
        .agg(requests=inside.sum().cast(pl.Int64), usual_ns=(pl.col("end_ns") - pl.col("start_ns")).median())
    )
