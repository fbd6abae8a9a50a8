"""Tab 8: traffic over time, who talked to whom, and each socket."""

from dataclasses import replace

from sysprof import analysis, text
from sysprof.tui.contents import Contents
from sysprof.tui.host import Host, Key
from sysprof.tui.layout import Part, Tab, View, rows
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.charts import Charts, Series
from sysprof.tui.panes.columns import Column
from sysprof.tui.panes.pane import Row
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.table import Table
from sysprof.tui.place import Choice, Place, TabId, ViewId
from sysprof.tui.queries import Equals, Query
from sysprof.tui.selection import Who
from sysprof.tui.tabs.shared import absent, alone, selected, showing_its_work, with_process
from sysprof.tui.times import rate

_CONNECTION = Choice[tuple[Equals, ...]]("connection", (), is_of_one_trace=True)
"""Narrows the list of sockets to those behind one row of the connections."""

_EACH_SOCKET = "process", "socket_key", "protocol", "role", "address", "local", "remote", "peer_key", "peer"
_NO_SOCKETS = "No socket in this selection."
_SERIES = (
    Series("Rate", "bytes_per_s", rate, "amber"),
    Series("Sent", "sent_bytes", text.size, "accent"),
    Series("Received", "received_bytes", text.size, "green"),
)
_TRAFFIC = (
    column.size("sent_bytes", "Sent", spare=1),
    column.size("received_bytes", "Received", spare=1),
    column.duration("rtt_ns", "RTT", spare=5),
    column.count("retransmits", "Resent", spare=6),
)
_PROTOCOL = column.words("protocol", "Type", 4, spare=4, role="muted")
_ROLE = column.words("role", "Role", 9, spare=2, role="muted")
_PEER = column.words("peer", "Peer", 8, grow=2, spare=1, role="purple")


def build(host: Host, contents: Contents) -> Tab:
    if not contents.has("sockets"):
        return Tab(TabId.NETWORK, "Network", (absent(host, contents, "sockets", ViewId.CONNECTIONS),), is_empty=True)
    views = _connections_view(host), _sockets_view(host, contents), _processes_view(host)
    return Tab(TabId.NETWORK, "Network", views)


def _address(name: str, title: str, spare: int = 0) -> Column:
    """The port is at the end."""
    return Column(name, title, 15, grow=3, spare=spare, keep_end=True, searched=True)


def _connections_view(host: Host) -> View:
    def its_sockets(place: Place, row: Row) -> Place:
        alike = tuple(Equals(name, row[name]) for name in ("process_key", "protocol", "role", "address", "peer"))
        return place.showing(ViewId.SOCKETS).choosing(_CONNECTION, alike)

    charts = Charts(
        host,
        "network",
        "Traffic: its rate, and the bytes in each column",
        lambda place, _row, buckets: Query.of(place.selection, analysis.network_over_time, buckets=buckets),
        _SERIES,
    )
    count = column.figure("sockets", "Sockets", "{:,}".format, spare=3)
    shown = [column.process(), column.identifier("pid", "PID", spare=7), _PROTOCOL, _ROLE]
    connections = Table(
        host,
        "connections",
        "Who talked to whom, by the server's address",
        selected(analysis.socket_summary),
        [*shown, _address("address", "Address"), _PEER, count, *_TRAFFIC],
        Drill("its sockets", its_sockets),
        empty=_NO_SOCKETS,
    )
    return View(ViewId.CONNECTIONS, lambda _room: rows(charts, Part(connections, 2)), connections)


def _sockets_view(host: Host, contents: Contents) -> View:
    def query(place: Place, _row: Row | None) -> Query:
        return Query.of(place.selection, analysis.socket_summary, by=_EACH_SOCKET).then(*place.choice(_CONNECTION))

    def to_peer(place: Place, row: Row) -> Place:
        if row["peer_key"] is None:
            host.say("The process at the other end is not known. It may be on another machine.")
            return place
        peer = place.selection.of(Who.process(row["peer_key"], row["peer"], None))
        return showing_its_work(place.selecting(peer).forgetting(_CONNECTION), contents)

    def keys(pane: Table) -> list[Key]:
        show_all = Key("f", lambda: host.go(pane.place.forgetting(_CONNECTION)), "all sockets", 2)
        return [show_all] if pane.place.choice(_CONNECTION) else []

    ends = _address("local", "Local", spare=2), _address("remote", "Remote", spare=1)
    sockets = Table(
        host,
        "sockets",
        lambda place, _row: "The sockets of one connection" if place.choice(_CONNECTION) else "Sockets",
        query,
        [column.process(), _PROTOCOL, replace(_ROLE, spare=3), *ends, _PEER, *_TRAFFIC],
        Drill("what the peer did", to_peer),
        empty=_NO_SOCKETS,
    )
    return View(ViewId.SOCKETS, alone(sockets.with_keys(keys)))


def _processes_view(host: Host) -> View:
    processes = Table(
        host,
        "network_by_process",
        "By process",
        selected(analysis.socket_summary, by="process"),
        [column.process(), column.identifier("pid", "PID"), column.count("sockets", "Sockets"), *_TRAFFIC],
        Drill("its connections", lambda place, row: with_process(place, row).showing(ViewId.CONNECTIONS)),
        empty=_NO_SOCKETS,
    )
    return View(ViewId.NETWORK_PROCESSES, alone(processes))
