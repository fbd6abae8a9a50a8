"""Gives the reason `cpu_quota` to the runnable time during which a control group was throttled.

No event marks a throttle: a throttled thread leaves its CPU just like one that is preempted. But the group's counters
say how many periods were throttled between two readings, and for how long. And a throttle leaves a *stall*: a stretch
in which some thread of the group is runnable and none runs.

    running    ████        ██ ████         ███
    stalls         ────────  ─    ─────────
    readings  |         |         |          |
    counters               +1 period           +1 period

So for each rise of the counters, the longest stalls since the last reading are throttles: no more of them than periods
were counted, and no more time than was counted. Where the counters stand still nothing changes, whatever the stalls.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.cgroups import control_groups
from sysprof.trace.schema import INT, WORD
from sysprof.trace.view import looked_up
from sysprof_parsers.columns.arrays import Int64s

REASON = "cpu_quota"
_SLIVER_NS = 300_000
"""A run this short does not end a stall: newer kernels let a throttled thread finish its system call. And no piece this
short is split off a span, since the counter and the switch are that far apart anyway.
"""
_FOREVER_NS = 2**62
_MEMBERS = {"process_key": INT, "from_ns": INT, "to_ns": INT}


def with_throttled_time(recorded: Recorded, states: pl.LazyFrame) -> pl.LazyFrame:
    groups = control_groups(recorded)
    throttled = {path for (role, path), rows in groups.readings.items() if role == "cpu" and rows["throttled_ns"].max()}
    members = defaultdict(list)
    for key, history in groups.histories.items() if throttled else ():
        ends_ns = [*(time_ns for time_ns, _ in history[1:]), _FOREVER_NS]
        for (from_ns, placement), to_ns in zip(history, ends_ns, strict=True):
            for path in throttled.intersection(groups.limiting("cpu", placement.cpu)):
                members[path].append((key, from_ns, to_ns))
    process_key = looked_up(recorded.assembly.identities.table["process_key"], "who_id").cast(INT)
    for path, rows in sorted(members.items()):
        stays = pl.DataFrame(rows, schema=_MEMBERS, orient="row").sort("from_ns")
        states = relabelled(states, process_key, stays, groups.readings["cpu", path])
    return states


def relabelled(states: pl.LazyFrame, process_key: pl.Expr, stays: pl.DataFrame, readings: pl.DataFrame) -> pl.LazyFrame:
    """`stays` says from when to when each process was in the one group that `readings` are of."""
    numbered = states.with_row_index("row")
    active = numbered.filter(pl.col("state").is_in(["running", "runnable"]))
    spans = (
        active.select("row", "state", process_key, "start_ns", end_ns=pl.col("start_ns") + pl.col("duration_ns"))
        .join(stays.lazy(), on="process_key")
        .filter(pl.col("start_ns") >= pl.col("from_ns"), pl.col("start_ns") < pl.col("to_ns"))
        .select("row", "state", "start_ns", "end_ns")
        .collect()
    )
    runnable = spans.filter(pl.col("state") == "runnable")
    stalls = _stalls(runnable, spans.filter(pl.col("state") == "running"))
    throttles = _union(pl.DataFrame(_throttles(stalls, readings), {"start_ns": INT, "end_ns": INT}, orient="row"))
    if throttles.is_empty():
        return states
    pieces = _pieces(runnable, throttles)
    is_split = pl.col("row").is_in(pieces["row"].implode())
    split = numbered.filter(is_split).collect().join(pieces, on="row", suffix="_piece")
    is_first = pl.col("start_ns_piece") == pl.col("start_ns")
    split = split.with_columns(
        start_event_id=pl.when(is_first).then("start_event_id"),
        start_ns="start_ns_piece",
        duration_ns=pl.col("end_ns") - pl.col("start_ns_piece"),
        reason=pl.when("throttled").then(pl.lit(REASON, WORD)).otherwise("reason"),
    )
    columns = states.collect_schema().names()
    kept = numbered.filter(~is_split).select(columns)
    return kept.merge_sorted(split.sort("start_ns", "row").select(columns).lazy(), "start_ns")


def _union(spans: pl.DataFrame, bridged_ns: int = 0) -> pl.DataFrame:
    """The stretches that the spans cover, in order. Gaps of up to `bridged_ns` count as covered."""
    begins = (pl.col("start_ns") > pl.col("end_ns").cum_max().shift(1) + bridged_ns).fill_null(True)
    stretches = spans.sort("start_ns").group_by(begins.cum_sum().alias("stretch"), maintain_order=True)
    return stretches.agg(pl.col("start_ns").min(), pl.col("end_ns").max()).drop("stretch")


def _stalls(runnable: pl.DataFrame, running: pl.DataFrame) -> pl.DataFrame:
    busy = _union(running, _SLIVER_NS // 10).filter(pl.col("end_ns") - pl.col("start_ns") >= _SLIVER_NS)
    waiting = _union(runnable)
    idle = pl.DataFrame({"start_ns": np.append(0, busy["end_ns"]), "end_ns": np.append(busy["start_ns"], _FOREVER_NS)})
    return _overlaps(waiting, idle)


def _throttles(stalls: pl.DataFrame, readings: pl.DataFrame) -> Iterator[tuple[int, int]]:
    """One turn of the loop for each reading that shows a rise, of which there are at most twenty a second."""
    starts_ns, ends_ns = stalls["start_ns"].to_numpy(), stalls["end_ns"].to_numpy()
    counters = pl.col("throttled_ns", "throttled_periods")
    rises = readings.select(
        pl.col("time_ns").shift(1, fill_value=0).alias("from_ns"), "time_ns", counters - counters.shift(1, fill_value=0)
    )
    for from_ns, to_ns, left_ns, periods in rises.drop_nulls().filter(pl.col("throttled_ns") > 0).iter_rows():
        near = np.arange(np.searchsorted(ends_ns, from_ns, "right"), np.searchsorted(starts_ns, to_ns))
        # The counter rises when a throttle ends, so whatever comes after the reading is not yet part of it.
        lengths_ns: Int64s = np.minimum(ends_ns[near], to_ns) - starts_ns[near]
        for at in np.argsort(-lengths_ns)[: max(periods, 1)]:
            start_ns, taken_ns = int(starts_ns[near[at]]), min(int(lengths_ns[at]), left_ns)
            if taken_ns <= 0:
                break
            left_ns -= taken_ns
            end_ns = int(ends_ns[near[at]])
            yield start_ns, end_ns if end_ns - start_ns - taken_ns < _SLIVER_NS else start_ns + taken_ns


def _overlaps(spans: pl.DataFrame, stretches: pl.DataFrame) -> pl.DataFrame:
    """Each span, cut down to each of the stretches that it meets. Those are in order, and do not overlap."""
    first = stretches["end_ns"].search_sorted(spans["start_ns"], "right")
    beyond = stretches["start_ns"].search_sorted(spans["end_ns"], "left")
    pairs = spans.with_columns(at=pl.int_ranges(first, beyond)).filter(beyond > first).explode("at")
    return pairs.with_columns(
        pl.max_horizontal("start_ns", stretches["start_ns"].gather(pairs["at"])),
        pl.min_horizontal("end_ns", stretches["end_ns"].gather(pairs["at"])),
    ).drop("at")


def _pieces(runnable: pl.DataFrame, throttles: pl.DataFrame) -> pl.DataFrame:
    """The spans that meet a throttle, cut at its ends: `row`, `start_ns`, `end_ns` and `throttled`."""
    inside = _overlaps(runnable.select("row", "start_ns", "end_ns"), throttles)
    edges = np.concatenate([[0], throttles.select("start_ns", "end_ns").to_numpy().ravel(), [_FOREVER_NS]])
    between = pl.DataFrame({"start_ns": edges[::2], "end_ns": edges[1::2]})
    outside = _overlaps(runnable.join(inside, on="row", how="semi").select(inside.columns), between)
    pieces = pl.concat([inside.with_columns(throttled=True), outside.with_columns(throttled=False)])
    return pieces.filter(pl.col("end_ns") > pl.col("start_ns"))
