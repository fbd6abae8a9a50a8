"""From the .etl files of one recording to a Store."""

from collections import Counter
from functools import partial

import numpy as np

from sysprof.backends.assembly.assemble import assemble
from sysprof.backends.assembly.capture import Capture
from sysprof.backends.inputs.source import Source
from sysprof.backends.windows import event_kinds, tasks
from sysprof.backends.windows.event_fields import Payloads
from sysprof.backends.windows.event_types import EventTypes
from sysprof.backends.windows.first_pass import Collection
from sysprof.backends.windows.mappings import modules_and_mappings, thread_roots
from sysprof.backends.windows.paths import Volumes
from sysprof.backends.windows.problems import count_flaws, file_flaws
from sysprof.backends.windows.recorded_events import Recorded
from sysprof.backends.windows.sample_weights import Sampling
from sysprof.backends.windows.stacks import Stacks
from sysprof.backends.windows.tables import memory, storage, thread_states
from sysprof.backends.windows.trace_info import trace_info
from sysprof.trace.problems import Problems
from sysprof.trace.store import Store
from sysprof_parsers.columns.arrays import Columns
from sysprof_parsers.etl.coverage import ANY_CPU
from sysprof_parsers.etl.reader import EtlReader


def read(source: Source) -> Store:
    collection = Collection(EtlReader(source.files))
    payloads, problems = collection.payloads, Problems()
    types, volumes, sampling = EventTypes(payloads), Volumes(payloads), Sampling(payloads)
    lifecycle = tasks.lifecycle(payloads)
    modules, mappings = modules_and_mappings(payloads, volumes, lifecycle)
    stacks = Stacks(collection.stacks, collection.events, thread_roots(modules, mappings))
    count_flaws(file_flaws(collection) + Counter(unweighed_samples=sampling.unweighed_samples), problems)

    def finished(chunk: Columns) -> Columns:
        stacks.attach(chunk)
        sampling.weigh(chunk)
        return chunk | {"type_id": types.type_of_format.take(chunk["type_id"])}

    capture = Capture(
        info=trace_info(collection, has_sampled_time=sampling.gives_cpu_time),
        event_types=types.described,
        events=collection.events,
        chains=collection.stacks.chains,
        lifecycle=lifecycle,
        mappings=mappings,
        modules=modules,
        problems=problems,
        finish_chunk=finished,
    )
    recorded = Recorded(assemble(capture, source), payloads, types, volumes)
    count_flaws(stacks.flaws, problems)
    _provide_tables(recorded, collection)
    if source.folder:
        from sysprof.backends.windows.tables.recorder_notes import apply_notes

        apply_notes(source.folder, recorded.store)
    return recorded.store


def _provide_tables(recorded: Recorded, collection: Collection) -> None:
    # Other sessions go on after the kernel's has stopped, and show nothing of the scheduler.
    after_kernel = np.array([[ANY_CPU, collection.last_kernel_ns, recorded.store.info.duration_ns]])
    gaps = np.concatenate([after_kernel, *collection.reader.coverage.gaps])
    gaps = gaps[gaps[:, 1] < gaps[:, 2]]
    builders = (
        ("thread_states", (event_kinds.SWITCH, event_kinds.COMPACT_SWITCH), partial(thread_states.states, gaps=gaps)),
        ("disk_io", (*event_kinds.DISK_STARTS, *event_kinds.DISK_ENDS), storage.disk_io),
        ("file_io", event_kinds.FILE_OPERATIONS, storage.file_io),
        ("memory", (*memory.COUNTERS, *memory.WORKING_SETS), memory.memory),
        (
            "page_faults",
            (event_kinds.HARD_FAULT, event_kinds.UNTIMED_HARD_FAULT, *event_kinds.SOFT_FAULTS),
            memory.page_faults,
        ),
    )
    names = {event_type.name for event_type in recorded.types.described}
    for table, events, build in builders:
        if not names.isdisjoint(events):
            recorded.store.provide(table, partial(build, recorded))
    if not names.isdisjoint(memory.COUNTERS):
        recorded.store.refine("processes", partial(memory.with_peaks, recorded))
    recorded.store.payload = Payloads(recorded, collection.reader.first_log)
