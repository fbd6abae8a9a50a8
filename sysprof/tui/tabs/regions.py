"""The Overview's views of regions: their lanes, each name's figures, and its longest ones."""

from dataclasses import replace

from sysprof import analysis
from sysprof.tui.host import Host
from sysprof.tui.layout import Layout, Part, Room, View, rows
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.pane import Row
from sysprof.tui.panes.region_lanes import RegionLanes, selecting_region
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.table import Table
from sysprof.tui.place import Place, ViewId
from sysprof.tui.queries import Sort, Where
from sysprof.tui.tabs.shared import alone, selected


def regions_views(host: Host) -> list[View]:
    lanes = RegionLanes(host, "regions")
    names = Table(
        host,
        "region_names",
        "By name",
        selected(analysis.region_summary, Where("kind NOT IN ('log', 'mark')")),
        [column.words("name", "Region", 14, grow=4), column.count("count", "Count"), *column.latencies()],
        Drill("select all of them", _selecting_name),
        empty="No region here has a length.",
    )
    each = Table(
        host,
        "region_list",
        "Each one, the longest first",
        selected("regions", Sort("duration_ns", True)),
        [
            column.duration("duration_ns", "Time"),
            column.moment("start_ns", "Start (s)", spare=1),
            column.words("kind", "Kind", 8, spare=4, role="muted"),
            column.words("name", "Region", 20, grow=4),
            column.words("process", "Process", spare=3),
            column.words("detail", "Detail", spare=5, role="muted"),
        ],
        Drill("select the region", selecting_region),
    )

    def layout(room: Room) -> Layout:
        return rows(Part(lanes, 3, snug=True), Part(names, 2, snug=True) if room.tall else None, Part(each, 3))

    return [View(ViewId.REGIONS, layout), View(ViewId.REGION_NAMES, alone(names))]


def _selecting_name(place: Place, row: Row) -> Place:
    return place.selecting(replace(place.selection, region=row["name"])) if row["total_ns"] else place
