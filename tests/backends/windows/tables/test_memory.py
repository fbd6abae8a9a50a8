from tests.support.etl_builder import MS
from tests.support.etl_builder_checks import fields, rows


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
