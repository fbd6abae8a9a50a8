"""Offers the right names to someone who gave a wrong one."""

import difflib
from collections.abc import Sequence

from sysprof.errors import Error
from sysprof.trace.store import Store


def event_names(store: Store) -> list[str]:
    return store.frame("event_types")["name"].unique(maintain_order=True).to_list()


def check_event(store: Store, name: str) -> None:
    if name not in (names := event_names(store)):
        raise Error(f"This trace has no event named {name!r}. {offer(str(name), names)} `sysprof info` lists them all.")


def offer(typed: str, known: Sequence[str]) -> str:
    """A sentence with the names that hold `typed` or are near it, or else with the first few."""
    holding = [name for name in known if typed.strip().casefold() in name.casefold()]
    if near := holding or difflib.get_close_matches(typed, known):
        return f"Did you mean {listed(near)}?"
    return f"The trace has {listed(known) if known else 'none'}."


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
