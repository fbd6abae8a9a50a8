"""Tab 6: resident size over time, where memory was first touched, and hard faults."""

from sysprof import analysis, text
from sysprof.tui.cells import spark_line
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host
from sysprof.tui.layout import Part, Tab, View, rows, with_details
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.charts import Charts, Series
from sysprof.tui.panes.flame import ZOOMED_TO
from sysprof.tui.panes.pane import Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.side_table import Side, SideTable, side_column
from sysprof.tui.panes.table import Table
from sysprof.tui.place import PaneId, Place, TabId, ViewId
from sysprof.tui.queries import Equals, Query, Source, Where
from sysprof.tui.selection import Selection
from sysprof.tui.tabs.shared import absent, alone, flame, selected, stack_of, with_process

_LEAST_FULL_BYTES = 16 << 20


def build(host: Host, contents: Contents) -> Tab:
    views = []
    if contents.has("memory"):
        views.append(_resident_view(host))
    if contents.has("page_faults"):
        touched = flame(
            host, PaneId.MEMORY_FLAME, "Where memory was first touched: page faults", "page_faults", _faults
        )
        views += [View(ViewId.FIRST_TOUCHED, alone(touched)), _processes_view(host), _hard_view(host)]
    if not views:
        return Tab(TabId.MEMORY, "Memory", (absent(host, contents, "memory", ViewId.RESIDENT_SIZE),), is_empty=True)
    if not contents.has("memory"):
        views.append(absent(host, contents, "memory", ViewId.RESIDENT_SIZE))
    if not contents.has("page_faults"):
        views.append(absent(host, contents, "page_faults", ViewId.FIRST_TOUCHED))
    return Tab(TabId.MEMORY, "Memory", tuple(views))


def _faults(node: Row) -> str:
    return text.counted(node["total_weight"] or 0, "fault")


def _showing_faults(place: Place, row: Row) -> Place:
    return with_process(place, row).showing(ViewId.FIRST_TOUCHED).forgetting(ZOOMED_TO.of(PaneId.MEMORY_FLAME))


def _growth(size_bytes: int | None) -> str:
    return ("+" if size_bytes and size_bytes > 0 else "") + text.size(size_bytes)


def _resident_view(host: Host) -> View:
    shown = [
        column.process(),
        column.identifier("pid", "PID", spare=2),
        column.size("peak_bytes", "Peak"),
        column.size("first_bytes", "First", spare=4),
        column.size("last_bytes", "Last", spare=3),
        column.figure("growth_bytes", "Growth", _growth, 9),
        side_column(width=20),
    ]
    drill = Drill("where it was touched", _showing_faults)
    table = SideTable(host, "resident", "By process", selected(analysis.memory_summary), shown, drill)
    table.beside(Side(lambda row: row["process_key"], _fetch_size_charts))

    def over_time(place: Place, row: Row | None, buckets: int) -> Query | None:
        return Query.of(with_process(place, row).selection, analysis.memory_over_time, buckets=buckets) if row else None

    chart = Charts(
        host,
        "resident_size",
        lambda _place, row: "Resident size" + (f" of {text.who(row['process'], row['pid'])}" if row else ""),
        over_time,
        [Series("Resident", "resident_bytes", text.size, "purple")],
    ).following(table)
    return View(ViewId.RESIDENT_SIZE, lambda _room: rows(Part(chart, 4), Part(table, 5)), table)


def _fetch_size_charts(source: Source, selection: Selection, keys: tuple[int, ...], width: int) -> dict[int, str]:
    """A full bar is the process's own peak, unless that is small."""
    cells = source.analyse(selection.among("process_key", keys), analysis.memory_over_time, by="process", buckets=width)
    charts: dict[int, list[int]] = {}
    for key, bucket, size_bytes in cells.select("process_key", "bucket", "resident_bytes").iter_rows():
        charts.setdefault(key, [0] * width)[bucket] = size_bytes or 0
    return {key: spark_line(sizes, max(*sizes, _LEAST_FULL_BYTES)) for key, sizes in charts.items()}


_HARD = column.count("hard_faults", "Hard faults"), column.duration("hard_ns", "Time", spare=1)


def _processes_view(host: Host) -> View:
    shown = [column.process(), column.identifier("pid", "PID"), column.count("faults", "Faults"), *_HARD]
    drill = Drill("where it was touched", _showing_faults)
    return View(
        ViewId.FAULTS,
        alone(Table(host, "faults", "Page faults by process", selected(analysis.fault_summary), shown, drill)),
    )


def _hard_view(host: Host) -> View:
    def of_file(place: Place, row: Row | None) -> Query | None:
        return (
            Query.of(place.selection, "page_faults").then(Equals("hard", True), Equals("path", row["path"]))
            if row
            else None
        )

    files = Table(
        host,
        "hard_faults",
        "Hard faults by file: pages that had to be read",
        selected(analysis.fault_summary, Where("hard_faults > 0"), by="path"),
        [*_HARD, column.path("path", "File")],
        empty="No hard fault in this selection.",
    )
    shown = [column.moment("time_ns", "Time (s)"), column.duration("duration_ns", "Took", spare=1), column.process()]
    faults = Table(host, "file_faults", "Its faults", of_file, shown, empty="").following(files)
    stack = stack_of(faults)
    return View(
        ViewId.HARD_FAULTS,
        lambda room: rows(Part(files, snug=True), with_details(faults, stack, room) if room.tall else faults),
    )
