"""The keyed tables of one recording, each built when it is first needed."""

import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import polars as pl

from sysprof.bulk import bulk_work
from sysprof.trace.info import TraceInfo
from sysprof.trace.problems import Problems
from sysprof.trace.schema import KEYED, conform

Rows: TypeAlias = pl.DataFrame | pl.LazyFrame
Value = TypeVar("Value")

# Building these finds no problem, so `problems` need not wait for them.
_FLAWLESS = ("source_lines", "problems")


class Store:
    """A backend fills it; every Trace of the recording reads it, from any thread."""

    def __init__(self, info: TraceInfo, problems: Problems | None = None) -> None:
        self.info = info
        self.problems = problems or Problems()
        self.payload: Callable[[str], pl.LazyFrame | None] = lambda _name: None
        """`event_id` and then the own fields of the events with this name, in `event_id` order."""
        self.raw_folder: Path | None = None
        """What the recorder wrote, which a saved trace keeps."""
        self._builders: dict[str, Callable[[], Rows]] = {"problems": self._all_problems}
        self._cache: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.RLock] = {}

    def provide(self, table: str, rows: Rows | Callable[[], Rows]) -> None:
        """Set a table, or the way to build it. A table that nobody provides is empty."""
        self._builders[table] = rows if callable(rows) else lambda: rows
        self._cache.pop(("scan", table), None)
        self._cache.pop(("frame", table), None)

    def scan(self, table: str) -> pl.LazyFrame:
        """A whole keyed table, which may live on disk."""

        def build() -> pl.LazyFrame:
            builder = self._builders.get(table)
            return conform(builder().lazy(), KEYED[table]) if builder else pl.LazyFrame(schema=KEYED[table])

        return self.cached(("scan", table), build)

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

    def _all_problems(self) -> pl.DataFrame:
        for table in KEYED:
            if table not in _FLAWLESS:
                self.scan(table)
        return self.problems.table()
