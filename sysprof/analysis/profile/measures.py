"""The `of` keyword: what is counted for each stack."""

from dataclasses import dataclass

import polars as pl

from sysprof.analysis.cpu import cpu_by_identity
from sysprof.analysis.events import busy_samples, other_event, periods_of
from sysprof.analysis.profile.labels import BLOCKED, NO_STACK, NOT_SAMPLED, RUNNABLE, SLEEPING
from sysprof.analysis.query.arguments import check_choice
from sysprof.analysis.query.owners import names_at_the_time
from sysprof.analysis.query.view_cache import recent
from sysprof.analysis.waits import wait_totals
from sysprof.errors import Error
from sysprof.trace.schema import TABLES
from sysprof.trace.view import View, looked_up

MEASURES = ("cpu", "off_cpu", "page_faults", "calls", "disk_io")

# perf's modifiers, as in `cpu-clock:u` and `cpu_core/cycles/Pu`, with `u` for user mode and no `k` for the kernel.
_USER_ONLY = r"[:/][hIGHpPSDWebR]*u[hIGHpPSDWebR]*$"


@dataclass(frozen=True)
class Measure:
    of: str
    event: str | None
    """None for the primary event."""

    @classmethod
    def checked(cls, view: View, of: str, event: str | None) -> "Measure":
        check_choice("of", of, MEASURES)
        if event is not None and of != "cpu":
            raise Error(f"An event chooses among the samples, so it cannot go with of={of!r}. Leave one out.")
        return cls(of, other_event(view.store, event))


def tally(view: View, measure: Measure, *, stacks: bool = True, by_process: bool = False) -> pl.DataFrame:
    """`samples`, `weight`, `size` (what shares are of) and `ns` where there is a time, by `stack_id` and `frame_id`.

    `frame_id` is where the rows were, which the stack may or may not end in. NO_STACK there means the stack's leaf.
    A `stack_id` of -1 is none; without `stacks`, only rows with no frame keep theirs. `by_process` adds `name_id`.
    """
    return recent(view, "tally", (measure, stacks, by_process), lambda: _tally(view, measure, stacks, by_process))


def _tally(view: View, measure: Measure, stacks: bool, by_process: bool) -> pl.DataFrame:
    stack_id = pl.col("stack_id") if stacks else pl.when(pl.col("frame_id").is_null()).then("stack_id")
    frame_id = pl.col("frame_id").fill_null(NO_STACK).cast(pl.Int64)
    # One wide key groups faster than two narrow ones.
    keys = [(stack_id.fill_null(-1).cast(pl.Int64) * 2**32 + (frame_id + 2**31)).alias("place")]
    if by_process:
        keys.append(looked_up(names_at_the_time(view.store)[1], "who_id"))
    parts = [_rows(view, measure)]
    if measure == Measure("cpu", None) and _misses_the_kernel(view):
        parts.append(_not_sampled(view).lazy())
    rows = pl.concat(_summed(part, keys) for part in parts)
    if measure.of == "page_faults" or not rows["ns"].sum():
        rows = rows.drop("ns")
    sizes = ("weight",) if measure.of == "calls" else ("ns", "weight")
    return rows.select(
        pl.exclude("place"),
        size=next((column for column in sizes if column in rows and rows[column].sum()), "samples"),
        stack_id=(pl.col("place") // 2**32).cast(pl.Int32),
        frame_id=(pl.col("place") % 2**32 - 2**31).cast(pl.Int32),
    ).rechunk()


def _summed(rows: pl.LazyFrame, keys: list[pl.Expr]) -> pl.DataFrame:
    samples = pl.col("samples").sum() if "samples" in rows.collect_schema() else pl.len().cast(pl.Int64)
    return rows.group_by(keys).agg(pl.col("weight", "ns").sum(), samples=samples).collect()


def _rows(view: View, measure: Measure) -> pl.LazyFrame:
    """Keyed rows with `frame_id`, `weight` and `ns`, and `samples` if they stand for several."""
    if measure.of == "cpu":
        return busy_samples(view, measure.event).with_columns(ns="cpu_ns")
    if measure.of == "off_cpu":
        state = pl.col("state")
        stackless = pl.when(state == "blocked").then(BLOCKED).otherwise(SLEEPING)
        frame_id = pl.when(state == "runnable").then(RUNNABLE).when(pl.col("stack_id").is_null()).then(stackless)
        return wait_totals(view).lazy().with_columns(frame_id=frame_id, samples="waits", weight="wait_ns", ns="wait_ns")
    return view.scan(measure.of).with_columns(
        frame_id=pl.lit(None, pl.Int32), weight=TABLES[measure.of].weight, ns="duration_ns"
    )


def _misses_the_kernel(view: View) -> bool:
    user_only = view.store.frame("event_types").filter("primary")["name"].str.contains(_USER_ONLY)
    return view.store.info.cpu_time_from == "switches" and user_only.any() and user_only.all()


def _not_sampled(view: View) -> pl.DataFrame:
    """For each thread, the time that it ran beyond its samples. Up to one period of that is mere rounding."""
    gaps = cpu_by_identity(view).select("who_id", ns=pl.col("cpu_ns") - pl.col("sampled_ns"))
    nothing = pl.lit(0, pl.Int64)
    return gaps.filter(pl.col("ns") > periods_of(view.store).mean_ns).with_columns(
        stack_id=pl.lit(None, pl.Int32), frame_id=NOT_SAMPLED, weight=nothing, samples=nothing
    )
