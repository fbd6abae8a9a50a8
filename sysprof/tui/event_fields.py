"""Looks up the own fields of the events on screen."""

import threading
from collections.abc import Collection
from typing import Any

import polars as pl

from sysprof.trace.trace import Trace, view_of

_EVENTS_KEPT = 5_000


class EventFields:
    """Decoding is slow, and the cursor goes on to events that are already on screen, so the latest are kept."""

    def __init__(self, trace: Trace) -> None:
        self._store = view_of(trace).store
        self._payloads: dict[str, pl.LazyFrame | None] = {}
        self._kept: dict[int, dict[str, Any]] = {}
        self._lock = threading.Lock()

    def of(self, name: str, event_ids: Collection[int]) -> dict[int, dict[str, Any]]:
        """The fields of each of these events, which all have this name."""
        with self._lock:
            if len(self._kept) > _EVENTS_KEPT:
                self._kept.clear()
            if missing := [event_id for event_id in event_ids if event_id not in self._kept]:
                self._kept |= {event_id: {} for event_id in missing} | self._decoded(name, missing)
            return {event_id: self._kept[event_id] for event_id in event_ids}

    def _decoded(self, name: str, event_ids: list[int]) -> dict[int, dict[str, Any]]:
        if name not in self._payloads:
            self._payloads[name] = self._store.payload(name)
        if (rows := self._payloads[name]) is None:
            return {}
        # The bounds let a saved trace skip most of its file.
        event_id = pl.col("event_id")
        found = rows.filter(event_id.is_between(min(event_ids), max(event_ids)) & event_id.is_in(event_ids)).collect()
        return {row.pop("event_id"): row for row in found.iter_rows(named=True)}
