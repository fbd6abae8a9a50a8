"""Requests to disks: by device, process and file."""

import polars as pl

from sysprof import analysis, text
from sysprof.cli.output import layout
from sysprof.cli.output.layout import Column, figures, names
from sysprof.cli.output.sections.section import Request, Tables, sizes, spaced, timeline, times, who
from sysprof.cli.output.terminal import Line


def measure(request: Request) -> Tables:
    trace = request.trace
    files = analysis.disk_summary(trace, by=("path", "content"))
    files = files.filter(pl.col("path").is_not_null() | (pl.col("content") != "data"))
    return {
        "total": analysis.disk_summary(trace, by=None),
        "over_time": analysis.disk_over_time(trace, buckets=request.buckets),
        "devices": request.first(analysis.disk_summary(trace, by="device"), 4),
        "processes": request.first(analysis.disk_summary(trace, by="process"), 5),
        "files": request.first(files, 5),
    }


def lines(request: Request, tables: Tables) -> list[Line]:
    devices, processes, files = tables["devices"], tables["processes"], tables["files"]
    if devices.is_empty():
        return []
    total = tables["total"].row(0, named=True)
    amounts = f"{text.size(total['read_bytes'])} read, {text.size(total['written_bytes'])} written"
    return [
        *layout.heading("Disk", f"{text.counted(total['requests'], 'request')}: {amounts}"),
        *timeline(request, tables["over_time"]["bytes_per_s"], lambda rate: f"{text.size(rate)}/s"),
        *_traffic(devices, names("Device", devices["device"])),
        *_traffic(processes, who("Process", processes)),
        *_traffic(files, names("File", files["path"].fill_null("(" + files["content"] + ")"))),
    ]


def _traffic(rows: pl.DataFrame, name: Column) -> list[Line]:
    return spaced(
        layout.table(
            *times(rows, Time="total_ns"),
            figures("Requests", rows["requests"], optional=True),
            *sizes(rows, Read="read_bytes", Written="written_bytes"),
            *times(rows, optional=True, p50="p50_ns", p99="p99_ns"),
            name,
        )
    )
