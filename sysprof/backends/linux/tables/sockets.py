"""`sockets` and `network_io`, from the recorder's readings, its looks at descriptors, and the traced connections."""

from dataclasses import dataclass

import polars as pl

from sysprof.backends.linux.endpoints import ANY_HOST, CLOSE_WAIT, CLOSING, LAST_ACK, LISTEN, STATE_CHANGES
from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.descriptors import links
from sysprof.backends.linux.tables.keyed_notes import keyed_notes
from sysprof.backends.linux.tables.traced_connections import traced_connections
from sysprof.backends.linux.tables.tracepoints import key_of
from sysprof.trace.schema import INT, TEXT, Schema
from sysprof.trace.view import looked_up

_READING: Schema = {
    "namespace": INT, "cookie": INT, "baseline": INT, "ended": INT, "protocol": TEXT, "state": INT, "inode": INT,
    "local": TEXT, "remote": TEXT, "peer_inode": INT, "sent_bytes": INT, "received_bytes": INT, "retransmits": INT,
    "rtt_ns": INT, "from_ns": INT,
}  # fmt: skip
_IDENTITY = ("namespace", "cookie")
_DUMP_NS = 50_000_000
"""A reading bears the time at which its dump began, so it may show a socket that was made up to so much later."""
_LAST_STRETCH_NS = 200_000_000


@dataclass(frozen=True)
class Sockets:
    rows: pl.DataFrame
    """The keyed table's columns, and what leads to a socket: its `inode`, or the `fd` of its owner at `call_ns`."""
    readings: pl.DataFrame


def sockets(recorded: Recorded) -> pl.DataFrame:
    return find_sockets(recorded).rows


def network_io(recorded: Recorded) -> pl.DataFrame:
    """A row for each reading at which a socket's bytes had grown. They moved after the socket's previous row, which is
    one without bytes if the socket was new or had been quiet.
    """
    found = find_sockets(recorded)
    owners = found.rows.select(*_IDENTITY, "socket_key", "who_id", "exact_start_ns", "end_ns", "payload_bytes")
    rows = found.readings.drop_nulls("sent_bytes").join(owners, on=_IDENTITY).sort("socket_key", "time_ns", "ended")

    # The last reading comes a moment after the trace, and is moved to its end. It takes in those just before it, so
    # that its bytes are not squeezed into an instant.
    last_ns = max(recorded.store.info.duration_ns - 1, 0)
    is_early = (pl.col("time_ns") <= last_ns - _LAST_STRETCH_NS) | pl.col("baseline")
    rows = rows.filter(is_early | pl.col("socket_key").is_last_distinct())
    previous_ns = pl.when(is_early).then("from_ns").otherwise(last_ns - 2 * _LAST_STRETCH_NS)

    def growth(total: pl.Expr) -> pl.Expr:
        is_first = pl.col("socket_key").is_first_distinct()
        return pl.when("baseline").then(0).when(is_first).then(total).otherwise(total.diff())

    time_ns = pl.min_horizontal("time_ns", "end_ns").clip(0, last_ns)
    rows = rows.select(
        time_ns,
        "socket_key",
        "who_id",
        sent_bytes=growth(pl.col("sent_bytes")),
        received_bytes=growth(pl.min_horizontal("received_bytes", "payload_bytes")),
        quiet_ns=pl.max_horizontal(previous_ns, "exact_start_ns", 0).clip(upper_bound=time_ns),
    ).filter((pl.col("sent_bytes") > 0) | (pl.col("received_bytes") > 0))
    was_quiet = (pl.col("quiet_ns") > pl.col("time_ns").shift()) | pl.col("socket_key").is_first_distinct()
    quiet = rows.filter(was_quiet).with_columns(time_ns="quiet_ns", sent_bytes=0, received_bytes=0)
    return pl.concat([quiet, rows], how="vertical_relaxed").sort("time_ns", "socket_key", maintain_order=True)


def find_sockets(recorded: Recorded) -> Sockets:
    def build() -> Sockets:
        readings = _readings(recorded)
        rows = _merged(_polled(readings), traced_connections(recorded))
        rows = _with_peers(_with_owners(recorded, _with_roles(rows))).filter(_is_of_the_trace(recorded))
        rows = rows.sort("start_ns", *_IDENTITY, "traced_id").with_columns(socket_key=pl.int_range(pl.len(), dtype=INT))
        duration_ns = recorded.store.info.duration_ns
        lifetime = pl.col("start_ns").clip(0, duration_ns), pl.when(pl.col("end_ns") <= duration_ns).then("end_ns")
        return Sockets(rows.with_columns(lifetime), readings)

    return recorded.store.cached("found_sockets", build)


