"""The stacks of a Chrome trace: the format's own table of frames, and a flame chart, which more viewers draw."""

from collections.abc import Iterator

import polars as pl

from sysprof.analysis.profile.call_tree import ROOT
from sysprof.analysis.profile.flame_charts import StackNodes, slices
from sysprof.export.chrome_tracks import Tracks, safe
from sysprof.trace.view import View, looked_up


def stack_frames(stacks: StackNodes) -> str:
    """The JSON object `stackFrames`. An event's `sf` is a key of it."""
    frames = stacks.frames.with_columns(*map(safe, stacks.frames.select("function", "module")))
    name, category = pl.col("function").alias("name"), pl.col("module").fill_null("").alias("category")
    outermost, inner = pl.struct(name, category), pl.struct(name, category, pl.col("parent").cast(pl.String))
    frame = pl.when(pl.col("parent") == ROOT).then(outermost.struct.json_encode()).otherwise(inner.struct.json_encode())
    members = frames.select(pl.format('"{}":{}', "node", frame).str.join(",\n")).item()
    return f"{{{members}}}"


def flame_chart(view: View, tracks: Tracks, stacks: StackNodes, spans: pl.LazyFrame) -> Iterator[pl.LazyFrame]:
    """A second track for each thread, from keyed rows with `start_ns`, `end_ns` and `node`.

    Times are whole microseconds, so that no rounding lets a slice stick out of its caller's.
    """
    placed = tracks.placed(spans.drop_nulls("node"))
    rows = placed.select("pid", "tid", "node", "start_ns", "end_ns", *view.who("thread")).collect()
    rows = rows.sort("pid", "tid", "end_ns")
    threads = rows.unique(["pid", "tid"], keep="last", maintain_order=True)
    lanes = tracks.new_threads(threads["pid"], safe(threads["thread"]).fill_null("?") + " stacks")
    rows = rows.join(threads.select("pid", "tid", lane=lanes), on=["pid", "tid"], maintain_order="left")

    # A sample's period is seldom exactly the time since the last. One that nearly touches the last is made to.
    last_end_ns, start_ns = pl.col("end_ns").shift().over("lane"), pl.col("start_ns")
    nearly_touches = 10 * (start_ns - last_end_ns) < pl.col("end_ns") - start_ns
    start_ns = pl.when(nearly_touches).then(last_end_ns).otherwise(start_ns).clip(lower_bound=view.start_ns)
    rows = rows.select("lane", "node", start=start_ns // 1000, end=pl.col("end_ns") // 1000)
    names = stacks.frames.select("function", "module")
    function, module = (looked_up(safe(column), pl.col("node") - 1) for column in names)
    for level in slices(stacks.tree, rows.filter(pl.col("end") > pl.col("start"))):
        yield level.lazy().select(
            name=function,
            cat=pl.lit("stack"),
            ph=pl.lit("X"),
            ts="start",
            dur=pl.col("end") - pl.col("start"),
            pid=pl.col("lane").replace_strict(lanes, threads["pid"]),
            tid="lane",
            args=pl.struct(module),
        )
