"""The stretches of time that programs and people named: activities, marks and the lines of logs."""

import polars as pl

from sysprof import text
from sysprof.analysis.regions import region_summary
from sysprof.cli.output import layout
from sysprof.cli.output.layout import Column, figures, names
from sysprof.cli.output.sections.section import Request, Tables, spaced, times
from sysprof.cli.output.terminal import Line


def measure(request: Request) -> Tables:
    trace = request.trace
    moments = trace.regions.filter(pl.col("kind").is_in(["mark", "log"])).select("start_ns", "kind", "name", "detail")
    return {
        "kinds": region_summary(trace, by="kind"),
        "activities": request.first(region_summary(trace, by="name", kind="activity"), 10),
        "moments": request.first(moments.collect(), 10),
    }


def lines(_request: Request, tables: Tables) -> list[Line]:
    activities, moments = tables["activities"], tables["moments"]
    if activities.is_empty() and moments.is_empty():
        return []
    counts = dict(tables["kinds"].select("kind", "count").rows())
    listed = layout.table(
        *times(moments, At="start_ns"), names("Kind", moments["kind"]), names("Text", moments["name"], keep_end=False)
    )
    nouns = {"activity": ("activity", "activities"), "mark": ("mark",), "log": ("log line",)}
    amounts = ", ".join(text.counted(counts[kind], *noun) for kind, noun in nouns.items() if kind in counts)
    return [
        *layout.heading("Regions", amounts),
        *durations(activities, names("Name", activities["name"])),
        *(spaced(listed) if activities.height else listed),
        *layout.more(counts.get("mark", 0) + counts.get("log", 0) - moments.height),
    ]


def durations(rows: pl.DataFrame, *labels: Column) -> list[Line]:
    """A table of `region_summary`."""
    return layout.table(
        *times(rows, Total="total_ns"),
        figures("Count", rows["count"]),
        figures("Unfinished", rows["unfinished"].replace(0, None), optional=True),
        *times(rows, p50="p50_ns"),
        *times(rows, optional=True, p90="p90_ns", p99="p99_ns", Max="max_ns"),
        *labels,
    )
