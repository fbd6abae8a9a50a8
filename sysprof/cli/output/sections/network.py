"""Sockets: who talked to whom, and how much."""

import polars as pl

from sysprof import text
from sysprof.analysis import network
from sysprof.cli.output import layout
from sysprof.cli.output.layout import figures, names
from sysprof.cli.output.sections.section import Request, Tables, sizes, spaced, timeline, times, who
from sysprof.cli.output.terminal import Line

_DIRECTIONS = {"listening": "listens on", "accepted": "serves", "connected": "to"}


def measure(request: Request) -> Tables:
    trace = request.trace
    endpoints = network.socket_summary(trace)
    if not (request.asked or request.as_json):
        # Most programs hold a few sockets that do nothing.
        endpoints = endpoints.filter(pl.sum_horizontal("sent_bytes", "received_bytes") > 0)
    return {
        "total": network.socket_summary(trace, by=None),
        "over_time": network.network_over_time(trace, buckets=request.buckets),
        "endpoints": request.first(endpoints, 8),
    }


def lines(request: Request, tables: Tables) -> list[Line]:
    rows = tables["endpoints"]
    if rows.is_empty():
        return []
    total = tables["total"].row(0, named=True)
    detail = text.counted(total["sockets"], "socket")
    if total["sent_bytes"] is not None:
        detail += f": {text.size(total['sent_bytes'])} sent, {text.size(total['received_bytes'])} received"
    direction = pl.col("role").replace(_DIRECTIONS)
    addresses = rows.select(pl.concat_str("protocol", direction, "address", separator=" ", ignore_nulls=True))
    table = layout.table(
        *sizes(rows, Sent="sent_bytes", Received="received_bytes"),
        figures("Sockets", rows["sockets"], optional=True),
        figures("Resent", rows["retransmits"].replace(0, None), optional=True),
        *times(rows, optional=True, RTT="rtt_ns"),
        who("Process", rows),
        names("Socket", addresses.to_series()),
        names("Peer", rows["peer"]),
    )
    return [
        *layout.heading("Network", detail),
        *timeline(request, tables["over_time"]["bytes_per_s"], lambda rate: f"{text.size(rate)}/s"),
        *spaced(table),
    ]
