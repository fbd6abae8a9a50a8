"""A recording's tables with Python frames in them."""

from dataclasses import dataclass
from functools import partial

import polars as pl

from sysprof import progress, text
from sysprof.backends.linux.python.grafts import grafted
from sysprof.backends.linux.python.readings import RUN_COLUMNS, Readings, read_readings
from sysprof.backends.linux.python.sample_ties import busy_nodes
from sysprof.backends.linux.python.stretches import stretches_of
from sysprof.backends.linux.python.wait_ties import waiting_nodes
from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.keyed_notes import KeyedNotes, keyed_notes
from sysprof.trace.frame_names import PYTHON_KIND, TRAMPOLINE_PREFIX, frame_names
from sysprof.trace.schema import KEY, KEYED, conform
from sysprof.trace.stack_walks import first_marked
from sysprof.trace.store import Store
from sysprof.trace.view import View

# A library's file goes by its path within the folder that it is imported from, and any other by its own name.
_IN_LIBRARY = r"^.*/(?:site-packages|dist-packages|lib/python[\d.]+t?)/(.+)$"
_OWN_NAME = r"([^/]+/__(?:init|main)__\.py|[^/]+)$"
_RUNTIME = r"^(?:(?:lib)?python|lib(?:c|m|pthread)[.-]|ld-|\[)"
"""The modules that any line of Python may run in: the interpreter, the C library and the vdso."""
_SYSTEM_CALL = r"^(?:do_syscall_64|invoke_syscall|el0_svc)"


@dataclass(frozen=True)
class _NewStacks:
    nodes: pl.DataFrame
    of_samples: pl.DataFrame
    """`event_id` and `stack_id`."""
    of_waits: pl.DataFrame
    """`who_id`, `start_ns`, `state` and `stack_id`."""


def with_python_frames(recorded: Recorded) -> Store:
    """The Store as it is, or if the recorder read Python stacks, a second one on top of it.

    They cannot be steps of the first: placing them needs its finished thread states, which need its stacks.
    """
    return layered(recorded.store, keyed_notes(recorded))


def layered(native: Store, notes: KeyedNotes) -> Store:
    runs = (
        notes.of("python_stacks", RUN_COLUMNS)
        .drop_nulls(list(RUN_COLUMNS))
        .filter(pl.col("rate_hz").is_between(1, 10**6))
    )
    if runs.is_empty():
        return native
    store = Store(native.info, native.problems)
    store.payload, store.raw_folder = native.payload, native.raw_folder
    for table in KEYED.keys() - {"problems"}:
        store.provide(table, partial(native.scan, table))

    def readings() -> Readings:
        return native.cached("python_readings", lambda: read_readings(native, runs, notes))

    def stacks() -> _NewStacks:
        return native.cached("python_stacks", lambda: _new_stacks(native, readings(), runs["process_key"]))

    store.refine("modules", lambda rows: _extended(rows, "modules", _modules(native, readings())))
    store.refine("frames", lambda rows: _extended(rows, "frames", _frames(native, readings())))
    store.refine("source_lines", lambda rows: _extended(rows, "source_lines", _source_lines(native, readings())))
    store.refine("nodes", lambda rows: _extended(rows, "nodes", stacks().nodes))
    store.refine("events", lambda rows: _with_stack_ids(rows, stacks().of_samples))
    store.refine("thread_states", lambda rows: _with_stack_ids(rows, stacks().of_waits))
    return store


def _extended(rows: pl.LazyFrame, table: str, more: pl.DataFrame) -> pl.LazyFrame:
    return pl.concat([rows, conform(more.lazy(), KEYED[table])])


def _with_stack_ids(rows: pl.LazyFrame, new: pl.DataFrame) -> pl.LazyFrame:
    keys = [column for column in new.columns if column != "stack_id"]
    joined = rows.join(new.lazy(), on=keys, how="left", suffix="_new", maintain_order="left")
    return joined.with_columns(stack_id=pl.coalesce("stack_id_new", "stack_id"))


def _modules(native: Store, readings: Readings) -> pl.DataFrame:
    path = pl.col("path")
    return readings.frames.select(path=pl.col("file").unique(maintain_order=True)).with_columns(
        module_key=native.frame("modules").height + pl.int_range(pl.len()),
        module=pl.coalesce(path.str.extract(_IN_LIBRARY), path.str.extract(_OWN_NAME), path),
        kind=pl.lit(PYTHON_KIND),
    )


