"""What a perf.data says about the recording as a whole."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import polars as pl

from sysprof.backends.assembly.capture import EventType
from sysprof.backends.linux.event_types import Tally
from sysprof.backends.linux.first_pass import Collection
from sysprof.backends.linux.side_band import made_up
from sysprof.trace.info import TraceInfo
from sysprof_parsers.perf.codes import Feature, Record


def trace_info(collection: Collection, names: pl.DataFrame, *, has_sampled_time: bool) -> TraceInfo:
    """`names` are the COMM records."""
    metadata, texts = collection.metadata, collection.metadata.texts
    origin_ns = None if collection.clock.untimed_samples else collection.clock.first_ns
    words = metadata.command_line
    program = "simpleperf" if words and "simpleperf" in words[0] else "perf"
    system_wide = _is_system_wide(collection, names)
    names_workload = "--" in words[:-1] and not collection.perf_command.is_attached
    fired = {described.name for described, tally in _described(collection) if tally.events}
    has_switches = "SWITCH" in fired or (system_wide and "sched:sched_switch" in fired)
    return TraceInfo(
        os="linux",
        records=collection.record_counts.total(),
        duration_ns=collection.clock.span_ns,
        clock_origin_ns=origin_ns,
        start=_wall_time(origin_ns, metadata.wall_minus_clock_ns),
        os_version=texts.get(Feature.OS_RELEASE) or None,
        arch=texts.get(Feature.ARCH) or None,
        cpus=metadata.cpus,
        cpu_model=texts.get(Feature.CPU_MODEL) or None,
        memory_bytes=metadata.memory_bytes,
        hostname=texts.get(Feature.HOSTNAME) or None,
        recorder=f"{program} {texts.get(Feature.VERSION, '')}".strip(),
        command_line=shlex.join(words[words.index("--") + 1 :] if names_workload else words) or None,
        system_wide=system_wide,
        cpu_time_from="switches" if has_switches else "samples" if has_sampled_time else None,
    )


def _is_system_wide(collection: Collection, names: pl.DataFrame) -> bool:
    """The file does not say. It shows in the idle thread's events, and in perf's list of the tasks that it found."""
    if collection.perf_command.has_some_cpus:
        return False
    if Record.SWITCH_CPU_WIDE in collection.record_counts:
        return True
    if any(
        tally.in_idle_thread and described.kind in ("sample", "switch") for described, tally in _described(collection)
    ):
        return True
    found = names.filter(made_up())["pid"].unique()
    return 1 in found and len(found) > 2 and not collection.perf_command.is_attached


def _described(collection: Collection) -> Iterator[tuple[EventType, Tally]]:
    return zip(collection.types.described(), collection.types.tallies, strict=True)


def _wall_time(clock_ns: int | None, wall_minus_clock_ns: int | None) -> datetime | None:
    if clock_ns is None or wall_minus_clock_ns is None:
        return None
    # Any two 64-bit counts of nanoseconds add up to a year that datetime can hold.
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=(clock_ns + wall_minus_clock_ns) // 1000)
