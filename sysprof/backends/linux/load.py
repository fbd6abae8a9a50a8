"""From a perf.data to a Store."""

from functools import partial

from sysprof.backends.assembly.assemble import assemble
from sysprof.backends.assembly.capture import Capture
from sysprof.backends.inputs.source import Source
from sysprof.backends.linux import tables, tasks
from sysprof.backends.linux.first_pass import Collection
from sysprof.backends.linux.mappings import modules_and_mappings
from sysprof.backends.linux.problems import count_flaws
from sysprof.backends.linux.python.tables import with_python_frames
from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.sample_weights import cpu_ns_per_weight, with_cpu_time
from sysprof.backends.linux.side_band import records_of
from sysprof.backends.linux.trace_info import trace_info
from sysprof.errors import Error
from sysprof.symbols.names.jit import jit_mappings
from sysprof.trace.problems import Problems
from sysprof.trace.store import Store
from sysprof_parsers.columns.arrays import Columns
from sysprof_parsers.perf.attrs import TRACEPOINT
from sysprof_parsers.perf.codes import Record, Sample
from sysprof_parsers.perf.metadata import Metadata
from sysprof_parsers.perf.reader import PerfReader

LATE_STACKS_FROM_BYTES = 32 << 20


def read(source: Source) -> Store:
    reader = PerfReader(source.files)
    stacks_can_wait = _stacks_can_wait(source, reader.metadata)
    if stacks_can_wait:
        reader.hold_files()
        # Beside copies of the stack, chains cost next to nothing. Then it is the unwinding that waits.
        reader.with_chains = any(attr.sample_type & Sample.STACK_USER for attr in reader.metadata.attrs)
    collection = Collection(reader)
    if collection.record_counts[Record.STAT] and not collection.record_counts[Record.SAMPLE]:
        raise Error(
            f"No events are in {source.name}: it comes from `perf stat record`, which keeps only totals of counters. "
            "Print them with `perf stat report -i FILE`, or make a trace with `sysprof record`."
        )
    capture = _capture(collection, source)
    user_stacks = collection.user_stacks
    capture.late_chains = collection.add_chains if stacks_can_wait else None
    capture.after_stacks = lambda: user_stacks.count_problems()
    make_unwind = partial(user_stacks.unwinding, arch=capture.info.arch, problems=capture.problems)
    assembly = assemble(capture, source, make_unwind if user_stacks.has_dumps else None)
    recorded = Recorded(collection, assembly)
    tallied = zip(capture.event_types, collection.types.tallies, strict=True)
    has_idle_samples = any(tally.in_idle_thread and event_type.kind == "sample" for event_type, tally in tallied)
    tables.provide(recorded, source.folder, has_idle_samples=has_idle_samples)
    if collection.perf_command.is_attached and not collection.clock.knows_edges and not assembly.store.raw_folder:
        capture.problems.add(
            "unseen_edges",
            1,
            "The file does not say when the recording began and ended, so the trace runs from its first event to its "
            "last. Quiet time before and after is missing, and the attached tasks look busier than they were. "
            "Record with `sysprof record -p`, or with `perf record -k mono -p PID -- sleep SECONDS`.",
        )
    return with_python_frames(recorded)


def _stacks_can_wait(source: Source, metadata: Metadata) -> bool:
    """Stacks are most of the work on a profile, and many questions need none. Waiting means reading the file twice.

    That does not pay for a small file, nor for tracepoints, whose stacks say why threads wait. A pipe stream does not
    say ahead what it holds.
    """
    return (
        not source.wants_stacks
        and sum(path.stat().st_size for path in source.files) >= LATE_STACKS_FROM_BYTES
        and any(attr.sample_type & Sample.CALLCHAIN for attr in metadata.attrs)
        and not any(attr.type == TRACEPOINT for attr in metadata.attrs)
    )


def _capture(collection: Collection, source: Source) -> Capture:
    problems = Problems()
    count_flaws(collection, problems)
    forked, names = tasks.forks(collection), records_of(collection, Record.COMM)
    rates = cpu_ns_per_weight(collection)
    info = trace_info(collection, names, has_sampled_time=bool(rates))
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
        end_ns=collection.clock.span_ns if collection.clock.knows_edges else 0,
        finish_chunk=partial(_finished, collection, rates),
        embedded_kallsyms=collection.metadata.kallsyms or None,
    )


def _finished(collection: Collection, rates: dict[int, float], chunk: Columns) -> Columns:
    collection.user_stacks.join_deferred(chunk)
    return with_cpu_time(chunk, rates)
