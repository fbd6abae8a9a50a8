"""`disk_io`. Windows logs a request when it completes, with its latency, and also when it is issued if asked to."""

import polars as pl

from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.recorded_events import Recorded
from sysprof.backends.windows.tables.request_packets import as_before
from sysprof.trace.schema import ADDRESS, INT, TEXT

_OPERATIONS = event_kinds.DISK_STARTS | event_kinds.DISK_ENDS
_METADATA_FILES = r"^\$(mft|mftmirr|volume|attrdef|bitmap|boot|badclus|secure|upcase|extend)($|[:\\])"
_FIELDS = {
    "Irp": ADDRESS, "IssuingThreadID": INT, "DiskNumber": INT, "TransferSize": INT, "ByteOffset": INT,
    "FileKey": ADDRESS,
}  # fmt: skip


def disk_io(recorded: Recorded) -> pl.DataFrame:
    rows = recorded.fields(_OPERATIONS, _FIELDS)
    # The issuer may be another thread than the one that passed the request on.
    issuers = recorded.who_ids(rows["time_ns"] - rows["duration_ns"].fill_null(0), tids=rows["IssuingThreadID"])
    rows = rows.with_columns(
        who_id=pl.coalesce(issuers, "who_id"),
        op=pl.col("event").replace(_OPERATIONS),
        is_end=pl.col("event").is_in(list(event_kinds.DISK_ENDS)),
    )
    requests = _with_starts(rows).sort("event_id")
    recorded.store.problems.add(
        "unfinished_disk_requests",
        requests.height - int(requests["is_end"].sum()),
        "The trace lacks the completions of these disk requests, so they have no duration, size or device. "
        "They were in flight when it ended, or events were lost.",
    )
    # As in PerfView: a disk is taken to work on one request at a time, and to begin when it has finished the last.
    since_last_completion = pl.col("time_ns").diff().over("DiskNumber")
    return (
        requests.with_columns(
            recorded.file_names.at(requests["FileKey"], requests["start_ns"]),
            device="Disk " + pl.col("DiskNumber").cast(TEXT),
            offset_bytes="ByteOffset",
            size_bytes=pl.when(pl.col("is_end") & (pl.col("op") == "flush")).then(0).otherwise("TransferSize"),
            service_ns=pl.when(pl.col("duration_ns").is_not_null()).then(
                pl.min_horizontal("duration_ns", since_last_completion)
            ),
        )
        .with_columns(content=_content())
        .sort("start_ns", "start_event_id")
    )


def _content() -> pl.Expr:
    """NTFS keeps its journal and its metadata in files with reserved names at the root of a volume."""
    at_root = pl.col("path").str.extract(r"^(?:[A-Za-z]:|\\Device\\[^\\]+)?\\(.*)").str.to_lowercase()
    return (
        pl.when(at_root == "$logfile").then(pl.lit("journal"))
        .when(at_root.str.contains(_METADATA_FILES)).then(pl.lit("metadata"))
        .when(at_root.is_in(["pagefile.sys", "swapfile.sys"])).then(pl.lit("swap"))
        .when(pl.col("path").is_not_null()).then(pl.lit("data"))
    )  # fmt: skip


def _with_starts(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each request: its completion, with what its issue adds, or else the issue alone."""
    follows_start = pl.col("is_end") & ~pl.col("is_end").shift(fill_value=True) & as_before("Irp") & as_before("op")

    def of_start(name: str) -> pl.Expr:
        return pl.when(follows_start).then(pl.col(name).shift())

    requests = rows.sort("Irp", maintain_order=True).with_columns(
        start_ns=pl.coalesce(pl.col("time_ns") - pl.col("duration_ns"), of_start("time_ns"), "time_ns"),
        duration_ns=pl.coalesce("duration_ns", pl.col("time_ns") - of_start("time_ns")),
        start_event_id=pl.coalesce(of_start("event_id"), "event_id"),
        who_id=pl.coalesce(of_start("who_id"), "who_id"),
        stack_id=pl.when("is_end").then(of_start("stack_id")).otherwise("stack_id"),
    )
    return requests.filter(~follows_start.shift(-1, fill_value=False))
