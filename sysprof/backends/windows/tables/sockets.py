"""`sockets` and `network_io`, from the kernel's TcpIp and UdpIp events.

The events' `connid` is 0 in real traces, so a socket is known by its addresses. Listening is not logged.
"""

import polars as pl

from sysprof.backends.windows.recorded_events import Recorded
from sysprof.trace.schema import INT, TEXT
from sysprof.trace.view import looked_up

# TCPCopy repeats bytes that Recv counts too.
_ACTIONS = {"TcpIp": ("Send", "Recv", "Connect", "Accept", "Disconnect", "Retransmit"), "UdpIp": ("Send", "Recv")}
_ACTION_OF = {
    f"{group}/{action}{family}": action
    for group, actions in _ACTIONS.items()
    for action in actions
    for family in ("", "IPV6")
}
EVENTS = tuple(_ACTION_OF)
_FIELDS = {"size": INT, "saddr": TEXT, "sport": INT, "daddr": TEXT, "dport": INT}
_ACTION, _IS_TCP = pl.col("action"), pl.col("protocol") == "tcp"


def sockets(recorded: Recorded) -> pl.DataFrame:
    role = _ACTION.replace_strict({"Connect": "connected", "Accept": "accepted"}, default=None)
    if (recorded.store.info.os_version or "").startswith("6.1."):
        # In a real trace of Windows 7, a client's own connections over IPv6 are logged as accepted.
        role = pl.when(pl.col("event") != "TcpIp/AcceptIPV6").then(role)
    any_address = "*:" + pl.col("port").first().cast(TEXT)
    rows = _events(recorded).group_by("socket_key").agg(
        pl.col("protocol").first(),
        pl.col("who_id").drop_nulls().first(),
        role=role.first(),
        local=pl.coalesce(_the_only("local"), any_address),
        remote=_the_only("remote"),
        retransmits=pl.when(_IS_TCP.first()).then((_ACTION == "Retransmit").sum()),
        start_ns=pl.col("time_ns").filter(_ACTION.is_in(["Connect", "Accept"])).first(),
        end_ns=pl.col("time_ns").filter(_ACTION == "Disconnect").last(),
        first_seen_ns=pl.col("time_ns").first(),
    )  # fmt: skip
    return _with_peers(recorded, rows).sort("socket_key")


def network_io(recorded: Recorded) -> pl.DataFrame:
    def moved(action: str) -> pl.Expr:
        return pl.when(action == _ACTION).then("size").otherwise(0)

    transfers = _events(recorded).filter(_ACTION.is_in(["Send", "Recv"]))
    return transfers.with_columns(sent_bytes=moved("Send"), received_bytes=moved("Recv"))


def _events(recorded: Recorded) -> pl.DataFrame:
    """In time order, each with its `socket_key`."""
    return recorded.store.cached("network_events", lambda: _keyed(_with_ends(recorded.fields(EVENTS, _FIELDS))))


def _with_ends(events: pl.DataFrame) -> pl.DataFrame:
    source, destination = _endpoint("saddr", "sport"), _endpoint("daddr", "dport")
    # TCP calls this machine's end the source, whichever way the data goes. UDP names a datagram's sender.
    is_inward = ~_IS_TCP & (_ACTION == "Recv")
    return events.with_columns(
        action=pl.col("event").replace(_ACTION_OF), protocol=pl.col("event").str.slice(0, 3).str.to_lowercase()
    ).select(
        "time_ns", "who_id", "event", "action", "protocol", "size",
        local=pl.when(is_inward).then(destination).otherwise(source),
        remote=pl.when(is_inward).then(source).otherwise(destination),
        port=pl.when(is_inward).then("dport").otherwise("sport"),
    )  # fmt: skip


def _endpoint(address: str, port: str) -> pl.Expr:
    is_ipv6 = pl.col(address).str.contains(":", literal=True)
    return pl.when(is_ipv6).then(pl.format("[{}]:{}", address, port)).otherwise(pl.format("{}:{}", address, port))


def _keyed(events: pl.DataFrame) -> pl.DataFrame:
    """A TCP socket is a pair of ends, until that pair connects anew. A UDP socket is a port of a process."""
    connection = pl.when(_IS_TCP).then(pl.struct("local", "remote"))
    port = pl.when(~_IS_TCP).then(pl.struct("who_id", "port", pl.col("event").str.ends_with("IPV6")))
    generation = _ACTION.is_in(["Connect", "Accept"]).cum_sum().over("connection")
    return (
        events.with_row_index()
        .with_columns(connection=connection, bound_port=port)
        .with_columns(generation=generation)
        .with_columns(first_row=pl.col("index").min().over("connection", "generation", "bound_port"))
        .select(*events.columns, socket_key=pl.col("first_row").rank("dense").cast(INT) - 1)
    )


def _the_only(column: str) -> pl.Expr:
    return pl.when(pl.col(column).n_unique() == 1).then(pl.col(column).first())


def _with_peers(recorded: Recorded, rows: pl.DataFrame) -> pl.DataFrame:
    """The other end is on this machine if a socket has the same two addresses the other way round."""
    rows = rows.sort("first_seen_ns")
    owner = looked_up(recorded.assembly.identities.table["process_key"].alias("peer_key"), "who_id")
    others = rows.select("protocol", "first_seen_ns", owner, local="remote", remote="local")
    return rows.join_asof(
        others, on="first_seen_ns", by=("protocol", "local", "remote"), strategy="nearest", check_sortedness=False
    )
