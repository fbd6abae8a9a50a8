"""A perf.data after assembly: its events joined with their own fields, for the tables that derive from them."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import TypeAlias

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from sysprof.backends.assembly.assemble import Assembly
from sysprof.backends.assembly.payload_join import in_event_order
from sysprof.backends.linux.call_arguments import ARGUMENTS
from sysprof.backends.linux.event_fields import only_fields
from sysprof.backends.linux.event_types import Origin
from sysprof.backends.linux.first_pass import Collection
from sysprof.trace.batches import served
from sysprof.trace.schema import ADDRESS, INT, KEYED, conform
from sysprof_parsers.columns.arrays import Array
from sysprof_parsers.perf.codes import MISC_PREEMPTED, MISC_SWITCH_OUT
from sysprof_parsers.perf.record_parts import BRANCH_WORDS, Parts
from sysprof_parsers.perf.tracing_data import EventFormat

Derive: TypeAlias = Callable[[pl.DataFrame], pl.DataFrame]

_SWITCH_FLAGS = {"out": MISC_SWITCH_OUT, "preempted": MISC_PREEMPTED}


class Recorded:
    def __init__(self, collection: Collection, assembly: Assembly) -> None:
        self.assembly, self.store = assembly, assembly.store
        self.device_names: dict[int, str] = {}
        """By the kernel's dev_t. Only the recorder's notes know them."""
        self._metadata, self._types, self._payloads = collection.metadata, collection.types, collection.payloads
        self.perf_command = collection.perf_command
        self._call_arguments = collection.call_arguments
        self.indices: Sequence[int] = range(len(assembly.windows.spool))
        self._origins: dict[str, dict[int, Origin]] = {}
        self.names: set[str] = set()
        """Of the events that occur."""
        for (origin, type_id), described in zip(self._types.ids.items(), self._types.described(), strict=True):
            self._origins.setdefault(described.name, {})[type_id] = origin
            if self._types.tallies[type_id].events:
                self.names.add(described.name)
        self.store.payload = self._payload

    def windows(self, predicate: pl.Expr | None = None) -> Iterator["Recorded"]:
        """The same recording again and again, each time kept to the next window of time in which a row may pass."""
        for index in self.indices:
            if self._may_pass(index, predicate):
                part = copy(self)
                part.indices = [index]
                yield part

    def format(self, name: str) -> EventFormat | None:
        attrs = (self._types.attr_of(origin) for origin in self._origins.get(name, {}).values())
        return next((self._metadata.format_of(attr) for attr in attrs if attr), None)

    def fields(
        self, name: str, *fields: str, columns: Sequence[str] | None = None, derive: Derive | None = None
    ) -> pl.DataFrame | None:
        """The keyed events of one name in time order, or just `columns`, plus `f_<field>` for the fields they have.

        `derive` replaces those with columns of its own, row for row. It sees the fields that events share only once.
        """
        if name not in self.names:
            return None

        def named(own: pl.DataFrame) -> pl.DataFrame:
            own = own.rename(lambda field: f"f_{field}")
            return derive(own) if derive else own

        events, own = self._joined(name, columns or list(KEYED["events"]), fields, self.indices, named)
        return events.hstack(own.get_columns())

    def call_arguments(self) -> pl.DataFrame:
        """`event_id` and `argument_0` to `argument_3`, in time order, of the events that came in a system call.

        An event in an interrupt or a page fault is among them too, and its registers mean nothing.
        """
        frames = [pl.DataFrame(schema=dict.fromkeys(("event_id", *ARGUMENTS), INT))]
        for index in self.indices if self._call_arguments else ():
            events = self.assembly.windows.read(index, ("arguments_row", "event_id"))
            if "arguments_row" in events:
                places = np.flatnonzero(events["arguments_row"] >= 0)
                arguments = self._call_arguments.of(events["arguments_row"][places])
                frames.append(pl.DataFrame({"event_id": events["event_id"][places]}).hstack(arguments))
        return pl.concat(frames)

    def _payload(self, name: str) -> pl.LazyFrame | None:
        """Decoded a window at a time, whenever it is read."""
        if name not in self._origins:
            return None

        def decoded(indices: Sequence[int]) -> pl.LazyFrame:
            events, own = self._joined(name, ["event_id"], None, indices, lambda own: own)
            if BRANCH_WORDS.name in own.columns and not self.format(name):
                own = own.with_columns(_branches()).drop(BRANCH_WORDS.name)
            return events.hstack(own.rename({"event_id": "event_id_"}, strict=False).get_columns()).lazy()

        indices = self.assembly.windows.indices_with(self._origins[name])
        if len(indices) <= 1:
            return decoded(indices)
        schema = dict(decoded([]).collect_schema())

        def batches(
            columns: list[str] | None, predicate: pl.Expr | None, most_rows: int | None, _batch_rows: int | None
        ) -> Iterator[pl.DataFrame]:
            wanted = indices if most_rows else (index for index in indices if self._may_pass(index, predicate))
            return served((conform(decoded([index]), schema) for index in wanted), columns, predicate, most_rows)

        return register_io_source(batches, schema=schema)

    def _may_pass(self, index: int, predicate: pl.Expr | None) -> bool:
        """A filter on `event_id` alone can rule a window out before it is decoded."""
        if predicate is None or set(predicate.meta.root_names()) != {"event_id"}:
            return True
        event_ids = pl.DataFrame(self.assembly.windows.read(index, ("event_id",)), schema={"event_id": INT})
        return bool(event_ids.select(predicate.any()).item())

    def _joined(
        self, name: str, columns: Sequence[str], fields: Sequence[str] | None, indices: Sequence[int], derive: Derive
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The events of these windows, and row for row their fields."""
        origins = self._origins[name]
        events = self.assembly.windows.of_types(indices, origins, ["row", *columns])
        event_rows = events.drop_in_place("row").to_numpy()
        parts = {type_id: self._types.parts_of(origin) for type_id, origin in origins.items()}
        if fields is not None:
            parts = {type_id: only_fields(whole, fields) for type_id, whole in parts.items()}
        if name == "SWITCH" and all(origin.attr < 0 for origin in origins.values()):
            own_rows, own = self._switch_fields(parts, fields, event_rows)
        elif parts := {type_id: chosen for type_id, chosen in parts.items() if any(chosen.values())}:
            plain, own = self._payloads.table(parts, ("row",), event_rows)
            own_rows = plain["row"]
        else:
            own_rows, own = event_rows[:0], pl.DataFrame()
        return events, in_event_order(derive(own), own_rows, event_rows)

    def _switch_fields(
        self, parts: dict[int, Parts], fields: Sequence[str] | None, event_rows: Array
    ) -> tuple[Array, pl.DataFrame]:
        """What a SWITCH record says is mostly in its header."""
        rows, frames = [], []
        for type_id, chosen in parts.items():
            plain, own = self._payloads.table({type_id: chosen}, ("row", "misc"), event_rows)
            flags = {flag: plain["misc"] & bit != 0 for flag, bit in _SWITCH_FLAGS.items()}
            rows.append(plain["row"])
            frames.append(pl.DataFrame(flags).hstack(own.get_columns()))
        merged = pl.concat(frames, how="diagonal")
        return np.concatenate(rows), merged.select(name for name in merged.columns if fields is None or name in fields)


def _branches() -> list[pl.Expr]:
    words = pl.col(BRANCH_WORDS.name).list.eval(pl.element().reinterpret(dtype=ADDRESS))
    return [words.list.gather_every(3, place).alias(name) for place, name in enumerate(("branch_from", "branch_to"))]
