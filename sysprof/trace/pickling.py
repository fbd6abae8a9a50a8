"""A saved trace travels to another process as its path, together with how it was narrowed."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any
from weakref import WeakKeyDictionary

from sysprof.errors import Error
from sysprof.trace.info import TraceInfo
from sysprof.trace.store import Store
from sysprof.trace.view import View

_ways_to_reopen: WeakKeyDictionary[Store, tuple[str, Callable[[], View]]] = WeakKeyDictionary()


def allow_pickling(store: Store, path: str, reopen: Callable[[], View]) -> None:
    """`reopen` must itself survive pickling, and give the same tables again."""
    _ways_to_reopen[store] = path, reopen


@dataclass(frozen=True)
class PackedView:
    """Unpickling it reads nothing: a pool's worker that fails while it receives its task leaves the pool hanging."""

    path: str
    reopen: Callable[[], View]
    info: TraceInfo
    narrowing: dict[str, Any]

    @classmethod
    def of(cls, view: View) -> "PackedView":
        if view.store not in _ways_to_reopen:
            raise Error(
                "Only a saved trace can be pickled or sent to another process, since it travels as its path. "
                "Write this one with trace.save(path), and send sysprof.open(path)."
            )
        narrowing = {field.name: getattr(view, field.name) for field in fields(view) if field.name != "store"}
        return cls(*_ways_to_reopen[view.store], view.store.info, narrowing)

    def unpacked(self) -> View:
        store = self.reopen().store
        if store.info != self.info:
            raise Error(f"{self.path} was replaced by another trace after this one was pickled. Open it anew.")
        return View(store, **self.narrowing)
