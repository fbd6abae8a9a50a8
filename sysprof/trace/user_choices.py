"""Finds the processes and events that a user means, or says which there are."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

import polars as pl

from sysprof.errors import Error
from sysprof.trace.trace import Trace, view_of

_LINUX_NAME_BYTES = 15


def check_pids(trace: Trace, pids: Sequence[int], *fellows: Trace) -> None:
    known = set(_known("pid", trace, *fellows)) if pids else ()
    for pid in pids:
        if pid not in known:
            raise Error(f"No process has the pid {pid}. `sysprof report --section tree --top 0` lists them.")


def process_names(trace: Trace, typed: Iterable[str], *fellows: Trace) -> list[str]:
    """Where no name is exactly the typed one: in any case, with or without `.exe`, or as short as Linux cuts it."""
    known = _known("process", trace, *fellows).to_list()
    found = []
    for name in typed:
        spellings = {_folded(name)}
        if trace.info.os == "linux":
            spellings.add(_folded(name.strip().encode(errors="replace")[:_LINUX_NAME_BYTES].decode(errors="ignore")))
        matches = [name] if name in known else [other for other in known if _folded(other) in spellings]
        if not matches:
            raise Error(f"No process is named {name!r}. {_offer(name, known)}")
        found += matches
    return found


def event_name(trace: Trace, typed: str) -> str:
    """The event of this name, or the only one that has it as a part: `cycles` finds `cycles:u`."""
    known = view_of(trace).store.frame("event_types")["name"].unique(maintain_order=True).to_list()
    if typed in known:
        return typed
    wanted = typed.strip().casefold()
    matches: list[str] = [name for name in known if name.casefold() == wanted] or [
        name for name in known if wanted and wanted in re.split("[:/,]", name.casefold())
    ]
    if len(matches) > 1:
        raise Error(f"Several events match {typed!r}. Choose one of {_listed(matches)}.")
    if not matches:
        raise Error(f"No event is named {typed!r}. {_offer(typed, known)}")
    return matches[0]


def _known(column: str, *traces: Trace) -> pl.Series:
    stores = [view_of(trace).store for trace in traces]
    values = (store.frame(table)[column] for store in stores for table in ("identities", "processes"))
    return pl.concat(values).drop_nulls().unique(maintain_order=True)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold().removesuffix(".exe")


def _offer(typed: str, known: list[str]) -> str:
    holding = [name for name in known if typed.strip().casefold() in name.casefold()]
    if near := holding or difflib.get_close_matches(typed, known):
        return f"Did you mean {_listed(near)}?"
    return f"The trace has {_listed(known) if known else 'none'}."


def _listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