def _readings(recorded: Recorded) -> pl.DataFrame:
    """What a socket had counted by a reading from before the trace is not of the trace. Of the readings on either side
    of the trace's end, the nearer is the last, unless the socket ended between them.
    """
    rows = keyed_notes(recorded).timed("socket", _READING).drop_nulls(_IDENTITY)
    is_baseline = (pl.col("baseline") == 1) | (pl.col("time_ns") < 0)
    rows = rows.with_columns(pl.col("ended").fill_null(0), baseline=is_baseline.fill_null(False))
    is_too_late = pl.mean_horizontal("from_ns", "time_ns") > recorded.store.info.duration_ns
    return rows.filter(~is_too_late | (pl.col("ended") == 1) | pl.struct(_IDENTITY).is_first_distinct())


def _is_of_the_trace(recorded: Recorded) -> pl.Expr:
    """The first and last readings lie a moment outside the trace. A socket must have an owner or a name."""
    info = recorded.store.info
    is_wanted = pl.col("who_id").is_not_null() | (pl.col("local").is_not_null() & bool(info.system_wide))
    is_outside = pl.col("end_ns") < 0
    if recorded.format(STATE_CHANGES):
        is_outside |= (pl.col("protocol") == "tcp") & (pl.col("start_ns") > info.duration_ns)
    return is_wanted & ~is_outside.fill_null(False)


def _polled(readings: pl.DataFrame) -> pl.DataFrame:
    """One row for each socket that was read. Its start and end are those of the first reading to show them."""
    is_old = pl.col("baseline").any()
    retransmits = pl.col("retransmits")
    rows = readings.group_by(_IDENTITY).agg(
        pl.col("protocol", "local", "remote", "peer_inode", "rtt_ns").drop_nulls().last(),
        pl.col("inode").filter(pl.col("inode") > 0).last(),
        pl.col("sent_bytes", "received_bytes").max(),
        retransmits=retransmits.max() - retransmits.filter("baseline").max().fill_null(0),
        is_listening=(pl.col("state") == LISTEN).any(),
        got_fin=pl.col("state").is_in([CLOSE_WAIT, LAST_ACK, CLOSING]).any(),
        seen_ns=pl.col("time_ns").min(),
        start_ns=pl.when(~is_old).then(pl.col("time_ns").min()),
        end_ns=pl.col("time_ns").filter(pl.col("ended") == 1).min(),
    )
    return rows.drop_nulls("protocol")


def _merged(polled: pl.DataFrame, traced: pl.DataFrame) -> pl.DataFrame:
    """A reading is of the traced socket with the same addresses that began last before it."""
    addresses = [pl.concat_str("local", "remote", separator=" ", ignore_nulls=True).alias("addresses")]
    begun = traced.select(*addresses, "traced_id", begun_ns=pl.col("start_ns").fill_null(-(2**62))).sort("begun_ns")
    polled = polled.with_columns(*addresses, latest_ns=pl.col("seen_ns") + _DUMP_NS).sort("latest_ns")
    polled = polled.join_asof(begun, left_on="latest_ns", right_on="begun_ns", by="addresses", check_sortedness=False)
    is_same = (pl.col("protocol") == "tcp") & (
        pl.col("start_ns").is_not_null() | (pl.col("begun_ns") < pl.col("seen_ns"))
    )
    polled = polled.with_columns(pl.when(is_same).then("traced_id"))
    polled = polled.with_columns(pl.when(pl.col("traced_id").is_first_distinct()).then("traced_id"))
    rows = polled.join(traced, on="traced_id", how="full", coalesce=True, suffix="_traced")
    return rows.with_columns(
        *(pl.coalesce(f"{name}_traced", name).alias(name) for name in ("local", "remote", "start_ns", "end_ns")),
        pl.col("protocol").fill_null("tcp"),
        exact_start_ns="start_ns_traced",
        got_fin=pl.any_horizontal("got_fin", "got_fin_traced").fill_null(False),
    )


