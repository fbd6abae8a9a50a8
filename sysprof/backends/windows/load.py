"""From the .etl files of one recording to a Store."""

from collections import Counter

from sysprof.backends.assembly.assemble import assemble
from sysprof.backends.assembly.capture import Capture
from sysprof.backends.inputs.source import Source
from sysprof.backends.windows import tables, tasks
from sysprof.backends.windows.event_fields import Payloads
from sysprof.backends.windows.event_types import EventTypes
from sysprof.backends.windows.first_pass import Collection
from sysprof.backends.windows.mappings import modules_and_mappings, thread_roots
from sysprof.backends.windows.paths import Volumes
from sysprof.backends.windows.problems import count_flaws, file_flaws
from sysprof.backends.windows.recorded_events import Recorded
from sysprof.backends.windows.sample_weights import Sampling
from sysprof.backends.windows.stacks import Stacks
from sysprof.backends.windows.trace_info import trace_info
from sysprof.trace.problems import Problems
from sysprof.trace.store import Store
from sysprof_parsers.columns.arrays import Columns
from sysprof_parsers.etl.reader import EtlReader


def read(source: Source) -> Store:
    collection = Collection(EtlReader(source.files))
    payloads, problems = collection.payloads, Problems()
    types, volumes, sampling = EventTypes(payloads), Volumes(payloads), Sampling(payloads)
    lifecycle = tasks.lifecycle(payloads, collection.stacks.thread_owners)
    modules, mappings = modules_and_mappings(payloads, volumes, lifecycle)
    stacks = Stacks(collection, thread_roots(modules, mappings))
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
    recorded.store.payload = Payloads(recorded, collection.reader.first_log)
    tables.provide(recorded, collection, source.folder)
    return recorded.store
