import polars as pl

from tests.support.etl_builder import APP, MS
from tests.support.etl_builder_checks import problems, rows, stacks_of

IN_MS = (pl.col("start_ns") / MS, pl.col("duration_ns") / MS)


def disk(etl, event, time_ms, irp, took_ms=None, **values):
    timing = {} if took_ms is None else {"HighResResponseTime": int(took_ms * 10_000)}
    etl.kernel(f"DiskIO/{event}", int(time_ms * MS), Irp=irp, **timing, **values)


def test_disk_requests(etl, opened):
    etl.kernel("FileIO/FileDelete", 5 * MS, FileKey=7, FileName=r"\??\C:\old.txt")
    etl.kernel("FileIO/FileCreate", 6 * MS, FileKey=7, FileName=r"\??\C:\new.txt")
    etl.kernel("FileIO/FileRundown", 20 * MS, FileKey=8, FileName=r"\Device\Mup\host\share\a.db")
    disk(etl, "ReadInit", 1, 0xA, by=(200, 204), IssuingThreadID=104)
    etl.stack(1 * MS, 204, [APP])
    disk(etl, "Read", 3, 0xA, 2, IssuingThreadID=104, DiskNumber=1, TransferSize=4096, ByteOffset=1 << 40, FileKey=7)
    disk(etl, "Write", 8, 0xA, 1, IssuingThreadID=204, TransferSize=512, FileKey=7)
    disk(etl, "Write", 9, 0xB, 10, by=(100, 108), version=2, TransferSize=1024, FileKey=8)
    disk(etl, "FlushInit", 10, 0xA, by=(100, 104), IssuingThreadID=104)
    disk(etl, "FlushBuffers", 12, 0xA, 2, IssuingThreadID=104)
    disk(etl, "WriteInit", 13, 0xA, by=(100, 104), IssuingThreadID=104)
    trace = opened(etl)
    assert rows(trace.disk_io, *IN_MS, "tid", "device", "op", "offset_bytes", "size_bytes", "path") == [
        (-1, 10, 108, "Disk 0", "write", 0, 1024, r"\\host\share\a.db"),
        (1, 2, 104, "Disk 1", "read", 1 << 40, 4096, r"C:\old.txt"),
        (7, 1, 204, "Disk 0", "write", 0, 512, r"C:\new.txt"),
        (10, 2, 104, "Disk 0", "flush", None, 0, None),
        (13, None, 104, None, "write", None, None, None),
    ]
    assert stacks_of(trace, trace.disk_io) == [None, [APP], None, None, None]
    assert problems(trace) == {"unfinished_disk_requests": 1}


def test_service_time_leaves_out_the_wait_behind_other_requests_of_the_same_disk(etl, opened):
    for done_ms, took_ms, number in ((5, 4, 0), (6, 5, 0), (7, 5, 1), (20, 2, 0)):
        disk(etl, "Read", done_ms, done_ms, took_ms, DiskNumber=number)
    assert rows(opened(etl).disk_io, pl.col("service_ns") / MS) == [4, 1, 5, 2]


def test_the_files_of_ntfs_and_of_paging_are_no_data(etl, opened):
    contents = {
        r"C:\$LogFile": "journal", r"\Device\HarddiskVolume2\$Mft": "metadata", r"D:\$Extend\$UsnJrnl:$J": "metadata",
        r"C:\pagefile.sys": "swap", r"C:\$Recycle.Bin\a": "data", r"C:\copy\$Mft": "data",
    }  # fmt: skip
    for key, path in enumerate(contents, 1):
        etl.kernel("FileIO/FileRundown", 20 * MS, FileKey=key, FileName=path)
        disk(etl, "Write", key, key, 0.1, FileKey=key)
    assert dict(rows(opened(etl).disk_io, "path", "content")) == contents
