"""A perf.data after assembly: its events joined with their own fields, for the tables that derive from them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from sysprof.backends.assembly.assemble import Assembly
from sysprof.backends.linux.event_fields import only_fields
from sysprof.backends.linux.event_types import Origin
from sysprof.backends.linux.first_pass import Collection
from sysprof.bulk import return_freed_memory
from sysprof.trace.schema import ADDRESS, KEYED
from sysprof_parsers.columns.arrays import Array
from sysprof_parsers.perf.codes import MISC_PREEMPTED, MISC_SWITCH_OUT
from sysprof_parsers.perf.record_parts import BRANCH_WORDS, Parts
from sysprof_parsers.perf.tracing_data import EventFormat

_MANY_ROWS = 1 << 20
_SWITCH_FLAGS = {"out": MISC_SWITCH_OUT, "preempted": MISC_PREEMPTED}


class Recorded:
    def __init__(self, collection: Collection, assembly: Assembly) -> None:
        self.assembly, self.store = assembly, assembly.store
        self.device_names: dict[int, str] = {}
        """By the kernel's dev_t. Only the recorder's notes know them."""
        self._metadata, self._types, self._payloads = collection.metadata, collection.types, collection.payloads
        self.perf_command = collection.perf_command
        self._event_count = collection.event_count
        self._origins: dict[str, dict[int, Origin]] = {}
        self.names: set[str] = set()
        """Of the events that occur."""
        for (origin, type_id), described in zip(self._types.ids.items(), self._types.described(), strict=True):
            self._origins.setdefault(described.name, {})[type_id] = origin
            if self._types.tallies[type_id].events:
                self.names.add(described.name)
        self._last_payload: dict[str, pl.LazyFrame | None] = {}
        self.store.payload = self._kept_payload

    def format(self, name: str) -> EventFormat | None:
        attrs = (self._types.attr_of(origin) for origin in self._origins.get(name, {}).values())
        return next((self._metadata.format_of(attr) for attr in attrs if attr), None)

    def fields(self, name: str, *fields: str, columns: Sequence[str] | None = None) -> pl.DataFrame | None:
        """The keyed events of one name in time order, or just `columns`, plus `f_<field>` for the fields they have."""
        if name not in self.names:
            return None
        events, own = self._joined(name, columns or list(KEYED["events"]), fields)
        return events.hstack([column.alias(f"f_{column.name}") for column in own])

    def _kept_payload(self, name: str) -> pl.LazyFrame | None:
        """A screen asks for the same one at each step of its cursor. The last is dropped before the next is built."""
        if name not in (kept := self._last_payload):
            self._last_payload = kept = {}
            kept[name] = self._payload(name)
        return kept[name]

    def _payload(self, name: str) -> pl.LazyFrame | None:
        if name not in self._origins:
            return None
        events, own = self._joined(name, ["event_id"], None)
        if BRANCH_WORDS.name in own.columns and not self.format(name):
            own = own.with_columns(_branches()).drop(BRANCH_WORDS.name)
        return events.hstack(own.rename({"event_id": "event_id_"}, strict=False).get_columns()).lazy()

    def _joined(
        self, name: str, columns: Sequence[str], fields: Sequence[str] | None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The events, and row for row their fields."""
        origins = self._origins[name]
        events = self.assembly.scan(origins).select("row", *columns).collect(engine="in-memory")
        parts = {type_id: self._types.parts_of(origin) for type_id, origin in origins.items()}
        if fields is not None:
            parts = {type_id: only_fields(whole, fields) for type_id, whole in parts.items()}
        is_switch = name == "SWITCH" and all(origin.attr < 0 for origin in origins.values())
        if not is_switch:
            parts = {type_id: chosen for type_id, chosen in parts.items() if any(chosen.values())}
        if not parts:
            return events.drop("row"), pl.DataFrame()
        if is_switch:
            rows, own = self._switch_fields(parts, fields)
        else:
            plain, own = self._payloads.table(parts, ("row",))
            rows = plain["row"]
        # One more place, for the records that are no events: their row is -1.
        place_of_row = np.full(self._event_count + 1, -1, np.int32)
        place_of_row[rows] = np.arange(len(rows), dtype=np.int32)
        places = pl.Series(place_of_row[events["row"].to_numpy()])
        places = places.set(places < 0, None).cast(pl.get_index_type())
        # A column at a time, so that the fields are never in memory twice.
        ordered = []
        for field in own.columns:
            ordered.append(own.drop_in_place(field).gather(places))
            if len(places) > _MANY_ROWS:
                return_freed_memory()
        return events.drop("row"), pl.DataFrame(ordered)

    def _switch_fields(self, parts: dict[int, Parts], fields: Sequence[str] | None) -> tuple[Array, pl.DataFrame]:
        """What a SWITCH record says is mostly in its header."""
        rows, frames = [], []
        for type_id, chosen in parts.items():
            plain, own = self._payloads.table({type_id: chosen}, ("row", "misc"))
            flags = {flag: plain["misc"] & bit != 0 for flag, bit in _SWITCH_FLAGS.items()}
            rows.append(plain["row"])
            frames.append(pl.DataFrame(flags).hstack(own.get_columns()))
        merged = pl.concat(frames, how="diagonal")
        return np.concatenate(rows), merged.select(name for name in merged.columns if fields is None or name in fields)


def _branches() -> list[pl.Expr]:
    words = pl.col(BRANCH_WORDS.name).list.eval(pl.element().reinterpret(dtype=ADDRESS))
    return [words.list.gather_every(3, place).alias(name) for place, name in enumerate(("branch_from", "branch_to"))]
