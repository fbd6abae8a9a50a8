"""The events of an ETL with their own fields, for the tables that derive from them."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from sysprof.backends.assembly.assemble import Assembly
from sysprof.backends.assembly.capture import ABSENT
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
        keyed = self.assembly.scan(self.types.type_of_format[format_ids]).select("row", *columns).collect()
        own = self.payloads.fields_of_formats(format_ids, wanted).drop("time_ns")
        place_of_row = np.full(self.payloads.row_count if own.height else 0, ABSENT, np.int32)
        place_of_row[own.drop_in_place("row").to_numpy()] = np.arange(own.height)
        places = pl.Series(place_of_row[keyed.drop_in_place("row").to_numpy()])
        if (is_foreign := places == ABSENT).any():  # of another format, which has the same name
            keyed, places = keyed.filter(~is_foreign), places.filter(~is_foreign)
        return keyed.hstack([own.drop_in_place(name).rechunk().gather(places) for name in own.columns])

    def who_ids(
        self, times_ns: pl.Series, *, pids: pl.Series | None = None, tids: pl.Series | None = None
    ) -> pl.Series:
        """Null for an id that the trace never showed."""
        pid, tid = (
            ABSENT if ids is None else ids.cast(KEY, strict=False).fill_null(ABSENT).to_numpy() for ids in (pids, tids)
        )
        found = pl.Series("who_id", self.assembly.identities.who_ids(times_ns.to_numpy(), pid, tid))
        return found.set(found < 0, None)
