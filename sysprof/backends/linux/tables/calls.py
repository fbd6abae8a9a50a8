"""`calls` from probes on the entry and the return of a function."""

import numpy as np
import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.tracepoints import in_order, key_of, losses_before, rows_of
from sysprof.trace.schema import KEY
from sysprof.trace.view import looked_up
from sysprof_parsers.columns.arrays import Bools, Int64s
from sysprof_parsers.machine_code.decorators import compiled

_COLUMNS = ("event_id", "time_ns", "who_id", "stack_id", "frame_id")
# The kernel follows no more returns than this at once in a thread.
_MOST_PENDING_RETURNS = 64
_NO_POINTER = 0


def provide_calls(recorded: Recorded) -> None:
    """Provides `calls`, and extends `nodes` with the stacks that it needs."""
    store = recorded.store
    probes = sorted(
        name
        for name in recorded.names
        if (declared := recorded.format(name)) and any(field.name == "__probe_ip" for field in declared.fields)
    )
    if not probes:
        return
    calls: list[pl.DataFrame] = []

    def with_call_stacks(nodes: pl.LazyFrame) -> pl.DataFrame:
        paired, more_nodes = _with_callers(_paired(recorded, probes), nodes.collect())
        calls.append(paired)
        return more_nodes

    def named() -> pl.LazyFrame:
        store.scan("nodes")  # pairs the calls
        symbol = looked_up(store.frame("frames")["function"], "frame_id")
        return calls[-1].lazy().with_columns(function=pl.coalesce(symbol, "probe_name"))

    store.refine("nodes", with_call_stacks)
    store.provide("calls", named)


def _with_callers(calls: pl.DataFrame, nodes: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """At a function's entry its frame is not set up yet, so a frame-pointer stack may skip the caller. The stack of the
    return begins in the caller, so a call's stack is that one with the function on top.
    """
    nodes = nodes.with_row_index("node").with_columns(pl.col("node").cast(KEY))
    key = ("parent", "frame_id")
    new = calls.select(key).drop_nulls().unique(maintain_order=True).join(nodes, key, "anti", maintain_order="left")
    new = new.with_columns(
        looked_up(nodes["truncated"], "parent"), node=pl.int_range(pl.len(), dtype=KEY) + nodes.height, is_stack=True
    )
    nodes = pl.concat([nodes, new], how="diagonal")
    calls = calls.join(nodes.select(*key, "node").unique(key, keep="first"), key, "left", maintain_order="left")
    nodes = nodes.with_columns(pl.col("is_stack") | pl.col("node").is_in(calls["node"].unique().implode()))
    return calls.with_columns(stack_id=pl.coalesce("node", "stack_id")), nodes


def _paired(recorded: Recorded, probes: list[str]) -> pl.DataFrame:
    """The entries, with the duration, and the return's stack as `parent`."""
    events = _probe_events(recorded, probes)
    events = events.with_columns(key_of(recorded, "thread_key"), losses_before(recorded, events))
    events = events.sort("thread_key", maintain_order=True)
    # On x86 a return has popped the address that the call pushed.
    is_x86 = (recorded.store.info.arch or "x86").endswith(("86", "86_64"))
    popped = pl.col("returns").cast(pl.Int64) if is_x86 else pl.lit(0)
    inputs = events.select(
        run=pl.struct("thread_key", "losses").rle_id().cast(pl.Int64),
        probe=pl.col("probe").cast(pl.Int64),
        pointer=(pl.col("f_sp") - popped).fill_null(_NO_POINTER),
        returns="returns",
    )
    return_of, pending = np.full((2, events.height), -1, np.int64)
    runs, probe_numbers, pointers, returns = (column.to_numpy(writable=True) for column in inputs)
    _pair(runs, probe_numbers, pointers, returns, _MOST_PENDING_RETURNS, pending, return_of)

    ends = pl.Series(return_of).set(pl.Series(return_of < 0), None)
    rows = events.with_columns(
        duration_ns=events["time_ns"].gather(ends) - events["time_ns"], parent=events["stack_id"].gather(ends)
    )
    rows = rows.filter(~pl.col("returns")).sort("event_id")
    recorded.store.problems.add(
        "unfinished_calls",
        rows["duration_ns"].null_count(),
        "Calls have no return in the trace. They are counted, but their duration is null. They outlasted the trace, "
        f"were left by an exception or an exit, lay more than {_MOST_PENDING_RETURNS} probed calls deep, or had no "
        "return probe; or events were lost.",
    )
    return rows.rename({"time_ns": "start_ns", "event_id": "start_event_id"})


def _probe_events(recorded: Recorded, probes: list[str]) -> pl.DataFrame:
    """Entries and returns in time order. `perf probe` calls the return of NAME `NAME__return`."""
    parts = []
    for probe, name in enumerate(probes):
        bare = name.partition("/")[0]
        for event, returns in ((name, False), (f"{bare}__return", True)):
            if (rows := rows_of(recorded, event, _COLUMNS, "sp")) is not None:
                parts.append(rows.with_columns(probe=probe, returns=returns, probe_name=pl.lit(bare.partition(":")[2])))
    return in_order(parts)


@compiled
def _pair(
    runs: Int64s, probes: Int64s, pointers: Int64s, returns: Bools, most: int, pending: Int64s, return_of: Int64s
) -> None:
    """Give each entry the row of its return. Rows of one run are one thread's, with no loss between them."""
    depth = 0
    for row in range(len(runs)):
        if row and runs[row] != runs[row - 1]:
            depth = 0
        pointer = pointers[row]
        if not returns[row]:
            # Calls that were deeper on the stack than this one were left without a return.
            while pointer and depth and pointers[pending[depth - 1]] < pointer:
                depth -= 1
            if pointer or depth < most:
                pending[depth] = row
                depth += 1
            continue
        # Only the outermost of the calls that the stack pointer has passed can be the one that returns.
        found = -1
        for at in range(depth - 1, -1, -1):
            entry = pending[at]
            if pointer and pointers[entry] > pointer:
                break
            if probes[entry] == probes[row] and (found < 0 or pointers[entry] > pointers[pending[found]]):
                found = at
            if not pointer and found >= 0:
                break
        if found >= 0:
            return_of[pending[found]], depth = row, found