def _with_roles(rows: pl.DataFrame) -> pl.DataFrame:
    """Where its start was not traced, a connection was accepted if something listens at its own address.

    Adds `listener`, the `inode` of that socket if there is just one.
    """
    is_bound_datagram = (pl.col("protocol") != "tcp") & pl.col("local").is_not_null()
    is_unconnected = pl.col("remote").is_null() & pl.col("peer_inode").is_null()
    listens = pl.col("is_listening") | (pl.col("role") == "listening")
    # A Unix socket's path reaches into other namespaces.
    names, scope = ["protocol", "scope", "local"], pl.when(pl.col("protocol") != "unix").then("namespace")
    rows = rows.with_columns(scope=scope)
    listeners = (
        rows.filter(listens)
        .drop_nulls("local")
        .group_by(names)
        .agg(listener=pl.when(pl.len() == 1).then(pl.col("inode").first()))
    )
    rows = rows.with_columns(is_served=pl.lit(False), listener=pl.lit(None, INT))
    for host in (None, *ANY_HOST):
        address = pl.col("local").str.replace(r"^.*:", f"{host}:") if host else pl.col("local")
        found = rows.select("protocol", "scope", address).join(
            listeners.with_columns(is_served=True), on=names, how="left", nulls_equal=True, maintain_order="left"
        )
        rows = rows.with_columns(
            listener=pl.when("is_served").then("listener").otherwise(found["listener"]),
            is_served=pl.col("is_served") | found["is_served"].fill_null(False),
        )
    role = (
        pl.when(listens)
        .then(pl.lit("listening"))
        .when("is_served")
        .then(pl.lit("accepted"))
        .when(is_bound_datagram & is_unconnected)
        .then(pl.lit("listening"))
        .when(~is_unconnected)
        .then(pl.lit("connected"))
    )
    return rows.with_columns(role=pl.coalesce("role", role)).drop_nulls("role")


def _with_owners(recorded: Recorded, rows: pl.DataFrame) -> pl.DataFrame:
    """Of several holders, a listener's is the oldest, such as the master of a pre-fork server. A connection's is the
    youngest, such as the child to which it was handed.
    """
    held = links(recorded).drop_nulls("inode").sort("process_key")
    holders = held.group_by("inode").agg(
        oldest=pl.col("who_id").first(), youngest=pl.col("who_id").last(), holders=pl.col("process_key").n_unique()
    )
    acceptors = holders.filter(pl.col("holders") == 1).select(listener="inode", acceptor="oldest")
    rows = rows.join(holders, on="inode", how="left").join(acceptors, on="listener", how="left")
    holder = pl.when(pl.col("role") == "listening").then("oldest").otherwise("youngest")
    owner = pl.coalesce(holder, "who_id", pl.when(pl.col("role") == "accepted").then("acceptor"))
    rows = rows.with_columns(caller_key=key_of(recorded, "process_key"), who_id=owner)
    return rows.with_columns(key_of(recorded, "process_key"))


def _with_peers(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds `peer_key`, and `payload_bytes`: what was received, less the FIN that the kernel counts as a byte."""
    rows = rows.with_row_index("row")
    rows = rows.with_columns(peer=pl.coalesce(_unix_peers(rows), _inet_peers(rows)))

    def of_peer(column: str) -> pl.Expr:
        return looked_up(rows[column], "peer")

    received = pl.col("received_bytes")
    has_fin = pl.col("got_fin") | (pl.col("end_ns").is_not_null() & (received == of_peer("sent_bytes") + 1))
    is_tcp_connection = (pl.col("protocol") == "tcp") & (pl.col("role") != "listening")
    return rows.with_columns(
        pl.when(is_tcp_connection).then(pl.col("retransmits", "rtt_ns")),
        peer_key=of_peer("process_key"),
        remote=pl.when(pl.col("protocol") == "unix").then(of_peer("local")).otherwise("remote"),
        payload_bytes=(received - has_fin.fill_null(False).cast(INT)).clip(0),
    )


def _unix_peers(rows: pl.DataFrame) -> pl.Series:
    others = rows.select("row", peer_inode="inode").unique("peer_inode")
    return rows.select("peer_inode").join(others, on="peer_inode", how="left", maintain_order="left")["row"]


def _inet_peers(rows: pl.DataFrame) -> pl.Series:
    """The socket with the same two addresses the other way round, which began nearest in time."""
    ends = rows.drop_nulls(["local", "remote"]).with_columns(pl.col("start_ns").fill_null(0)).sort("start_ns")
    others = ends.select("protocol", "start_ns", local="remote", remote="local", peer="row", its_namespace="namespace")
    pairs = ends.join_asof(
        others, on="start_ns", by=["protocol", "local", "remote"], strategy="nearest", check_sortedness=False
    )
    # Each namespace has a loopback of its own.
    is_apart = pl.col("remote").str.contains(r"^(127\.|\[::1\])") & (pl.col("namespace") != pl.col("its_namespace"))
    pairs = pairs.filter(~is_apart.fill_null(False)).select("row", "peer")
    return rows.select("row").join(pairs, on="row", how="left", maintain_order="left")["peer"]
