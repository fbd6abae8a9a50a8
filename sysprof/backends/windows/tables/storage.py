"""`disk_io` and `file_io`. In both, the address of an I/O request packet (IRP) ties a start to its end."""

import polars as pl

from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.recorded_events import Recorded
from sysprof.trace.schema import ADDRESS, INT, TEXT

_FIRST_ERROR_STATUS = 0xC000_0000


def disk_io(recorded: Recorded) -> pl.DataFrame:
    schema = {
        "Irp": ADDRESS,
        "IssuingThreadID": INT,
        "DiskNumber": INT,
        "TransferSize": INT,
        "ByteOffset": INT,
        "FileKey": ADDRESS,
    }
    operations = event_kinds.DISK_STARTS | event_kinds.DISK_ENDS
    rows = recorded.fields(operations, schema)
    # The issuer may be another thread than the one that passed the request on.
    issuers = recorded.who_ids(rows["time_ns"] - rows["duration_ns"].fill_null(0), tids=rows["IssuingThreadID"])
    rows = rows.with_columns(
        who_id=pl.coalesce(issuers, "who_id"),
        op=pl.col("event").replace(operations),
        is_end=pl.col("event").is_in(list(event_kinds.DISK_ENDS)),
    ).sort("Irp", maintain_order=True)
    follows_start = (pl.col("is_end") & ~pl.col("is_end").shift() & _as_before("Irp") & _as_before("op")).fill_null(
        False
    )

    def of_start(name: str) -> pl.Expr:
        return pl.when(follows_start).then(pl.col(name).shift())

    requests = rows.with_columns(
        start_ns=pl.coalesce(pl.col("time_ns") - pl.col("duration_ns"), of_start("time_ns"), "time_ns"),
        duration_ns=pl.coalesce("duration_ns", pl.col("time_ns") - of_start("time_ns")),
        start_event_id=pl.coalesce(of_start("event_id"), "event_id"),
        who_id=pl.coalesce(of_start("who_id"), "who_id"),
        stack_id=pl.when("is_end").then(of_start("stack_id")).otherwise("stack_id"),
    ).filter(~follows_start.shift(-1, fill_value=False))
    recorded.store.problems.add(
        "unfinished_disk_requests",
        requests.height - int(requests["is_end"].sum()),
        "The trace lacks the completions of these disk requests, so they have no duration, size or device. "
        "They were in flight when it ended, or events were lost.",
    )
    return requests.with_columns(
        recorded.file_names.at(requests["FileKey"], requests["start_ns"]),
        device="Disk " + pl.col("DiskNumber").cast(TEXT),
        offset_bytes="ByteOffset",
        size_bytes=pl.when(pl.col("is_end") & (pl.col("op") == "flush")).then(0).otherwise("TransferSize"),
    ).sort("start_ns", "start_event_id")


def file_io(recorded: Recorded) -> pl.DataFrame:
    schema = {"Irp": ADDRESS, "FileObject": ADDRESS, "FileKey": ADDRESS, "FileName": TEXT, "IoSize": INT}
    rows = recorded.fields(
        (*event_kinds.FILE_OPERATIONS, event_kinds.FILE_OPERATION_END), schema | {"ExtraInfo": INT, "NtStatus": INT}
    )
    is_end = pl.col("event") == event_kinds.FILE_OPERATION_END

    def of_end(name: str) -> pl.Expr:
        return pl.when((is_end & _as_before("Irp")).shift(-1)).then(pl.col(name).shift(-1))

    # The end of a read or write says how much was moved, which can be less than was asked for.
    moved = pl.when(of_end("NtStatus") >= _FIRST_ERROR_STATUS).then(0).otherwise(of_end("ExtraInfo"))
    operations = rows.sort("Irp", maintain_order=True).with_columns(
        duration_ns=of_end("time_ns") - pl.col("time_ns"),
        size_bytes=pl.when(pl.col("IoSize").is_not_null()).then(pl.min_horizontal(moved, "IoSize")),
        op=pl.col("event").replace(event_kinds.FILE_OPERATIONS),
    )
    operations = operations.filter(~is_end).sort("FileObject", "event_id")
    recorded.store.problems.add(
        "unfinished_file_operations",
        operations["duration_ns"].null_count(),
        "The trace lacks the ends of these file operations, so they have no duration. They were in flight when it "
        "ended, or it was recorded without the keyword FileIO.",
    )
    # An open names its file object, until that is closed.
    is_first_use = ~_as_before("FileObject") | (pl.col("op") == "open") | (pl.col("op").shift() == "close")
    opening = pl.when(is_first_use.fill_null(True)).then(pl.int_range(pl.len())).forward_fill()
    opened = pl.lit(recorded.volumes.dos_paths(operations["FileName"])).gather(opening)
    path = pl.coalesce(recorded.file_names.at(operations["FileKey"], operations["time_ns"]), opened)
    return operations.with_columns(path=path, start_ns="time_ns", start_event_id="event_id").sort("event_id")


def _as_before(name: str) -> pl.Expr:
    return pl.col(name) == pl.col(name).shift()
