"""`file_io` from the system calls that open and sync files."""

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.tracepoints import in_order, key_of, losses_before, rows_of

_OPS = {
    **dict.fromkeys(("open", "openat", "openat2", "creat"), "open"),
    **dict.fromkeys(("fsync", "fdatasync", "sync_file_range", "syncfs", "sync", "msync"), "sync"),
}
# These give a descriptor a new meaning, or take it away. They are read only to forget its path.
_REBINDING = ("dup", "dup2", "dup3")
_COLUMNS = ("event_id", "time_ns", "who_id", "stack_id")


def file_io(recorded: Recorded) -> pl.LazyFrame:
    entries, exits = [], []
    for call, op in _OPS.items():
        rows = rows_of(recorded, f"syscalls:sys_enter_{call}", _COLUMNS, "fd", "__filename_val", "__pathname_val")
        if rows is not None:
            path = pl.coalesce("f___filename_val", "f___pathname_val").replace("", None)
            entries.append(rows.select(*_COLUMNS, call=pl.lit(call), op=pl.lit(op), fd="f_fd", path=path))
    if not entries:
        return pl.LazyFrame()
    for call in (*_OPS, *_REBINDING):
        if (rows := rows_of(recorded, f"syscalls:sys_exit_{call}", _COLUMNS[:3], "ret")) is not None:
            exits.append(rows.with_columns(call=pl.lit(call), binds=_OPS.get(call) != "sync"))
    events = in_order([*entries, *exits]).with_columns(key_of(recorded, "thread_key"), key_of(recorded, "process_key"))
    events = events.with_columns(losses_before(recorded, events))

    def beside(column: str, step: int) -> pl.Expr:
        return pl.col(column).shift(step).over("thread_key")

    def same_call(step: int) -> pl.Expr:
        other_half = beside("op", step).is_null() != pl.col("op").is_null()
        return other_half & (beside("call", step) == pl.col("call")) & (beside("losses", step) == pl.col("losses"))

    events = events.with_columns(
        duration_ns=pl.when(same_call(-1)).then(beside("time_ns", -1) - pl.col("time_ns")),
        opened=pl.when(same_call(1)).then(beside("path", 1)),
    )
    operations = events.drop_nulls("op")
    if exits:
        operations = _with_paths_of_descriptors(recorded, operations, events.filter("binds"))
    unfinished = operations.filter(pl.col("duration_ns").is_null())
    if exits and events.select(pl.col("f_ret").filter("binds").min() >= 0).item():
        # The recording kept the results of successful opens alone, so an open without one failed.
        unfinished = unfinished.filter(pl.col("op") != "open")
    recorded.store.problems.add(
        "unfinished_file_operations",
        unfinished.height,
        "Opens and syncs have no end in the trace, so their duration is null. They outlasted it, events were lost, or "
        "their sys_exit event was not recorded.",
    )
    return operations.lazy().rename({"time_ns": "start_ns", "event_id": "start_event_id"})


def _with_paths_of_descriptors(recorded: Recorded, operations: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """A sync names its file by a descriptor. The process's latest open that returned it has the path."""
    bindings = [results.select("event_id", "process_key", "losses", fd="f_ret", fd_path="opened")]
    if (closes := rows_of(recorded, "syscalls:sys_enter_close", _COLUMNS[:3], "fd")) is not None:
        bindings.append(
            closes.select("event_id", key_of(recorded, "process_key"), losses_before(recorded, closes), fd="f_fd")
        )
    key = ("process_key", "losses", "fd")
    rows = operations.join_asof(in_order(bindings).drop_nulls(key), on="event_id", by=key, check_sortedness=False)
    return rows.with_columns(path=pl.coalesce("path", "fd_path"))
