"""The Processes tab's view of control groups: their limits, and what those did."""

from rich.segment import Segment

from sysprof import analysis, text
from sysprof.tui.cells import Line, fit
from sysprof.tui.host import Host
from sysprof.tui.layout import Part, View, rows
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.charts import Charts, Series
from sysprof.tui.panes.columns import Column
from sysprof.tui.panes.pane import Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.table import Table
from sysprof.tui.place import Place, ViewId
from sysprof.tui.queries import Query
from sysprof.tui.selection import Who
from sysprof.tui.tabs.shared import selected
from sysprof.tui.theme import Palette

_SERIES = (
    Series("Throttled", "throttled_share", text.percent, "red"),
    Series("Memory", "memory_bytes", text.size, "purple"),
)


def cgroups_view(host: Host) -> View:
    shown = [
        Column("cgroup", "Cgroup", 14, grow=3, keep_end=True, searched=True),
        column.words("container", "Container", spare=4),
        column.figure("processes", "Processes", "{:,}".format, spare=5),
        column.duration("cpu_ns", "CPU", spare=3),
        column.figure("cpu_limit", "CPU limit", column.decimal_text, spare=1),
        column.duration("throttled_ns", "Throttled", spare=1),
        column.size("peak_memory_bytes", "Memory", spare=2),
        column.size("memory_limit_bytes", "Limit", spare=1),
        Column("oom_kills", "Kills", 6, right=True, spare=1, draw=_draw_kills),
    ]
    groups = Table(
        host, "cgroups", "Control groups", selected(analysis.cgroup_summary), shown, Drill("its processes", _selecting)
    )
    charts = Charts(host, "cgroup", _title, _over_time, _SERIES).following(groups)
    return View(ViewId.CGROUPS, lambda _room: rows(Part(groups, snug=True), charts))


def _draw_kills(row: Row, width: int, palette: Palette) -> Line:
    kills = row["oom_kills"]
    shown = fit(text.MISSING if kills is None else str(kills), width, right=True)
    return [Segment(shown, palette.ink("red", bold=True) if kills else palette.ink("muted"))]


def _selecting(place: Place, row: Row) -> Place:
    return place.selecting(place.selection.of(Who.cgroup(row["cgroup"], row["container"]))).showing(ViewId.PROCESS_TREE)


def _title(_place: Place, row: Row | None) -> str:
    if row is None:
        return "Over time"
    limits = [f"{row['cpu_limit']:g} CPU"] if row["cpu_limit"] else []
    if row["memory_limit_bytes"]:
        limits.append(text.size(row["memory_limit_bytes"]))
    return f"{row['container'] or row['cgroup']}, " + (f"limited to {' and '.join(limits)}" if limits else "no limit")


def _over_time(place: Place, row: Row | None, buckets: int) -> Query | None:
    return Query.of(place.selection, analysis.cgroup_over_time, cgroup=row["cgroup"], buckets=buckets) if row else None
