"""Gives each piece of a path one cause, and makes findings of the causes that matter."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from sysprof.analysis.diagnosis import cpu_rules, wait_rules
from sysprof.analysis.diagnosis.finding import Evidence, Finding
from sysprof.analysis.diagnosis.subject import bystanders
from sysprof.analysis.diagnosis.timeline import ACTIVITY
from sysprof.trace.schema import KEY
from sysprof.trace.view import View, looked_up

LEAST_SHARE = 0.15
_LEAST_COST_NS = 20_000_000
# A shorter stay in the queue is the price of a wake-up, which an idle machine has too.
_SHORTEST_CONTENTION_NS = 500_000
_BRIEF_CPU_NS = 20_000_000
_FEWEST_BRIEF_PROCESSES = 50
_MOST_WORK_PER_WAIT = 4

_RULES = {
    "cpu": cpu_rules.cpu,
    "cpu_contention": cpu_rules.cpu_contention,
    "disk": wait_rules.disk,
    "lock": wait_rules.lock,
    "network": wait_rules.network,
    "sleep": wait_rules.sleep,
    "paging": wait_rules.paging,
}
_CAUSE = pl.Enum([*_RULES, "process_churn"])
# The `cpu` finding tells of the short stays in the queue, though they are no part of its cost.
_CAUSE_OF_ACTIVITY = ACTIVITY.categories.replace("cpu_queue", "cpu").cast(_CAUSE, strict=False)


def brief_processes(view: View, members: pl.Series, intervals: pl.DataFrame) -> pl.DataFrame:
    """The members that began and ended in the range and did little, if they are many; and `is_brief` False for the
    processes that did little but start them.
    """
    inside = (pl.col("start_ns") >= view.start_ns) & (pl.col("end_ns") <= view.end_ns)
    if view.store.frame("processes").filter(inside).height < _FEWEST_BRIEF_PROCESSES:
        return view.store.frame("processes").clear()
    key, duration = view.who("process_key")[0], pl.col("end_ns") - pl.col("start_ns")
    cpu_times = intervals.lazy().filter(pl.col("activity") == "cpu").group_by(key).agg(cpu_ns=duration.sum())
    keys = view.store.frame("identities")["process_key"].filter(members)
    processes = view.store.scan("processes").filter(pl.col("process_key").is_in(keys.implode()))
    rows = processes.join(cpu_times, "process_key", "left").with_columns(pl.col("cpu_ns").fill_null(0)).collect()
    rows = rows.with_columns(is_brief=(inside & (pl.col("cpu_ns") <= _BRIEF_CPU_NS)).fill_null(False))
    if rows["is_brief"].sum() < _FEWEST_BRIEF_PROCESSES:
        return rows.clear()
    started = rows.filter("is_brief").group_by(process_key="parent_key").len("started")
    only_starts = pl.col("cpu_ns") <= pl.col("started").cast(pl.Int64) * (_BRIEF_CPU_NS // 10)
    return rows.join(started, "process_key", "left").filter(pl.col("is_brief") | only_starts)


def findings_of(path: Evidence, brief: pl.DataFrame, growths: list[Finding]) -> Iterator[Finding]:
    """`path` holds all the pieces of a path."""
    parts = _with_causes(path, brief).partition_by("cause", "group", as_dict=True, include_key=False)
    groups = {key: replace(path, pieces=own, cost_ns=_cost_ns(key[0], own)) for key, own in parts.items() if key[0]}
    # On a crowded machine the queue would dwarf whatever else is wrong.
    queued_ns = sum(group.cost_ns for (cause, _), group in groups.items() if cause == "cpu_contention")
    _share_out_kernel_time(groups, growths)
    for cause in {cause for cause, _ in groups}:
        least_ns = max(LEAST_SHARE * (path.wall_ns - queued_ns * (cause != "cpu_contention")), _LEAST_COST_NS)
        own = sorted((group for key, group in groups.items() if key[0] == cause), key=lambda group: -group.cost_ns)
        if sum(group.cost_ns for group in own) < least_ns:
            continue
        for group in own[: max(sum(group.cost_ns >= least_ns for group in own), 1)]:
            yield cpu_rules.process_churn(group, brief) if cause == "process_churn" else _RULES[cause](group)


def _cost_ns(cause: str, pieces: pl.DataFrame) -> int:
    return int((pieces["ns"].filter(pieces["activity"] == "cpu") if cause == "cpu" else pieces["ns"]).sum())


def _with_causes(path: Evidence, brief: pl.DataFrame) -> pl.DataFrame:
    view, intervals, activity = path.view, path.intervals, pl.col("activity")
    in_churn = view.who("process_key")[0].is_in(brief["process_key"].implode()) & activity.is_in(["cpu", "cpu_queue"])
    cause = (
        pl.when("contended").then(pl.lit("cpu_contention", _CAUSE))
        .when(pl.col("lock_row").is_not_null()).then(pl.lit("lock", _CAUSE))
        .when(in_churn).then(pl.lit("process_churn", _CAUSE))
        .otherwise(looked_up(_CAUSE_OF_ACTIVITY, activity.to_physical()))
    )  # fmt: skip
    pieces = path.pieces.with_columns(next_row=(pl.col("row") + 1).clip(upper_bound=intervals.height - 1).cast(KEY))
    pieces = pieces.with_columns(contended=_contended(view, intervals, pieces)).with_columns(cause=cause)
    # Programs have findings of their own, but churn and contention are about all of them together.
    whole = pl.col("cause").is_in(["process_churn", "cpu_contention"])
    programs = view.store.frame("identities")["process"].rank("dense").fill_null(0)
    return pieces.with_columns(group=pl.when(~whole).then(looked_up(programs, "who_id")))


def _contended(view: View, intervals: pl.DataFrame, pieces: pl.DataFrame) -> pl.Series:
    """Long stays in the queue, unless behind the recorder, or for a CPU that was slow to leave idleness."""
    start, end = (looked_up(intervals[name], "row") for name in ("start_ns", "end_ns"))
    long = end - start >= _SHORTEST_CONTENTION_NS
    queued = pieces.with_row_index("piece").filter(pl.col("activity") == "cpu_queue", long)
    if queued.height and view.store.info.system_wide:
        queued = queued.select(
            "piece",
            "start_ns",
            "end_ns",
            looked_up(intervals["cpu"], "next_row"),
            looked_up(intervals["reason"], "row"),
        )
        runs = intervals.lazy().filter(pl.col("state") == "running", ~looked_up(bystanders(view), "who_id"))
        rivals = runs.select("cpu", rival_ns="start_ns", rival_end_ns="end_ns").sort("rival_ns").collect()
        queued = queued.join_asof(
            rivals, left_on="end_ns", right_on="rival_ns", by="cpu", allow_exact_matches=False, check_sortedness=False
        )
        had_rival = pl.col("rival_end_ns") > pl.col("start_ns")
        queued = queued.filter(had_rival | (pl.col("reason") == "preempted") | pl.col("cpu").is_null())
    return pl.repeat(False, pieces.height, eager=True).scatter(queued["piece"], True)


def _share_out_kernel_time(groups: dict[tuple[str, int], Evidence], growths: list[Finding]) -> None:
    """The kernel's CPU time in the very calls that wait for the disk is a cost of that I/O, and its time in the page
    faults of a growing process is a cost of the growth.
    """
    for (cause, name), work in list(groups.items()):
        if cause != "cpu" or work.cost_ns < _LEAST_COST_NS / (_MOST_WORK_PER_WAIT + 1):
            continue
        if (waits := groups.get(("disk", name))) and not waits.estimated:
            # Reads from the page cache enter the kernel at the same place as the few that miss it.
            rest = work.without_kernel_time(waits.pieces["stack_id"], _MOST_WORK_PER_WAIT * waits.cost_ns)
            groups["disk", name], work = replace(waits, cost_ns=waits.cost_ns + work.cost_ns - rest.cost_ns), rest
        for growth in growths:
            if growth.claimed_stacks is not None and growth.process_key in work.process_keys:
                work = work.without_kernel_time(growth.claimed_stacks, work.cost_ns)
        groups["cpu", name] = work
