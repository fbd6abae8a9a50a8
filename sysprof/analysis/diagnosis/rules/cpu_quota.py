"""The subject was ready to run, but its control group had used up its share of the CPUs."""

from collections.abc import Iterator

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
    Who,
)
from sysprof.analysis.diagnosis.limits import group_name, groups_of_processes
from sysprof.analysis.diagnosis.places import at

# A group that uses up its quota would be no faster on an empty machine, so then all of its time in the queue is the
# quota's. That shows in its use of the CPUs, or in a throttled time that accounts for most of the queue.
_USED_UP_SHARE, _THROTTLED_SHARE = 0.9, 0.5


def find(left: Charge) -> Iterator[Finding]:
    groups = groups_of_processes(left.view).filter(pl.col("throttled_ns") > 0).drop_nulls("cpu_limit")
    # A process that several groups hold back is charged to the one that did it most.
    groups = groups.sort("throttled_ns", "group").unique("process_key", keep="last")
    for _, members in groups.sort("group").group_by("group", maintain_order=True):
        group = members.row(0, named=True)
        own = left.where(pl.col("process_key").is_in(members["process_key"].implode()))
        queued, ran_ns = own.where(pl.col("doing") == "cpu_queue"), own.where(pl.col("activity") == "cpu").cost_ns
        is_used_up = ran_ns >= _USED_UP_SHARE * group["cpu_limit"] * left.account.wall_ns
        if not is_used_up and group["throttled_ns"] < _THROTTLED_SHARE * queued.cost_ns:
            queued = queued.where(pl.col("reason") == "cpu_quota")
        if queued.matters():
            yield _finding(queued, group)


def _finding(queued: Charge, group: Who) -> Finding:
    own = pl.col("process_key").is_in(queued.process_keys.implode())
    place = Charge(queued.account, queued.account.rows).where(own, pl.col("doing") == "cpu").place()
    place = place if place and place.function else None
    limit = f"{group['cpu_limit']:.3g} {'CPU' if group['cpu_limit'] == 1 else 'CPUs'}"
    summary = (
        f"{queued.name} waited {queued.cost} for a CPU because of the quota of {limit} of {group_name(group)}, which "
        f"was throttled for {text.duration(group['throttled_ns'])}{queued.waiting_for_it()}; "
        f"raise the quota, or use less CPU time{at(place)}."
    )
    return queued.finding("cpu_quota", summary, place)
