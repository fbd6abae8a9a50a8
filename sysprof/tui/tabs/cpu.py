"""Tab 2: what ran on each CPU, the flame graph, functions with their callers, hot lines, and probed calls."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from sysprof import analysis
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host, Key
from sysprof.tui.layout import Layout, Part, Room, Tab, View, columns, rows
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.flame import ZOOMED_TO, marking
from sysprof.tui.panes.lanes import CpuLanes
from sysprof.tui.panes.notices import Absent
from sysprof.tui.panes.pane import SEARCH, Pane, Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.source_code import SourceCode
from sysprof.tui.panes.table import SEEK, Seek, Table
from sysprof.tui.place import EVENT, Choice, PaneId, Place, TabId, ViewId
from sysprof.tui.queries import Equals, Query
from sysprof.tui.stack_keys import filter_keys, stack_keys
from sysprof.tui.tabs.kernel_time import interrupts_view, system_calls_view
from sysprof.tui.tabs.shared import (
    PLACE,
    alone,
    call_tree,
    flame,
    focusing,
    profile_query,
    region_lanes,
    selected,
    showing_its_work,
    with_thread,
)

_LINES_OF = Choice[tuple[str, str | None] | None]("lines_of", None)
"""The function and module whose source lines are shown, or None for all."""
_SELF_AND_TOTAL = (
    column.share("self_share", "Self", bar=6),
    column.duration("self_ns", "Time", spare=1),
    column.share("total_share", "Total"),
    column.duration("total_ns", "Time", spare=4),
    column.count("self_samples", "Samples", spare=5),
)


def build(host: Host, contents: Contents) -> Tab:
    lanes, sampled = CpuLanes(host, "cpus", "CPUs"), contents.has("samples")
    views = [_flame_view(host, contents, lanes), _functions_view(host, contents)]
    more_views = [_tree_view(host, contents), _modules_view(host, contents)]
    if sampled:
        views.append(_lines_view(host))
    else:
        views, more_views = [_once_chosen(host, contents, view) for view in views], []
    if sampled or contents.has("thread_states"):
        views.append(_lanes_view(host, contents, lanes))
    views += more_views
    if sampled and contents.os in ("linux", "windows"):
        views.append(system_calls_view(host))
    if contents.has("interrupts") or (sampled and contents.os == "linux"):
        views.append(interrupts_view(host))
    if contents.has("calls"):
        views.append(_calls_view(host))
    if _has_choice(contents):
        views.append(_event_view(host))
    is_empty = not (sampled or any(map(contents.has, ("thread_states", "calls", "interrupts"))))
    return Tab(TabId.CPU, "CPU", tuple(views), is_empty)


def _has_choice(contents: Contents) -> bool:
    return bool(contents.event_names - {contents.primary_event})


def _once_chosen(host: Host, contents: Contents, view: View) -> View:
    """Without samples, the stacks of a tracepoint can still be counted."""
    notice = Absent(host, contents, "samples").with_keys(lambda pane: _event_key(pane, contents))
    return replace(view, layout=lambda room: view.layout(room) if host.place.choice(EVENT) else notice)


def _titled(contents: Contents, title: str) -> Callable[[Place, Row | None], str]:
    return lambda place, _row: f"{title} · {place.choice(EVENT) or contents.primary_event}"


def _event_key(pane: Pane[Any], contents: Contents) -> list[Key]:
    if not _has_choice(contents):
        return []
    choose = partial(pane.host.go, pane.place.showing(ViewId.EVENT_CHOICE))
    label = "event" if contents.sampled_events else "count another event"
    return [Key("x", choose, label, 4, title="Choose the event to count").listed_if(len(contents.sampled_events) != 1)]


def _showing_function(place: Place, row: Row) -> Place:
    seek = Seek(function=row["function"], module=row["module"])
    place = place.showing(ViewId.FUNCTIONS).forgetting(SEARCH.of(PaneId.FUNCTIONS))
    return place.choosing(SEEK.of(PaneId.FUNCTIONS), seek)


def _function_keys(contents: Contents, pane: Pane[Any]) -> list[Key]:
    def find() -> None:
        if row := pane.current:
            pane.host.go(_showing_function(pane.place, row))

    callers = Key("f", pane.once_current(find), "callers", 4, title="Find this function in the table")
    return [callers, *_event_key(pane, contents)]


def busiest_functions(host: Host) -> Table:
    """For the Overview of a live view. Without totals it reads no stacks."""
    return Table(
        host,
        "busiest_functions",
        "Functions",
        lambda place, _row: profile_query(place, analysis.top_functions, totals=False),
        [*_SELF_AND_TOTAL[:2], column.function(), column.module()],
        Drill("its callers", _showing_function),
        empty="No sample in this window.",
    )


def _tree_view(host: Host, contents: Contents) -> View:
    tree = call_tree(host, "call_tree", _titled(contents, "Call tree"), "cpu")
    return View(ViewId.CALL_TREE, alone(tree.with_keys(partial(_function_keys, contents))))


def _modules_view(host: Host, contents: Contents) -> View:
    def functions_in(place: Place, row: Row | None) -> Query | None:
        return profile_query(place, analysis.top_functions).then(Equals("module", row["module"])) if row else None

    functions = Table(
        host,
        "module_functions",
        lambda _place, row: f"Functions in {row['module']}" if row and row["module"] else "Functions",
        functions_in,
        [*_SELF_AND_TOTAL, column.function()],
        Drill("its callers", _showing_function),
    ).with_keys(stack_keys)
    modules = Table(
        host,
        "modules",
        _titled(contents, "Modules"),
        lambda place, _row: Query.of(place.stack_selection, analysis.top_modules, event=place.choice(EVENT)),
        [*_SELF_AND_TOTAL, column.words("module", "Module", 16)],
        focusing(functions, "its functions"),
    ).with_keys(filter_keys)
    functions.following(modules)

    def layout(room: Room) -> Layout:
        return columns(modules, functions) if room.wide else rows(Part(modules, snug=True), functions)

    return View(ViewId.MODULES, layout)


def _flame_view(host: Host, contents: Contents, lanes: CpuLanes) -> View:
    graph = flame(host, PaneId.CPU_FLAME, _titled(contents, "Flame graph"), "cpu")
    graph.with_keys(partial(_function_keys, contents))
    regions = region_lanes(host, contents, "cpu_regions")
    few = (host.source.trace.info.cpus or 0) <= 2

    def layout(room: Room) -> Layout:
        if not contents.has_times:
            return graph
        return rows(
            regions if room.tall else None, Part(lanes, snug=True) if room.tall or few else None, Part(graph, 2)
        )

    return View(ViewId.CPU_FLAME, layout, graph)


def _lanes_view(host: Host, contents: Contents, lanes: CpuLanes) -> View:
    threads = Table(
        host,
        "busy_threads",
        "Busiest threads",
        lambda place, _row: Query.of(place.selection, analysis.top_processes, by="thread", event=place.choice(EVENT)),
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
    above = Part(lanes, 2, snug=True) if contents.has_times else None
    return View(ViewId.CPUS, lambda _room: rows(above, threads), threads)


def _functions_view(host: Host, contents: Contents) -> View:
    def showing_lines(place: Place, row: Row) -> Place:
        place = marking(place, PaneId.REACH_FLAME, row["function"])
        return place.showing(ViewId.SOURCE_LINES).choosing(_LINES_OF, (row["function"], row["module"]))

    table = Table(
        host,
        PaneId.FUNCTIONS,
        _titled(contents, "Functions"),
        lambda place, _row: profile_query(place, analysis.top_functions),
        [*_SELF_AND_TOTAL, column.function(), column.module()],
        Drill("drill in", showing_lines),
    ).with_keys(lambda pane: [*stack_keys(pane), *_event_key(pane, contents)])
    callers = _neighbours(table, analysis.callers, "Callers", "It has no recorded caller.")
    callees = _neighbours(table, analysis.callees, "Callees", "No sample was in a callee.")

    def layout(room: Room) -> Layout:
        if room.wide:
            return columns(Part(table, 5), Part(rows(callers, callees), 3))
        return rows(Part(table, 5), Part(columns(callers, callees), 3))

    return View(ViewId.FUNCTIONS, layout)


def _neighbours(functions: Table, relation: Callable[..., Any], title: str, empty: str) -> Table:
    def query(place: Place, row: Row | None) -> Query | None:
        return profile_query(place, relation, function=row["function"], module=row["module"]) if row else None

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
        function, module = place.choice(_LINES_OF) or (None, None)
        return Query.of(
            place.stack_selection, analysis.top_lines, function=function, module=module, event=place.choice(EVENT)
        )

    def keys(pane: Table) -> list[Key]:
        show_all = partial(host.go, pane.place.forgetting(_LINES_OF))
        return [Key("f", show_all, "all functions", 2)] if pane.place.choice(_LINES_OF) else []

    def title(place: Place, _row: Row | None) -> str:
        function, _ = place.choice(_LINES_OF) or (None, None)
        return f"Hot lines of {function}" if function else "Hot lines"

    lines = (
        Table(
            host,
            "lines",
            title,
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
        )
        .with_keys(keys)
        .with_keys(filter_keys)
    )
    code = SourceCode(host, "source").following(lines)
    stacks = flame(host, PaneId.REACH_FLAME, "Its stacks", "cpu")

    def layout(_room: Room) -> Layout:
        """A function without source lines is no dead end."""
        no_lines = lines.data is not None and not lines.total and lines.place.choice(_LINES_OF)
        if code.data and not code.total:
            return rows(Part(lines, 3), Part(code, snug=True))
        return rows(Part(lines, 2, snug=True), Part(stacks if no_lines else code, 3))

    return View(ViewId.SOURCE_LINES, layout)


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
    return View(ViewId.PROBED_CALLS, lambda _room: rows(Part(probed, snug=True), callers))


def _event_view(host: Host) -> View:
    def choose(place: Place, row: Row) -> Place:
        place = place.showing(ViewId.CPU_FLAME).forgetting(ZOOMED_TO.of(PaneId.CPU_FLAME))
        return place.choosing(EVENT, None if row["primary"] else row["name"])

    shown = [
        column.words("name", "Event", 20),
        column.words("kind", "Kind", role="muted"),
        column.count("count", "Count"),
        column.figure("primary", "", lambda primary: "default" if primary else ""),
    ]
    table = Table(
        host,
        "event_choice",
        "The event to count",
        selected(analysis.event_counts),
        shown,
        Drill("count this event", choose),
    )
    return View(ViewId.EVENT_CHOICE, alone(table))
