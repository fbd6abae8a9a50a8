"""From a perf.data to a Store."""

from functools import partial

import numpy as np

from sysprof.backends.assembly.assemble import assemble
from sysprof.backends.assembly.capture import ABSENT, Capture
from sysprof.backends.inputs.source import Source
from sysprof.backends.linux import tables, tasks
from sysprof.backends.linux.first_pass import Collection
from sysprof.backends.linux.mappings import modules_and_mappings
from sysprof.backends.linux.problems import count_flaws
from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.side_band import records_of
from sysprof.backends.linux.trace_info import trace_info
from sysprof.symbols.names.jit import jit_mappings
from sysprof.trace.problems import Problems
from sysprof.trace.store import Store
from sysprof_parsers.columns.arrays import Columns
from sysprof_parsers.perf.codes import Record
from sysprof_parsers.perf.reader import PerfReader


def read(source: Source) -> Store:
    collection = Collection(PerfReader(source.files, all_chains=source.wants_stacks))
    capture = _capture(collection, source)
    user_stacks = collection.user_stacks
    make_unwind = partial(user_stacks.unwinding, arch=capture.info.arch, problems=capture.problems)
    assembly = assemble(capture, source, make_unwind if user_stacks.has_dumps else None)
    user_stacks.count_problems()
    recorded = Recorded(collection, assembly)
    tallied = zip(capture.event_types, collection.types.tallies, strict=True)
    has_idle_samples = any(tally.in_idle_thread and event_type.kind == "sample" for event_type, tally in tallied)
    tables.provide(recorded, source.folder, has_idle_samples=has_idle_samples)
    return assembly.store


def _capture(collection: Collection, source: Source) -> Capture:
    problems = Problems()
    count_flaws(collection, problems)
    forked, names = tasks.forks(collection), records_of(collection, Record.COMM)
    info = trace_info(collection, names)
    modules, mappings = modules_and_mappings(collection, forked, names)
    modules, mappings = jit_mappings(modules, mappings, info, source.folder, source.symbols, problems)
    return Capture(
        info=info,
        event_types=collection.types.described(),
        events=collection.events,
        chains=collection.chains,
        lifecycle=tasks.lifecycle(collection, forked, names),
        mappings=mappings,
        modules=modules,
        problems=problems,
        origin_ns=collection.clock.first_ns or 0,
        finish_chunk=partial(_finished, collection, collection.types.cpu_ns_per_weight()),
        embedded_kallsyms=collection.metadata.kallsyms or None,
    )


def _finished(collection: Collection, cpu_ns_per_weight: dict[int, float], chunk: Columns) -> Columns:
    collection.user_stacks.join_deferred(chunk)
    if "weight" in chunk and cpu_ns_per_weight:
        cpu_ns = np.full(len(chunk["weight"]), ABSENT, np.int64)
        for type_id, rate in cpu_ns_per_weight.items():
            scaled = chunk["weight"] if rate == 1 else np.rint(np.minimum(chunk["weight"].clip(0) * rate, 2.0**62))
            np.copyto(cpu_ns, scaled, casting="unsafe", where=chunk["type_id"] == type_id)
        chunk["cpu_ns"] = cpu_ns
    return chunk