def _frames(native: Store, readings: Readings) -> pl.DataFrame:
    modules = _modules(native, readings).select("module_key", file="path")
    frames = readings.frames.join(modules, on="file", how="left", maintain_order="left")
    return frames.with_columns(kernel=False, is_return=False)


def _source_lines(native: Store, readings: Readings) -> pl.DataFrame:
    frame_id = native.frame("frames").height + pl.int_range(pl.len())
    return readings.frames.with_columns(frame_id=frame_id, level=0, inlined=False)


def _tied(native: Store, changes: pl.DataFrame, process_keys: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The CPU samples and the waits of these processes, each with the `node` of its Python stack or null.

    Other samples, such as page faults, get none: a function can cause most of them in too little time to be read.
    """
    view = View(native).only(pl.col("process_key").is_in(process_keys.implode()))
    thread_key = view.who("thread_key")[0]
    samples = view.events(pl.col("primary")).select("event_id", "time_ns", "stack_id", thread_key).collect()
    lasting = view.scan("thread_states").filter(pl.col("duration_ns") > 0)
    states = lasting.select("who_id", "start_ns", "duration_ns", "state", "stack_id", thread_key).collect()
    places = first_marked(native, states["stack_id"], ~native.frame("frames")["kernel"])
    states = stretches_of(states.with_columns(place=places), changes)
    asleep = states.filter("waits", pl.col("state") != "unknown")
    asleep = asleep.join(waiting_nodes(changes, states), on="stretch", how="left")

    # A thread that was briefly preempted is still in the code that it ran, so that wait is tied as a sample is.
    preempted = states.filter(~pl.col("waits"), pl.col("state") == "runnable")
    moments = [
        samples.with_columns(work=_works(native, samples["stack_id"])),
        preempted.rename({"start_ns": "time_ns"}),
    ]
    nodes = busy_nodes(pl.concat(moments, how="diagonal"), changes, states)
    preempted = preempted.with_columns(node=nodes[samples.height :])
    return samples.with_columns(node=nodes[: samples.height]), pl.concat([asleep, preempted])


def _works(native: Store, stack_ids: pl.Series) -> pl.Series:
    """For each stack: the innermost library on it, else whether it is in a system call or just in the interpreter."""
    names = frame_names(native)
    marks = names.select(
        library=~pl.col("kernel") & ~pl.col("module").str.contains(_RUNTIME),
        system_call=pl.col("kernel") & pl.col("function").str.contains(_SYSTEM_CALL),
    )
    library, system_call = (first_marked(native, stack_ids, marked) for marked in marks)
    otherwise = pl.when(system_call.is_null()).then(pl.lit("interpreter")).otherwise(pl.lit("system call"))
    return pl.select(pl.coalesce(names["module"].gather(library), otherwise)).to_series()


def _new_stacks(native: Store, readings: Readings, process_keys: pl.Series) -> _NewStacks:
    progress.report("Placing Python frames")
    samples, waits = _tied(native, readings.changes, process_keys)
    # The frames of `python -X perf` were recorded with the stack itself, so they are better than any reading.
    is_trampoline = native.frame("frames")["function"].str.starts_with(TRAMPOLINE_PREFIX)
    samples, waits = (
        rows.filter(first_marked(native, rows["stack_id"], is_trampoline).is_null()) for rows in (samples, waits)
    )
    _count_left_off(native, samples, waits)
    pair = ["stack_id", "node"]
    pairs = pl.concat([samples.select(pair), waits.select(pair)]).drop_nulls("node").unique().sort(pair)
    nodes, stack_ids = grafted(native, readings.nodes, pairs)
    pairs = pairs.with_columns(new_id=stack_ids)

    def new_ids(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
        return rows.join(pairs, on=pair, nulls_equal=True).select(*keys, stack_id=pl.col("new_id").cast(KEY))

    return _NewStacks(nodes, new_ids(samples, "event_id"), new_ids(waits, "who_id", "start_ns", "state"))


def _count_left_off(native: Store, samples: pl.DataFrame, waits: pl.DataFrame) -> None:
    bare_samples, bare_waits = samples["node"].null_count(), waits.filter(pl.col("node").is_null())
    parts = [f"{text.percent(bare_samples / max(samples.height, 1))} of their CPU samples"]
    if bare_waits.height:
        share = float(bare_waits["duration_ns"].sum()) / float(waits["duration_ns"].sum())
        parts.append(f"{text.percent(share)} of their waiting time")
    native.problems.add(
        "python_frames_left_off",
        bare_samples + bare_waits.height,
        f"In Python processes, {' and '.join(parts)} could not be tied to a Python stack, and show only native frames. "
        "Start-up and very short waits and runs are missed.",
    )
