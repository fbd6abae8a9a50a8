"""The subject computed."""

import re
from collections.abc import Iterator

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
)
from sysprof.analysis.diagnosis.places import Place, places, shortened
from sysprof.trace.frame_names import EVALUATION_LOOP

_MANY_WAKES = _MANY_CALLS = 1000
_LONGEST_WAKE_NS = 100_000
_MANY_STEPS = 4
_NOTABLE_KERNEL_SHARE = 0.3
# Below this share, no one function is worth tuning by itself.
_HOT_SHARE = 0.15
_DOMINANT_SHARE, _NOTABLE_SHARE = 0.6, 0.08


def find(left: Charge) -> Iterator[Finding]:
    for charge in left.where(pl.col("activity") == "cpu").by_program():
        place, words = hot_spots(charge)
        summary = f"{charge.name} ran on a CPU for {charge.cost}{words}{charge.waiting_for_it()}"
        wakes = left.where(
            pl.col("activity") == "cpu_queue", pl.col("process_key").is_in(charge.process_keys.implode())
        )
        count = int(wakes.rows["waits"].sum())
        # Queues that are long, or that come with the GIL, are no sign of small hand-overs.
        is_brief = wakes.cost_ns <= _LONGEST_WAKE_NS * count and not left.account.rows["is_gil"].any()
        if count >= _MANY_WAKES and 2 * wakes.cost_ns >= charge.cost_ns and is_brief:
            summary += f", and took {text.duration(wakes.cost_ns)} more to get a CPU {count:,} times"
            advice = "hand over more work at a time"
        else:
            advice = _advice(charge, place)
        yield charge.finding("cpu", f"{summary}; {advice}.", place)


def hot_spots(charge: Charge) -> tuple[Place | None, str]:
    """The hottest place, and words for it and for the next ones where it does not stand out."""
    hottest = [] if charge.is_thin else places(charge.view.store, charge.rows)
    if not hottest:
        return None, ""
    first, *others = hottest
    notable = [place for place in others if place.share >= _NOTABLE_SHARE and first.share < _DOMINANT_SHARE]
    return first, f", {first.share:.0%} of it in {first}" + "".join(
        f", {place.share:.0%} in {place}" for place in notable
    )


def _advice(charge: Charge, place: Place | None) -> str:
    if place is None:
        return "record with more samples to see in which function"
    calls = charge.table("calls").group_by("function").len().collect()
    if calls["len"].sum() >= _MANY_CALLS:
        name, count = calls.sort(-pl.col("len").cast(pl.Int64), "function").row(0)
        return f"{shortened(name or 'a function')} had {count:,} calls, each slowed by its probe, so try fewer"
    kernel_share = charge.where(pl.col("samples") > 0).share_of(pl.col("in_kernel"))
    if kernel_share >= _NOTABLE_KERNEL_SHARE:
        return f"{kernel_share:.0%} was in the kernel, so try fewer system calls and page faults"
    if charge.rows["process"].n_unique() > 2 and place.share < _DOMINANT_SHARE:
        return "no one program stands out, so see in the process tree which of them can be left out or run at once"
    if _one_after_another(charge):
        return f"they ran one after another on {charge.view.store.info.cpus} CPUs, so run some at once if they allow it"
    if place.function is None:
        return "give its symbols with --symbols to see which function to speed up"
    if re.match(EVALUATION_LOOP, place.function):
        return "that is Python's interpreter, so run `sysprof record -p` on it, as root, to see your own functions"
    if place.share >= _HOT_SHARE:
        return "make that function faster, or call it less often"
    return "no function stands out, so look in the flame graph for work to skip, or spread it over more CPUs"


def _one_after_another(charge: Charge) -> bool:
    account = charge.account
    if account.kind != "job" or account.estimated or (charge.view.store.info.cpus or 1) < 2:
        return False
    return len(charge.process_keys) >= _MANY_STEPS and bool((account.load()["threads"] < 1.2).all())
