"""Who talked to whom over sockets, and how much."""

from typing import Literal, TypeAlias, get_args

import polars as pl

from sysprof.analysis.events import was_recorded
from sysprof.analysis.query.buckets import Buckets
from sysprof.analysis.query.groups import By, Grouping, ratio, total
from sysprof.analysis.query.owners import process_names
from sysprof.trace.store import Store
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View, looked_up

WholeProcess: TypeAlias = Literal["process", "process_name", "cgroup"]
_OfASocket: TypeAlias = Literal["socket_key", "protocol", "role", "address", "local", "remote", "peer", "peer_key"]
_Word: TypeAlias = _OfASocket | WholeProcess
_OF_A_SOCKET = get_args(_OfASocket)
_WORDS = (*_OF_A_SOCKET, *get_args(WholeProcess))
_BYTES = ("sent_bytes", "received_bytes")


def socket_summary(trace: Trace, *, by: By[_Word] = ("process", "protocol", "role", "address", "peer")) -> pl.DataFrame:
    """The number of sockets, their bytes in the range, their retransmits and their median RTT. Most bytes first.

    Args:
        by: What to group by: one word, several, or None for a single row.
            `address` is where the server listens, and `peer` is the name of the process at the other end.

    Example:
        >>> sysprof.analysis.socket_summary(trace, by=("process", "peer"))
    """
    view = view_of(trace)
    grouping = Grouping(view, by, _WORDS)
    moved = view.everyone().scan("network_io").group_by("socket_key").agg(pl.col(_BYTES).sum())
    rows = view.scan("sockets").select("socket_key", "who_id", "retransmits", "rtt_ns")
    rows = _described(view.store, rows).join(moved, on="socket_key", how="left")
    # Linux counts the bytes of TCP connections alone. Those of other sockets are unknown, not 0.
    is_counted = pl.col("retransmits").is_not_null()
    rows = rows.with_columns(pl.coalesce(name, pl.when(is_counted).then(0)) for name in _BYTES)
    totals = grouping.totals(
        rows,
        pl.len().alias("sockets"),
        *(total(name).alias(name) for name in (*_BYTES, "retransmits")),
        pl.col("rtt_ns").quantile(0.5, "equiprobable").cast(pl.Int64, strict=False),
        _bytes=pl.sum_horizontal(_BYTES).sum(),
    )
    return grouping.ranked(totals, "_bytes", "sockets").drop("_bytes")


def network_over_time(trace: Trace, *, by: By[_Word] = None, buckets: int = 100) -> pl.DataFrame:
    """The bytes sent and received in each part of the range.

    Args:
        by: What to group by: one word, several, or None for a single row.
        buckets: The number of equal parts.

    Example:
        >>> sysprof.analysis.network_over_time(trace, by="process", buckets=20)
    """
    view = view_of(trace)
    grouping, parts = Grouping(view, by, _WORDS), Buckets(view, buckets)
    rows = grouping.keyed(_described(view.store, _spread(view, parts)))
    moved = rows.group_by(*grouping.keys, "bucket").agg(pl.col(_BYTES).sum()).collect()
    moved = parts.timeline(moved, grouping, was_recorded(view, "sockets")).with_columns(pl.col(_BYTES).fill_null(0))
    rate = ratio(pl.sum_horizontal(_BYTES) * 1e9, pl.col("end_ns") - pl.col("start_ns"))
    return grouping.named(moved.with_columns(bytes_per_s=rate))


def socket_descriptions(store: Store) -> pl.DataFrame:
    """For each socket, in the order of their keys: what `by` can ask of it."""

    def build() -> pl.DataFrame:
        peers = process_names(store).select(peer_key="process_key", peer="process")
        rows = store.frame("sockets").join(peers, on="peer_key", how="left", maintain_order="left")
        is_server = pl.col("role").is_in(["listening", "accepted"])
        address = pl.when(is_server).then("local").otherwise(pl.coalesce("remote", "local"))
        return rows.with_columns(address=address).select(_OF_A_SOCKET)

    return store.cached("socket_descriptions", build)


def _described(store: Store, rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.with_columns(
        looked_up(column, "socket_key") for column in socket_descriptions(store).drop("socket_key")
    )


def _spread(view: View, parts: Buckets) -> pl.LazyFrame:
    """The rows of `network_io` by `bucket`. Linux's are readings, whose bytes are shared out evenly over the time since
    the socket's previous one. Otherwise a steady stream would look like bursts.
    """
    rows, end = view.scan("network_io"), pl.col("time_ns")
    if view.store.info.os != "linux":
        return rows.with_columns(parts.of(end))
    start = pl.col("from_ns")
    rows = rows.with_columns(from_ns=end.shift().over("socket_key").fill_null(view.start_ns))
    rows = rows.filter(pl.sum_horizontal(_BYTES) > 0)
    rows = rows.with_columns(bucket=pl.int_ranges(parts.of(start), parts.of(end) + 1)).explode("bucket")

    def bytes_until(name: str, edge: str) -> pl.Expr:
        share = ratio(looked_up(parts.table[edge], "bucket") - start, end - start).clip(0, 1)
        return (pl.col(name) * share.fill_null(int(edge == "end_ns"))).round().cast(pl.Int64)

    return rows.with_columns(bytes_until(name, "end_ns") - bytes_until(name, "start_ns") for name in _BYTES)
