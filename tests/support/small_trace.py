"""A trace small enough to check by eye, made without any parser."""

from datetime import UTC, datetime

import polars as pl

from sysprof.trace.info import TraceInfo
from sysprof.trace.store import Store
from sysprof.trace.trace import Trace
from sysprof.trace.view import View

MS = 1_000_000


def small_trace(hot="hot", process="build", hot_samples=6):
    """`process` (10) runs for 1 ms a sample, in `hot` and then twice in `cold`. `copy` (20) writes once and exits."""
    samples = hot_samples + 2
    start = datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC)
    info = TraceInfo(
        os="linux", records=samples + 1, duration_ns=samples * MS, start=start, cpus=2, cpu_time_from="switches"
    )
    store = Store(info)
    store.problems.add("lost_events", 3, "Some events were lost. Record with a larger buffer.")
    names, keys = [process, "copy"], [0, 1]
    who = {"pid": [10, 20], "tid": [10, 20], "process": names, "thread": names, "process_key": keys, "thread_key": keys}
    frames = [1] * hot_samples + [2, 2]
    tables = {
        "event_types": {"name": ["cpu-clock", "block:block_rq_issue"], "kind": ["sample", "disk_io"],
                        "primary": [True, False]},
        "identities": who,
        "threads": who,
        "processes": {**who, "command_line": ["build --all", "copy --secret"], "exit_code": [None, 3]},
        "modules": {"module_key": [0], "module": ["app"], "path": ["/opt/app"], "kind": ["elf"]},
        "frames": {"address": [16, 32, 48], "module_key": [0] * 3, "module_offset": [16, 32, 48],
                   "kernel": [False] * 3, "is_return": [True, False, False], "function": ["main", hot, "cold"]},
        "nodes": {"parent": [-1, 0, 0], "frame_id": [0, 1, 2], "is_stack": [False, True, True],
                  "truncated": [False] * 3},
        "events": {
            "event_id": range(samples + 1), "time_ns": range(0, (samples + 1) * MS, MS), "type_id": [0] * samples + [1],
            "cpu": [0] * samples + [1], "who_id": [0] * samples + [1], "stack_id": [*frames, None],
            "frame_id": [*frames, None], "weight": [MS] * samples + [None], "cpu_ns": [MS] * samples + [None],
            "idle": [False] * (samples + 1),
        },
        "thread_states": {
            "start_ns": [0, 0, MS, (samples - 2) * MS], "duration_ns": [(samples - 2) * MS, MS, 2 * MS, 2 * MS],
            "who_id": [0, 1, 1, 0], "state": ["running", "running", "blocked", "unknown"],
            "reason": [None, None, "disk", None], "cpu": [0, 1, None, None],
        },
        "disk_io": {"start_ns": [MS], "duration_ns": [2 * MS], "who_id": [1], "device": ["vda"], "op": ["write"],
                    "size_bytes": [4096]},
    }  # fmt: skip
    for table, columns in tables.items():
        store.provide(table, pl.DataFrame(columns))
    fields = pl.LazyFrame({"event_id": [samples], "rwbs": ["W"], "raw": [b"\0\xff"], "sectors": [[1, 2]]})
    store.payload = {"block:block_rq_issue": fields}.get
    return Trace(View(store))
