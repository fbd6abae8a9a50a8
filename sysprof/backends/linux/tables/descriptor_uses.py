"""`descriptor_uses`: the file or socket of the system call in which a sample or a switch found its thread.

No call is traced for this. While a thread is in the kernel, its saved registers still hold the call's arguments.
"""

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.descriptors import TENANCY, as_descriptor, in_tenancies, with_meanings
from sysprof.backends.linux.tables.file_io import opened_descriptors
from sysprof.backends.linux.tables.sockets import find_sockets
from sysprof.backends.linux.tables.tracepoints import key_of
from sysprof.trace.system_calls import system_calls_of
from sysprof.trace.view import View

_SIZED = ("read", "write", "pread", "pwrite", "recv", "recvfrom", "send", "sendto")
"""Their first argument is the descriptor, and their third a number of bytes."""
_UNSIZED = (
    "readv", "writev", "preadv", "pwritev", "preadv2", "pwritev2", "recvmsg", "sendmsg", "recvmmsg", "sendmmsg",
    "accept", "accept4", "connect", "shutdown", "fsync", "fdatasync", "sync_file_range", "fallocate", "ftruncate",
    "fadvise", "readahead", "flock", "fcntl", "ioctl", "lseek", "fstat", "getdents",
)  # fmt: skip


def descriptor_uses(recorded: Recorded) -> pl.DataFrame:
    events = View(recorded.store).events(pl.col("primary") | (pl.col("kind") == "switch"))
    uses = calls_on_descriptors(recorded, events)
    if uses.is_empty():
        return uses
    sockets = find_sockets(recorded).rows
    by_inode = sockets.select("inode", "socket_key").unique("inode")
    named = sockets.drop_nulls("fd").select("socket_key", "fd", "call_ns", process_key="caller_key")
    by_call = in_tenancies(recorded, named, "call_ns").select(*TENANCY, traced_key="socket_key")
    uses = uses.join(by_inode, on="inode", how="left")
    uses = uses.join(by_call.unique(TENANCY, keep="none"), on=TENANCY, how="left")
    socket_key = pl.coalesce("socket_key", pl.when(pl.col("path").is_null()).then("traced_key"))
    return uses.with_columns(socket_key=socket_key).sort("event_id")


def calls_on_descriptors(recorded: Recorded, events: pl.LazyFrame) -> pl.DataFrame:
    """Those of the keyed events that came in such a call, with its `call`, `size_bytes`, and `path` or `inode`."""
    arguments = recorded.call_arguments()
    if arguments.is_empty():
        return pl.DataFrame()
    rows = events.select("event_id", "time_ns", "who_id", "stack_id").drop_nulls().collect()
    rows = rows.with_columns(system_calls_of(recorded.store, rows["stack_id"]))
    rows = rows.filter(pl.col("call").is_in([*_SIZED, *_UNSIZED])).join(arguments, on="event_id")
    rows = rows.select(
        "event_id", "time_ns", "who_id", "stack_id", "call", key_of(recorded, "process_key"),
        fd=as_descriptor("argument_0"),
        size_bytes=pl.when(pl.col("call").is_in(_SIZED), pl.col("argument_2") >= 0).then("argument_2"),
    )  # fmt: skip
    return with_meanings(recorded, rows, opened_descriptors(recorded))
