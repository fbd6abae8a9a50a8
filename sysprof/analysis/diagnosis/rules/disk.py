"""The subject waited for reads, writes or syncs."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
    chief,
)
from sysprof.analysis.diagnosis.places import at, shortened, user_frames

_SMALL_REQUEST_BYTES = 64 << 10
# Reads from the page cache enter the kernel at the same place as the few that miss it.
_MOST_WORK_FOR_EACH_WAIT = 4


def find(left: Charge) -> Iterator[Finding]:
    """The kernel's CPU time in the very calls that wait for the disk is a cost of that I/O too."""
    rows = left.rows.with_columns(entered_from=user_frames(left.view.store, left.rows["stack_id"]))
    is_wait, is_work = pl.col("activity") == "disk", (pl.col("activity") == "cpu") & pl.col("in_kernel")
    site = ("process", "entered_from")
    waited_ns, worked_ns = (pl.col("ns").filter(part).sum().over(site) for part in (is_wait, is_work))
    for_waits = is_work & pl.col("entered_from").is_not_null() & (worked_ns <= _MOST_WORK_FOR_EACH_WAIT * waited_ns)
    yield from map(_finding, replace(left, rows=rows).where(is_wait | for_waits).by_program())


def _finding(charge: Charge) -> Finding:
    waits = charge.where(pl.col("activity") == "disk")
    place = waits.place()
    if charge.account.estimated:
        summary = f"{charge.name} had disk requests in flight for {charge.cost}{at(place)}"
    else:
        summary = f"{charge.name} spent {charge.cost} on disk I/O{at(place)}"
    columns = ("op", "size_bytes", "duration_ns", "path")
    requests = (
        charge.table("disk_io").filter(pl.col("op").is_in(["read", "write"])).select(*columns, "device").collect()
    )
    syncs = charge.table("file_io").filter(pl.col("op").is_in(["sync", "flush"])).select(columns).collect()
    sync_ns = max(waits.where(pl.col("reason") == "sync").cost_ns, syncs["duration_ns"].sum())
    # One sync at the end of a large write waits for the data, and is no fault of its own.
    mostly_syncs = 2 * sync_ns > waits.cost_ns and syncs.height != 1
    facts = []
    if mostly_syncs:
        facts.append((text.counted(syncs.height, "sync") if syncs.height else "syncs") + mostly(syncs, "path", "of"))
    for op in ("write", "read"):
        if (own := requests.filter(pl.col("op") == op)).height:
            facts.append(f"{text.counted(own.height, op)} of {text.size(int(own['size_bytes'].sum()))} in all")
    if facts:
        files = requests.drop_nulls("path") if mostly_syncs else requests
        summary += f": {', '.join(facts)}{mostly(files, 'path', 'for') or mostly(requests, 'device', 'on')}"
    if (p99_ns := requests["duration_ns"].quantile(0.99, "nearest")) is not None:
        summary += f", p99 {text.duration(p99_ns)}"
    if mostly_syncs:
        advice = "sync less often, as by putting many changes in one transaction"
    elif requests.height and requests["size_bytes"].sum() < _SMALL_REQUEST_BYTES * requests.height:
        advice = "use fewer and larger requests, or keep the data in memory"
    else:
        advice = "move less data, overlap the I/O with other work, or use a faster disk"
    return charge.finding("disk", f"{summary}{charge.waiting_for_it()}; {advice}.", place)


def mostly(rows: pl.DataFrame, column: str, preposition: str) -> str:
    """` on sda` where all the time went there, ` mostly on sda` where most of it did."""
    name = chief(rows.with_columns(pl.col("duration_ns").fill_null(1)), column, "duration_ns")
    if name is None:
        return ""
    return f" {'mostly ' if rows[column].n_unique() > 1 else ''}{preposition} {shortened(name)}"
