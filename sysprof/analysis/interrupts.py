"""The CPU time of interrupt handlers: exact where their runs were logged, and otherwise from the stacks of samples."""

from typing import Literal

import numpy as np
import polars as pl

from sysprof.analysis.events import busy_samples, was_recorded
from sysprof.analysis.query.groups import By, Grouping, latency, ratio, total
from sysprof.trace.cpu_time import runs
from sysprof.trace.schema import INT, TEXT
from sysprof.trace.store import Store
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View

# The functions of Linux that call a handler, and the interrupts of an x86 CPU itself, which are their own handlers.
_CALLS_SOFT = r"^(__do_softirq|handle_softirqs|__softirqentry_text_start)(\.|$)"
_CALLS_HARD = r"^(_*handle_irq_event_percpu|handle_percpu_devid_irq)(\.|$)"
_IS_HARD = r"^(asm_)?(common_interrupt|sysvec_\w+)$|^(smp_\w+_interrupt|do_IRQ|gic_handle_irq)$"


def interrupt_summary(
    trace: Trace, *, by: By[Literal["kind", "name", "module", "cpu"]] = ("kind", "name", "module")
) -> pl.DataFrame:
    """The CPU time of each handler of interrupts, and its share of all CPUs' time. Most time first.

    For a trace that is narrowed to some threads, only what interrupted those counts.

    Args:
        by: What makes a row: one word, several, or None for the total.

    Example:
        >>> sysprof.analysis.interrupt_summary(trace, by="module")
    """
    view = view_of(trace)
    grouping = Grouping(view, by, ("kind", "name", "module", "cpu"))
    logged_kinds = view.store.scan("interrupts").drop_nulls("duration_ns").select(pl.col("kind").unique()).collect()
    logged = _with_own_time(view).join(logged_kinds.lazy(), on="kind", how="semi")
    sampled = _sampled(view).join(logged_kinds.lazy(), on="kind", how="anti")
    rows = pl.concat([logged.with_columns(runs=1), sampled.with_columns(samples=1)], how="diagonal_relaxed")
    capacity_ns = pl.lit(view.covered_ns * (view.store.info.cpus or 0), pl.Float64)
    totals = grouping.totals(
        rows,
        total("cpu_ns").alias("cpu_ns"),
        total("runs").alias("runs"),
        total("samples").alias("samples"),
        *latency(),
    )
    share = ratio(pl.col("cpu_ns"), capacity_ns).alias("share")
    totals = totals.select(*grouping.keys, "cpu_ns", share, pl.exclude(*grouping.keys, "cpu_ns"))
    return grouping.ranked(totals, "cpu_ns", "samples")


def _with_own_time(view: View) -> pl.LazyFrame:
    """The runs, each with `cpu_ns`: its duration less that of the runs which interrupted it.

    The starts and ends on a CPU nest like brackets. The time from one to the next belongs to the run that is then on
    top, which is the last one to have started at that depth.
    """
    rows = view.scan("interrupts").with_row_index("run")
    timed = rows.filter(pl.col("duration_ns") > 0)
    starts = timed.select("cpu", "run", time_ns="start_ns", step=1)
    ends = timed.select("cpu", time_ns=pl.col("start_ns") + pl.col("duration_ns"), step=-1)
    own = (
        pl.concat([starts, ends], how="diagonal")
        .sort("cpu", "time_ns", "step", "run")
        .with_columns(depth=pl.col("step").cum_sum(), cpu_ns=pl.col("time_ns").shift(-1) - pl.col("time_ns"))
        .filter(pl.col("depth") > 0)
        .group_by(pl.col("run").forward_fill().over("depth"))
        .agg(pl.col("cpu_ns").sum())
    )
    rows = rows.join(own, on="run", how="left", maintain_order="left").with_columns(
        pl.coalesce("cpu_ns", "duration_ns")
    )
    # Choosing reads every run of the threads, and most traces log no interrupts.
    return rows if view.chosen is None or not was_recorded(view, "interrupts") else _on_chosen_threads(view, rows)


def _on_chosen_threads(view: View, rows: pl.LazyFrame) -> pl.LazyFrame:
    if view.store.info.cpu_time_from != "switches":
        return rows.join(view.scan("events"), left_on="start_event_id", right_on="event_id", how="semi")
    turns = runs(view).select("start_ns", pl.col("cpu").cast(INT), left_ns=pl.col("start_ns") + pl.col("duration_ns"))
    during = rows.join_asof(turns.sort("start_ns"), on="start_ns", by="cpu", check_sortedness=False)
    return during.filter(pl.col("start_ns") < pl.col("left_ns"))


def _sampled(view: View) -> pl.LazyFrame:
    handlers = view.store.cached("interrupt_handlers", lambda: _handlers(view.store))
    samples = busy_samples(view).select("stack_id", "cpu", "cpu_ns")
    return (samples if handlers.height else samples.clear()).join(handlers.lazy(), on="stack_id")


def _handlers(store: Store) -> pl.DataFrame:
    """`kind`, `name` and `module` for each `stack_id` that is in an interrupt. The innermost interrupt counts."""
    frames, function = store.frame("frames"), pl.col("function")
    kind = (
        pl.when(~pl.col("kernel")).then(None)
        .when(function.str.contains(_CALLS_SOFT)).then(pl.lit("softirq"))
        .when(function.str.contains(_CALLS_HARD) | function.str.contains(_IS_HARD)).then(pl.lit("irq"))
    )  # fmt: skip
    frames = frames.with_columns(kind=kind, calls_handler=~function.str.contains(_IS_HARD))
    found = _innermost_and_callee(store, frames["kind"].is_not_null(), frames["kernel"].fill_null(False))
    entries = frames[found["frame_id"]]
    handler_ids = found.select(pl.coalesce(pl.when(entries["calls_handler"]).then("callee_id"), "frame_id"))
    handlers = frames[handler_ids.to_series()]
    return found.select(
        "stack_id",
        entries["kind"],
        name=handlers["function"].str.strip_prefix("asm_"),
        module=store.frame("modules")["module"].cast(TEXT).gather(handlers["module_key"]),
    )


def _innermost_and_callee(store: Store, is_marked: pl.Series, in_kernel: pl.Series) -> pl.DataFrame:
    """For each `stack_id` with a marked frame: the innermost one's `frame_id`, and the `callee_id` that it called."""
    found = [pl.DataFrame(schema=dict.fromkeys(("stack_id", "frame_id", "callee_id"), pl.Int32))]
    if is_marked.any():
        nodes, marked, kernel = store.frame("nodes"), is_marked.to_numpy(), in_kernel.to_numpy()
        parents, frame_ids = nodes["parent"].to_numpy(), nodes["frame_id"].to_numpy()
        stacks = at = np.flatnonzero(nodes["is_stack"].to_numpy()).astype(np.int32)
        callees = np.full(len(at), -1, np.int32)
        while len(at):
            here = frame_ids[at]
            hit = marked[here]
            found.append(pl.DataFrame({"stack_id": stacks[hit], "frame_id": here[hit], "callee_id": callees[hit]}))
            # Parents come before their children. Checking it ends the walk even in a damaged tree.
            going = ~hit & kernel[here] & (parents[at] >= 0) & (parents[at] < at)
            stacks, at, callees = stacks[going], parents[at[going]], here[going]
    return pl.concat(found).with_columns(pl.col("callee_id").replace(-1, None))
