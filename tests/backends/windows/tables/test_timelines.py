"""Thread states, disk and file operations, and memory."""

import polars as pl
import pytest

from sysprof_parsers.etl import headers
from sysprof_parsers.etl.compact_switches import FULL, IDLE, IDLE_SHORT, LITE
from tests.support.etl_builder import APP, KERNEL, MS, READY, TERMINATED
from tests.support.etl_builder_checks import fields, problems, rows, stacks_of

EXECUTIVE, DELAY, PAGE_IN, ALERT_BY_THREAD_ID = 0, 4, 9, 37
IN_MS = (pl.col("start_ns") / MS, pl.col("duration_ns") / MS)


def known_states(trace, tid):
    return trace.thread_states.filter(pl.col("tid") == tid, pl.col("state") != "unknown")


def disk(etl, event, time_ms, irp, took_ms=None, **values):
    timing = {} if took_ms is None else {"HighResResponseTime": int(took_ms * 10_000)}
    etl.kernel(f"DiskIO/{event}", int(time_ms * MS), Irp=irp, **timing, **values)


def test_a_wait_has_its_reason_its_stack_and_its_waker(etl, opened):
    etl.switch(1 * MS, 0, 104)
    etl.switch(2 * MS, 104, 204, reason=ALERT_BY_THREAD_ID)
    etl.ready(5 * MS, 104, by=(200, 204))
    etl.switch(6 * MS, 204, 104, READY, frames=[KERNEL, APP + 1])
    etl.switch(7 * MS, 104, 204, reason=DELAY, frames=[KERNEL, APP + 9])
    etl.ready(9 * MS, 104, by=(200, 204), from_dpc=True)
    etl.switch(10 * MS, 204, 104, READY, frames=[KERNEL, APP + 2])
    etl.switch(11 * MS, 104, 204, reason=PAGE_IN)
    etl.ready(12 * MS, 104)
    etl.switch(13 * MS, 204, 104, READY)
    etl.switch(14 * MS, 104, 0, TERMINATED)
    trace = opened(etl)
    assert rows(known_states(trace, 104), *IN_MS, "state", "reason", "waker_tid") == [
        (1, 1, "running", None, None), (2, 3, "sleeping", "futex", 204), (5, 1, "runnable", "woken", None),
        (6, 1, "running", None, None), (7, 2, "sleeping", "timer", None), (9, 1, "runnable", "woken", None),
        (10, 1, "running", None, None), (11, 1, "blocked", "paging", 204), (12, 1, "runnable", "woken", None),
        (13, 1, "running", None, None),
    ]  # fmt: skip
    assert stacks_of(trace, known_states(trace, 104).filter(state="sleeping")) == [[KERNEL, APP + 1], [KERNEL, APP + 2]]
    assert stacks_of(trace, known_states(trace, 204).filter(reason="preempted"))[0] == [KERNEL, APP + 9]
    assert (trace.info.cpu_time_from, rows(trace.threads.filter(tid=104), "cpu_ns")) == ("switches", [4 * MS])


def test_a_new_thread_is_woken_by_its_creator(etl, opened):
    etl.switch(1 * MS, 0, 104)
    etl.kernel("Thread/Start", 2 * MS, by=(100, 104), ProcessID=100, ThreadID=112)
    etl.ready(3 * MS, 112, by=(100, 104))
    etl.switch(4 * MS, 104, 112)
    assert rows(known_states(opened(etl), 112), *IN_MS, "reason", "waker_tid") == [(3, 1, "new", 104)]


@pytest.mark.parametrize(("build", "wait_reasons"), [(7601, 37), (19045, 40), (22621, 42)])
def test_compact_switches_continue_in_the_next_batch_of_their_cpu(etl, opened, build, wait_reasons):
    etl.header["ProviderVersion"] = build
    ms = 10_000
    first = [
        {"form": IDLE_SHORT},
        {"form": LITE, "index": 1, "priority": 2, "state": DELAY, "delta": 2 * ms},
        {"form": FULL, "index": 0, "priority": 15, "state": wait_reasons + READY, "delta": 20 * ms},
    ]
    etl.compact_switches(1 * MS, [204, 104], first, cpu=1)
    etl.compact_switches(2 * MS, [108], [{"form": LITE, "state": DELAY}])
    second = [{"form": LITE, "state": wait_reasons + TERMINATED}, {"form": IDLE, "delta": 5 * ms}]
    etl.compact_switches(30 * MS, [104], second, cpu=1)
    trace = opened(etl)
    switches = trace.payload("Thread/CompactCSwitch").filter(cpu=1).select("time_ns", "fields").unnest("fields")
    assert rows(switches, pl.col("time_ns") / MS, "OldThreadID", "NewThreadID", "OldThreadPriority") == [
        (1, 0, 104, 0), (3, 104, 204, 10), (23, 204, 104, 15), (30, 104, 0, 8), (35, 0, -1, 0),
    ]  # fmt: skip
    assert rows(known_states(trace, 104), *IN_MS, "state", "reason") == [
        (1, 2, "running", None), (3, 20, "sleeping", "timer"), (23, 7, "running", None),
    ]  # fmt: skip
    assert rows(known_states(trace, 204), "state") == ["running", "runnable"]


