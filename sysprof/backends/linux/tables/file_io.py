"""`file_io` from the system calls that open and sync files."""

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.descriptors import as_descriptor, in_tenancies, with_meanings
from sysprof.backends.linux.tables.tracepoints import in_order, key_of, losses_before, rows_of
from sysprof.trace.schema import INT, TEXT

_OPS = {
    **dict.fromkeys(("open", "openat", "openat2", "creat"), "open"),
    **dict.fromkeys(("fsync", "fdatasync", "sync_file_range", "syncfs", "sync", "msync"), "sync"),
}
# These give a descriptor a new meaning. They are read only to forget its path.
_REBINDING = ("dup", "dup2", "dup3")
_COLUMNS = ("event_id", "time_ns", "who_id", "stack_id")
_O_TMPFILE = 0o20000000
"""Such an open names a folder, and gives a file without a name."""


def file_io(recorded: Recorded) -> pl.DataFrame:
    events = _paired_events(recorded)
    if events is None:
        return pl.DataFrame()
    operations = events.drop_nulls("op").rename({"path": "given_path"})
    operations = with_meanings(recorded, operations, opened_descriptors(recorded)).sort("event_id")
    unfinished = operations.filter(pl.col("duration_ns").is_null())
    if events.select(pl.col("result").filter("binds").min() >= 0).item():
        # The recording kept the results of successful opens alone, so an open without one failed.
        unfinished = unfinished.filter(pl.col("op") != "open")
    recorded.store.problems.add(
        "unfinished_file_operations",
        unfinished.height,
        "Opens and syncs have no end in the trace, so their duration is null. They outlasted it, events were lost, or "
        "their sys_exit event was not recorded.",
    )
    operations = operations.with_columns(path=pl.coalesce("given_path", "path"))
    return operations.rename({"time_ns": "start_ns", "event_id": "start_event_id"})


def opened_descriptors(recorded: Recorded) -> pl.DataFrame:
    """When a call gave a process a descriptor, and the `path` that the program gave, if it is known; by tenancy."""

    def build() -> pl.DataFrame:
        opens = pl.DataFrame(schema={"time_ns": INT, "process_key": INT, "fd": INT, "path": TEXT})
        if (events := _paired_events(recorded)) is not None:
            results = events.filter("binds", pl.col("result") >= 0)
            opens = results.select("time_ns", "process_key", fd="result", path="opened")
        return in_tenancies(recorded, opens)

    return recorded.store.cached("opened_descriptors", build)


def _paired_events(recorded: Recorded) -> pl.DataFrame | None:
    """An entry has an `op`, and gets `duration_ns` and `status` from its exit. An exit gets `opened` from its entry."""

    def beside(column: str, step: int) -> pl.Expr:
        return pl.col(column).shift(step).over("thread_key")

    def same_call(step: int) -> pl.Expr:
        other_half = beside("op", step).is_null() != pl.col("op").is_null()
        return other_half & (beside("call", step) == pl.col("call")) & (beside("losses", step) == pl.col("losses"))

    def build() -> pl.DataFrame | None:
        if not (entries := _entries(recorded)):
            return None
        events = in_order([*entries, *_exits(recorded)])
        events = events.with_columns(
            key_of(recorded, "thread_key"), key_of(recorded, "process_key"), losses_before(recorded, events)
        )
        events = events.with_columns(is_answered=same_call(-1))
        return events.with_columns(
            duration_ns=pl.when("is_answered").then(beside("time_ns", -1) - pl.col("time_ns")),
            status=pl.when("is_answered").then((-beside("result", -1)).clip(0)),
            opened=pl.when(same_call(1) & ~beside("is_nameless", 1)).then(beside("path", 1)),
        )

    return recorded.store.cached("file_calls", build)


def _entries(recorded: Recorded) -> list[pl.DataFrame]:
    entries, fields = [], ("fd", "flags", "offset", "__filename_val", "__pathname_val")
    for call, op in _OPS.items():
        if (rows := rows_of(recorded, f"syscalls:sys_enter_{call}", _COLUMNS, *fields)) is not None:
            entries.append(
                rows.select(
                    *_COLUMNS,
                    call=pl.lit(call),
                    op=pl.lit(op),
                    fd=as_descriptor("f_fd"),
                    offset_bytes="f_offset",
                    path=pl.coalesce("f___filename_val", "f___pathname_val").replace("", None),
                    is_nameless=pl.col("f_flags").fill_null(0) & _O_TMPFILE != 0,
                    result=pl.lit(None, INT),
                    binds=False,
                )
            )
    return entries


def _exits(recorded: Recorded) -> list[pl.DataFrame]:
    return [
        rows.rename({"f_ret": "result"}).with_columns(call=pl.lit(call), binds=_OPS.get(call) != "sync")
        for call in (*_OPS, *_REBINDING)
        if (rows := rows_of(recorded, f"syscalls:sys_exit_{call}", _COLUMNS[:3], "ret")) is not None
    ]
