"""Tab 2: what ran on each CPU, the flame graph, functions with their callers, hot lines, and probed calls."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from sysprof import analysis
from sysprof.tui.contents import Contents
from sysprof.tui.history import Place
from sysprof.tui.host import Host, Key
from sysprof.tui.layout import Layout, Part, Room, Tab, View, columns, rows
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.flame import Flame
from sysprof.tui.panes.lanes import CpuLanes
from sysprof.tui.panes.notices import Absent
from sysprof.tui.panes.pane import Pane, Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.source_code import SourceCode
from sysprof.tui.panes.table import Seek, Table
from sysprof.tui.queries import Equals, Query
from sysprof.tui.tabs.shared import (
    PLACE,
    alone,
    flame,
    inlined_key,
    selected,
    showing_its_work,
    with_thread,
)


def build(host: Host, contents: Contents) -> Tab:
    lanes, sampled = CpuLanes(host, "cpus", "CPUs"), contents.has("samples")
    views = [_flame_view(host, contents, lanes)]
    if sampled:
        views += [_functions_view(host, contents), _lines_view(host)]
    else:
        views = [_once_chosen(host, contents, view) for view in (*views, _functions_view(host, contents))]
    if sampled or contents.has("thread_states"):
        views.append(_lanes_view(host, contents, lanes))
    if contents.has("calls"):
        views.append(_calls_view(host))
    if _has_choice(contents):
        views.append(_event_view(host))
    is_empty = not (sampled or contents.has("thread_states") or contents.has("calls"))
    return Tab("cpu", "CPU", tuple(views), is_empty)


def _has_choice(contents: Contents) -> bool:
    return contents.event_names > contents.has("samples")


def _once_chosen(host: Host, contents: Contents, view: View) -> View:
    """Without samples, the stacks of a tracepoint can still be counted."""
    notice = Absent(host, contents, "samples").with_keys(lambda pane: _event_key(pane, contents))
    return replace(view, layout=lambda room: view.layout(room) if "event" in host.place.choices else notice)


def _titled(contents: Contents, title: str) -> Callable[[Place, Row | None], str]:
    return lambda place, _row: f"{title} · {place.choices.get('event', contents.primary_event)}"


def _event_key(pane: Pane[Any], contents: Contents) -> list[Key]:
    choose = partial(pane.host.go, pane.place.showing("cpu", "event"))
    label = {0: "count another event", 1: ""}.get(len(contents.sampled_events), "event")
    return [Key("x", choose, label, 4, title="Choose the event to count")] * _has_choice(contents)


def _showing_function(place: Place, row: Row) -> Place:
    at = Seek(function=row["function"], module=row["module"])
    return place.showing("cpu", "functions").choosing({"functions.at": at, "functions.search": None})


def _flame_view(host: Host, contents: Contents, lanes: CpuLanes) -> View:
    def keys(pane: Flame) -> list[Key]:
        find = pane.once_current(lambda: host.go(_showing_function(host.place, pane.current)) if pane.current else None)
        return [Key("f", find, "callers", 4, title="Find this function in the table"), *_event_key(pane, contents)]

    graph = flame(host, "cpu_flame", _titled(contents, "Flame graph"), "cpu").with_keys(keys)
    few = (host.source.trace.info.cpus or 0) <= 2

    def layout(room: Room) -> Layout:
        return rows(Part(lanes, snug=True) if room.tall or few else None, Part(graph, 2))

    return View("flame", "Flame graph", layout, graph)


def _lanes_view(host: Host, contents: Contents, lanes: CpuLanes) -> View:
    threads = Table(
        host,
        "busy_threads",
        "Busiest threads",
        lambda place, _row: Query.of(
            place.selection, analysis.top_processes, by="thread", event=place.choices.get("event")
        ),
        [
            column.share("share", "Share", bar=6),
            column.duration("cpu_ns", "CPU", spare=1),
            column.count("samples", "Samples", spare=4),
            column.process("Thread", name="thread"),
            column.identifier("tid", "TID"),
            column.words("process", "Process", spare=2),
            column.identifier("pid", "PID", spare=3),
        ],
        Drill("drill in", lambda place, row: showing_its_work(with_thread(place, row), contents)),
    )
    return View("cpus", "CPUs and threads", lambda _room: rows(Part(lanes, 2, snug=True), threads), threads)


def _chosen(place: Place) -> dict[str, Any]:
    return {"event": place.choices.get("event"), "inlined": place.choices.get("inlined")}


def _functions_view(host: Host, contents: Contents) -> View:
    def showing_lines(place: Place, row: Row) -> Place:
        marked = {"reach_flame.search": row["function"], "reach_flame.under": None}
        return place.showing("cpu", "lines").choosing({"lines.of": (row["function"], row["module"]), **marked})

    table = Table(
        host,
        "functions",
        _titled(contents, "Functions"),
        lambda place, _row: Query.of(place.selection, analysis.top_functions, **_chosen(place)),
        [
            column.share("self_share", "Self", bar=6),
            column.duration("self_ns", "Time", spare=1),
            column.share("total_share", "Total"),
            column.duration("total_ns", "Time", spare=4),
            column.count("self_samples", "Samples", spare=5),
            column.function(),
            column.module(),
        ],
        Drill("drill in", showing_lines),
    ).with_keys(lambda pane: [inlined_key(pane), *_event_key(pane, contents)])
    callers = _neighbours(table, analysis.callers, "Callers", "It has no recorded caller.")
    callees = _neighbours(table, analysis.callees, "Callees", "No sample was in a callee.")

    def layout(room: Room) -> Layout:
        if room.wide:
            return columns(Part(table, 5), Part(rows(callers, callees), 3))
        return rows(Part(table, 5), Part(columns(callers, callees), 3))

    return View("functions", "Functions", layout)


def _neighbours(functions: Table, relation: Callable[..., Any], title: str, empty: str) -> Table:
    def query(place: Place, row: Row | None) -> Query | None:
        return (
            row
            and Query.of(place.selection, relation, function=row["function"], module=row["module"], **_chosen(place))
        ) or None

    return Table(
        functions.host,
        title.lower(),
        lambda _place, row: f"{title} of {row['function']}" if row else title,
        query,
        [
            column.share("total_share", "Total"),
            column.duration("total_ns", "Time", spare=2),
            column.function(),
            column.module(),
        ],
        Drill("go to it", _showing_function),
        empty=empty,
    ).following(functions)


def _lines_view(host: Host) -> View:
    def query(place: Place, _row: Row | None) -> Query:
        function, module = place.choices.get("lines.of", (None, None))
        return Query.of(
            place.selection, analysis.top_lines, function=function, module=module, event=place.choices.get("event")
        )

    def keys(pane: Table) -> list[Key]:
        return [Key("f", partial(host.go, pane.chosen({"of": None})), "all functions", 2)] * bool(pane.choice("of"))

    lines = Table(
        host,
        "lines",
        lambda place, _row: (
            "Hot lines" + (f" of {place.choices['lines.of'][0]}" if "lines.of" in place.choices else "")
        ),
        query,
        [
            column.share("self_share", "Self", bar=6),
            column.duration("self_ns", "Time", spare=4),
            PLACE,
            column.function(),
            column.words("inlined_function", "Inlined", spare=2, role="green"),
            column.module(spare=3),
        ],
        empty="No source lines here. They come from debug information: build with -g, or pass --symbols.",
    ).with_keys(keys)
    code = SourceCode(host, "source").following(lines)
    stacks = flame(host, "reach_flame", "Its stacks", "cpu")

    def layout(_room: Room) -> Layout:
        """A function without source lines is no dead end."""
        no_lines = lines.data is not None and not lines.total and lines.choice("of")
        if code.data and not code.total:
            return rows(Part(lines, 3), Part(code, snug=True))
        return rows(Part(lines, 2, snug=True), Part(stacks if no_lines else code, 3))

    return View("lines", "Source lines", layout)


def _calls_view(host: Host) -> View:
    figures = [column.count("calls", "Calls"), *column.latencies(), column.count("unfinished", "Unfinished", spare=7)]
    probed = Table(host, "calls", "Probed functions", selected(analysis.call_summary), [column.function(), *figures])

    def of_function(origin: Callable[..., Any] | str, place: Place, row: Row | None, **keywords: Any) -> Query | None:
        return Query.of(place.selection, origin, **keywords).then(Equals("function", row["function"])) if row else None

    callers = Table(
        host,
        "call_sites",
        lambda _place, row: f"Who called {row['function']}" if row else "Callers",
        partial(of_function, analysis.call_summary, by=("function", "caller", "process")),
        [column.function("Caller", name="caller"), column.words("process", "Process", spare=4), *figures],
    ).following(probed)
    return View("calls", "Calls", lambda _room: rows(Part(probed, snug=True), callers))


def _event_view(host: Host) -> View:
    def choose(place: Place, row: Row) -> Place:
        return place.showing("cpu", "flame").choosing(
            {"event": not row["primary"] and row["name"], "cpu_flame.under": None}
        )

    shown = [
        column.words("name", "Event", 20),
        column.words("kind", "Kind", role="muted"),
        column.count("count", "Count"),
        column.figure("primary", "", lambda primary: "default" * primary),
    ]
    table = Table(
        host,
        "event_choice",
        "The event to count",
        selected(analysis.event_counts),
        shown,
        Drill("count this event", choose),
    )
    return View("event", "Event", alone(table))
