"""TCP sockets as the tracepoint of their changes of state shows them, however briefly they lived."""

import polars as pl

from sysprof.backends.linux.endpoints import (
    CLOSE,
    CLOSE_WAIT,
    ESTABLISHED,
    FIN_WAIT1,
    LAST_ACK,
    LISTEN,
    STATE_CHANGES,
    SYN_RECV,
    SYN_SENT,
    host_text,
)
from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.tracepoints import (
    HARD_INTERRUPT,
    SOFT_INTERRUPT,
    in_order,
    key_of,
    rows_of,
)
from sysprof.trace.schema import FLAG, INT, KEY, TEXT, Schema

TRACED: Schema = {
    "traced_id": INT, "role": TEXT, "local": TEXT, "remote": TEXT, "start_ns": INT, "end_ns": INT, "got_fin": FLAG,
    # The thread that made the socket, or else closed it; the descriptor that it named in that call; and when.
    "who_id": KEY, "fd": INT, "call_ns": INT,
}  # fmt: skip
_COLUMNS = ("event_id", "time_ns", "who_id")
_IPPROTO_TCP, _IPV6_BYTES = 6, 16
_DESCRIPTOR_OF_CALL = {
    "connect": "fd", "close": "fd", "shutdown": "fd", "dup2": "newfd", "dup3": "newfd",
    # These close sockets without naming them.
    "close_range": "none", "exit_group": "none",
}  # fmt: skip
_SAME_CALL_NS = 1_000_000
"""The end of a call is not recorded. A change of state that comes later than this is not put down to it."""


def traced_connections(recorded: Recorded) -> pl.DataFrame:
    """A socket that was there before the recording has no start and no role."""
    changes = _changes(recorded)
    if changes is None:
        return pl.DataFrame(schema=TRACED)
    old, new = pl.col("f_oldstate"), pl.col("f_newstate")
    role = pl.coalesce(
        pl.when(new == SYN_SENT).then(pl.lit("connected")),
        pl.when(new == LISTEN).then(pl.lit("listening")),
        pl.when(old == SYN_RECV, new == ESTABLISHED).then(pl.lit("accepted")),
    )
    # The kernel gives the memory of a socket that has ended to the next.
    changes = changes.sort("f_skaddr", "event_id").with_columns(role=role)
    is_first = pl.col("role").is_not_null() | (new.shift() == CLOSE) | pl.col("f_skaddr").diff().ne_missing(0)
    changes = changes.with_columns(traced_id=is_first.fill_null(True).cum_sum().cast(INT))
    sockets = changes.group_by("traced_id").agg(
        pl.col("role").first(),
        # A socket that connects gets its port a moment after its first change.
        pl.col("local", "remote").drop_nulls().first(),
        start_ns=pl.col("time_ns").filter(pl.col("role").is_not_null()).first(),
        end_ns=pl.col("time_ns").filter(new == CLOSE).first(),
        got_fin=(new == LAST_ACK).any(),
    )
    sockets = sockets.drop_nulls("local").join(_owners(recorded, changes), on="traced_id", how="left")
    return sockets.select(pl.col(name).cast(dtype) for name, dtype in TRACED.items()).sort("traced_id")


def _changes(recorded: Recorded) -> pl.DataFrame | None:
    numbers = ("skaddr", "oldstate", "newstate", "sport", "dport", "protocol", "common_flags")
    rows = rows_of(recorded, STATE_CHANGES, _COLUMNS, *numbers)
    hosts = recorded.fields(STATE_CHANGES, "saddr_v6", "daddr_v6", columns=("event_id",))
    if rows is None or hosts is None or hosts.dtypes[1:] != [pl.Binary, pl.Binary]:
        return None
    rows = rows.hstack(hosts.drop("event_id"))

    def endpoint(host: str, port: str) -> pl.Expr:
        """The IPv6 fields hold an IPv4 address too."""
        packed = hosts[host].drop_nulls().unique().to_list()
        texts = {address: host_text(address) for address in packed if len(address) == _IPV6_BYTES}
        host_texts = (
            pl.col(host).replace_strict(texts, default=None, return_dtype=TEXT) if texts else pl.lit(None, TEXT)
        )
        return pl.when(pl.col(port) > 0).then(pl.concat_str(host_texts, port, separator=":"))

    rows = rows.filter(pl.col("f_protocol") == _IPPROTO_TCP, pl.col("f_oldstate") != pl.col("f_newstate"))
    # A copy of a listener has only part of its addresses at first.
    rows = rows.filter(pl.col("f_newstate") != SYN_RECV)
    return rows.with_columns(local=endpoint("f_saddr_v6", "f_sport"), remote=endpoint("f_daddr_v6", "f_dport"))


def _owners(recorded: Recorded, changes: pl.DataFrame) -> pl.DataFrame:
    """Most changes come with a packet, in an interrupt. Those that a call makes show who holds the socket."""
    old, new = pl.col("f_oldstate"), pl.col("f_newstate")
    is_abort = (new == CLOSE) & old.is_in([ESTABLISHED, CLOSE_WAIT])
    in_task = pl.col("f_common_flags") & (HARD_INTERRUPT | SOFT_INTERRUPT) == 0
    own = changes.filter(in_task, new.is_in([SYN_SENT, LISTEN, FIN_WAIT1, LAST_ACK]) | is_abort)
    own = own.unique("traced_id", keep="first").sort("event_id").with_columns(key_of(recorded, "thread_key"))
    calls = [
        rows.select("event_id", key_of(recorded, "thread_key"), call=pl.lit(call), fd=f"f_{field}", call_ns="time_ns")
        for call, field in _DESCRIPTOR_OF_CALL.items()
        if (rows := rows_of(recorded, f"syscalls:sys_enter_{call}", _COLUMNS, field)) is not None
    ]
    if not calls:
        return own.select("traced_id", "who_id", fd=None, call_ns=None)
    own = own.join_asof(in_order(calls), on="event_id", by="thread_key", check_sortedness=False)
    # A packet that arrives during a call is handled by the caller too, so a reset may look like an abort.
    fits = pl.when(pl.col("call") == "connect").then(new == SYN_SENT).otherwise(new.is_in([FIN_WAIT1, LAST_ACK]))
    is_its_call = fits & (pl.col("time_ns") - pl.col("call_ns") < _SAME_CALL_NS)
    # One call changes one socket.
    is_its_call &= pl.struct("thread_key", "call_ns").is_first_distinct()
    return own.select("traced_id", "who_id", pl.when(is_its_call).then(pl.col("fd", "call_ns")))
