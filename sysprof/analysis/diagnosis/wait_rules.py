"""Findings about waits: for the disk, a lock, the network, a timer or a page."""

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.cpu_rules import hottest
from sysprof.analysis.diagnosis.finding import Evidence, Finding, at, heaviest, process_name, thread_name
from sysprof.analysis.diagnosis.places import shortened
from sysprof.trace.view import looked_up

_SMALL_REQUEST_BYTES = 64 << 10
_HOLDER_WAS = {
    "cpu": "running", "disk": "waiting for the disk", "paging": "paging", "network": "waiting for the network",
    "sleep": "asleep", "cpu_queue": "waiting for a CPU",
}  # fmt: skip


def disk(evidence: Evidence) -> Finding:
    place, waits = evidence.waiting_place(), evidence.pieces
    verb = "had disk requests in flight for" if evidence.estimated else "spent"
    summary = f"{evidence.name} {verb} {evidence.cost}{'' if evidence.estimated else ' on disk I/O'}{at(place)}"
    requests = evidence.own("disk_io").filter(pl.col("op").is_in(["read", "write"])).collect()
    syncs = evidence.own("file_io").filter(pl.col("op").is_in(["sync", "flush"])).collect()
    in_sync = looked_up(evidence.intervals["reason"], "row") == "sync"
    sync_ns = max(waits.filter(in_sync)["ns"].sum(), syncs["duration_ns"].sum())
    # One sync at the end of a large write waits for the data, and is no fault of its own.
    mostly_syncs = 2 * sync_ns > waits["ns"].sum() and syncs.height != 1
    facts = []
    if mostly_syncs:
        facts.append((text.counted(syncs.height, "sync") if syncs.height else "syncs") + _chief(syncs, "path", "of"))
    for op in ("write", "read"):
        if (own := requests.filter(pl.col("op") == op)).height:
            facts.append(f"{text.counted(own.height, op)} of {text.size(int(own['size_bytes'].sum()))} in all")
    if facts:
        summary += f": {', '.join(facts)}{_chief(requests, 'path', 'for') or _chief(requests, 'device', 'on')}"
    if (p99_ns := requests["duration_ns"].quantile(0.99, "nearest")) is not None:
        summary += f", p99 {text.duration(p99_ns)}"
    if mostly_syncs:
        advice = "sync less often, as by putting many changes in one transaction"
    elif requests.height and requests["size_bytes"].sum() < _SMALL_REQUEST_BYTES * requests.height:
        advice = "use fewer and larger requests, or keep the data in memory"
    else:
        advice = "move less data, overlap the I/O with other work, or use a faster disk"
    return evidence.finding("disk", f"{summary}; {advice}.", place)


def _chief(rows: pl.DataFrame, column: str, preposition: str) -> str:
    """` on sda` where all the time went there, ` mostly on sda` where most of it did."""
    totals = rows.group_by(column).agg(pl.col("duration_ns").sum()).sort(-pl.col("duration_ns"), column)
    if totals.is_empty() or totals[column][0] is None or 2 * totals["duration_ns"][0] < totals["duration_ns"].sum():
        return ""
    name = totals[column][0]
    return f" {'mostly ' * (totals.height > 1)}{preposition} {shortened(name if len(name) < 80 else '…' + name[-78:])}"


def lock(evidence: Evidence) -> Finding:
    view, pieces = evidence.view, evidence.pieces
    waits = pieces.select("ns", *(looked_up(evidence.intervals[name], "lock_row") for name in ("who_id", "stack_id")))
    holder_key = looked_up(evidence.intervals["target"], "lock_row")
    held = pieces.filter(view.who("thread_key")[0] == holder_key)
    holder = heaviest(view, held if held.height else pieces)
    activity = pieces.group_by("activity").agg(pl.col("ns").sum()).sort(-pl.col("ns"), "activity")["activity"][0]
    if activity == "cpu":
        place = hottest(evidence)
    else:
        place = evidence.waiting_place(pieces.filter(pl.col("activity") == activity))
    summary = (
        f"{thread_name(heaviest(view, waits))} waited {evidence.cost} for a lock{at(evidence.waiting_place(waits))}, "
        f"{'mostly ' * (pieces.select(holder_key.n_unique()).item() > 1)}held by {thread_name(holder)}"
    )
    if activity in _HOLDER_WAS:
        summary += f", which was {_HOLDER_WAS[activity]}{at(place)}"
    return evidence.finding("lock", f"{summary}; do less while holding the lock, or split it.", place, holder)


def network(evidence: Evidence) -> Finding:
    place = evidence.waiting_place()
    summary = (
        f"{evidence.name} waited {evidence.cost} for the network{at(place)}, in {_waits(evidence, 'wait')}"
        f"{_held_up(evidence)}; look at the other machine, or make fewer round trips."
    )
    return evidence.finding("network", summary, place)


def sleep(evidence: Evidence) -> Finding:
    place = evidence.waiting_place()
    summary = (
        f"{evidence.name} slept for {evidence.cost}{at(place)}, in {_waits(evidence, 'sleep')}{_held_up(evidence)}; "
        "shorten the sleep or time-out, or wait for the event itself."
    )
    return evidence.finding("sleep", summary, place)


def paging(evidence: Evidence) -> Finding:
    place, faults = evidence.waiting_place(), evidence.own("page_faults").filter("hard").collect()
    summary = f"{evidence.name} waited {evidence.cost} for pages of memory{at(place)}"
    if faults.height:
        summary += f", in {text.counted(int(faults['weight'].sum()), 'hard fault')}{_chief(faults, 'path', 'on')}"
    return evidence.finding("paging", f"{summary}; free some memory, or read its files in ahead of their use.", place)


def _waits(evidence: Evidence, noun: str) -> str:
    return text.counted(evidence.pieces["row"].n_unique(), noun)


def _held_up(evidence: Evidence) -> str:
    """Names the other process that was waiting for this one, if one was for most of the time."""
    waiters = evidence.pieces.select("ns", looked_up(evidence.intervals["who_id"], "waiter_row"))
    waiters = waiters.filter(~evidence.view.who("process_key")[0].is_in(evidence.process_keys.implode()))
    if 2 * waiters["ns"].sum() <= evidence.cost_ns:
        return ""
    return f", while {process_name(heaviest(evidence.view, waiters))} waited for it"
