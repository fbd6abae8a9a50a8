"""CPU use over time, and the processes, modules and functions behind it."""

from typing import Any

import polars as pl

from sysprof import analysis, text
from sysprof.analysis.overview import bucket_ns
from sysprof.analysis.profile.charges import shown_name
from sysprof.cli.output import layout
from sysprof.cli.output.layout import Column, figures, names
from sysprof.cli.output.sections.section import Request, timeline, times, who
from sysprof.cli.output.terminal import Line
from sysprof.cli.trace_arguments import keys_in_role
from sysprof.trace.cpu_time import cpu_time_source, is_exact
from sysprof.trace.trace import view_of

_ROW_BUCKETS = 24


def measure_use(request: Request) -> dict[str, Any]:
    trace, event = request.trace, request.selection.event
    over_time = analysis.cpu_over_time(trace, buckets=request.buckets, event=event)
    processes = analysis.top_processes(trace, by="process_name", event=event)
    sampled = analysis.event_counts(trace).filter(pl.col("kind") == "sample", pl.col("count") > 0)
    timed = bool(over_time["cpu_ns"].count() or processes["cpu_ns"].count())
    view, utilization = view_of(trace), over_time["utilization"].mean()
    if view.stretches and timed and trace.info.cpus:
        # The buckets also cover the gaps between regions.
        utilization = float(processes["cpu_ns"].sum()) / max(view.covered_ns * trace.info.cpus, 1)
    return {
        "events": [event] if event else sampled.filter("primary")["name"].to_list(),
        "other_events": sampled.filter(pl.col("name") != event if event else ~pl.col("primary"))["name"].to_list(),
        "samples": processes["samples"].sum(),
        "cpu_ns": processes["cpu_ns"].sum() if timed else None,
        "cpu_time_from": trace.info.cpu_time_from if timed else None,
        "cpu_time_exact": timed and is_exact(view.store),
        "utilization": utilization,
        "over_time": over_time,
    }


def use_lines(request: Request, use: dict[str, Any]) -> list[Line]:
    if not use["samples"] and not use["cpu_ns"]:
        return []
    facts = []
    if use["cpu_ns"] is not None:
        cpus = request.trace.info.cpus if use["utilization"] is not None else None
        of_machine = f", {text.percent(use['utilization'])} of {text.counted(cpus, 'CPU')}" if cpus else ""
        facts.append(f"{text.duration(use['cpu_ns'])}{of_machine} ({cpu_time_source(view_of(request.trace).store)})")
    if use["samples"]:
        facts.append(f"{text.counted(use['samples'], 'busy sample')} of {', '.join(use['events'])}")
    lines = layout.heading("CPU", " · ".join(facts))
    course = use["over_time"]
    if use["utilization"] is not None:
        lines += timeline(request, course["utilization"], "{:.0%}".format)
    elif use["cpu_ns"] is not None:
        lines += timeline(request, course["cpu_ns"] / bucket_ns(course), "{:,.1f} CPUs".format)
    else:
        lines += timeline(request, course["weight"] * 1e9 / bucket_ns(course), "{:,.0f}/s".format)
    if use["other_events"]:
        lines += layout.paragraph(f"Also sampled, for --event: {', '.join(use['other_events'])}", "dim")
    return lines


def measure_processes(request: Request) -> pl.DataFrame:
    return request.first(analysis.top_processes(request.trace, event=request.selection.event), 10)


def process_lines(request: Request, rows: pl.DataFrame) -> list[Line]:
    if rows.filter(pl.col("pid").is_not_null() | pl.col("process").is_not_null()).is_empty():
        return []
    recorders = set(keys_in_role(request.trace, "recorder"))
    has_times = request.trace.info.has_times
    over_time = [layout.sparklines("Over time", _use_over_time(request, rows["process_key"]))] if has_times else []
    return layout.heading("Top processes") + layout.table(
        *times(rows, CPU="cpu_ns"),
        figures("Share", rows["share"], text.percent),
        figures("Samples", rows["samples"].replace(0, None), optional=not rows["cpu_ns"].has_nulls()),
        who("Process", rows),
        Column("", ["recorder" if key in recorders else "" for key in rows["process_key"]], style="dim"),
        *over_time,
    )


def _use_over_time(request: Request, process_keys: pl.Series) -> list[list[float]]:
    shown = request.trace.only(process_key=process_keys.drop_nulls())
    cells = analysis.cpu_over_time(shown, by="process", buckets=_ROW_BUCKETS, event=request.selection.event)
    series = {key: [0.0] * _ROW_BUCKETS for key in process_keys}
    for key, bucket, amount in cells.select("process_key", "bucket", pl.coalesce("cpu_ns", "weight")).iter_rows():
        series[key][bucket] = amount
    return list(series.values())


def measure_modules(request: Request) -> pl.DataFrame:
    return request.first(analysis.top_modules(request.trace, event=request.selection.event, totals=request.totals), 8)


def module_lines(_request: Request, rows: pl.DataFrame) -> list[Line]:
    if rows.is_empty():
        return []
    rows = rows.filter(pl.col("module").is_not_null() | (pl.col("self_share") > 0))
    return layout.heading("Top modules", _basis(rows)) + layout.table(
        *_self_and_total(rows), names("Module", rows["module"])
    )


def measure_functions(request: Request) -> pl.DataFrame:
    event = request.selection.event
    rows = analysis.top_functions(request.trace, event=event, totals=request.totals, inlined=request.inlined)
    return request.first(rows, 15)


def function_lines(_request: Request, rows: pl.DataFrame) -> list[Line]:
    if rows.is_empty():
        return []
    functions = (shown_name(row) for row in rows.iter_rows(named=True))
    return layout.heading("Top functions", _basis(rows)) + layout.table(
        *_self_and_total(rows), names("Module", rows["module"]), names("Function", functions)
    )


def _basis(rows: pl.DataFrame) -> str:
    """Samples can add up to less than the exact CPU time, so say what the shares are of."""
    self_ns, share = rows.select("self_ns", "self_share").row(0)
    return f"shares of the {text.duration(self_ns / share)} that samples cover" if self_ns and share else ""


def _self_and_total(rows: pl.DataFrame) -> list[Column]:
    timed = rows["self_ns"].null_count() < rows.height
    columns = []
    for part, style in (("self", "bold"), ("total", "")):
        amounts = (rows[f"{part}_ns"], text.duration) if timed else (rows[f"{part}_samples"], "{:,}".format)
        columns.append(figures(part.title(), rows[f"{part}_share"], text.percent, style=style))
        columns.append(figures("time" if timed else "samples", *amounts, optional=True))
    return columns
