"""The panes of the Overview that come from explain: findings with their evidence, a job's steps, a service's stalls."""

from collections.abc import Hashable

import polars as pl

from sysprof import analysis, text
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host
from sysprof.tui.jobs import Request
from sysprof.tui.layout import Layout, Part, Room, View, rows, with_details
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.entries import Entries, Entry
from sysprof.tui.panes.flame import marking
from sysprof.tui.panes.looks import ACTIVITY_LOOKS, activity_look, looked
from sysprof.tui.panes.pane import SEARCH, Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.side_table import Side, SideTable, side_column
from sysprof.tui.panes.table import SEEK, Seek, Table
from sysprof.tui.panes.thread_lanes import At, showing_thread
from sysprof.tui.place import EVENT, PaneId, Place, ViewId
from sysprof.tui.queries import Query, Source
from sysprof.tui.selection import Selection
from sysprof.tui.tabs.disk import ONLY
from sysprof.tui.tabs.shared import selected, stack_of, with_process

_LABELS = {
    "cpu_contention": "contention", "process_churn": "churn", "memory_growth": "growth", "cpu_quota": "quota",
    "system_calls": "syscalls",
}  # fmt: skip
_ROLES = {"cpu": "green", "cpu_contention": "amber", "disk": "amber", "lock": "red", "paging": "red", "killed": "red"}
_VIEW_OF_CAUSE = {
    "cpu_quota": ("cgroups", ViewId.CGROUPS),
    "memory_limit": ("cgroups", ViewId.CGROUPS),
    "round_trips": ("sockets", ViewId.CONNECTIONS),
    "network": ("sockets", ViewId.CONNECTIONS),
    "system_calls": ("samples", ViewId.SYSTEM_CALLS),
    "gc": ("regions", ViewId.REGIONS),
    "interrupts": ("events", ViewId.INTERRUPTS),
}
"""For a cause that has a view of its own: the table that the view needs, and the view."""
_SOLID_SHARE = 0.8


def findings_pane(host: Host, contents: Contents) -> Entries:
    def open_evidence(place: Place, finding: Row) -> Place:
        if finding["cost_ns"] and place.views.get(place.tab) != ViewId.EVIDENCE:
            return place.showing(ViewId.EVIDENCE)
        return _showing_cause(contents, place, finding["cause"], finding)

    findings = Entries(
        host,
        "findings",
        "Why it was slow",
        lambda place, _row: Request(_fetch_findings, (place.selection,)),
        Drill("evidence", open_evidence),
        query=lambda place: Query.of(place.selection, analysis.explain),
        empty="No finding: nothing in this selection stands out, or too little was recorded to tell.",
    )
    findings.goes_last = True
    return findings


def _fetch_findings(source: Source, selection: Selection) -> list[Entry]:
    entries = []
    for row in source.analyse(selection, analysis.explain).with_row_index("number").iter_rows(named=True):
        doubt = "" if row["confidence"] == "high" else f" ({row['confidence'].capitalize()} confidence.)"
        label = _LABELS.get(row["cause"], row["cause"].replace("_", " "))
        entries.append(Entry(label, row["summary"] + doubt, _ROLES.get(row["cause"], "purple"), row))
    return entries


def evidence_view(findings: Entries, contents: Contents) -> View:
    """The finding stays on screen, above the rows that add up to its figure."""

    def title(_place: Place, finding: Row | None) -> str:
        return (
            f"What the {text.duration(finding['cost_ns'])} are made of"
            if finding and finding["cost_ns"]
            else "Evidence"
        )

    def query(place: Place, finding: Row | None) -> Query | None:
        return Query.of(place.selection, analysis.finding_evidence, finding=finding["number"]) if finding else None

    def look_closer(place: Place, part: Row) -> Place:
        if not (finding := findings.current):
            return place
        tid = finding["tid"] if part["pid"] == finding["pid"] else None
        return _showing_cause(contents, place, finding["cause"], part | {"tid": tid})

    shown = [
        column.duration("duration_ns", "Time"),
        column.share("share", "Share"),
        looked("activity", "Activity", ACTIVITY_LOOKS, 11),
        column.process(),
        column.identifier("pid", "PID", spare=2),
        column.function(),
    ]
    parts = Table(
        findings.host, "evidence", title, query, shown, Drill("look closer", look_closer), empty="No time to share out."
    ).following(findings)
    stack = stack_of(parts, "Its heaviest stack, innermost first")

    def layout(room: Room) -> Layout:
        return rows(Part(findings, 2, snug=True), Part(with_details(parts, stack, room) if room.tall else parts, 3))

    return View(ViewId.EVIDENCE, layout, parts)


