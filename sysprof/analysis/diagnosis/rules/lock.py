"""Threads waited for a lock, or for the Python interpreter's."""

from collections.abc import Iterator

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
    chief,
    heaviest,
    thread_name,
)
from sysprof.analysis.diagnosis.places import at
from sysprof.trace.view import looked_up

_HOLDER_WAS = {
    "cpu": "running", "disk": "waiting for the disk", "paging": "paging", "network": "waiting for the network",
    "sleep": "asleep", "cpu_queue": "waiting for a CPU", "outside": "waiting for its own client",
}  # fmt: skip


def find(left: Charge) -> Iterator[Finding]:
    program = looked_up(left.view.store.frame("identities")["process"], "lock_waiter_id")
    locked = left.where(pl.col("activity") == "lock")
    yield from map(_gil, locked.where(pl.col("is_gil")).by_program(program))
    yield from map(_lock, locked.where(~pl.col("is_gil")).by_program(program))


def _gil(waits: Charge) -> Finding:
    own = pl.col("process_key").is_in(waits.process_keys.implode())
    place = Charge(waits.account, waits.account.rows).where(own, pl.col("activity") == "cpu").place()
    summary = (
        f"Threads of {waits.name} waited {waits.cost} for the GIL, which lets only one of them run Python at a time"
        f"{f', while another ran in {place}' if place else ''}; "
        "use processes instead of threads, or compute less in Python."
    )
    return waits.finding("lock", summary, place)


def _lock(waits: Charge) -> Finding:
    view, rows = waits.view, waits.rows
    held = waits.where(pl.col("thread_key") == pl.col("holder_key"))
    waiter, waiters = heaviest(view, rows, "lock_waiter_id"), _notable(rows, "lock_waiter_id")
    others = f" and {text.counted(waiters - 1, 'other thread')}" if waiters > 1 else ""
    waiting_place = waits.place("lock_stack_id")
    summary = f"{thread_name(waiter)}{others} waited {waits.cost} for a lock{at(waiting_place)}"
    if held.rows.is_empty():
        return waits.finding("lock", f"{summary}; do less while holding the lock, or split it.", waiting_place, waiter)
    holders = _notable(held.rows, "holder_key")
    summary += f", held by {thread_name(held.who)}"
    summary += f" and {text.counted(holders - 1, 'other')} in turn" if holders > 1 else ""
    doing = chief(rows.with_columns(pl.col("doing").cast(pl.String)), "doing")
    place = waits.where(pl.col("doing") == doing).place() if doing in _HOLDER_WAS else None
    advice = "do less while holding the lock, or split it"
    if doing in _HOLDER_WAS:
        summary += f", which {'were' if holders > 1 else 'was'} {_HOLDER_WAS[doing]}{at(place)}"
        if doing == "outside":
            summary = summary.replace("its own client", "their own clients") if holders > 1 else summary
            advice = "make the client finish its transaction sooner, or spread the work over more rows or keys"
    return waits.finding("lock", f"{summary}; {advice}.", place or waiting_place, held.who)


def _notable(rows: pl.DataFrame, thread: str) -> int:
    """How many threads make up nearly all of the time. Many others take a lock now and then, and do not matter."""
    times = rows.group_by(thread).agg(pl.col("ns").sum()).sort("ns", descending=True)
    return times.filter(pl.col("ns").cum_sum() - pl.col("ns") < 0.95 * pl.col("ns").sum()).height
