"""Tab 1: where the time went and why, the busiest processes, the machine, and the problems in the data."""

from typing import Any

from sysprof import analysis, text
from sysprof.analysis.subject_problems import bearing_on
from sysprof.analysis.timeline_cells import cpu_cells
from sysprof.trace.cpu_time import cpu_time_source
from sysprof.trace.trace import view_of
from sysprof.tui.cells import spark_line
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host
from sysprof.tui.jobs import Request
from sysprof.tui.layout import Layout, Part, Room, Tab, View, columns, rows
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.account import Account
from sysprof.tui.panes.entries import Entries, Entry
from sysprof.tui.panes.notices import Note
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.side_table import Side, SideTable, side_column
from sysprof.tui.place import TabId, ViewId
from sysprof.tui.queries import Query, Sort, Source
from sysprof.tui.selection import Selection
from sysprof.tui.tabs.cpu import busiest_functions
from sysprof.tui.tabs.findings import evidence_view, findings_pane, stalls_pane, steps_pane
from sysprof.tui.tabs.regions import regions_views
from sysprof.tui.tabs.shared import region_lanes, selected, showing_its_work, with_process

_FEW_PROCESSES = 8


def build(host: Host, contents: Contents) -> Tab:
    account, findings = Account(host), findings_pane(host, contents)
    lacks = Note(host, "profile", "What this profile lacks", contents.profile_note or "")
    steps, stalls = steps_pane(host, contents), stalls_pane(host)
    top, regions = _top_processes(host, contents), region_lanes(host, contents, "summary_regions")
    functions = busiest_functions(host)
    facts = Entries(host, "facts", "Machine and trace", lambda _place, _row: Request(_fetch_facts))
    problems = Entries(
        host,
        "problems",
        "Problems in the data",
        lambda place, _row: Request(_fetch_problems, (place.selection.whole_time(),)),
        query=lambda place: Query.of(Selection(place.selection.duration_ns), "problems"),
        empty="None: nothing was lost or skipped.",
    )

    def summary(room: Room) -> Layout:
        if not contents.has_times:
            return rows(Part(lacks, snug=True), Part(top, 2, snug=True), facts)
        if contents.is_live:
            # Nothing is snug here, so that the panes stay where they are from one window to the next.
            busiest = columns(Part(top, 4), Part(functions, 3)) if room.wide else rows(top, functions)
            return rows(Part(account, 3, snug=True) if room.tall else None, Part(busiest, 7), Part(findings, 3))
        course = None
        if account.data and (account.data.stalls or account.data.steps > 1):
            course = Part(stalls if account.data.stalls else steps, 8 if room.tall else 4, snug=True)
        few = top.total < _FEW_PROCESSES
        return rows(
            Part(lacks if contents.profile_note else account, 3, snug=True),
            course,
            Part(findings, 9 if room.tall else 4, snug=True),
            regions if room.tall else None,
            Part(top, 3, snug=few) if room.tall or not course else None,
            Part(columns(facts, problems), 3, snug=not few) if room.wide and room.tall and not course else None,
        )

    def details(room: Room) -> Layout:
        return columns(facts, problems) if room.wide else rows(facts, Part(problems, snug=True))

    views = [
        View(ViewId.SUMMARY, summary, top if contents.is_live else findings),
        View(ViewId.FACTS, details, problems if contents.problems else None),
    ]
    if contents.has_times:
        views.append(evidence_view(findings, contents))
    if contents.region_kinds:
        views += regions_views(host)
    return Tab(TabId.OVERVIEW, "Overview", tuple(views))


def _top_processes(host: Host, contents: Contents) -> SideTable:
    who = [column.process(), column.identifier("pid", "PID")]
    if (host.source.trace.info.cpu_time_from and not contents.profile_note) or not contents.has("samples"):
        query = selected(analysis.process_tree, Sort("disk_ns", True), Sort("cpu_ns", True))
        figures = [
            column.duration("cpu_ns", "CPU", spare=1),
            column.duration("wait_ns", "Wait", spare=2),
            column.size("disk_read_bytes", "Read", spare=4),
            column.size("disk_written_bytes", "Written", spare=3),
        ]
    else:
        query = selected(analysis.top_processes)
        figures = [
            column.duration("cpu_ns", "CPU", spare=1),
            column.count("samples", "Samples"),
            column.share("share", "Share"),
        ]
    has_timeline = contents.has_times and (contents.has("samples") or contents.has("thread_states"))
    timeline = [side_column(width=12)] if has_timeline else []
    drill = Drill("drill in", lambda place, row: showing_its_work(with_process(place, row), contents))
    table = SideTable(
        host, "top", "Processes", query, [*who, *figures, *timeline], drill, empty="No process in this selection."
    )
    return table.beside(Side(lambda row: row["process_key"], _fetch_cpu_charts))


def _fetch_cpu_charts(source: Source, selection: Selection, keys: tuple[int, ...], width: int) -> dict[int, str]:
    """A full bar is one CPU, or the process's own peak if that is more."""
    cells = source.analyse(selection.among("process_key", keys), cpu_cells, by="process", buckets=width)
    charts: dict[int, list[float]] = {}
    for key, bucket, share in cells.select("process_key", "bucket", "load").iter_rows():
        charts.setdefault(key, [0] * width)[bucket] = share
    return {key: spark_line(values, max(*values, 1)) for key, values in charts.items()}


def _fetch_facts(source: Source) -> list[Entry]:
    info = source.trace.info
    cpus = [info.cpus and text.counted(info.cpus, "CPU"), info.cpu_model]
    scope = {True: "the whole machine", False: "some processes", None: None}[info.system_wide]
    system = None if info.os == "unknown" else f"{info.os.title()} {info.os_version or ''}".strip()
    facts: dict[str, list[Any]] = {
        "System": [info.hostname, system, info.arch],
        "Hardware": [*cpus, info.memory_bytes and f"{text.size(info.memory_bytes)} of memory"],
        "Recorded": [
            info.start and f"{info.start:%Y-%m-%d %H:%M:%S} UTC",
            info.duration_ns and text.duration(info.duration_ns),
            scope,
        ],
        "Recorder": [info.recorder, text.counted(info.records, "record")],
        "Command": [info.command_line],
        "CPU time": [cpu_time_source(view_of(source.trace).store)],
        "File": [source.path],
    }
    return [
        Entry(label, " · ".join(str(part) for part in parts if part)) for label, parts in facts.items() if any(parts)
    ]


def _fetch_problems(source: Source, selection: Selection) -> list[Entry]:
    problems = source.trace.problems.collect()
    bearing = bearing_on(view_of(selection.narrow(source.trace)), problems)
    entries = [Entry(f"⚠ {count:,}", message, "amber") for count, message in bearing.select("count", "message").rows()]
    if (others := problems.height - bearing.height) > 0:
        entries.append(Entry("", f"And {text.counted(others, 'problem')} of other processes. `a` selects them all."))
    return entries