def _showing_cause(contents: Contents, place: Place, cause: str, part: Row) -> Place:
    """The range and process of a finding, or of a part of one, in the view that shows most about it."""
    selection = place.selection.everyone().between(part["start_ns"], part["end_ns"])
    if cause in ("process_churn", "killed"):
        place = place.selecting(selection if cause == "process_churn" else place.selection)
        place = place.showing(ViewId.PROCESS_TREE).forgetting(SEARCH.of(PaneId.PROCESS_TREE))
        return place.choosing(SEEK.of(PaneId.PROCESS_TREE), Seek(process_key=part["process_key"]))
    place = with_process(place.selecting(selection), part)
    if cause == "memory_growth":
        view = ViewId.FIRST_TOUCHED if contents.has("page_faults") else ViewId.RESIDENT_SIZE
        return marking(place, PaneId.MEMORY_FLAME, part["function"]).showing(view)
    if cause in _VIEW_OF_CAUSE and contents.has(_VIEW_OF_CAUSE[cause][0]):
        return place.showing(_VIEW_OF_CAUSE[cause][1])
    return _showing_activity(contents, place, part.get("activity", cause), part)


def _showing_activity(contents: Contents, place: Place, activity: str | None, row: Row) -> Place:
    if activity == "cpu" and contents.has("samples"):
        return marking(place, PaneId.CPU_FLAME, row.get("function")).showing(ViewId.CPU_FLAME).forgetting(EVENT)
    if activity == "disk" and contents.has("disk_io"):
        return place.showing(ViewId.DISK_REQUESTS).forgetting(ONLY.of(PaneId.DISK_REQUESTS))
    if activity == "paging" and contents.has("page_faults"):
        return place.showing(ViewId.HARD_FAULTS)
    if activity == "cpu_queue":
        return place.showing(ViewId.CPU_DELAY)
    return showing_thread(place, At("tid", row["tid"]) if row.get("tid") else At("pid", row["pid"] or -1))


def steps_pane(host: Host, contents: Contents) -> SideTable:
    def open_step(place: Place, step: Row) -> Place:
        place = place.selecting(place.selection.between(step["start_ns"], step["end_ns"]))
        return _showing_activity(contents, place, step["activity"], step)

    shown = [
        column.duration("duration_ns", "Time"),
        column.share("share", "Share", spare=1),
        column.words("name", "Step", 20),
        side_column(width=24),
    ]
    steps = SideTable(
        host, "steps", "The critical path", selected(analysis.critical_steps), shown, Drill("its range", open_step)
    )
    steps.goes_last, steps.start_at = True, pl.col("duration_ns")
    side = Side(
        lambda step: (step["start_ns"], step["end_ns"], step["duration_ns"]),
        _waterfall_bars,
        lambda step: activity_look(step["activity"]).role,
    )
    return steps.beside(side)


def _waterfall_bars(
    _source: Source, selection: Selection, steps: tuple[tuple[int, int, int], ...], width: int
) -> dict[Hashable, str]:
    """A solid bar is a step that had its range to itself. A shaded one took turns with others."""
    drawn: dict[Hashable, str] = {}
    for start_ns, end_ns, duration_ns in steps:
        first, last = (min(max(selection.column_of(ns, width), 0), width - 1) for ns in (start_ns, end_ns - 1))
        glyph = "▆" if duration_ns >= _SOLID_SHARE * (end_ns - start_ns) else "░"
        drawn[start_ns, end_ns, duration_ns] = " " * first + glyph * max(last - first + 1, 1)
    return drawn


def stalls_pane(host: Host) -> Table:
    def open_stall(place: Place, stall: Row) -> Place:
        end_ns = stall["start_ns"] + stall["duration_ns"]
        place = place.selecting(place.selection.between(stall["start_ns"], end_ns))
        return showing_thread(place, At("tid", stall["tid"] or -1))

    shown = [
        column.duration("duration_ns", "Time"),
        column.duration("usual_ns", "Usual", spare=2),
        column.moment("start_ns", "Start (s)", spare=1),
        column.words("process", "Process", spare=3),
        column.words("filled_by", "It was", 30, grow=4),
    ]
    stalls = Table(host, "stalls", "The worst stalls", selected(analysis.stalls), shown, Drill("its range", open_stall))
    stalls.goes_last = True
    return stalls
