"""`memory` and `page_faults`, and each process's peak size."""

import polars as pl

from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.recorded_events import Recorded
from sysprof.backends.windows.trace_info import machine
from sysprof.trace.schema import ADDRESS, INT

_AT_EXIT, _AT_RUNDOWN = "Process/PerfCtr", "Process/PerfCtrRundown"
COUNTERS = (_AT_EXIT, _AT_RUNDOWN)
WORKING_SETS = ("Memory/ProcessMemInfo", "Microsoft-Windows-Kernel-Memory/MemInfoWS")
"""The kernel's event, which WPR asks for, and a provider's, which PerfView does. Each has a list of processes."""
_PAGES = "WorkingSetPageCount"
_PAGE_BYTES = 4096  # on every machine that Windows runs on
_MOST_PAGES = 1 << 40


def memory(recorded: Recorded) -> pl.DataFrame:
    # At its exit a process has already given its memory back.
    counters = recorded.fields((_AT_RUNDOWN,), {"WorkingSetSize": INT})
    parts = [counters.select("time_ns", "who_id", resident_bytes="WorkingSetSize")]
    page_bytes = min(machine(recorded.payloads)["PageSize"] or _PAGE_BYTES, 1 << 21)
    for entries in filter(lambda found: found.height, (_working_sets(recorded, name) for name in WORKING_SETS)):
        who_ids = recorded.who_ids(entries["time_ns"], pids=entries["ProcessID"])
        parts.append(entries.select("time_ns", who_ids, resident_bytes=pl.col(_PAGES) * page_bytes))
    return pl.concat(parts).drop_nulls().filter(pl.col("resident_bytes") >= 0).sort("time_ns", maintain_order=True)


def _working_sets(recorded: Recorded, name: str) -> pl.DataFrame:
    if (payload := recorded.store.payload(name)) is None:
        return pl.DataFrame()
    for column, dtype in payload.collect_schema().items():
        members = dict(dtype.inner) if isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct) else {}
        if all(members.get(member) in (INT, ADDRESS) for member in ("ProcessID", _PAGES)):
            numbers = pl.col(column).struct.field("ProcessID", _PAGES).cast(INT, strict=False)
            entries = payload.select("event_id", column).explode(column).select("event_id", numbers)
            times = recorded.store.scan("events").select("event_id", "time_ns")
            timed = times.join(entries, on="event_id", maintain_order="right")
            return timed.filter(pl.col(_PAGES).is_between(0, _MOST_PAGES)).collect()
    return pl.DataFrame()


def with_peaks(recorded: Recorded, processes: pl.LazyFrame) -> pl.LazyFrame:
    identities = recorded.assembly.identities
    counters = recorded.fields(COUNTERS, {"PeakWorkingSetSize": INT})
    peaks = counters.with_columns(identities.table["process_key"].gather(counters["who_id"]))
    peaks = peaks.group_by("process_key").agg(peak_resident_bytes=pl.col("PeakWorkingSetSize").max())
    return processes.update(peaks.lazy(), on="process_key")


def page_faults(recorded: Recorded) -> pl.DataFrame:
    # With both keywords on, Windows logs a hard fault twice.
    hard = event_kinds.HARD_FAULT if recorded.has((event_kinds.HARD_FAULT,)) else event_kinds.UNTIMED_HARD_FAULT
    faults = recorded.fields((hard, *event_kinds.SOFT_FAULTS), {"FileKey": ADDRESS})
    paths = recorded.file_names.at(faults["FileKey"], faults["time_ns"] - faults["duration_ns"].fill_null(0))
    return faults.with_columns(paths, hard=pl.col("event") == hard, weight=1)
