"""The keyed events of a recording, in windows of time."""

from collections.abc import Callable, Collection, Iterable
from functools import reduce
from operator import or_

import numpy as np
import polars as pl

from sysprof.backends.assembly.spool import Spool
from sysprof.backends.assembly.time_windows import TimeWindows
from sysprof.trace.schema import KEY, KEYED, conform
from sysprof.trace.store import ByRange
from sysprof_parsers.columns.arrays import Bools, Columns

SCHEMA = {**KEYED["events"], "row": KEY}
"""`row` leads to an event's own fields. See EVENT_COLUMNS."""
NULLABLE = ("cpu", "who_id", "stack_id", "duration_ns", "weight", "frame_id", "cpu_ns", "arguments_row")


class EventWindows(TimeWindows):
    def __init__(self, *, in_memory: bool) -> None:
        self._memory_bytes = 2**63 if in_memory else 0
        super().__init__(self.spool_alike(), SCHEMA, NULLABLE)
        self._first_ids = [0]
        self._has_type: list[Bools] = []
        self._last_read: tuple[int, Columns] = (-1, {})
        self._late: dict[str, Callable[[], object]] = {}

    @property
    def count(self) -> int:
        return self._first_ids[-1]

    def add_late_column(self, name: str, update: Callable[[], object]) -> None:
        """`update` puts the column right in `spool`. It runs before the column is read, perhaps more than once."""
        self._late[name], self._last_read = update, (-1, {})
        vars(self).pop("_frames", None)

    def by_range(self, *, waits_for_late_columns: bool) -> ByRange:
        if waits_for_late_columns:
            self._complete(None)
        return self.between

    def spool_alike(self) -> Spool:
        """For a table that grows with the events: in memory if they are, and else in a file."""
        return Spool(self._memory_bytes)

    def append(self, window: Columns) -> None:
        self.spool.append(window)
        self.add_extent(int(window["time_ns"][0]), int(window["time_ns"][-1]))
        self._first_ids.append(self._first_ids[-1] + len(window["time_ns"]))
        self._has_type.append(np.bincount(window["type_id"]) > 0)

    def read(self, index: int, names: Collection[str] | None = None) -> Columns:
        self._complete(names)
        columns = super().read(index, names)
        if names is None or "event_id" in names:
            columns["event_id"] = np.arange(*self._first_ids[index : index + 2])
        return columns

    def indices_with(self, type_ids: Collection[int]) -> list[int]:
        """The windows that hold an event of one of these types."""
        return [index for index in range(len(self._has_type)) if self._wanted_types(index, type_ids).any()]

    def of_types(self, indices: Iterable[int], type_ids: Collection[int], names: Iterable[str]) -> pl.DataFrame:
        """These columns of the events of these types, in these windows."""
        schema, frames = {name: SCHEMA[name] for name in names}, []
        for index in indices:
            if (wanted := self._wanted_types(index, type_ids)).any():
                stored = self._read_again(index, {"type_id", *schema} - {"event_id"})
                places = np.flatnonzero(reduce(or_, (stored["type_id"] == id_ for id_ in wanted.nonzero()[0].tolist())))
                chosen = {name: column.take(places) for name, column in stored.items() if name in schema}
                frames.append(self.frame(chosen | {"event_id": places + self._first_ids[index]}))
        if not frames:
            return pl.DataFrame(schema=schema)
        return conform(pl.concat(frames, how="diagonal").lazy(), schema).collect(engine="in-memory").rechunk()

    def _read_again(self, index: int, names: set[str]) -> Columns:
        """A table asks the same window for one type of event after another."""
        last_index, known = self._last_read
        known = known if last_index == index else {}
        known = known | self.read(index, names - known.keys())
        self._last_read = index, known
        return {name: column for name, column in known.items() if name in names}

    def _complete(self, names: Collection[str] | None) -> None:
        for name, update in list(self._late.items()):
            if names is None or name in names:
                update()
                self._late.pop(name, None)

    def _is_in_memory(self) -> bool:
        """Only a source that is told which columns a query needs can leave the late ones unbuilt."""
        return super()._is_in_memory() and not self._late

    def _wanted_types(self, index: int, type_ids: Collection[int]) -> Bools:
        present = self._has_type[index]
        wanted = np.zeros_like(present)
        wanted[[type_id for type_id in type_ids if type_id < len(present)]] = True
        return wanted & present
