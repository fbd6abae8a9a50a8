"""The subject was ready to run while other threads had the CPUs."""

from collections.abc import Iterator

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
    process_name,
)
from sysprof.analysis.diagnosis.places import at, shortened


def find(left: Charge) -> Iterator[Finding]:
    """All of a machine's programs queue for the same CPUs, so there is at most one finding."""
    queued = left.where(pl.col("is_contended"))
    if not queued.matters():
        return
    view, place = left.view, queued.place()
    place = place if place and place.function else None
    several = queued.name != process_name(queued.who)
    summary = f"{queued.name} {'were' if several else 'was'} ready to run{at(place)} but waited {queued.cost} for a CPU"
    advice = "run fewer things at once, allow more CPUs, or raise the priority"
    rivals = left.account.rivals.with_columns(view.who())
    if 2 * rivals["ns"].sum() >= queued.cost_ns:
        names = rivals.group_by("process").agg(pl.col("ns").sum(), threads=pl.col("thread_key").n_unique())
        name, rival_ns, threads = names.sort(-pl.col("ns"), "process").row(0)
        cpus = rivals["cpu"].unique()
        where = f"CPU {cpus[0]}" if len(cpus) == 1 and (view.store.info.cpus or 1) > 1 else "the CPU"
        summary += f", while {shortened(name or 'unnamed')} ({text.counted(threads, 'thread')}) had {where}"
        summary += f" for {min(rival_ns / queued.cost_ns, 1):.0%} of that"
    elif view.store.info.system_wide:
        summary += " that the trace shows no one else using"
        advice = "check for a CPU quota, or for load outside its container"
    yield queued.finding("cpu_contention", f"{summary}; {advice}.", place)
