"""The public tables of a View: keyed rows, with their text looked up lazily."""

import polars as pl

from sysprof.trace.cpu_time import runs, unless_switched
from sysprof.trace.flat_stacks import flat_stacks
from sysprof.trace.schema import KEYED, PUBLIC, conform
from sysprof.trace.stack_filters import focused
from sysprof.trace.view import View, looked_up


def public_table(view: View, table: str) -> pl.LazyFrame:
    match table:
        case "events":
            rows = named_events(view, view.scan("events"))
        case "samples":
            rows = _samples(view)
        case "stacks":
            rows = flat_stacks(view.store)
        case "processes":
            rows = _with_cpu_time(view, table, "process_key")
        case "threads":
            rows = _with_cpu_time(view, table, "thread_key")
        case _:
            rows = view.scan(table)
            if "who_id" in KEYED[table]:
                rows = rows.with_columns(view.who())
    if table != "stacks" and "stack_id" in PUBLIC[table]:
        rows = focused(rows, view.store, view.stack_filters)
    return conform(rows, PUBLIC[table])


def named_events(view: View, events: pl.LazyFrame) -> pl.LazyFrame:
    """Keyed events, plus the columns of their type and of their thread."""
    if not view.store.info.has_times:
        events = events.with_columns(time_ns=None)
    return events.with_columns(
        *view.who(), *(looked_up(column, "type_id") for column in view.store.frame("event_types"))
    )


def _samples(view: View) -> pl.LazyFrame:
    frames = view.store.sampled_frames()
    modules = view.store.frame("modules")["module"].gather(frames["module_key"])
    return named_events(view, view.events(pl.col("kind") == "sample")).with_columns(
        looked_up(column, "frame_id") for column in (frames["address"], frames["function"], modules)
    )


def _with_cpu_time(view: View, table: str, key: str) -> pl.LazyFrame:
    source = view.store.info.cpu_time_from
    if source is None:
        return view.scan(table)
    sampled = view.events(pl.col("primary")).filter(~pl.col("idle")).select("who_id", "cpu_ns")
    if source == "switches":
        exact = runs(view).select("who_id", cpu_ns="duration_ns")
        sampled = pl.concat([exact, sampled.with_columns(unless_switched(view))])
    totals = sampled.group_by("who_id").agg(pl.col("cpu_ns").sum()).group_by(view.who(key)).agg(pl.col("cpu_ns").sum())
    rows = view.scan(table).join(totals, on=key, how="left", maintain_order="left")
    return rows.with_columns(pl.col("cpu_ns").fill_null(0))
