"""The tables that derive from the events of an ETL. docs/etl.md gives the rules."""

from functools import partial
from pathlib import Path

import polars as pl

from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.first_pass import Collection
from sysprof.backends.windows.recorded_events import Recorded
from sysprof.backends.windows.tables import activities, dotnet, memory, processes, sockets
from sysprof.backends.windows.tables.disk_io import disk_io
from sysprof.backends.windows.tables.file_io import file_io, with_call_counts
from sysprof.backends.windows.tables.interrupts import interrupts
from sysprof.backends.windows.tables.thread_states import thread_states
from sysprof.trace.schema import KEYED, conform
from sysprof_parsers.etl import dotnet_events

# Each table's source, and the events of which a trace needs at least one for it.
_SOURCES = {
    "disk_io": (disk_io, (*event_kinds.DISK_STARTS, *event_kinds.DISK_ENDS)),
    "file_io": (file_io, tuple(event_kinds.FILE_OPERATIONS)),
    "memory": (memory.memory, (*memory.COUNTERS, *memory.WORKING_SETS)),
    "page_faults": (memory.page_faults, event_kinds.FAULTS),
    "interrupts": (interrupts, tuple(event_kinds.INTERRUPTS)),
    "sockets": (sockets.sockets, sockets.EVENTS),
    "network_io": (sockets.network_io, sockets.EVENTS),
    "allocations": (dotnet.allocations, (dotnet_events.ALLOCATION,)),
    "exceptions": (dotnet.exceptions, (dotnet_events.EXCEPTION,)),
}
_PROCESS_STEPS = (
    (processes.without_false_parents, (processes.OPENING, processes.CLOSING)),
    (processes.with_exits_of_the_defunct, (processes.DEFUNCT,)),
    (memory.with_peaks, memory.COUNTERS),
    (with_call_counts, tuple(event_kinds.FILE_OPERATIONS)),
)
_REGION_SOURCES = (
    (dotnet.collections, (dotnet_events.COLLECTION, dotnet_events.SUSPENSION)),
    (dotnet.compilations, (dotnet_events.COMPILING,)),
    (activities.marks, (activities.MARK,)),
)


def provide(recorded: Recorded, collection: Collection, folder: Path | None) -> None:
    """Give the Store each table's source and the steps that refine it. `folder` may hold the recorder's notes."""
    store, logged = recorded.store, {format_.event for format_ in recorded.payloads.formats}
    logged |= {event_type.name for event_type in recorded.types.described}
    for table, (build, events) in _SOURCES.items():
        if logged.intersection(events):
            store.provide(table, partial(build, recorded))
    if recorded.has(event_kinds.SWITCHES):
        store.provide("thread_states", partial(thread_states, recorded, collection.scheduler_gaps()))
    store.provide("regions", partial(_regions, recorded, logged))
    for step, events in _PROCESS_STEPS:
        if recorded.has(events):
            store.refine("processes", partial(step, recorded))
    if recorded.has((processes.CLOSING,)) and collection.is_whole:
        store.refine("processes", partial(processes.with_unlogged_exits, recorded))
    if folder:
        from sysprof.backends.windows.tables.recorder_notes import apply_notes

        apply_notes(folder, recorded.assembly)


def _regions(recorded: Recorded, logged: set[str]) -> pl.DataFrame:
    sources = [activities.activities, *(source for source, events in _REGION_SOURCES if logged.intersection(events))]
    parts = (conform(source(recorded).lazy(), KEYED["regions"]) for source in sources)
    return pl.concat(parts).sort("start_ns", "start_event_id").collect()
