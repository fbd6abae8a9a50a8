"""`file_io`, and each process's count of reads and writes. An operation and its end are two events."""

import polars as pl

from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.recorded_events import Recorded
from sysprof.backends.windows.tables.request_packets import as_before
from sysprof.trace.schema import ADDRESS, INT, TEXT
from sysprof.trace.view import looked_up

_FIELDS = {
    "Irp": ADDRESS, "FileObject": ADDRESS, "FileKey": ADDRESS, "FileName": TEXT, "Offset": INT, "IoSize": INT,
    "IoFlags": INT, "ExtraInfo": INT, "NtStatus": INT,
}  # fmt: skip
# The top two bits of an NTSTATUS are its severity: success, information, warning, error.
_FIRST_WARNING, _FIRST_ERROR = 0x8000_0000, 0xC000_0000
_IRP_PAGING_IO = 0x2


def file_io(recorded: Recorded) -> pl.DataFrame:
    return recorded.store.cached("file_operations", lambda: _operations(recorded))


def with_call_counts(recorded: Recorded, processes: pl.LazyFrame) -> pl.LazyFrame:
    """What the memory manager reads and writes for a process or its cache is no call of that process."""
    calls = file_io(recorded).lazy().filter(pl.col("IoFlags") & _IRP_PAGING_IO == 0)
    is_read, is_write, size = pl.col("op") == "read", pl.col("op") == "write", pl.col("size_bytes")
    figures = {
        "read_calls": is_read.sum().cast(INT),
        "write_calls": is_write.sum().cast(INT),
        "read_call_bytes": size.filter(is_read).sum(),
        "write_call_bytes": size.filter(is_write).sum(),
    }
    counts = calls.group_by(looked_up(recorded.assembly.identities.table["process_key"], "who_id")).agg(**figures)
    return processes.update(counts, on="process_key").with_columns(pl.col(*figures).fill_null(0))


def _operations(recorded: Recorded) -> pl.DataFrame:
    rows = recorded.fields((*event_kinds.FILE_OPERATIONS, event_kinds.FILE_OPERATION_END), _FIELDS)
    is_end = pl.col("event") == event_kinds.FILE_OPERATION_END

    def of_end(name: str) -> pl.Expr:
        return pl.when((is_end & as_before("Irp")).shift(-1)).then(pl.col(name).shift(-1))

    status = of_end("NtStatus")
    # The end of a read or write says how much was moved, which can be less than was asked for.
    moved = pl.when(status >= _FIRST_ERROR).then(0).otherwise(of_end("ExtraInfo"))
    operations = rows.sort("Irp", maintain_order=True).with_columns(
        duration_ns=of_end("time_ns") - pl.col("time_ns"),
        size_bytes=pl.when(pl.col("IoSize").is_not_null()).then(pl.min_horizontal(moved, "IoSize")),
        # A negative offset stands for the file's end or its current position.
        offset_bytes=pl.when(pl.col("Offset") >= 0).then("Offset"),
        status=pl.when(status < _FIRST_WARNING).then(0).otherwise(status),
        op=pl.col("event").replace(event_kinds.FILE_OPERATIONS),
    )
    operations = operations.filter(~is_end).sort("FileObject", "event_id")
    recorded.store.problems.add(
        "unfinished_file_operations",
        operations["duration_ns"].null_count(),
        "The trace lacks the ends of these file operations, so they have no duration or status. They were in flight "
        "when it ended, or it was recorded without the keyword FileIO.",
    )
    return operations.select(
        "who_id", "duration_ns", "op", "size_bytes", "offset_bytes", "status", "stack_id", "IoFlags",
        path=_paths(recorded, operations), start_ns="time_ns", start_event_id="event_id",
    ).sort("start_event_id")  # fmt: skip


def _paths(recorded: Recorded, operations: pl.DataFrame) -> pl.Expr:
    """For rows in the order of their file objects. An open names its object, until that is closed."""
    is_first_use = ~as_before("FileObject") | (pl.col("op") == "open") | (pl.col("op").shift() == "close")
    opening = pl.when(is_first_use).then(pl.int_range(pl.len())).forward_fill()
    opened = pl.lit(recorded.volumes.dos_paths(operations["FileName"])).gather(opening)
    return pl.coalesce(recorded.file_names.at(operations["FileKey"], operations["time_ns"]), opened)
