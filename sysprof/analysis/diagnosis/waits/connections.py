"""Who is whose client. A wait that a client ends is idleness, and a wait that a server ends is a delay."""

import polars as pl

from sysprof.analysis.diagnosis.stack_labels import runtime_threads
from sysprof.trace.schema import INT
from sysprof.trace.store import Store
from sysprof.trace.view import View, looked_up

PEER = pl.Enum(["client", "server"])
_PAIR = {"client": INT, "server": INT}
# Every JVM and .NET runtime listens here, for profilers and debuggers.
_TOOLS_SOCKET = r"/\.java_pid\d|/dotnet-diagnostic-"
_RARE_SHARE = 0.3
_LOOPBACK = r"^(?:127\.|\[?::1\]?:|\[?::ffff:127\.|/|@)"


def sockets_of(store: Store) -> pl.DataFrame:
    """The keyed `sockets`, with each owner's `process_key`."""
    return store.cached("sockets_of", lambda: store.frame("sockets").with_columns(View(store).who("process_key")))


def listeners(store: Store) -> pl.Series:
    """The processes that have a listening or an accepted socket, and the workers that they forked."""
    sockets, processes = sockets_of(store), store.frame("processes")
    for_tools = pl.col("local").str.contains(_TOOLS_SOCKET).fill_null(False)
    owners = sockets.filter(pl.col("role").is_in(["listening", "accepted"]), ~for_tools)["process_key"]
    forks = processes.join(
        processes.filter(pl.col("process_key").is_in(owners.implode())),
        left_on=("parent_key", "process"),
        right_on=("process_key", "process"),
        how="semi",
    )
    return pl.concat([owners, forks["process_key"]]).drop_nulls().unique()


def with_peers(store: Store, waits: pl.DataFrame) -> pl.DataFrame:
    """Adds `peer`: for a wait that a socket ended, whether the other end was a `client` or a `server` of the waiter.

    The first evidence that there is decides: the call, the socket's role, the connections between the two processes,
    and which of the two listens. Also adds `socket_key`, where the trace shows which socket it was.
    """
    event_ids = waits["event_id"].filter(waits["stack_id"].is_not_null())
    # The bounds let a saved trace skip parts of its file, and the list lets a raw one skip windows.
    near = pl.col("event_id").is_between(event_ids.min() or 0, event_ids.max() or 0)
    near &= pl.col("event_id").is_in(event_ids.implode())
    uses = store.scan("descriptor_uses").filter(near).select("event_id", "socket_key").collect()
    waits = waits.join(uses.drop_nulls(), "event_id", "left", maintain_order="left")
    role = pl.lit(sockets_of(store)["role"].gather(waits["socket_key"]))
    # A wait that was recorded without its stack has no reason. Between two connected processes it is the socket.
    is_connected = (pl.col("serves") | pl.col("asks")) & ~pl.col("is_sibling")
    over_socket, call = (pl.col("reason") == "socket").fill_null(is_connected), pl.col("call")
    own, other = pl.col("process_key"), pl.col("waker_process")

    pairs = _pairs(store, waits)
    waits = (
        waits.join(
            pairs.select(process_key="server", waker_process="client", serves=True),
            ("process_key", "waker_process"),
            "left",
            maintain_order="left",
        )
        .join(
            pairs.select(process_key="client", waker_process="server", asks=True),
            ("process_key", "waker_process"),
            "left",
            maintain_order="left",
        )
        .with_columns(pl.col("serves", "asks").fill_null(False))
    )
    is_helper = looked_up(runtime_threads(store), "who_id")
    accepting = waits.filter(~is_helper, (call == "accept") | over_socket & (pl.col("wake_call") == "connect"))[
        "process_key"
    ]
    servers = pl.concat([listeners(store), accepting.unique()]).implode()
    listens, other_listens = own.is_in(servers), other.is_in(servers)
    client, server = pl.lit("client", PEER), pl.lit("server", PEER)
    peer = (
        pl.when(is_helper).then(None)
        .when(call == "accept").then(client)
        .when(~over_socket.fill_null(False) | (own == other)).then(None)
        .when(role.is_in(["accepted", "listening"])).then(client)
        .when(pl.col("serves"), pl.col("asks")).then(pl.when(role == "connected").then(server))
        .when(pl.col("serves")).then(client)
        .when(pl.col("asks") | (call == "connect")).then(server)
        .when(other.is_null()).then(_remote_peer(store, role, listens))
        .when(listens, ~other_listens).then(client)
        .when(other_listens, ~listens).then(server)
        .when(_polls_for_strangers(store)).then(client)
    )  # fmt: skip
    return waits.with_columns(peer=peer).drop("serves", "asks")


def _pairs(store: Store, waits: pl.DataFrame) -> pl.DataFrame:
    """Processes with a connection between them, from the sockets and from wake-ups inside `connect`."""
    # Nobody opened a socket pair, which has no addresses. It is a pipe.
    sockets = sockets_of(store).filter(pl.coalesce("local", "remote").is_not_null() | (pl.col("role") == "accepted"))
    connecting = waits.filter(pl.col("reason") == "socket", pl.col("wake_call") == "connect")
    parts = (
        sockets.filter(role="connected").select(client="process_key", server="peer_key"),
        sockets.filter(role="accepted").select(client="peer_key", server="process_key"),
        connecting.select(client="waker_process", server="process_key"),
    )
    pairs = pl.concat(part.cast(pl.Schema(_PAIR)) for part in parts).drop_nulls().group_by("client", "server").len()
    backward = pairs.select(client="server", server="client", backward="len")
    # One connection the other way, such as a health check, does not make a client a server.
    is_rare = _RARE_SHARE * pl.col("backward").fill_null(0) > pl.col("len")
    return pairs.join(backward, ("client", "server"), "left").filter(~is_rare)


def _remote_peer(store: Store, role: pl.Expr, listens: pl.Expr) -> pl.Expr:
    """A packet from another machine has no waker. A server's event loop is taken to wait for its clients, but a plain
    `poll` is how libraries wait for an answer with a time-out.
    """
    outgoing = sockets_of(store).filter(
        pl.col("role") == "connected", pl.col("peer_key").is_null(), ~pl.col("remote").str.contains(_LOOPBACK)
    )
    own = pl.col("process_key")
    has_event_loop = pl.col("call").is_in(["event_loop", "accept"]).any().over("process_key")
    awaits_answer = (pl.col("call") == "poll") & own.is_in(outgoing["process_key"].implode()) & has_event_loop
    is_server = (role == "connected").fill_null(False) | awaits_answer.fill_null(False)
    is_server |= ~listens & ~_polls_for_strangers(store)
    return pl.when(is_server).then(pl.lit("server", PEER)).otherwise(pl.lit("client", PEER))


def _polls_for_strangers(store: Store) -> pl.Expr:
    """In a trace without sockets, an event loop that is older than the trace is more likely a server than a client."""
    if sockets_of(store).height:
        return pl.lit(False)
    outlasting = store.frame("processes").filter(pl.col("start_ns").is_null(), pl.col("end_ns").is_null())
    is_old = pl.col("process_key").is_in(outlasting["process_key"].implode())
    return (is_old & (pl.col("call") == "event_loop")).fill_null(False)
