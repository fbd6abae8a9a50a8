"""A process's resident memory kept growing."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.account import Account
from sysprof.analysis.diagnosis.finding import Charge, Finding, Who, process_name, process_row
from sysprof.analysis.diagnosis.places import has_python_frames, places
from sysprof.analysis.diagnosis.stack_labels import collector_threads, kernel_work, runtime_work
from sysprof.analysis.diagnosis.subject import Subject
from sysprof.trace.view import View, looked_up

_PARTS = 8
_FEWEST_RISES = 4
_LEAST_GROWTH_BYTES = 32 << 20  # twice that in a process that exited: most short jobs grow as they work
_LEAST_GROWTH_SHARE = 0.1  # of the size at the start
_LEAST_RISE_SHARE = 0.02  # of the growth
_KEPT_SHARE = 0.9  # of the highest floor
_SHORTEST_NS = 500_000_000
_LEAST_SHARE_OF_TIME = 0.25
# Runtimes free everything on their way out.
_EXIT_SHARE = 0.05
_LEAST_FUNCTION_SHARE = 0.05
_MOST_FINDINGS = 3
# A process that is younger than this may still be starting up: filling its caches, or growing its heap to size.
_START_UP_NS = 30_000_000_000
_GROWING_SHARE_OF_CPU = 0.15

_IN_FAULT = ((pl.col("activity") == "cpu") & (pl.col("kernel_work") == "fault")).fill_null(False)


def find(left: Charge) -> Iterator[Finding]:
    account = left.account
    shortest_ns = max(_SHORTEST_NS, int(_LEAST_SHARE_OF_TIME * account.wall_ns))
    programs = []
    for growth in _grown(account.view, account.subject, shortest_ns).iter_rows(named=True):
        who, own = process_row(left.view, growth["process_key"]), pl.col("process_key") == growth["process_key"]
        if who["process"] in programs or _may_be_starting_up(account, who, growth["end_ns"]):
            continue
        programs.append(who["process"])
        yield _finding(left.where(own, _IN_FAULT), **growth)
        if len(programs) == _MOST_FINDINGS:
            return


def _may_be_starting_up(account: Account, who: Who, until_ns: int) -> bool:
    view = account.view
    if until_ns - (who["start_ns"] or 0) >= _START_UP_NS:
        return False
    # A JVM touches its whole heap, a page at a time, whether or not it keeps anything.
    identities = view.store.frame("identities")
    if (collector_threads(view.store) & (identities["process_key"] == who["process_key"])).any():
        return True
    # A server that was already there has had its start. The age of any other program is not known.
    is_server = account.kind == "service" or who["process"] in account.requests["process"]
    return not (is_server and who["start_ns"] is None) and _has_other_work(view, who)


def _has_other_work(view: View, who: Who) -> bool:
    """A compiler or a compressor grows as it works, and a collected heap grows until it is full. Neither is a fault."""
    samples = view.events(pl.col("primary")).filter(view.who("process_key")[0] == who["process_key"])
    stacks = samples.group_by("who_id", "stack_id").len().collect()
    has_collector = (runtime_work(view.store, stacks["stack_id"], stacks["who_id"]) == "gc").any()
    in_faults = stacks["len"].filter(kernel_work(view.store, stacks["stack_id"]) == "fault")
    return has_collector or int(in_faults.sum()) < _GROWING_SHARE_OF_CPU * int(stacks["len"].sum())


def _grown(view: View, subject: Subject, shortest_ns: int) -> pl.DataFrame:
    """Processes whose floor, the least size in each eighth of their readings' span, kept rising to the end."""
    time, size = pl.col("time_ns"), pl.col("resident_bytes")
    rows = view.scan("memory").filter(looked_up(subject.members, "who_id"), size > 0)
    rows = rows.select(*view.who("process_key"), time, size)
    spans = rows.group_by("process_key").agg(
        start_ns=time.min(), last_ns=time.max(), range_bytes=size.max() - size.min()
    )
    spans = spans.filter(pl.col("range_bytes") >= _LEAST_GROWTH_BYTES)
    spans = spans.join(view.store.scan("processes").select("process_key", exit_ns="end_ns"), "process_key")
    # A reading holds until the next one, and a size that stays the same may have none.
    span = pl.min_horizontal("exit_ns", view.end_ns) - pl.col("start_ns")
    judged = pl.when(pl.col("exit_ns") <= view.end_ns).then(span * (1 - _EXIT_SHARE)).otherwise(span)
    spans = spans.with_columns(part_ns=(judged / _PARTS).cast(pl.Int64)).filter(span >= shortest_ns)

    part = pl.col("part")
    rows = rows.join(spans, "process_key", maintain_order="left")
    rows = rows.with_columns(part=(time - pl.col("start_ns")) // pl.col("part_ns")).filter(part < _PARTS)
    seen = rows.group_by("process_key", "part").agg(floor=size.min(), last=size.last(), its_ns=time.last())
    parts = spans.join(pl.LazyFrame({"part": range(_PARTS)}), how="cross").join(seen, ("process_key", "part"), "left")
    carried = pl.col("last").forward_fill().shift().over("process_key")
    parts = parts.sort("process_key", "part").with_columns(floor=pl.min_horizontal("floor", carried))

    floor = pl.col("floor")
    growth = floor.last() - floor.first()
    rises = floor.diff() >= _LEAST_RISE_SHARE * growth
    processes = parts.group_by("process_key").agg(
        pl.col("start_ns").first(),
        end_ns=pl.col("its_ns").max(),
        first_bytes=floor.first(),
        last_bytes=pl.col("last").drop_nulls().last(),
        grows=(rises.sum() >= _FEWEST_RISES)
        & rises.tail(2).any()
        & (floor.last() >= _KEPT_SHARE * floor.max())
        & (growth >= _LEAST_GROWTH_BYTES * (1 + pl.col("exit_ns").is_not_null().first()))
        & (growth >= _LEAST_GROWTH_SHARE * floor.first()),
    )
    return (
        processes.filter("grows")
        .drop("grows")
        .sort(pl.col("first_bytes") - pl.col("last_bytes"), "process_key")
        .collect()
    )


def _finding(
    in_faults: Charge, process_key: int, start_ns: int, end_ns: int, first_bytes: int, last_bytes: int
) -> Finding:
    """Its cost is the CPU time of the page faults."""
    view = in_faults.view
    who, own = process_row(view, process_key), view.who("process_key")[0] == process_key
    span_ns = max(end_ns - start_ns, 1)
    summary = (
        f"{process_name(who)} kept growing, from {text.size(first_bytes)} to {text.size(last_bytes)} resident in "
        f"{text.duration(span_ns)} ({text.size((last_bytes - first_bytes) / span_ns * 1e9)}/s)"
    )
    faults = view.scan("page_faults").filter(own, pl.col("hard").ne_missing(True)).drop_nulls("stack_id")
    touching = places(view.store, faults.group_by("stack_id").agg(pl.col("weight").sum()).collect(), "weight")
    if has_python_frames(view.store, in_faults.rows):
        # Faults never get Python frames, but the samples in the kernel's handler do.
        touching = touching if in_faults.is_thin else places(view.store, in_faults.rows)
    touching = [place for place in touching if place.share >= _LEAST_FUNCTION_SHARE]
    if touching:
        names = ", ".join(f"{replace(place, callee=None)} ({place.share:.0%})" for place in touching)
        summary += (
            f", and touched most of its new memory in {names}; touched is not leaked, so check which of it is kept."
        )
    else:
        summary += "; record page faults with stacks to see where new memory is touched."
    found = in_faults.finding("memory_growth", summary, touching[0] if touching else None, who)
    return replace(found, start_ns=start_ns, end_ns=end_ns)
