"""`descriptor_uses`: the file or socket of the system call in which a sample or a switch found its thread.

No call is traced for this. While a thread is in the kernel, its saved registers still hold the call's arguments.
"""

from collections.abc import Iterator

import polars as pl
from polars.io.plugins import register_io_source

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.descriptors import TENANCY, as_descriptor, in_tenancies, with_meanings
from sysprof.backends.linux.tables.file_io import opened_descriptors
from sysprof.backends.linux.tables.sockets import find_sockets
from sysprof.backends.linux.tables.tracepoints import key_of
from sysprof.trace.batches import served
from sysprof.trace.schema import KEYED, conform
from sysprof.trace.system_calls import system_calls_of

_SIZED = ("read", "write", "pread", "pwrite", "recv", "recvfrom", "send", "sendto")
"""Their first argument is the descriptor, and their third a number of bytes."""
_UNSIZED = (
    "readv", "writev", "preadv", "pwritev", "preadv2", "pwritev2", "recvmsg", "sendmsg", "recvmmsg", "sendmmsg",
    "accept", "accept4", "connect", "shutdown", "fsync", "fdatasync", "sync_file_range", "fallocate", "ftruncate",
    "fadvise", "readahead", "flock", "fcntl", "ioctl", "lseek", "fstat", "getdents",
)  # fmt: skip


_EVENT_COLUMNS = ("event_id", "time_ns", "who_id", "stack_id")


def descriptor_uses(recorded: Recorded) -> pl.LazyFrame:
    """It can grow with every switch, so it is made a window of time at a time, whenever it is read."""
    schema, types = KEYED["descriptor_uses"], recorded.store.frame("event_types")
    type_ids = (types["primary"] | (types["kind"] == "switch")).arg_true().to_list()
    opens, sockets = opened_descriptors(recorded), find_sockets(recorded).rows
    by_inode = sockets.select("inode", "socket_key").unique("inode")
    named = sockets.drop_nulls("fd").select("socket_key", "fd", "call_ns", process_key="caller_key")
    by_call = in_tenancies(recorded, named, "call_ns").select(*TENANCY, traced_key="socket_key")
    by_call = by_call.unique(TENANCY, keep="none")

    def windows(predicate: pl.Expr | None) -> Iterator[pl.LazyFrame]:
        for window in recorded.windows(predicate):
            if (arguments := window.call_arguments()).is_empty():
                continue
            events = recorded.assembly.windows.of_types(window.indices, type_ids, _EVENT_COLUMNS)
            uses = with_meanings(recorded, calls_on_descriptors(recorded, events, arguments), opens)
            uses = uses.join(by_inode, on="inode", how="left").join(by_call, on=TENANCY, how="left")
            socket_key = pl.coalesce("socket_key", pl.when(pl.col("path").is_null()).then("traced_key"))
            yield conform(uses.with_columns(socket_key=socket_key).sort("event_id").lazy(), schema)

    def batches(
        columns: list[str] | None, predicate: pl.Expr | None, most_rows: int | None, _batch_rows: int | None
    ) -> Iterator[pl.DataFrame]:
        return served(windows(None if most_rows else predicate), columns, predicate, most_rows)

    return register_io_source(batches, schema=schema)


def calls_on_descriptors(recorded: Recorded, events: pl.DataFrame, arguments: pl.DataFrame) -> pl.DataFrame:
    """Those of the keyed events that came in such a call, with the `call`, its `fd` and its `size_bytes`."""
    rows = events.drop_nulls(_EVENT_COLUMNS)
    rows = rows.with_columns(system_calls_of(recorded.store, rows["stack_id"]))
    rows = rows.filter(pl.col("call").is_in([*_SIZED, *_UNSIZED])).join(arguments, on="event_id")
    return rows.select(
        *_EVENT_COLUMNS,
        "call",
        key_of(recorded, "process_key"),
        fd=as_descriptor("argument_0"),
        size_bytes=pl.when(pl.col("call").is_in(_SIZED), pl.col("argument_2") >= 0).then("argument_2"),
    )
