"""Tab 7: every event, with its payload and stack, filtered by name or by a SQL condition."""

from functools import partial
from typing import Any

import polars as pl

from sysprof import analysis, text
from sysprof.errors import Error
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host, Key, Question
from sysprof.tui.jobs import Request, explained
from sysprof.tui.layout import Layout, Part, Room, Tab, View, columns, rows
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.entries import Entries, Entry
from sysprof.tui.panes.pane import SEARCH, Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.side_table import Side, SideTable, side_column
from sysprof.tui.panes.table import Table
from sysprof.tui.place import Choice, PaneId, Place, TabId, ViewId
from sysprof.tui.queries import Fields, Query, Source, Where
from sysprof.tui.selection import Selection
from sysprof.tui.tabs.shared import absent, alone, selected, stack_of, with_thread

_NAME = Choice[str | None]("event_name", None)
_WHERE = Choice("where", "")
_MOST_VALUE_CHARACTERS = 2_000
_EventKey = tuple[int, str]
"""`event_id` and `name`."""


def build(host: Host, contents: Contents) -> Tab:
    if not contents.has("events"):
        return Tab(TabId.EVENTS, "Events", (absent(host, contents, "events", ViewId.EVENT_LIST),), is_empty=True)
    shown = [
        column.moment("time_ns", "Time (s)", spare=0 if contents.has_times else 1),
        column.figure("cpu", "CPU", lambda cpu: "–" if cpu is None else str(cpu), 3, spare=2),
        column.words("process", "Process", 10),
        column.identifier("tid", "TID", spare=3),
        column.words("name", "Event", 18, grow=2, role="accent"),
        side_column("Payload", 14, spare=1),
    ]
    table = SideTable(
        host, PaneId.EVENTS, _title, _query, shown, Drill("its thread", with_thread), empty="No event matches."
    )
    table.beside(Side(_key, _fetch_summaries, lambda _row: "muted")).with_keys(_keys)
    payload = Entries(
        host,
        "payload",
        "Payload",
        lambda _place, row: Request(_fetch_entries, (tuple((name, row[name]) for name in _SHOWN),)) if row else None,
    ).following(table)
    stack = stack_of(table)

    def layout(room: Room) -> Layout:
        return rows(Part(table, 3), Part(columns(payload, stack), 2))

    def choose(place: Place, row: Row) -> Place:
        return (
            place.showing(ViewId.EVENT_LIST).choosing(_NAME, row["name"]).forgetting(_WHERE, SEARCH.of(PaneId.EVENTS))
        )

    counted = [
        column.count("count", "Count"),
        column.words("name", "Event", 20),
        column.words("kind", "Kind", role="muted"),
    ]
    names = Table(
        host, "event_names", "Events by name", selected(analysis.event_counts), counted, Drill("list these", choose)
    )
    return Tab(TabId.EVENTS, "Events", (View(ViewId.EVENT_LIST, layout), View(ViewId.EVENT_NAMES, alone(names))))


def _title(place: Place, _row: Row | None) -> str:
    where = place.choice(_WHERE)
    return (place.choice(_NAME) or "All events") + (f" where {where}" if where else "")


def _query(place: Place, _row: Row | None) -> Query:
    name, where = place.choice(_NAME), place.choice(_WHERE)
    query = (
        Query.of(place.selection, "payload", name=name).then(Fields()) if name else Query.of(place.selection, "events")
    )
    return query.then(Where(where) if where else None)


def _keys(table: SideTable) -> list[Key]:
    host, name = table.host, table.place.choice(_NAME)

    def filter_by(sql: str) -> None:
        place = table.place.choosing(_WHERE, sql)
        try:
            host.source.rows(_query(place, None)).collect_schema()
        except pl.exceptions.PolarsError as error:
            advice = "" if name else " An event's own fields work after f has chosen its name."
            raise Error(f"{explained(error).partition(': ')[2].partition(';')[0].rstrip('.')}.{advice}") from error
        host.go(place)

    def toggle_name() -> None:
        row = table.current
        host.go(table.place.choosing(_NAME, None if name or not row else row["name"]).forgetting(_WHERE))

    question = Question("Where", filter_by, table.place.choice(_WHERE), "SQL, such as cpu = 0 AND process LIKE 'py%'")
    return [
        Key(
            "f",
            table.once_current(toggle_name),
            "all names" if name else "this name",
            1,
            title="Filter by this event's name, or stop",
        ),
        Key("w", partial(host.ask, question), "where", 1, title="Filter the events by a SQL condition"),
    ]


def _key(row: Row) -> _EventKey:
    return row["event_id"], row["name"]


def _payloads(source: Source, events: tuple[_EventKey, ...]) -> dict[int, Row]:
    """The fields of each event, by its id."""
    found: dict[int, Row] = {}
    for name in {event[1] for event in events}:
        ids = [event_id for event_id, its_name in events if its_name == name]
        for event_id, fields in source.event_fields.of(name, ids).items():
            # Every tracepoint starts with the same few fields, which say the least.
            ordered = sorted(fields.items(), key=lambda field: field[0].startswith("common_"))
            found[event_id] = {name: value for name, value in ordered if value is not None}
    return found


def _value(value: Any) -> str:
    if isinstance(value, bytes):
        return value[:_MOST_VALUE_CHARACTERS].hex(" ")
    # Only addresses and masks are this large.
    return hex(value) if isinstance(value, int) and value >= 1 << 46 else str(value)[:_MOST_VALUE_CHARACTERS]


def _fetch_summaries(
    source: Source, _selection: Selection, events: tuple[_EventKey, ...], _width: int
) -> dict[_EventKey, str]:
    payloads = _payloads(source, events)
    return {
        event: " ".join(f"{name}={_value(value)}" for name, value in payloads.get(event[0], {}).items())
        for event in events
    }


_SHOWN = ("event_id", "name", "time_ns", "thread", "tid", "process", "pid", "weight", "duration_ns")


def _fetch_entries(source: Source, items: tuple[tuple[str, Any], ...]) -> list[Entry]:
    row = dict(items)
    fields = _payloads(source, (_key(row),)).get(row["event_id"]) or {}
    who = (
        f"{text.who(row['thread'], row['tid'])} of {text.who(row['process'], row['pid'])}"
        if row["tid"] is not None
        else None
    )
    common = {"thread": who, "weight": row["weight"], "duration_ns": row["duration_ns"], "time_ns": row["time_ns"]}
    return [Entry(name, _value(value), "accent") for name, value in fields.items()] + [
        Entry(name, str(value)) for name, value in common.items() if value is not None
    ]
