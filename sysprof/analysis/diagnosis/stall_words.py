"""Words for a stall: when it was, and what filled it."""

from datetime import timedelta

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import Charge, process_name
from sysprof.analysis.diagnosis.places import Place, at
from sysprof.analysis.diagnosis.waits.activities import ACTIVITY_WORDS
from sysprof.trace.view import View


def clock_time(view: View, time_ns: int) -> str:
    """The time of day as a log would show it, where the trace knows it, and the time since the trace began."""
    start, since = view.store.info.start, f"{time_ns / 1e9:.3f}s"
    if start is None:
        return since
    moment = (start + timedelta(microseconds=time_ns // 1000)).astimezone()
    return f"{moment.time().isoformat('milliseconds')} ({since})"


def filled_by(stall: Charge) -> tuple[Place | None, str]:
    """What took most of a stall, in words that follow "It was"."""
    kind = (
        pl.when(pl.col("runtime_work") == "gc").then(pl.lit("collecting garbage"))
        .when(pl.col("reason") == "cpu_quota").then(pl.lit("held back by its CPU quota"))
        .otherwise(pl.col("activity").cast(pl.String).replace(ACTIVITY_WORDS))
        .alias("kind")
    )  # fmt: skip
    words = stall.rows.group_by(kind).agg(pl.col("ns").sum()).sort(-pl.col("ns"), "kind")["kind"][0]
    chief = stall.where(kind == words)
    place = None if words == "collecting garbage" else chief.place()
    share = chief.cost_ns / stall.cost_ns * (place.share if place else 1)
    if words == ACTIVITY_WORDS["lock"] and chief.rows["holder_key"].is_not_null().any():
        words += f" whose holder, {text.who(text.printable(chief.who['thread'] or 'unnamed'), chief.who['tid'])}, was"
    elif 2 * chief.where(pl.col("process_key") != pl.col("worker_process")).cost_ns > chief.cost_ns:
        words = f"waiting for {process_name(chief.who)}, which was {words}"
    return place, f"{words}{at(place)} for {share:.0%} of that time"
