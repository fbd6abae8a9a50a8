"""What a perf.data says about the recording as a whole."""

import re
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile

import polars as pl

from sysprof.backends.assembly.capture import EventType
from sysprof.backends.linux.event_types import Tally
from sysprof.backends.linux.first_pass import Collection
from sysprof.backends.linux.side_band import made_up
from sysprof.trace.info import TraceInfo
from sysprof_parsers.perf.codes import Feature, Record

_SOME_CPUS = re.compile(r"-[agd]*C.*|--cpu(=.*)?")
_SOME_TASKS = re.compile(r"-[gd]*[put]\d*|--(pid|tid|uid)(=.*)?")


def trace_info(collection: Collection, names: pl.DataFrame) -> TraceInfo:
    """`names` are the COMM records."""
    metadata, texts = collection.metadata, collection.metadata.texts
    origin_ns = None if collection.clock.untimed_samples else collection.clock.first_ns
    words = metadata.command_line
    program = "simpleperf" if words and "simpleperf" in words[0] else "perf"
    system_wide = _is_system_wide(collection, names)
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
        command_line=shlex.join(words[words.index("--") + 1 :] if "--" in words[:-1] else words) or None,
        system_wide=system_wide,
        cpu_time_from="switches" if has_switches else "samples" if collection.types.cpu_ns_per_weight() else None,
    )


def _is_system_wide(collection: Collection, names: pl.DataFrame) -> bool:
    """The file does not say. It shows in the idle thread's events, and in perf's list of the tasks that it found."""
    options = list(takewhile(lambda word: word != "--", collection.metadata.command_line))
    if "record" in options:
        options = options[options.index("record") + 1 :]
    # What follows a word that is no option, nor an option's value, is the recorded command.
    ends = (at for at, word in enumerate(options) if word[:1] != "-" and (not at or options[at - 1][:1] != "-"))
    options = options[: next(ends, len(options))]
    if any(map(_SOME_CPUS.fullmatch, options)):
        return False
    if Record.SWITCH_CPU_WIDE in collection.record_counts:
        return True
    if any(
        tally.in_idle_thread and described.kind in ("sample", "switch") for described, tally in _described(collection)
    ):
        return True
    found = names.filter(made_up())["pid"].unique()
    return 1 in found and len(found) > 2 and not any(map(_SOME_TASKS.fullmatch, options))


def _described(collection: Collection) -> Iterator[tuple[EventType, Tally]]:
    return zip(collection.types.described(), collection.types.tallies, strict=True)


def _wall_time(clock_ns: int | None, wall_minus_clock_ns: int | None) -> datetime | None:
    if clock_ns is None or wall_minus_clock_ns is None:
        return None
    # Any two 64-bit counts of nanoseconds add up to a year that datetime can hold.
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=(clock_ns + wall_minus_clock_ns) // 1000)
