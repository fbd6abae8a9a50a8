"""A process of the subject was killed, for lack of memory or by a signal."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
    Who,
    process_name,
)
from sysprof.analysis.diagnosis.limits import group_name, groups_of_processes
from sysprof.trace.signal_names import signal_name
from sysprof.trace.view import View

# The numbers are Linux's. Other signals, such as SIGINT, SIGTERM and SIGPIPE, are ordinary ways to stop a program.
_KILL = 9
_CRASHED = "it crashed, so look for a core dump"
_FATAL = {
    4: _CRASHED,
    6: "it gave up, so read its last message",
    7: _CRASHED,
    8: _CRASHED,
    _KILL: "look in the kernel's log for a lack of memory, and for a supervisor's time limit",
    11: _CRASHED,
    24: "raise its limit on CPU time (ulimit -t)",
    25: "raise its limit on the size of files (ulimit -f)",
}
_NEAR_SHARE = 0.5


def find(left: Charge) -> Iterator[Finding]:
    view, subject = left.view, left.account.subject
    members = view.store.frame("identities")["process_key"].filter(subject.members).implode()
    ended = view.store.frame("processes").filter(
        pl.col("process_key").is_in(members),
        pl.col("signal").is_in(list(_FATAL)),
        pl.col("end_ns").is_between(view.start_ns, view.end_ns),
    )
    if ended.is_empty():
        return
    groups = groups_of_processes(view).filter(pl.col("oom_kills") > 0)
    for_memory = ended.filter(pl.col("signal") == _KILL).join(groups.select("process_key"), "process_key", "semi")
    if for_memory.height:
        # The kernel chooses the largest process. Others may have been killed by their parent afterwards.
        victim = for_memory.sort("peak_resident_bytes", descending=True, nulls_last=True).row(0, named=True)
        yield _finding(left, victim, _for_memory(view, victim))
        return
    # Programs kill their own children, and tests crash on purpose. That matters only if it ended the subject too.
    roots = subject.roots
    endings = pl.concat([roots["signal"], roots["exit_code"] - 128]).drop_nulls().implode()
    for victim in ended.filter(pl.col("signal").is_in(endings)).sort("end_ns").tail(1).iter_rows(named=True):
        yield _finding(
            left, victim, f"by {signal_name(victim['signal'])}{_after(view, victim)}; {_FATAL[victim['signal']]}"
        )


def _for_memory(view: View, victim: Who) -> str:
    groups = groups_of_processes(view).filter(pl.col("process_key") == victim["process_key"])
    used_bytes = pl.max_horizontal("peak_bytes", victim["peak_resident_bytes"] or 0)
    # Readings are sparse, and a program can grow quickly between two. But a limit far out of reach was not the reason.
    near = groups.filter(used_bytes >= _NEAR_SHARE * pl.col("memory_limit_bytes"))
    limited = near.sort("memory_limit_bytes", pl.col("group").str.len_chars())
    if limited.is_empty():
        return f"by the kernel{_after(view, victim)} for lack of memory; keep less in memory, or give it more"
    group = limited.row(0, named=True)
    return (
        f"by the kernel{_after(view, victim)}, on reaching the memory limit of "
        f"{text.size(group['memory_limit_bytes'])} of {group_name(group)}; raise the limit, or keep less in memory"
    )


def _after(view: View, victim: Who) -> str:
    if victim["start_ns"] is None:
        return f" at {text.duration(victim['end_ns'])}"
    return f" after {text.duration(victim['end_ns'] - victim['start_ns'])}"


def _finding(left: Charge, victim: Who, how: str) -> Finding:
    """Its cost is the work that the process had done, all of which was in vain."""
    own = left.where(pl.col("process_key") == victim["process_key"])
    found = own.finding("killed", f"{process_name(victim)} was killed {how}.", None, victim)
    return replace(found, start_ns=min(found.start_ns, victim["end_ns"]), end_ns=victim["end_ns"], takes_rows=False)
