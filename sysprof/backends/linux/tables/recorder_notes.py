"""Adds the recorder's notes to the tables of a perf.data."""

from functools import partial

import polars as pl

from sysprof import text
from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.call_counts import with_call_counts
from sysprof.backends.linux.tables.cgroups import control_groups
from sysprof.backends.linux.tables.keyed_notes import KeyedNotes, keyed_notes
from sysprof.backends.linux.tables.throttling import with_throttled_time
from sysprof.backends.recorder.mark_rows import add_marks
from sysprof.backends.recorder.notes import Notes, apply_common, read_notes, with_roles
from sysprof.trace.schema import INT, TEXT
from sysprof.trace.store import Store

__all__ = ["apply_notes", "read_notes"]

_SUMMED = ("read_bytes", "dirtied_bytes", "cpu_delay_ns", "disk_delay_ns")
_DISTORTING_EVENTS_PER_S = 50_000
"""On one CPU. At a microsecond or more each, they take a twentieth of it."""
_RATE_WINDOW_NS = 250_000_000


def apply_notes(notes: Notes, recorded: Recorded) -> None:
    store = recorded.store
    recorded.device_names.update(notes.of("device").drop_nulls(["value", "name"]).select("value", "name").iter_rows())
    apply_common(notes, store)
    keyed = keyed_notes(recorded, notes)
    store.refine("processes", lambda processes: _processes(processes.collect(), keyed, recorded))
    store.refine("processes", partial(with_call_counts, recorded))
    store.refine("processes", lambda processes: control_groups(recorded).with_cgroups(processes))
    store.provide("cgroups", lambda: control_groups(recorded).table())
    add_marks(notes.folder, store, recorded.assembly.identities)
    # Any step makes the table slower to read by range.
    if notes.of("cgroup_cpu", {"throttled_ns": INT})["throttled_ns"].max():
        store.refine("thread_states", partial(with_throttled_time, recorded))
    if not notes.of("resident").is_empty():
        # Whole sizes from /proc replace what the kernel's events tell, which may lack a kind of memory.
        store.refine("memory", lambda _partial_sizes: _memory(keyed.of("resident"), store))
    if not notes.of("mapping").is_empty():
        store.refine("page_faults", lambda faults: _with_paths(faults, keyed.of("mapping"), recorded))


def _processes(processes: pl.DataFrame, keyed: KeyedNotes, recorded: Recorded) -> pl.DataFrame:
    store = recorded.store
    subjects, own, helpers = (keyed.of(kind)["process_key"] for kind in ("subject", "recorder", "recorder_tree"))
    lines = keyed.last("command_line", pl.col("text").alias("line"), "name", pl.lit(True).alias("noted"))
    usage = keyed.of("usage").group_by("process_key")
    usage_rows = usage.agg(
        pl.col("peak_resident_bytes").max(), *(pl.when(pl.col(n).count() > 0).then(pl.col(n).sum()) for n in _SUMMED)
    )
    rows = with_roles(processes, subjects, own, helpers).update(usage_rows, on="process_key")
    launched = keyed.last("subject", pl.col("text").alias("launched"))
    for extra in (lines, launched, keyed.last("exit", pl.col("value").alias("code")), _programs(recorded)):
        rows = rows.join(extra, on="process_key", how="left", maintain_order="left")
    # A line that was polled is stale if the process has another name by now.
    is_fresh = pl.col("name").is_null() | (pl.col("name") == pl.col("process"))
    line = pl.coalesce(pl.when(is_fresh).then("line"), "launched")
    store.problems.add(
        "command_lines_missed",
        rows.filter("noted", line.is_null(), pl.col("role") == "command").height,
        "These processes ended before their arguments were read, so `command_line` has at most the program and `…`.",
    )
    rows = rows.with_columns(
        command_line=pl.coalesce(line, "command_line", "program"),
        exit_code=pl.coalesce(pl.when(pl.col("end_ns").is_not_null()).then("code"), "exit_code"),
    )
    rows = rows.with_columns(signal=pl.when(pl.col("exit_code") < 0).then(-pl.col("exit_code")))
    _warn_of_distortion(store)
    return _with_written_bytes(rows, recorded) if recorded.format("block:block_rq_issue") else rows


