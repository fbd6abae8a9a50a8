"""Keeps the last few results that depend on a View, since a screen asks several questions about the same rows."""

import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar, cast

import numpy as np

from sysprof.trace.view import View

Value = TypeVar("Value")

_KEPT = 2


class _Slot:
    def __init__(self, _key: Hashable) -> None:
        self.lock = threading.Lock()
        self.value: Any = None


def recent(view: View, kind: str, key: Hashable, build: Callable[[], Value]) -> Value:
    """`build()`, unless it ran lately for the same `kind`, `key`, range and threads. Never change the result."""
    chosen = None if view.chosen is None else np.packbits(view.chosen.to_numpy()).tobytes()
    slots = view.store.cached(("recent", kind), lambda: lru_cache(_KEPT)(_Slot))
    slot = slots((view.from_ns, view.to_ns, chosen, view.stretches, key))
    with slot.lock:
        if slot.value is None:
            slot.value = build()
        return cast(Value, slot.value)
