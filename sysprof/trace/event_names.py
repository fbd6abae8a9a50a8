"""Refuses the name of an event that a recording lacks."""

import difflib

from sysprof.errors import Error
from sysprof.trace.store import Store


def check_event(store: Store, name: str) -> None:
    names = store.frame("event_types")["name"].unique(maintain_order=True).to_list()
    if name not in names:
        near = difflib.get_close_matches(str(name), names, cutoff=0.4) or names[:5]
        hint = f"It has {', '.join(map(repr, near))}; `sysprof info` lists them all." if near else "It has no events."
        raise Error(f"This trace has no event named {name!r}. {hint}")
