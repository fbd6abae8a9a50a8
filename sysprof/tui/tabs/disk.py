"""Tab 4: traffic and latency over time; who caused it, in which files; the slowest requests."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from rich.segment import Segment

from sysprof import analysis
from sysprof.tui.cells import Line, fit
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host, Key
from sysprof.tui.layout import Layout, Part, Room, Tab, View, rows, with_details
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.charts import Charts, HeatMap, Series
from sysprof.tui.panes.columns import Column
from sysprof.tui.panes.pane import Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.table import Table
from sysprof.tui.place import Choice, PaneId, Place, TabId, ViewId
from sysprof.tui.queries import Equals, Query, Sort
from sysprof.tui.tabs.shared import absent, alone, selected, stack_of, with_process
from sysprof.tui.theme import Palette
from sysprof.tui.times import rate

ONLY = Choice[tuple[Equals, ...]]("only", ())
"""Narrows a list of requests to one device or file."""

_SERIES = (
    Series("Rate", "bytes_per_s", rate, "amber"),
    Series("IOPS", "iops", column.decimal_text, "accent"),
    Series("Queue", "queue_depth", column.decimal_text, "purple"),
)
_TRAFFIC = (
    column.duration("total_ns", "Time"),
    column.figure("requests", "Requests", "{:,}".format),
    column.size("read_bytes", "Read", spare=1),
    column.size("written_bytes", "Written", spare=1),
    column.duration("service_ns", "Service", spare=3),
    column.duration("p50_ns", "Median", spare=4),
    column.duration("p99_ns", "p99", spare=2),
    column.duration("max_ns", "Max", spare=3),
    column.figure("bytes_per_s", "Rate", rate, 10, spare=5),
    column.figure("iops", "IOPS", column.decimal_text, 7, spare=6),
    column.figure("queue_depth", "Queue", column.decimal_text, 6, spare=7),
)


def _draw_file(row: Row, width: int, palette: Palette) -> Line:
    """A request that is for no file says what it is for."""
    if row["path"]:
        return [Segment(fit(row["path"], width, keep_end=True))]
    purpose = "file not known" if row["content"] in (None, "data") else row["content"]
    return [Segment(fit(f"({purpose})", width), palette.ink("muted"))]


_FILE = replace(column.path("path", "File", 24), draw=_draw_file)


def build(host: Host, contents: Contents) -> Tab:
    operations = []
    if contents.has("file_io"):
        operations = [_requests_view(host, PaneId.FILE_OPERATIONS, ViewId.FILE_OPERATIONS), _file_totals_view(host)]
    if not contents.has("disk_io"):
        views = (absent(host, contents, "disk_io", ViewId.DISK_ACTIVITY), *operations)
        return Tab(TabId.DISK, "Disk", views, is_empty=not operations)
    charts = Charts(
        host,
        "traffic",
        "Throughput, requests per second and queue depth",
        lambda place, _row, buckets: Query.of(place.selection, analysis.disk_over_time, buckets=buckets),
        _SERIES,
    )
    heat_map = HeatMap(host, "latency", "Latency")
    processes = _summary(
        host, "process", "By process", [column.process(), column.identifier("pid", "PID", spare=2)], _of_process
    )
    devices = _summary(host, "device", "By device", [column.words("device", "Device")], partial(_of_value, "device"))
    files = _summary(host, ("path", "content"), "By file", [_FILE], _of_file)

    def activity(room: Room) -> Layout:
        if room.tall:
            who_and_where = Part(processes, 6, snug=True), Part(files, 6)
            return rows(Part(charts, 10), Part(heat_map, 8), Part(devices, 4, snug=True), *who_and_where)
        return rows(charts, Part(processes, snug=True), files)

    views = (
        View(ViewId.DISK_ACTIVITY, activity, processes),
        View(ViewId.DISK_LATENCY, lambda _room: rows(Part(heat_map, 2), Part(devices, snug=True)), devices),
        View(ViewId.DISK_PROCESSES, alone(processes)),
        View(ViewId.DISK_FILES, alone(files)),
        _requests_view(host, PaneId.DISK_REQUESTS, ViewId.DISK_REQUESTS),
        *operations,
    )
    return Tab(TabId.DISK, "Disk", views)


def _summary(
    host: Host, by: str | tuple[str, ...], title: str, names: list[Column], move: Callable[[Place, Row], Place]
) -> Table:
    query = selected(analysis.disk_summary, by=by)
    return Table(
        host,
        f"disk_{title.lower().replace(' ', '_')}",
        title,
        query,
        [*names, *_TRAFFIC],
        Drill("slowest requests", move),
        empty="No request in this selection.",
    )


def _of_process(place: Place, row: Row) -> Place:
    if row["process_key"] is None:
        return _of_value("process_key", place, row)
    return with_process(place, row).showing(ViewId.DISK_REQUESTS).forgetting(ONLY.of(PaneId.DISK_REQUESTS))


def _of_value(name: str, place: Place, row: Row) -> Place:
    return place.showing(ViewId.DISK_REQUESTS).choosing(ONLY.of(PaneId.DISK_REQUESTS), (Equals(name, row[name]),))


def _of_file(place: Place, row: Row) -> Place:
    only = Equals("path", row["path"]), Equals("content", row["content"])
    return place.showing(ViewId.DISK_REQUESTS).choosing(ONLY.of(PaneId.DISK_REQUESTS), only)


def _file_totals_view(host: Host) -> View:
    def its_operations(place: Place, row: Row) -> Place:
        only = Equals("path", row["path"]), Equals("op", row["op"])
        return place.showing(ViewId.FILE_OPERATIONS).choosing(ONLY.of(PaneId.FILE_OPERATIONS), only)

    shown = [
        column.path("path", "File", 24),
        column.words("op", "Op", 6),
        column.figure("operations", "Count", "{:,}".format, 7),
        column.count("failed", "Failed", spare=1),
        column.size("size_bytes", "Bytes", spare=4),
        *column.latencies("Time"),
    ]
    query, drill = selected(analysis.file_summary), Drill("slowest operations", its_operations)
    return View(ViewId.FILE_TOTALS, alone(Table(host, "file_totals", "File operations by file", query, shown, drill)))


def _origin(only: tuple[Equals, ...]) -> str:
    return next((str(step.value) for step in only if step.value), "of unknown origin")


def _requests_view(host: Host, table: PaneId, id: ViewId) -> View:
    def title(place: Place, _row: Row | None) -> str:
        only = requests.choice(ONLY)
        noun = "Requests" if table == PaneId.DISK_REQUESTS else "File operations"
        return f"{noun}, slowest first" + (f" · {_origin(only)}" if only else "")

    def zoom(place: Place, row: Row) -> Place:
        return place.selecting(place.selection.everyone().around(row["start_ns"], row["duration_ns"] or 0))

    def keys(pane: Table) -> list[Key]:
        return [Key("f", partial(host.go, pane.chosen(ONLY, ())), "all requests", 2)] if pane.choice(ONLY) else []

    if table == PaneId.DISK_REQUESTS:
        second = column.duration("service_ns", "Service", spare=2)
        own_columns = [column.words("device", "Device", 7, spare=3), replace(_FILE, width=16, spare=1)]
    else:
        second = column.figure("status", "Status", column.code_text, 10, spare=2)
        own_columns = [column.path("path", "File", spare=1)]
    requests: Table = Table(
        host,
        table,
        title,
        lambda place, _row: Query.of(place.selection, table.value).then(
            *requests.choice(ONLY), Sort("duration_ns", True)
        ),
        [
            column.duration("duration_ns", "Latency"),
            second,
            column.moment("start_ns", "Start (s)", spare=4),
            column.words("op", "Op", 5),
            column.size("size_bytes", "Size"),
            column.process(),
            column.identifier("pid", "PID", spare=5),
            column.identifier("offset_bytes", "Offset", spare=6),
            *own_columns,
        ],
        Drill("zoom to it", zoom),
        empty="No request in this selection.",
    ).with_keys(keys)
    stack = stack_of(requests)
    return View(id, lambda room: with_details(requests, stack, room))
