"""The events of an ETL with their own fields, for the tables that derive from them."""

from collections.abc import Collection, Sequence
from functools import cached_property

import polars as pl

from sysprof.backends.assembly.assemble import Assembly
from sysprof.backends.assembly.capture import ABSENT
from sysprof.backends.assembly.payload_join import in_event_order
from sysprof.backends.windows.event_types import EventTypes
from sysprof.backends.windows.paths import FileNames, Volumes
from sysprof.backends.windows.payload_store import StoredPayloads, Wanted
from sysprof.trace.schema import KEY

_USUAL = ("event_id", "time_ns", "who_id", "stack_id", "duration_ns")


class Recorded:
    def __init__(self, assembly: Assembly, payloads: StoredPayloads, types: EventTypes, volumes: Volumes) -> None:
        self.assembly, self.store = assembly, assembly.store
        self.payloads, self.types, self.volumes = payloads, types, volumes

    @cached_property
    def file_names(self) -> FileNames:
        return FileNames(self.payloads, self.volumes)

    def has(self, events: Collection[str]) -> bool:
        return bool(self.payloads.formats_of(events))

    def events(self, events: Collection[str]) -> pl.LazyFrame:
        """The kernel's events of these names, keyed and in time order."""
        return self.assembly.scan(self.types.type_of_format[self.payloads.formats_of(events)])

    def fields(self, events: Collection[str], wanted: Wanted, columns: Sequence[str] = _USUAL) -> pl.DataFrame:
        return self.fields_of_formats(self.payloads.formats_of(events), wanted, columns)

    def fields_of_formats(self, format_ids: list[int], wanted: Wanted, columns: Sequence[str]) -> pl.DataFrame:
        """In time order: these columns of the keyed events, `event` (the name), and these fields."""
        windows, type_ids = self.assembly.windows, self.types.type_of_format[format_ids].tolist()
        keyed = windows.of_types(windows.indices_with(type_ids), type_ids, ("row", *columns))
        own = self.payloads.fields_of_formats(format_ids, wanted).drop("time_ns")
        own_rows, event_rows = own.drop_in_place("row").to_numpy(), keyed.drop_in_place("row").to_numpy()
        # An event of another format can have the same name.
        return keyed.hstack(in_event_order(own, own_rows, event_rows)).drop_nulls("event")

    def who_ids(
        self, times_ns: pl.Series, *, pids: pl.Series | None = None, tids: pl.Series | None = None
    ) -> pl.Series:
        """Null for an id that the trace never showed."""
        pid, tid = (
            ABSENT if ids is None else ids.cast(KEY, strict=False).fill_null(ABSENT).to_numpy() for ids in (pids, tids)
        )
        found = pl.Series("who_id", self.assembly.identities.who_ids(times_ns.to_numpy(), pid, tid))
        return found.set(found < 0, None)
