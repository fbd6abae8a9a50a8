"""The subject was ready to run, but its control group had used up its share of the CPUs."""

from collections.abc import Iterator

import polars as pl

from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
    Who,
)
from sysprof.analysis.diagnosis.limits import group_name, groups_of_processes
from sysprof.analysis.diagnosis.places import at

# The group's counter must account for this much of the time in the queue. Otherwise the queue has other reasons too.
_EXPLAINED_SHARE = 0.5


def find(left: Charge) -> Iterator[Finding]:
    groups = groups_of_processes(left.view).filter(pl.col("throttled_ns") > 0).drop_nulls("cpu_limit")
    # A process that several groups hold back is charged to the one that did it most.
    groups = groups.sort("throttled_ns", "group").unique("process_key", keep="last")
    for _, members in groups.sort("group").group_by("group", maintain_order=True):
        group = members.row(0, named=True)
        queued = left.where(
            pl.col("doing") == "cpu_queue", pl.col("process_key").is_in(members["process_key"].implode())
        )
        if group["throttled_ns"] < _EXPLAINED_SHARE * queued.cost_ns:
            queued = queued.where(pl.col("reason") == "cpu_quota")
        if queued.matters():
            yield _finding(queued, group)


def _finding(queued: Charge, group: Who) -> Finding:
    own = pl.col("process_key").is_in(queued.process_keys.implode())
    place = Charge(queued.account, queued.account.rows).where(own, pl.col("doing") == "cpu").place()
    place = place if place and place.function else None
    limit = f"{group['cpu_limit']:.3g} {'CPU' if group['cpu_limit'] == 1 else 'CPUs'}"
    summary = (
        f"{queued.name} was held back for {queued.cost} by the quota of {limit} of {group_name(group)}"
        f"{queued.waiting_for_it()}; raise the quota, or use less CPU time{at(place)}."
    )
    return queued.finding("cpu_quota", summary, place)
