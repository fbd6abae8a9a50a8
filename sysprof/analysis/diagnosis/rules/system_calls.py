"""The subject read or wrote very many times, a few bytes at a time."""

import re
from collections.abc import Iterator

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
    chief,
)
from sysprof.analysis.diagnosis.places import at, shortened, user_frames
from sysprof.analysis.diagnosis.waits.connections import sockets_of

_FEWEST_CALLS = 10_000
_LARGEST_MEAN_BYTES = 1024
# A call that waits for another thread each time is a hand-over, and one that waits for the disk is I/O.
_FEWEST_CALLS_FOR_EACH_WAIT = 10
# The C library's wrappers. Entering the kernel and leaving it is sampled in them too.
_WRAPPER = r"^_*(?:GI_+)?(?:libc_)?(?:p?(?:read|write)v?(?:64)?(?:_nocancel)?|send(?:to)?|recv(?:from)?)$"


def find(left: Charge) -> Iterator[Finding]:
    store, rows = left.view.store, left.rows
    entered_from = store.frame("frames")["function"].gather(user_frames(store, rows["stack_id"]))
    in_call = pl.col("kernel_work").is_in(["read", "write", "socket"]) | pl.lit(entered_from).str.contains(_WRAPPER)
    for charge in left.where((pl.col("activity") == "cpu") & in_call.fill_null(False)).by_program():
        if small := _small_calls(charge):
            place = charge.place()
            # The wrapper's name would only repeat the call.
            place = place if place and place.function and not re.match(_WRAPPER, place.function) else None
            summary = (
                f"{charge.name} made {' and '.join(small)}{at(place)}, which took {charge.cost}; "
                "buffer them, or move more bytes with each call."
            )
            yield charge.finding("system_calls", summary, place)


def _small_calls(charge: Charge) -> list[str]:
    """Words for the reads and the writes, where they are many and small, and make up most of the calls."""
    view, account = charge.view, charge.account
    own = pl.col("process_key").is_in(charge.process_keys.implode())
    processes = view.store.frame("processes").filter(own)
    waits = charge.table("thread_states").filter(pl.col("state").is_in(["sleeping", "blocked"])).select(pl.len())
    requests = account.requests.filter(pl.col("process").is_in(processes["process"].implode()))["requests"].sum()
    fewest = max(_FEWEST_CALLS, _FEWEST_CALLS_FOR_EACH_WAIT * max(waits.collect().item(), requests))
    uses = charge.table("descriptor_uses").collect()
    # A server must read and answer each request, however small.
    accepted = sockets_of(view.store).filter(pl.col("role") == "accepted")["socket_key"].implode()
    if 2 * uses["socket_key"].is_in(accepted).sum() > uses.height:
        return []
    words, small_calls = [], 0
    for verb, preposition in (("read", "from"), ("write", "to")):
        calls, size_bytes = (int(processes[f"{verb}_{what}"].sum()) for what in ("calls", "call_bytes"))
        own_uses = uses.filter(pl.col("call").str.contains(verb)).with_columns(seen=1)
        # Loading a program takes a few large reads, which would hide the size of all the others.
        usual_bytes = own_uses.select(pl.col("size_bytes").median()).item() or size_bytes / max(calls, 1)
        mean_bytes = min(size_bytes / max(calls, 1), usual_bytes)
        if calls >= fewest and mean_bytes <= _LARGEST_MEAN_BYTES:
            path = chief(own_uses, "path", "seen")
            file = f" {preposition} {shortened(path)}" if path else ""
            words.append(f"{calls:,} {verb}s of {text.size(mean_bytes)}{file}")
            small_calls += calls
    all_calls = int(processes["read_calls"].sum()) + int(processes["write_calls"].sum())
    return words if 2 * small_calls >= all_calls else []
