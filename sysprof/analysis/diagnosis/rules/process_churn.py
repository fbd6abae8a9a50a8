"""Very many processes were started that each did next to nothing."""

from collections.abc import Iterator

import polars as pl

from sysprof.analysis.diagnosis.account import Account
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
    process_name,
    process_row,
)
from sysprof.analysis.diagnosis.places import shortened

_BRIEF_CPU_NS = 20_000_000
_FEWEST_PROCESSES = 50
# A parent that uses no more than this for each child does little but start them.
_STARTING_CPU_NS = 2_000_000


def find(left: Charge) -> Iterator[Finding]:
    view = left.view
    brief, starters = _brief_processes(left.account)
    keys = pl.concat([brief["process_key"], starters]).implode()
    charge = left.where(pl.col("process_key").is_in(keys), pl.col("activity").is_in(["cpu", "cpu_queue"]))
    if brief.height < _FEWEST_PROCESSES or not charge.matters():
        return
    parents = brief["parent_key"].filter(
        brief["parent_key"].is_in(view.store.frame("processes")["process_key"].implode())
    )
    who = process_row(view, parents.mode().sort()[0]) if len(parents) else charge.who | {"tid": None}
    name, count = brief.group_by("process").len().sort(-pl.col("len").cast(pl.Int64), "process").row(0)
    others = " and others" if parents.n_unique() > 1 else ""
    summary = (
        f"{process_name(who)}{others} started {brief.height:,} short-lived processes ({count:,} of them "
        f"{shortened(name or 'unnamed')}), which took {charge.cost}; "
        "do that work in one process, or give each more to do."
    )
    yield charge.finding("process_churn", summary, None, who)


def _brief_processes(account: Account) -> tuple[pl.DataFrame, pl.Series]:
    """The members that began and ended in the range and did little, and the keys of those that only started them."""
    view = account.view
    members = view.store.frame("identities")["process_key"].filter(account.subject.members).implode()
    processes = view.store.frame("processes").filter(pl.col("process_key").is_in(members))
    inside = ((pl.col("start_ns") >= view.start_ns) & (pl.col("end_ns") <= view.end_ns)).fill_null(False)
    if processes.filter(inside).height < _FEWEST_PROCESSES:
        return processes.clear(), processes["process_key"].clear()
    if account.estimated:
        runs = view.events(pl.col("primary")).select("who_id", "cpu_ns")
    else:
        runs = view.scan("thread_states").filter(pl.col("state") == "running").select("who_id", cpu_ns="duration_ns")
    times = runs.group_by("who_id").sum().group_by(view.who("process_key")).agg(pl.col("cpu_ns").sum()).collect()
    processes = processes.join(times, "process_key", "left").with_columns(pl.col("cpu_ns").fill_null(0))
    brief = processes.filter(inside, pl.col("cpu_ns") <= _BRIEF_CPU_NS)
    parents = processes.join(brief.group_by(process_key="parent_key").len("children"), "process_key")
    return brief, parents.filter(pl.col("cpu_ns") <= pl.col("children").cast(pl.Int64) * _STARTING_CPU_NS)[
        "process_key"
    ]
