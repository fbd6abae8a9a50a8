"""A job that otherwise works in parallel spent much of its time in one step on one CPU."""

from collections.abc import Iterator

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
)
from sysprof.analysis.diagnosis.pieces import clipped
from sysprof.analysis.diagnosis.rules.cpu import hot_spots

_ALONE_BELOW, _PARALLEL_FROM = 1.15, 1.6  # threads that run or are ready to, on average
_LEAST_ALONE_SHARE = 0.35
_SHORTEST_NS = 250_000_000  # every program starts up on one CPU
# Many programs start a few threads that spin for a moment, so threads must show more than processes.
_LEAST_PARALLEL_SHARE = {"processes": 0.1, "threads": 0.2}


def find(left: Charge) -> Iterator[Finding]:
    account, cpus = left.account, left.view.store.info.cpus or 1
    if account.kind != "job" or account.estimated or cpus < 2:
        return
    work = left.where(pl.col("activity") == "cpu", account.subject.has())
    step = work.where(pl.col("process_key") == work.who["process_key"]) if work.rows.height else work
    if step.cost_ns < _LEAST_ALONE_SHARE * account.wall_ns or not step.matters():
        return
    load = account.load().with_columns(ns=pl.col("end_ns") - pl.col("start_ns"))
    # Go collects on any of its threads, which then look like parallel work.
    kinds = ("processes",) if (account.rows["runtime_work"] == "gc").any() else ("processes", "threads")
    was_parallel = any(
        load.filter(pl.col(kind) >= _PARALLEL_FROM)["ns"].sum() >= _LEAST_PARALLEL_SHARE[kind] * account.wall_ns
        for kind in kinds
    )
    first_ns, last_ns = step.rows.select(pl.col("start_ns").min(), pl.col("end_ns").max()).row(0)
    alone = clipped(load.filter(pl.col("threads").is_between(0.5, _ALONE_BELOW)), first_ns, last_ns)
    alone_ns = min(int((alone["end_ns"] - alone["start_ns"]).sum()), step.cost_ns)
    if not was_parallel or alone_ns < max(_LEAST_ALONE_SHARE * account.wall_ns, _SHORTEST_NS):
        return
    # The function to name is the one that ran meanwhile, not the one of the parallel part.
    meanwhile = step.where(pl.col("end_ns") > alone["start_ns"].min(), pl.col("start_ns") < alone["end_ns"].max())
    place, words = hot_spots(meanwhile)
    summary = (
        f"{step.name} set the length of the job with {step.cost} on a CPU{words}, and for {text.duration(alone_ns)} "
        f"({alone_ns / account.wall_ns:.0%} of the time) it ran alone on one of {cpus} CPUs; split that step, run it "
        "with more threads, or start it earlier."
    )
    yield step.finding("serial", summary, place)
