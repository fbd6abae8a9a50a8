"""Chrome's trace events, for Perfetto and Chrome DevTools: what threads, disks and processes did over time."""

import json
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import polars as pl

from sysprof.analysis.events import busy_samples
from sysprof.analysis.profile.flame_charts import StackNodes
from sysprof.analysis.profile.labels import StackFunctions
from sysprof.analysis.query.lanes import lanes
from sysprof.analysis.query.owners import thread_names
from sysprof.export.chrome_stacks import flame_chart, stack_frames
from sysprof.export.chrome_tracks import Tracks, safe
from sysprof.export.request import Request
from sysprof.text import counted
from sysprof.trace.frame_names import frame_names
from sysprof.trace.stack_filters import focused
from sysprof.trace.view import View, looked_up

_ROWS_PER_BATCH = 100_000
# Of the colours that the format names. Viewers that do not know them colour by name.
_COLOURS = {
    "running": "thread_state_running", "runnable": "thread_state_runnable", "sleeping": "thread_state_sleeping",
    "blocked": "thread_state_iowait", "unknown": "thread_state_unknown",
}  # fmt: skip


def write(request: Request, file: BinaryIO) -> str:
    view, tracks = request.view, Tracks(request.view)
    states = view.scan("thread_states")
    samples = focused(
        busy_samples(view, request.measure.event), view.store, view.stack_filters, inlined=request.inlined
    )
    if request.measure.of != "cpu":
        samples = samples.clear()
    stacks = StackNodes(view, [samples, states], request.inlined)
    samples, states = stacks.added_to(samples), stacks.added_to(states)
    tables = [
        *_processes(view, tracks),
        _states(view, tracks, states),
        *_disks(view, tracks),
        _memory(view, tracks),
        *_regions(view, tracks),
        _samples(view, tracks, samples),
        *flame_chart(view, tracks, stacks, _charted(request, samples, states)),
    ]
    if all(table.head(1).collect().is_empty() for table in tables):
        raise request.nothing("processes, threads or disk requests")

    facts = json.dumps({"source": "sysprof", "title": request.title})
    file.write(f'{{"displayTimeUnit":"ns","otherData":{facts},"traceEvents":[\n'.encode())
    count = 0
    # An event without a stack must have no `sf` at all.
    as_json = pl.struct(pl.all()).struct.json_encode().str.replace(',"sf":null', "", literal=True)
    for table in [*tracks.names(), *tables]:
        for batch in table.select(as_json).collect_batches(chunk_size=_ROWS_PER_BATCH):
            if batch.height:
                file.write(b",\n" if count else b"")
                file.write(batch.to_series().str.join(",\n").item().encode())
                count += batch.height
    file.write(f'\n],"stackFrames":{stack_frames(stacks)}}}\n'.encode())
    return counted(count, "trace event")


def _charted(request: Request, samples: pl.LazyFrame, states: pl.LazyFrame) -> pl.LazyFrame:
    """The spans that the flame chart shows: the waits, or the CPU time that led up to each sample."""
    view = request.view
    if request.measure.of != "off_cpu":
        return samples.with_columns(start_ns=pl.col("time_ns") - pl.col("cpu_ns"), end_ns="time_ns").drop_nulls(
            "start_ns"
        )
    waits = focused(states, view.store, view.stack_filters, inlined=request.inlined)
    return waits.filter(pl.col("state") != "running").with_columns(end_ns=pl.col("start_ns") + pl.col("duration_ns"))


def _span(view: View, start_ns: pl.Expr, end_ns: pl.Expr) -> dict[str, pl.Expr]:
    """Viewers drop a slice that starts before time zero, or that overlaps the last one by even a rounding error."""
    start_ns = start_ns.clip(lower_bound=view.start_ns)
    start_us, end_us = start_ns / 1000, pl.max_horizontal(start_ns, end_ns) / 1000
    duration_us = end_us - start_us
    safe_us = pl.when(start_us + duration_us > end_us).then(duration_us * (1 - 2**-50)).otherwise(duration_us)
    return {"ph": pl.lit("X"), "ts": start_us, "dur": safe_us}


def _processes(view: View, tracks: Tracks) -> Iterator[pl.LazyFrame]:
    rows = view.scan("processes").collect()
    rows = rows.with_columns(*map(safe, rows.select("process", "command_line")), track=tracks.of_processes(rows))
    rows = rows.with_columns(lane=tracks.new_threads(rows["track"], pl.repeat("lifetime", rows.height, eager=True)))
    end_ns = pl.col("end_ns").fill_null(view.end_ns).clip(upper_bound=view.end_ns)
    yield rows.lazy().select(
        name=pl.col("process").fill_null("?"),
        cat=pl.lit("process"),
        **_span(view, pl.col("start_ns").fill_null(0), end_ns),
        pid="track",
        tid="lane",
        args=pl.struct("pid", "parent_pid", "command_line", "exit_code"),
    )


