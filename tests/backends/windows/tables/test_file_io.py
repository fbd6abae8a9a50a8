import polars as pl
import pytest

from tests.support.etl_builder import MS
from tests.support.etl_builder_checks import problems, rows

IN_MS = (pl.col("start_ns") / MS, pl.col("duration_ns") / MS)


@pytest.mark.parametrize("version", [2, 3])
def test_file_operations(etl, opened, version):
    def operation(event, time_ms, end=None, **values):
        etl.kernel(f"FileIO/{event}", time_ms * MS, version=version, Irp=1, ThreadID=104, FileObject=5, **values)
        if end is not None:
            etl.kernel("FileIO/OperationEnd", (time_ms + 1) * MS, version=version, Irp=1, **end)

    etl.kernel("FileIO/FileRundown", 20 * MS, FileKey=9, FileName=r"C:\known.txt")
    operation("Create", 1, {}, FileName=r"\??\C:\opened.txt")
    operation("Read", 3, {"ExtraInfo": 10}, IoSize=4096)
    operation("Read", 5, {"NtStatus": 0xC0000011}, IoSize=4096)
    operation("Flush", 7, {})
    operation("Close", 9, {})
    operation("QueryInfo", 11, {})
    operation("Write", 13, IoSize=77, FileKey=9)
    trace, path = opened(etl), r"C:\opened.txt"
    assert rows(trace.file_io, *IN_MS, "op", "path", "size_bytes") == [
        (1, 1, "open", path, None), (3, 1, "read", path, 10), (5, 1, "read", path, 0), (7, 1, "sync", path, None),
        (9, 1, "close", path, None), (11, 1, "query_info", None, None), (13, None, "write", r"C:\known.txt", 77),
    ]  # fmt: skip
    assert set(rows(trace.file_io, "process")) == {"app.exe"}
    assert problems(trace) == {"unfinished_file_operations": 1}


def test_offsets_failures_and_counts_of_calls(etl, opened):
    not_found, reparse, paging = 0xC0000034, 0x104, 0x2
    for time_ms, (event, status, values) in enumerate([
        ("Create", not_found, {}), ("Create", reparse, {}), ("Read", 0, {"Offset": 8192, "IoSize": 100}),
        ("Read", 0, {"IoSize": 4096, "IoFlags": paging}), ("Write", 0, {"Offset": -1, "IoSize": 7}),
    ], 1):  # fmt: skip
        etl.kernel(f"FileIO/{event}", time_ms * MS, Irp=1, ThreadID=104, **values)
        etl.kernel("FileIO/OperationEnd", time_ms * MS, Irp=1, NtStatus=status, ExtraInfo=values.get("IoSize", 0))
    trace = opened(etl)
    assert rows(trace.file_io, "status", "offset_bytes") == [(not_found, None), (0, None), (0, 8192), (0, 0), (0, None)]
    assert rows(trace.processes, "read_calls", "read_call_bytes", "write_calls", "write_call_bytes") == [
        (1, 100, 1, 7), (0, 0, 0, 0),
    ]  # fmt: skip
