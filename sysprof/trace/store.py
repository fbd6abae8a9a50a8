"""The keyed tables of one recording, each built when it is first needed."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import polars as pl

from sysprof.bulk import bulk_work
from sysprof.trace.info import TraceInfo
from sysprof.trace.problems import Problems
from sysprof.trace.schema import KEYED, conform

Rows: TypeAlias = pl.DataFrame | pl.LazyFrame
Step: TypeAlias = Callable[[pl.LazyFrame], Rows]
"""Takes a keyed table as it stands, and gives a better one."""
ByRange: TypeAlias = Callable[[int | None, int | None], pl.LazyFrame]
"""From `from_ns` and `to_ns`, the rows of a table that touch that range, and perhaps others."""
Value = TypeVar("Value")

# Building these finds no problem, so `problems` need not wait for them.
_FLAWLESS = ("source_lines", "problems")


class Store:
    """A backend fills it; every Trace of the recording reads it, from any thread.

    A table has one source (`provide`) and any number of steps after it (`refine`). Nothing runs until the table is
    first read, and from then on it cannot change. So every reader sees the same rows, whenever it asks.
    """

    def __init__(self, info: TraceInfo, problems: Problems | None = None) -> None:
        self.info = info
        self.problems = problems or Problems()
        self.payload: Callable[[str], pl.LazyFrame | None] = lambda _name: None
        """`event_id` and then the own fields of the events with this name, in `event_id` order."""
        self.raw_folder: Path | None = None
        """What the recorder wrote, which a saved trace keeps."""
        self.sampled_frames: Callable[[], pl.DataFrame] = lambda: self.frame("frames")
        """The first rows of `frames`: enough for every event's `frame_id`, and had without building the stacks."""
        self.sampled_problems = Problems()
        """What naming those alone found. Naming all the frames finds it again, and puts it in `problems`."""
        self._sources: dict[str, Callable[[], Rows]] = {}
        self._by_range: dict[str, Callable[[], ByRange]] = {}
        self._steps: dict[str, list[Step]] = defaultdict(list)
        self._cache: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.RLock] = {}

    def provide(self, table: str, rows: Rows | Callable[[], Rows]) -> None:
        """Give a table its rows, or the way to build them. A table that nobody provides starts empty."""
        self._check_unread(table)
        if table in self._sources:
            raise RuntimeError(f"{table} has a source already; a later change to it is a step for refine()")
        self._sources[table] = rows if callable(rows) else lambda: rows

    def provide_by_range(self, table: str, build: Callable[[], ByRange]) -> None:
        """Like `provide`, for a source that can leave out rows that lie far from a range."""
        self._by_range[table] = lambda: self.cached(("by_range", table), build)
        self.provide(table, lambda: self._by_range[table]()(None, None))

    def refine(self, table: str, *steps: Step) -> None:
        """Add steps to a table. They run after its source, in the order added, and must not read the table itself."""
        self._check_unread(table)
        self._steps[table] += steps

    def scan(self, table: str, from_ns: int | None = None, to_ns: int | None = None) -> pl.LazyFrame:
        """A keyed table, which may live on disk. A range is only a hint: rows that do not touch it may be left out."""
        whole = self.cached(("scan", table), lambda: self._build(table))
        if table in self._by_range and not self._steps[table]:
            return conform(self._by_range[table]()(from_ns, to_ns), KEYED[table])
        return whole

    def frame(self, table: str) -> pl.DataFrame:
        """A whole keyed table in memory. For the look-ups."""
        return self.cached(("frame", table), lambda: self.scan(table).collect(engine="in-memory").rechunk())

    def cached(self, key: Hashable, build: Callable[[], Value]) -> Value:
        """Build something that depends on the whole recording alone, once."""
        with self._locks.setdefault(key, threading.RLock()):
            if key not in self._cache:
                with bulk_work():
                    self._cache[key] = build()
            return cast(Value, self._cache[key])

    def was_read(self, table: str) -> bool:
        return ("scan", table) in self._cache

    def problems_so_far(self) -> pl.DataFrame:
        """Those of the tables that were used. The `problems` table would build all the others first."""
        found = self.problems.table()
        return found if self.was_read("frames") else pl.concat([found, self.sampled_problems.table()])

    def _check_unread(self, table: str) -> None:
        if self.was_read(table):
            raise RuntimeError(f"{table} has been read already, so it can no longer change")

    def _build(self, table: str) -> pl.LazyFrame:
        if table in self._sources:
            rows = conform(self._sources[table]().lazy(), KEYED[table])
        elif table == "problems":
            rows = self._all_problems().lazy()
        else:
            rows = pl.LazyFrame(schema=KEYED[table])
        for step in self._steps[table]:
            rows = conform(step(rows).lazy(), KEYED[table])
        return rows

    def _all_problems(self) -> pl.DataFrame:
        for table in KEYED:
            if table not in _FLAWLESS:
                self.scan(table)
        return self.problems.table()