def _programs(recorded: Recorded) -> pl.DataFrame:
    """What each process executed last, for those whose arguments were missed."""
    execs = recorded.fields("sched:sched_process_exec", "filename", columns=("who_id",))
    if execs is None or execs.schema.get("f_filename") != TEXT:
        return pl.DataFrame(schema={"process_key": INT, "program": TEXT})
    programs = execs.select(_process_keys(execs, recorded), program=pl.col("f_filename") + " …")
    return programs.unique("process_key", keep="last")


def _process_keys(rows: pl.DataFrame, recorded: Recorded) -> pl.Series:
    keys = recorded.assembly.identities.process_key_of[rows["who_id"].fill_null(ABSENT).to_numpy()]
    return pl.Series("process_key", keys, INT)


def _with_written_bytes(processes: pl.DataFrame, recorded: Recorded) -> pl.DataFrame:
    writes = recorded.store.scan("disk_io").filter(pl.col("op") == "write", pl.col("who_id") >= 0)
    sums = writes.group_by("who_id").agg(written_bytes=pl.col("size_bytes").sum()).collect()
    sums = sums.with_columns(_process_keys(sums, recorded)).group_by("process_key").agg(pl.col("written_bytes").sum())
    return processes.with_columns(written_bytes=pl.lit(0, pl.Int64)).update(sums, on="process_key")


def _memory(readings: pl.DataFrame, store: Store) -> pl.DataFrame:
    """perf's first and last events are a moment apart from our first and last readings."""
    inside = pl.col("time_ns").clip(0, store.info.duration_ns)
    rows = readings.drop_nulls("value").sort("time_ns", maintain_order=True)
    near = rows.filter(pl.col("time_ns") < store.info.duration_ns + _RATE_WINDOW_NS)
    rows = near.select(inside, "who_id", resident_bytes="value")
    return rows.unique(["time_ns", "who_id"], keep="last", maintain_order=True)


def _with_paths(faults: pl.LazyFrame, mappings: pl.DataFrame, recorded: Recorded) -> pl.LazyFrame:
    hard = recorded.fields("major-faults", "addr", columns=("event_id", "time_ns", "who_id"))
    if hard is None or "f_addr" not in hard.columns:
        return faults
    hard = hard.with_columns(_process_keys(hard, recorded), at=pl.col("f_addr").cast(pl.Int64, strict=False))
    places = mappings.select("process_key", "start", "end", "from_ns", "to_ns", path="text").drop_nulls().sort("start")
    paths = (
        hard.drop_nulls("at")
        .sort("at")
        .join_asof(places, left_on="at", right_on="start", by="process_key", check_sortedness=False)
        .filter(pl.col("at") < pl.col("end"), pl.col("time_ns").is_between("from_ns", "to_ns"))
    )
    return faults.update(paths.lazy().select("event_id", "path"), on="event_id")


def _warn_of_distortion(store: Store) -> None:
    windows = store.scan("events").group_by("cpu", pl.col("time_ns") // _RATE_WINDOW_NS).len()
    rates = windows.select(pl.col("len").cast(pl.Int64) * 10**9 // _RATE_WINDOW_NS).collect().to_series()
    fast = rates.filter(rates >= _DISTORTING_EVENTS_PER_S)
    # One busy moment distorts little of a long recording.
    if len(fast) * _RATE_WINDOW_NS * 10 >= store.info.duration_ns and len(fast):
        store.problems.add(
            "high_event_rate",
            int(fast.sum()) * _RATE_WINDOW_NS // 10**9,
            f"Up to {text.counted(int(fast.sort()[-1]), 'event')} a second came from one CPU. Recording them slowed "
            "the workload, so its times are too long; counts hold. For true times use --cpu-only, without --calls.",
        )
