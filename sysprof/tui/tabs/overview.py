"""Tab 1: why it was slow, the busiest processes, the machine, and the problems in the data."""

from functools import partial
from typing import Any

import polars as pl

from sysprof import analysis, text
from sysprof.tui.cells import spark_line
from sysprof.tui.contents import Contents
from sysprof.tui.history import Place
from sysprof.tui.host import Host
from sysprof.tui.jobs import Request
from sysprof.tui.layout import Layout, Part, Room, Tab, View, columns, rows
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.entries import Entries, Entry
from sysprof.tui.panes.pane import Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.side_table import Side, SideTable, side_column
from sysprof.tui.panes.table import Seek
from sysprof.tui.panes.thread_lanes import At, showing_thread
from sysprof.tui.queries import Query, Sort, Source
from sysprof.tui.selection import Selection
from sysprof.tui.tabs.shared import selected, showing_its_work, with_process

_FEW_PROCESSES = 8
_CAUSE_ROLES = {"cpu": "green", "cpu_contention": "amber", "disk": "amber", "lock": "red", "paging": "red"}


def build(host: Host, contents: Contents) -> Tab:
    findings = Entries(
        host,
        "findings",
        "Why it was slow",
        lambda place, _row: Request(_fetch_findings, (place.selection,)),
        Drill("evidence", partial(_evidence, contents)),
        query=lambda place: Query.of(place.selection, analysis.explain),
        empty="No finding: nothing in this selection stands out, or too little was recorded to tell.",
    )
    findings.goes_last = True
    top = _top_processes(host, contents)
    facts = Entries(host, "facts", "Machine and trace", lambda _place, _row: Request(_fetch_facts))
    problems = Entries(
        host,
        "problems",
        "Problems in the data",
        lambda _place, _row: Request(_fetch_problems),
        query=lambda place: Query.of(Selection(place.selection.duration_ns), "problems"),
        empty="None: nothing was lost or skipped.",
    )

    def summary(room: Room) -> Layout:
        few = top.total < _FEW_PROCESSES
        below = Part(columns(facts, problems), 3, snug=not few) if room.wide and room.tall else None
        return rows(Part(findings, 4, snug=True), Part(top, 3, snug=few), below)

    def details(room: Room) -> Layout:
        return columns(facts, problems) if room.wide else rows(facts, Part(problems, snug=True))

    views = (
        View("summary", "Summary", summary),
        View("facts", "Machine and problems", details, problems if contents.problems else None),
    )
    return Tab("overview", "Overview", views)


def _fetch_findings(source: Source, selection: Selection) -> list[Entry]:
    entries = []
    for row in source.analyse(selection, analysis.explain).iter_rows(named=True):
        doubt = "" if row["confidence"] == "high" else f" ({row['confidence'].capitalize()} confidence.)"
        role = _CAUSE_ROLES.get(row["cause"], "purple")
        entries.append(Entry(row["cause"].rpartition("_")[2], row["summary"] + doubt, role, row))
    return entries


def _evidence(contents: Contents, place: Place, finding: Row) -> Place:
    """The finding's range and process, in the view that shows its cause."""
    cause, selection = finding["cause"], place.selection.everyone().between(finding["start_ns"], finding["end_ns"])
    place = place.selecting(selection)
    if cause == "process_churn":
        return place.showing("processes").choosing(
            {"tree.at": Seek(process_key=finding["process_key"]), "tree.search": None}
        )
    place = with_process(place, finding)
    if cause in ("cpu", "memory_growth"):
        tab, view = (
            ("cpu", "flame") if cause == "cpu" else ("memory", "touched" if contents.has("page_faults") else "resident")
        )
        return place.showing(tab, view).choosing(
            {f"{tab}_flame.search": finding["function"], f"{tab}_flame.under": None, "event": None}
        )
    if cause == "disk" and contents.has("disk_io"):
        return place.showing("disk", "slowest").choosing({"disk_io.only": None})
    if cause == "paging" and contents.has("page_faults"):
        return place.showing("memory", "hard")
    if cause == "cpu_contention":
        return place.showing("waits", "delay")
    return showing_thread(
        place, At("pid", finding["pid"] or -1) if finding["tid"] is None else At("tid", finding["tid"])
    )


def _top_processes(host: Host, contents: Contents) -> SideTable:
    who = [column.process(), column.identifier("pid", "PID")]
    if host.source.trace.info.cpu_time_from or not contents.has("samples"):
        query = selected(analysis.process_tree, Sort("disk_ns", True), Sort("cpu_ns", True))
        figures = [
            column.duration("cpu_ns", "CPU", spare=1),
            column.duration("wait_ns", "Wait", spare=2),
            column.size("disk_read_bytes", "Read", spare=4),
            column.size("disk_written_bytes", "Written", spare=3),
        ]
    else:
        query = selected(analysis.top_processes)
        figures = [column.count("samples", "Samples"), column.share("share", "Share")]
    timeline = [side_column(width=12)] * (contents.has("samples") or contents.has("thread_states"))
    drill = Drill("drill in", lambda place, row: showing_its_work(with_process(place, row), contents))
    table = SideTable(
        host, "top", "Processes", query, [*who, *figures, *timeline], drill, empty="No process in this selection."
    )
    return table.beside(Side(lambda row: row["process_key"], _fetch_cpu_charts))


def _fetch_cpu_charts(source: Source, selection: Selection, keys: tuple[int, ...], width: int) -> dict[int, str]:
    """A full bar is one CPU, or the process's own peak if that is more."""
    cells = source.analyse(selection.among("process_key", keys), analysis.cpu_over_time, by="process", buckets=width)
    timed = source.trace.info.cpu_time_from is not None
    busy = (
        pl.col("cpu_ns") / (pl.col("end_ns") - pl.col("start_ns")).clip(1)
        if timed
        else pl.col("weight") / pl.col("weight").max()
    )
    charts: dict[int, list[float]] = {}
    for key, bucket, share in cells.select("process_key", "bucket", busy.fill_nan(0).fill_null(0)).iter_rows():
        charts.setdefault(key, [0] * width)[bucket] = share
    return {key: spark_line(values, max(*values, 1)) for key, values in charts.items()}


def _fetch_facts(source: Source) -> list[Entry]:
    info = source.trace.info
    cpus = [info.cpus and text.counted(info.cpus, "CPU"), info.cpu_model]
    scope = {True: "the whole machine", False: "some processes", None: None}[info.system_wide]
    facts: dict[str, list[Any]] = {
        "System": [info.hostname, f"{info.os.title()} {info.os_version or ''}".strip(), info.arch],
        "Hardware": [*cpus, info.memory_bytes and f"{text.size(info.memory_bytes)} of memory"],
        "Recorded": [info.start and f"{info.start:%Y-%m-%d %H:%M:%S} UTC", text.duration(info.duration_ns), scope],
        "Recorder": [info.recorder, text.counted(info.records, "record")],
        "Command": [info.command_line],
        "CPU time": [
            {"switches": "exact, from switches", "samples": "estimated from samples"}.get(info.cpu_time_from or "")
        ],
        "File": [source.path],
    }
    return [
        Entry(label, " · ".join(str(part) for part in parts if part)) for label, parts in facts.items() if any(parts)
    ]


def _fetch_problems(source: Source) -> list[Entry]:
    problems = source.trace.problems.collect()
    return [
        Entry(f"⚠ {count:,}", message, "amber") for count, message in problems.select("count", "message").iter_rows()
    ]