@pytest.mark.parametrize("loss", ["flagged", "damaged"])
def test_lost_events_are_charged_to_nobody(etl, opened, loss):
    bodies = []
    for time_ms, old, new in ((1, 0, 104), (2, 104, 0), (20, 0, 104), (21, 104, 0)):
        etl.switch(time_ms * MS, old, new, cpu=1)
        bodies.append(etl.records[1].pop()[1])
    first, third = b"".join(bodies[:2]), b"".join(bodies[2:])
    middle = [b"\x55" * 500] if loss == "damaged" else []
    last = etl.buffer(third, 1, flags=headers.EVENTS_LOST * (loss == "flagged"))
    del etl.records[1]
    trace = opened(etl, [*etl.buffers(), etl.buffer(first, 1), *middle, last])
    assert (2, 18) in rows(trace.thread_states.filter(tid=104, state="unknown"), *IN_MS)


def test_nothing_is_known_once_the_kernel_has_stopped_logging(etl, opened):
    etl.switch(1 * MS, 0, 104)
    etl.switch(2 * MS, 104, 0)
    etl.sample(5 * MS, 0, KERNEL)
    etl.event("01234567-89ab-cdef-0123-456789abcdef", 90 * MS, by=(200, 204))
    assert rows(opened(etl).between(2 * MS).thread_states.filter(tid=104), *IN_MS, "state") == [
        (2, 3, "sleeping"), (5, 85, "unknown"),
    ]  # fmt: skip


def test_a_wait_that_ends_with_the_threads_own_request_is_for_the_disk(etl, opened):
    etl.switch(1 * MS, 0, 104)
    for left_ms, back_ms in ((2, 6), (7, 30)):
        etl.switch(left_ms * MS, 104, 0, reason=EXECUTIVE)
        disk(etl, "Read", left_ms + 3.9, 1, took_ms=4, IssuingThreadID=104)
        etl.switch(back_ms * MS, 0, 104)
    waits = known_states(opened(etl), 104).filter(pl.col("state") != "running")
    assert rows(waits, "state", "reason") == [("blocked", "disk"), ("sleeping", "object")]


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


def test_memory_from_working_sets_and_counters(etl, opened):
    def entry(pid, pages):
        others = ("Commit", "PrivateWorkingSet", "StoreSize", "Stored")
        blank = {f"{name}PageCount": 1 for name in others} | {
            f"{n}InPages": 2 for n in ("VirtualSize", "CommitDebt", "SharedCommit")
        }
        return blank | {"ProcessID": pid, "WorkingSetPageCount": pages}

    for time_ms, pages in ((1, 10), (2, 30)):
        etl.kernel(
            "Memory/ProcessMemInfo", time_ms * MS, Count=3, Processes=[entry(100, pages), entry(200, 5), entry(7, 1)]
        )
    etl.kernel("Process/PerfCtr", 3 * MS, ProcessID=200, PeakWorkingSetSize=50_000)
    etl.kernel("Process/PerfCtrRundown", 4 * MS, ProcessID=100, WorkingSetSize=99, PeakWorkingSetSize=1 << 33)
    trace = opened(etl)
    assert rows(trace.memory, "pid", "resident_bytes") == [
        (100, 40960),
        (200, 20480),
        (100, 122880),
        (200, 20480),
        (100, 99),
    ]
    assert rows(trace.processes, "pid", "peak_resident_bytes") == [(100, 1 << 33), (200, 50_000)]
    assert len(fields(trace, "Memory/ProcessMemInfo")[0]["Processes"]) == 3


def test_page_faults_count_a_hard_one_once(etl, opened):
    etl.kernel("FileIO/FileRundown", 9 * MS, FileKey=7, FileName=r"C:\big.dll")
    etl.kernel("Memory/DemandZeroFault", 1 * MS, by=(200, 204))
    etl.kernel("Memory/HardPageFault", 5 * MS, by=(100, 104))
    etl.kernel("Memory/HardFault", 5 * MS, InitialTime=etl.ticks(2 * MS), FileKey=7, ThreadID=104)
    assert rows(opened(etl).page_faults, "pid", "hard", "weight", "duration_ns", "path") == [
        (200, False, 1, None, None), (100, True, 1, 3 * MS, r"C:\big.dll"),
    ]  # fmt: skip
