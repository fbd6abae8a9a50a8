"""Tab 9, for a trace that has the .NET runtime's events: collections, compilations, allocations and exceptions."""

from sysprof import analysis, text
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host
from sysprof.tui.layout import Part, Tab, View, rows
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.pane import Row
from sysprof.tui.panes.region_lanes import selecting_region
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.table import Table
from sysprof.tui.place import TabId, ViewId
from sysprof.tui.queries import Equals, Sort
from sysprof.tui.tabs.shared import flame, selected


def build(host: Host, contents: Contents) -> Tab | None:
    views = []
    if "gc" in contents.region_kinds:
        views.append(_collections_view(host))
    if "jit" in contents.region_kinds:
        views.append(_compilations_view(host))
    if contents.has("allocations"):
        views.append(_allocations_view(host))
    if contents.has("exceptions"):
        views.append(_exceptions_view(host))
    return Tab(TabId.DOTNET, ".NET", tuple(views)) if views else None


def _collections_view(host: Host) -> View:
    named = column.words("name", "Gen", 5), column.words("detail", "Reason", 8)
    totals = Table(
        host,
        "collection_totals",
        "Pauses for garbage collection",
        selected(analysis.region_summary, kind="gc", by=("process", "name", "detail")),
        [column.process(), *named, column.figure("count", "Count", "{:,}".format, 6), *column.latencies("Paused")],
    )
    each = Table(
        host,
        "collections",
        "Each collection, the longest pause first",
        selected("regions", Equals("kind", "gc"), Sort("duration_ns", True)),
        [column.duration("duration_ns", "Pause"), column.moment("start_ns", "Start (s)"), *named, column.process()],
        Drill("select the pause", selecting_region),
    )
    return View(ViewId.COLLECTIONS, lambda _room: rows(Part(totals, snug=True), each), each)


def _compilations_view(host: Host) -> View:
    figures = column.duration("total_ns", "Time"), column.figure("count", "Count", "{:,}".format, 6)
    processes = Table(
        host,
        "jit_processes",
        "JIT time by process",
        selected(analysis.region_summary, kind="jit", by="process"),
        [*figures, column.process(), column.identifier("pid", "PID")],
    )
    methods = Table(
        host,
        "jit_methods",
        "JIT time by method",
        selected(analysis.region_summary, kind="jit", by="name"),
        [*figures, column.function("Method", name="name")],
    )
    return View(ViewId.COMPILATIONS, lambda _room: rows(Part(processes, snug=True), Part(methods, 2)), methods)


def _allocations_view(host: Host) -> View:
    shown = [
        column.share("share", "Share", bar=6),
        column.size("size_bytes", "Bytes"),
        column.count("samples", "Samples", spare=2),
        column.function("Type", name="type"),
    ]
    types = Table(
        host, "allocations", "Allocations by type, estimated from samples", selected(analysis.allocation_summary), shown
    )
    stacks = flame(host, "allocation_flame", "Where they were allocated", "allocations", _allocated)
    return View(ViewId.ALLOCATIONS, lambda _room: rows(Part(types, 2, snug=True), Part(stacks, 3)))


def _allocated(node: Row) -> str:
    return text.size(node["total_weight"])


def _exceptions_view(host: Host) -> View:
    shown = [
        column.count("count", "Thrown"),
        column.function("Type", name="type"),
        column.words("message", "Message", grow=4),
    ]
    thrown = selected(analysis.exception_summary, by=("type", "message"))
    types = Table(host, "exceptions", "Exceptions, whether or not they were caught", thrown, shown)
    stacks = flame(host, "exception_flame", "Where they were thrown", "exceptions", _thrown)
    return View(ViewId.EXCEPTIONS, lambda _room: rows(Part(types, 2, snug=True), Part(stacks, 3)))


def _thrown(node: Row) -> str:
    return text.counted(node["total_weight"] or 0, "exception")
