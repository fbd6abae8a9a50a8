"""From a Capture to a Store, for either system."""

from collections.abc import Callable, Generator, Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from sysprof import progress
from sysprof.backends.assembly.capture import ABSENT, LIFECYCLE, MAPPINGS, Capture, Unwind
from sysprof.backends.assembly.event_windows import EventWindows
from sysprof.backends.assembly.history import History
from sysprof.backends.assembly.identities import Identities, sightings
from sysprof.backends.assembly.once import Once
from sysprof.backends.assembly.stack_tree import StackTree
from sysprof.backends.assembly.stacks import Stacks
from sysprof.backends.assembly.time_order import TimeOrder
from sysprof.backends.inputs.source import Source
from sysprof.symbols.address_maps import EMPTY_ROOT, AddressMaps, build_address_maps
from sysprof.symbols.symbolizer import Symbolizer
from sysprof.trace.schema import KEYED, conform
from sysprof.trace.store import Store
from sysprof_parsers.columns.arrays import Columns, Int64s, with_room
from sysprof_parsers.columns.prefetch import both
from sysprof_parsers.machine_code.decorators import on_compiling

on_compiling(lambda: progress.report(progress.COMPILING))

_KERNEL_SPACE = 0  # a process's address space is its key + 1
_COPIED = ("time_ns", "type_id", "cpu", "duration_ns", "weight", "cpu_ns", "idle", "row", "arguments_row")


@dataclass(frozen=True)
class Assembly:
    """The Store with its look-ups and events, and what a backend needs to derive the other tables."""

    store: Store
    identities: Identities
    windows: EventWindows

    def scan(self, type_ids: Iterable[int]) -> pl.LazyFrame:
        """The keyed events of these types in time order, with their `row`."""
        wanted = [int(type_id) for type_id in type_ids]
        return self.windows.scan(self.windows.indices_with(wanted)).filter(pl.col("type_id").is_in(wanted))


def assemble(
    capture: Capture, source: Source, make_unwind: Callable[[Symbolizer, AddressMaps], Unwind] | None = None
) -> Assembly:
    progress.report("Resolving processes")
    modules = _module_table(capture.modules)
    symbolizer = Symbolizer(
        modules, capture.info, source.symbols, capture.problems, source.folder, capture.embedded_kallsyms,
        source.files[0],
    )  # fmt: skip
    resolver, order = both(lambda: _Resolver(capture), lambda: TimeOrder(capture.events, capture.origin_ns))
    identities = resolver.identities
    stacks = Stacks(capture, resolver.tree, partial(make_unwind, symbolizer, resolver.maps) if make_unwind else None)
    events = order.sorted(_resolved_chunks(capture, resolver, stacks))
    capture.events.clear()

    store = Store(replace(capture.info, duration_ns=max(resolver.last_ns, capture.end_ns)), capture.problems)
    types = [(event_type.name, event_type.kind, event_type.primary) for event_type in capture.event_types]
    store.provide("event_types", pl.DataFrame(types, schema=KEYED["event_types"], orient="row"))
    store.provide_by_range("events", partial(events.by_range, waits_for_late_columns=not capture.late_chains))
    store.provide("identities", identities.table)
    store.provide("processes", identities.processes)
    store.provide("threads", identities.threads)
    store.provide("modules", modules)
    store.provide("source_lines", partial(_source_lines, store, symbolizer))

    named = partial(_named, resolver.samples_per_frame)
    nodes_and_frames = Once(partial(stacks.finish, events), source.name)
    store.provide("nodes", lambda: nodes_and_frames()[0])
    store.provide("frames", lambda: named(nodes_and_frames()[1], symbolizer))
    if capture.late_chains:
        events.add_late_column("stack_id", nodes_and_frames)
        early = copy(symbolizer)
        early.problems = store.sampled_problems
        sampled = Once(partial(named, resolver.tree.frames(), early), source.name)
        store.sampled_frames = lambda: store.frame("frames") if store.was_read("frames") else sampled()
    else:
        nodes_and_frames()
    return Assembly(store, identities, events)


def _resolved_chunks(capture: Capture, resolver: "_Resolver", stacks: Stacks) -> Generator[Columns, None, None]:
    for index in range(len(capture.events)):
        progress.report("Resolving events", index / len(capture.events))
        chunk = capture.events.take(index)
        if len(chunk["time_ns"]):
            chunk["time_ns"] = chunk["time_ns"] - capture.origin_ns
            yield resolver.resolve(capture.finish_chunk(chunk) if capture.finish_chunk else chunk, stacks)


