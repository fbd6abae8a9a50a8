"""Keeps symbol tables from one trace to the next, for a live view that opens a trace every second or two."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

Table = TypeVar("Table")

_MOST_TABLES = 128


class TableCache:
    def __init__(self) -> None:
        self._tables: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, read: Callable[[], Table]) -> Table:
        """The one that was used longest ago makes room."""
        with self._lock:
            table = self._tables[key] = self._tables.pop(key) if key in self._tables else read()
            if len(self._tables) > _MOST_TABLES:
                del self._tables[next(iter(self._tables))]
            return cast(Table, table)


def version_of(status: os.stat_result) -> Hashable:
    """Differs once a file has been replaced or written."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
