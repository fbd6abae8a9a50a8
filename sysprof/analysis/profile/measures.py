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
from sysprof.trace.measure_kinds import MEASURE_KINDS, MeasureKind
from sysprof.trace.schema import TABLES
from sysprof.trace.stack_filters import focused
from sysprof.trace.view import View, looked_up

# perf's modifiers, as in `cpu-clock:u` and `cpu_core/cycles/Pu`, with `u` for user mode and no `k` for the kernel.
_USER_ONLY = r"[:/][hIGHpPSDWebR]*u[hIGHpPSDWebR]*$"


@dataclass(frozen=True)
class Measure:
    of: str
    event: str | None
    """None for the primary event."""

    @classmethod
    def checked(cls, view: View, of: str, event: str | None) -> "Measure":
        check_choice("of", of, MEASURE_KINDS)
        if event is not None and of != "cpu":
            raise Error(f"An event chooses among the samples, so it cannot go with of={of!r}. Leave one out.")
        return cls(of, other_event(view.store, event))

    @property
    def kind(self) -> MeasureKind:
        return MEASURE_KINDS[self.of]


def tally(
    view: View, measure: Measure, *, stacks: bool = True, by_process: bool = False, inlined: bool = False
) -> pl.DataFrame:
    """`samples`, `weight`, `size` (what shares are of) and `ns` where there is a time, by `stack_id` and `frame_id`.

    `frame_id` is where the rows were, which the stack may or may not end in. NO_STACK there means the stack's leaf.
    A `stack_id` of -1 is none; without `stacks`, only rows with no frame keep theirs. `by_process` adds `name_id`.
    Only rows that pass the View's focus are given. With `inlined`, an inlined function can meet it.
    """
    filters = view.stack_filters
    stacks = stacks or bool(filters.focus)
    rows = recent(view, "tally", (measure, stacks, by_process), lambda: _tally(view, measure, stacks, by_process))
    return focused(rows.lazy(), view.store, filters, inlined=inlined).collect() if filters.focus else rows


def _tally(view: View, measure: Measure, stacks: bool, by_process: bool) -> pl.DataFrame:
    if stacks:
        return _tally_by(pl.col("stack_id"), view, measure, by_process)
    # Nearly always every sample has a frame. Then the column of stacks is not read, and may never be built.
    if measure.of == "cpu":
        rows = _tally_by(pl.lit(None, pl.Int32), view, measure, by_process)
        if NO_STACK not in rows["frame_id"]:
            return rows
    return _tally_by(pl.when(pl.col("frame_id").is_null()).then("stack_id"), view, measure, by_process)


def _tally_by(stack_id: pl.Expr, view: View, measure: Measure, by_process: bool) -> pl.DataFrame:
    frame_id = pl.col("frame_id").fill_null(NO_STACK).cast(pl.Int64)
    # One wide key groups faster than two narrow ones. The frame_id is shifted, since it can be negative.
    keys = [(stack_id.fill_null(-1).cast(pl.Int64) * 2**32 + (frame_id + 2**31)).alias("place")]
    if by_process:
        keys.append(looked_up(names_at_the_time(view.store)[1], "who_id"))
    parts = [_rows(view, measure)]
    if measure == Measure("cpu", None) and _misses_the_kernel(view):
        parts.append(_not_sampled(view).lazy())
    rows = pl.concat(_summed(part, keys) for part in parts)
    if not measure.kind.is_timed or not rows["ns"].sum():
        rows = rows.drop("ns")
    sizes = [column for column in measure.kind.figures if column in rows and rows[column].sum()]
    return rows.select(
        pl.exclude("place"),
        size=sizes[-1] if sizes else "samples",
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
    table = measure.kind.table
    ns = pl.col("duration_ns") if measure.kind.is_timed else pl.lit(None, pl.Int64)
    return view.scan(table).with_columns(frame_id=pl.lit(None, pl.Int32), weight=TABLES[table].weight, ns=ns)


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