def _without_stamps(seen: pl.DataFrame, stated: pl.DataFrame) -> pl.DataFrame:
    """A merge stamps an ETL's header, at time zero, with the ids of a program that starts later in the trace."""
    started = stated.filter(action="thread_start").select("pid", "tid")
    early = pl.col("time_ns") <= 0
    return pl.concat([seen.filter(~early), seen.filter(early).join(started, on=("pid", "tid"), how="anti")])


def _module_table(modules: pl.DataFrame) -> pl.DataFrame:
    rows = conform(modules.lazy(), KEYED["modules"])
    base_name = pl.col("path").str.extract(r"([^/\\]+)$")
    return rows.with_columns(
        module_key=pl.int_range(pl.len(), dtype=pl.Int64), module=pl.coalesce("module", base_name, "path")
    ).collect()


def _named(sample_counts: Int64s, frames: pl.DataFrame, symbolizer: Symbolizer) -> pl.DataFrame:
    progress.report("Reading symbols")
    keyed = conform(frames.lazy(), KEYED["frames"]).collect()
    return symbolizer.named(keyed, with_room(sample_counts, keyed.height)[: keyed.height])


def _source_lines(store: Store, symbolizer: Symbolizer) -> pl.DataFrame:
    from sysprof.symbols.names.source_lines import source_lines

    progress.report("Reading source lines")
    return source_lines(symbolizer, store.frame("frames"))


class _Resolver:
    """Replaces the native ids and addresses of each chunk with keys."""

    def __init__(self, capture: Capture) -> None:
        changes = conform(capture.mappings.lazy(), MAPPINGS).collect().sort("time_ns", maintain_order=True)
        stated = conform(capture.lifecycle.lazy(), LIFECYCLE).collect()
        seen, is_unix = sightings(capture.events, capture.origin_ns, changes), capture.info.os == "linux"
        identities = Identities(pl.concat([stated, seen if is_unix else _without_stamps(seen, stated)]), unix=is_unix)
        self.identities = identities
        times = changes["time_ns"].to_numpy()
        spaces, parents = (
            identities.process_keys(times, changes[pid].fill_null(ABSENT).to_numpy()) + 1
            for pid in ("pid", "parent_pid")
        )
        self.maps = build_address_maps(changes, spaces, np.where(parents == _KERNEL_SPACE, -1, parents))
        user = spaces != _KERNEL_SPACE
        self._user_roots = History(spaces[user] - 1, times[user], self.maps.roots[user], EMPTY_ROOT)
        self._kernel_roots = History(spaces[~user], times[~user], self.maps.roots[~user], EMPTY_ROOT)
        self.tree = StackTree(capture.chains, self.maps, changes)
        self._is_primary = np.array([event_type.primary for event_type in capture.event_types], np.bool_)
        self.samples_per_frame = np.zeros(0, np.int64)
        self.last_ns = self._rows = 0

    def resolve(self, chunk: Columns, stacks: Stacks) -> Columns:
        times = chunk["time_ns"]
        keyed = {name: chunk[name] for name in _COPIED if name in chunk}
        keyed.setdefault("idle", np.zeros(len(times), np.bool_))
        first_row = self._rows
        if "row" not in keyed:
            keyed["row"] = np.arange(first_row, first_row + len(times), dtype=np.int32)
        keyed["who_id"] = self.identities.who_ids(times, chunk.get("pid", ABSENT), chunk.get("tid", ABSENT))
        self._rows, self.last_ns = self._rows + len(times), max(self.last_ns, int(times.max()))
        if not chunk.keys() & {"space", "chain_id"}:
            return keyed
        user_roots = self._user_roots.at(self.identities.process_key_of.take(keyed["who_id"]), times)
        kernel_roots = self._kernel_roots.at(np.full(len(times), _KERNEL_SPACE), times)
        is_busy_sample = self._is_primary.take(chunk["type_id"]) & ~keyed["idle"]
        if "space" in chunk:
            frame_ids = keyed["frame_id"] = self.tree.frame_ids(
                chunk["address"], chunk["space"], user_roots, kernel_roots
            )
            counted = frame_ids[is_busy_sample & (frame_ids >= 0)]
            self.samples_per_frame = with_room(self.samples_per_frame, int(frame_ids.max()) + 1)
            np.add.at(self.samples_per_frame, counted, 1)
        return keyed | stacks.add(chunk, first_row, user_roots, kernel_roots, is_busy_sample)
