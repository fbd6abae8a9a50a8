"""`interrupts`: the runs of interrupt service routines (ISRs) and deferred procedure calls (DPCs), by driver."""

import polars as pl

from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.recorded_events import Recorded
from sysprof.trace.handler_names import SAMPLING_HANDLER
from sysprof.trace.schema import TEXT


def interrupts(recorded: Recorded) -> pl.DataFrame:
    """Windows logs a run when it ends, with its start."""
    columns = ("event_id", "time_ns", "duration_ns", "cpu", "frame_id")
    runs = recorded.fields(event_kinds.INTERRUPTS, {}, columns).with_columns(
        start_ns=pl.col("time_ns") - pl.col("duration_ns").fill_null(0),
        kind=pl.col("event").replace(event_kinds.INTERRUPTS),
    )
    is_sampler = pl.col("frame_id").is_in(_samplers(recorded, runs).implode())
    return (
        runs.join(_routines(recorded, runs["frame_id"].drop_nulls().unique()), on="frame_id", how="left")
        .with_columns(name=pl.when(is_sampler).then(pl.lit(SAMPLING_HANDLER)).otherwise("name"))
        .sort("start_ns", "event_id")
        .rename({"event_id": "start_event_id"})
    )


def _routines(recorded: Recorded, frame_ids: pl.Series) -> pl.DataFrame:
    """Each routine's `module`, and its `name`: the function, or else its place in the driver or in memory."""
    frames = recorded.store.frame("frames")[frame_ids]
    modules = recorded.store.frame("modules")["module"].gather(frames["module_key"])
    places = (
        f"{address:#x}" if offset is None else f"{module}+{offset:#x}"
        for module, offset, address in zip(modules, frames["module_offset"], frames["address"], strict=True)
    )
    return frames.select(frame_ids, modules, name=pl.coalesce("function", pl.Series(places, dtype=TEXT)))


def _samplers(recorded: Recorded, runs: pl.DataFrame) -> pl.Series:
    """The routines that take the profile's samples: most of their runs hold one. Their time is the recording's cost."""
    samples = recorded.events((event_kinds.TIMER_SAMPLE,)).select("cpu", sampled_ns="time_ns")
    service_routines = runs.lazy().filter(kind="isr").select("cpu", "frame_id", "start_ns", "time_ns")
    with_last_sample = service_routines.join_asof(
        samples, left_on="time_ns", right_on="sampled_ns", by="cpu", check_sortedness=False
    )
    holds_sample = (pl.col("sampled_ns") >= pl.col("start_ns")).fill_null(False)
    shares = with_last_sample.group_by("frame_id").agg(share=holds_sample.mean())
    return shares.filter(pl.col("share") > 0.5).collect()["frame_id"]
