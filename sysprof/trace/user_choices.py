"""Finds the processes and events that a user means, or says which there are."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import timedelta

import polars as pl

from sysprof import text, times
from sysprof.errors import Error
from sysprof.trace import thread_choice
from sysprof.trace.cgroups import processes_in
from sysprof.trace.clock_times import clock_span, local_start
from sysprof.trace.info import TraceInfo
from sysprof.trace.moments import moment_ns
from sysprof.trace.spelling import event_names, listed, offer
from sysprof.trace.stack_filters import StackFilters, unmatched
from sysprof.trace.trace import Trace, view_of

_LINUX_NAME_BYTES = 15


def range_ns(info: TraceInfo, start: str | None, end: str | None, zone: str | None) -> tuple[int | None, int | None]:
    """The moments that --from and --to mean. A range that misses the trace is a slip."""
    from_ns, to_ns = (None if typed is None else moment_ns(info, typed, "s", zone) for typed in (start, end))
    is_late = (from_ns or 0) > info.duration_ns
    if (is_late or (to_ns is not None and to_ns <= 0)) and any(times.is_clock_time(t or "") for t in (start, end)):
        span = clock_span(local_start(info, zone), timedelta(microseconds=info.duration_ns // 1000))
        raise Error(f"The range misses the trace, which lasts {span}.")
    if is_late:
        raise Error(
            f"It lasts {text.duration(info.duration_ns)}, but --from is {text.duration(from_ns)}. "
            "Times count from the trace's start, and a bare number is seconds."
        )
    if from_ns is not None and to_ns is not None and to_ns <= from_ns:
        raise Error("The range is empty: --to must be later than --from.")
    return from_ns, to_ns


def of_processes(
    trace: Trace,
    pids: Sequence[int] | None,
    names: Sequence[str] | None,
    cgroups: Sequence[str] | None,
    fellows: Sequence[Trace] = (),
) -> Trace:
    """Each of these must be in the trace or in one of its fellows."""
    check_pids(trace, pids or (), *fellows)
    _check_cgroups(cgroups or (), trace, *fellows)
    processes = process_names(trace, names, *fellows) if names else None
    choice = thread_choice.checked({"pid": pids or None, "process": processes, "cgroup": cgroups or None})
    return Trace(thread_choice.only(view_of(trace), choice))


def recorded_command(trace: Trace) -> Trace | None:
    """The part that belongs to the process tree that the recorder started, if it started one."""
    keys = thread_choice.keys_in_role(view_of(trace).store, "command")
    return trace.only(process_key=keys) if len(keys) else None


def check_patterns(trace: Trace, *fellows: Trace) -> None:
    filters = view_of(trace).stack_filters
    slips = [*filters.focus, *filters.hide]
    for other in (trace, *fellows):
        # Inlined functions need the debug information read, so they are looked at only as a last resort.
        for inlined in (False, True):
            if slips:
                slips = unmatched(view_of(other).store, StackFilters(tuple(slips)), inlined=inlined)
    if slips:
        raise Error(f"No function or module matches {slips[0]!r}. `sysprof report --top 0` lists them.")


def check_pids(trace: Trace, pids: Sequence[int], *fellows: Trace) -> None:
    known = set(_known("pid", trace, *fellows)) if pids else ()
    for pid in pids:
        if pid not in known:
            raise Error(f"No process has the pid {pid}. `sysprof report --section tree --top 0` lists them.")


def process_names(trace: Trace, typed: Iterable[str], *fellows: Trace) -> list[str]:
    """Where no name is exactly the typed one: in any case, with or without `.exe`, or as short as Linux cuts it."""
    known = _known("process", trace, *fellows).to_list()
    found = []
    for name in typed:
        spellings = {_folded(name)}
        if trace.info.os == "linux":
            spellings.add(_folded(name.strip().encode(errors="replace")[:_LINUX_NAME_BYTES].decode(errors="ignore")))
        matches = [name] if name in known else [other for other in known if _folded(other) in spellings]
        if not matches:
            raise Error(f"No process is named {name!r}. {offer(name, known)}")
        found += matches
    return found


def event_name(trace: Trace, typed: str) -> str:
    """The event of this name, or the only one that has it as a part: `cycles` finds `cycles:u`."""
    known = event_names(view_of(trace).store)
    if typed in known:
        return typed
    wanted = typed.strip().casefold()
    matches: list[str] = [name for name in known if name.casefold() == wanted] or [
        name for name in known if wanted and wanted in re.split("[:/,]", name.casefold())
    ]
    if len(matches) > 1:
        raise Error(f"Several events match {typed!r}. Choose one of {listed(matches)}.")
    if not matches:
        raise Error(f"No event is named {typed!r}. {offer(typed, known)}")
    return matches[0]


def cgroup_keys(trace: Trace, typed: Iterable[str]) -> pl.Series:
    """The keys of the processes in these cgroups, containers or units."""
    names = list(typed)
    _check_cgroups(names, trace)
    return processes_in(view_of(trace).store, names)


def _check_cgroups(names: Sequence[str], *traces: Trace) -> None:
    for name in names:
        choice = thread_choice.checked({"cgroup": name})
        slips = [thread_choice.first_slip(view_of(trace).store, choice) for trace in traces]
        if all(slips):
            raise Error(slips[0])


def _known(column: str, *traces: Trace) -> pl.Series:
    return pl.concat(thread_choice.known(view_of(trace).store, column) for trace in traces).unique(maintain_order=True)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold().removesuffix(".exe")
