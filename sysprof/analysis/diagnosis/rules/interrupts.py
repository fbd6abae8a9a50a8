"""Interrupt handlers took the CPU from the subject."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import Charge, Finding
from sysprof.analysis.diagnosis.ledger import described, entries
from sysprof.analysis.diagnosis.places import shortened
from sysprof.analysis.events import busy_samples
from sysprof.analysis.interrupts import interrupt_summary
from sysprof.trace.handler_names import SAMPLING_HANDLER
from sysprof.trace.trace import Trace

# Linux also runs a soft interrupt for a packet that a thread sends over the loopback. That is the thread's own work.
_INTERRUPTED = (pl.col("doing") == "cpu") & (pl.col("kernel_work") == "interrupt")


def find(left: Charge) -> Iterator[Finding]:
    account, view = left.account, left.view
    is_machine = account.kind == "machine"
    affected = Trace(view if is_machine else replace(view, chosen=account.subject.members))

    def handlers() -> pl.DataFrame:
        return interrupt_summary(affected).filter(pl.col("name").ne_missing(SAMPLING_HANDLER)).drop_nulls("cpu_ns")

    if view.store.info.os != "linux":
        charge = _outside_the_account(left, handlers().select(ns="cpu_ns"))
    elif is_machine:
        # They mostly interrupt the idle thread, which is in no account.
        samples = busy_samples(view).group_by("stack_id").agg(ns=pl.col("cpu_ns").sum()).collect()
        charge = _outside_the_account(left, samples).where(_INTERRUPTED)
    else:
        charge = left.where(_INTERRUPTED)
    if not charge.matters():
        return
    summary = f"Interrupts took {charge.cost}" + ("" if is_machine else " from the subject's threads")
    top = next(handlers().iter_rows(named=True), None)
    if top:
        names = [shortened(name) for name in (top["name"], top["module"]) if name and not name.startswith("[")]
        summary += f", {text.duration(top['cpu_ns'])} of it in {' of '.join(names) or 'an unknown driver'}"
    advice = "update that driver, have its device combine interrupts, or spread them over more CPUs"
    found = charge.finding("interrupts", f"{summary}; {advice}.", None)
    yield replace(found, function=top["name"] if top else None, takes_rows=not charge.rows["who_id"].is_null().all())


def _outside_the_account(left: Charge, times: pl.DataFrame) -> Charge:
    """Entries that belong to no thread."""
    return Charge(left.account, described(left.view, entries(times.lazy(), left.view)))