def _states(view: View, tracks: Tracks, states: pl.LazyFrame) -> pl.LazyFrame:
    state, reason = pl.col("state").cast(pl.String), pl.col("reason").cast(pl.String)
    threads = thread_names(view.store)
    waker = pl.col("waker_key").replace_strict(threads["thread_key"], safe(threads["thread"]), default=None)
    return tracks.placed(states).select(
        name=pl.concat_str(state, reason, separator=": ", ignore_nulls=True),
        cat=pl.lit("thread_state"),
        **_span(view, pl.col("start_ns"), pl.col("start_ns") + pl.col("duration_ns")),
        pid="pid",
        tid="tid",
        cname=state.replace(_COLOURS),
        args=pl.struct("cpu", _function(view), "waker_tid", waker=waker),
        sf="node",
    )


def _disks(view: View, tracks: Tracks) -> Iterator[pl.LazyFrame]:
    """Each device is a process, with as many threads as it had requests in flight."""
    requests = view.scan("disk_io").with_columns(*view.who("pid", "process"), _function(view)).collect()
    requests = requests.with_columns(
        *map(safe, requests.select("device", "op", "path", "process")),
        end_ns=pl.col("start_ns") + pl.col("duration_ns").fill_null(0),
    )
    for (device,), rows in requests.group_by("device", maintain_order=True):
        track = tracks.new_process(f"disk {device or '?'}")
        yield rows.with_columns(lane=_lanes(tracks, track, rows, "in flight")).lazy().select(
            name=pl.col("op").fill_null("other"),
            cat=pl.lit("disk"),
            **_span(view, pl.col("start_ns"), pl.col("end_ns")),
            pid=track,
            tid="lane",
            args=pl.struct(
                "pid", "process", "function", "path", "offset_bytes", "size_bytes",
                completed=pl.col("duration_ns").is_not_null(),
            ),
        )  # fmt: skip


def _regions(view: View, tracks: Tracks) -> Iterator[pl.LazyFrame]:
    """Each process has as many tracks as it had regions open. Those of no process, such as log lines, get their own."""
    regions = tracks.placed(view.scan("regions")).collect()
    regions = regions.with_columns(
        *map(safe, regions.select("kind", "name", "detail")),
        end_ns=pl.col("start_ns") + pl.col("duration_ns").fill_null(view.end_ns - pl.col("start_ns")),
    )
    if (regions["pid"] == 0).any():
        regions = regions.with_columns(pl.col("pid").replace(0, tracks.new_process("regions")))
    parts = []
    for (track,), rows in regions.group_by("pid", maintain_order=True):
        parts.append(rows.with_columns(lane=_lanes(tracks, track, rows, "regions")))
    if parts:
        events, is_mark = pl.concat(parts).lazy(), pl.col("end_ns") == pl.col("start_ns")
        name, args = pl.col("name").fill_null("?"), pl.struct("kind", "detail")
        common = {"name": name, "cat": pl.lit("region"), "pid": pl.col("pid"), "tid": pl.col("lane"), "args": args}
        yield events.filter(~is_mark).select(**common, **_span(view, pl.col("start_ns"), pl.col("end_ns")))
        yield events.filter(is_mark).select(**common, ph=pl.lit("I"), s=pl.lit("t"), ts=pl.col("start_ns") / 1000)


def _lanes(tracks: Tracks, process: int, spans: pl.DataFrame, name: str) -> pl.Series:
    """For each span a new thread of the process, such that no two spans of a thread overlap."""
    lane = lanes(spans["start_ns"].to_numpy(), spans["end_ns"].to_numpy())
    names = pl.Series([f"{name} {number + 1}" for number in range(lane.max() + 1)])
    return tracks.new_threads(pl.Series(np.full(len(names), process)), names)[lane]


def _memory(view: View, tracks: Tracks) -> pl.LazyFrame:
    return tracks.placed(view.scan("memory").drop_nulls("resident_bytes")).select(
        name=pl.lit("resident"),
        cat=pl.lit("memory"),
        ph=pl.lit("C"),
        ts=pl.col("time_ns") / 1000,
        pid="pid",
        tid="tid",
        args=pl.struct(bytes="resident_bytes"),
    )


def _samples(view: View, tracks: Tracks, samples: pl.LazyFrame) -> pl.LazyFrame:
    names = frame_names(view.store)
    function, module = (looked_up(safe(names[column]), "frame_id") for column in ("function", "module"))
    return tracks.placed(samples).select(
        name=function.fill_null("sample"),
        cat=pl.lit("sample"),
        ph=pl.lit("I"),
        s=pl.lit("t"),
        ts=pl.col("time_ns") / 1000,
        pid="pid",
        tid="tid",
        args=pl.struct("cpu", module),
        sf="node",
    )


def _function(view: View) -> pl.Expr:
    functions = StackFunctions(view.store, view.stack_filters.own_code).outside_the_kernel
    return (
        pl.col("stack_id")
        .map_batches(lambda ids: safe(functions(ids)), pl.String, is_elementwise=True)
        .alias("function")
    )
