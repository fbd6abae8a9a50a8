"""A module as the trace describes it, and what a search for its names comes back with."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sysprof_parsers.columns.arrays import Bools, Int64s
from sysprof_parsers.columns.symbol_table import Hits

_PERF_ID_DIGITS = 40


@dataclass(frozen=True)
class Module:
    """A row of the keyed `modules` table. All of it is untrusted."""

    module: str | None = None
    path: str | None = None
    build_id: str | None = None
    kind: str | None = None
    pid: int | None = None
    inode: int | None = None
    load_address: int | None = None
    anchor_symbol: str | None = None
    size_bytes: int | None = None
    debug_path: str | None = None
    link_time: int | None = None

    @property
    def file_path(self) -> str:
        return (self.path or "").removesuffix(" (deleted)")

    @property
    def kernel_module_name(self) -> str:
        """As the kernel spells it, from a path of `.../dm-crypt.ko.xz` or `[dm_crypt]`."""
        return re.sub(r"\.ko(\.\w+)?$", "", base_name(self.file_path).strip("[]")).replace("-", "_")

    @property
    def known_id(self) -> str | None:
        """The build id in lower case, if it says anything and is safe in a path or URL."""
        return _valid_id(self.build_id)

    def id_spellings(self) -> list[str]:
        """Before 5.10, perf padded a shorter build id with zeros."""
        known = self.known_id
        if not known or not known.endswith("0" * 8):
            return [known] if known else []
        return [known, *(known[:digits] for digits in (32, 16) if known[digits:] and not known[digits:].strip("0"))]

    def has_id(self, build_id: str | None) -> bool:
        if not build_id or not self.known_id:
            return False
        ours, theirs = (text[:_PERF_ID_DIGITS].ljust(_PERF_ID_DIGITS, "0") for text in (self.known_id, build_id))
        return ours == theirs


@dataclass(frozen=True)
class Lack:
    """Why addresses have no name, and what to do about it: two sentences without their full stops."""

    reason: str
    remedy: str
    place: str | None = None
    """What to call the code, if not by its module's name. Lacks that are alike in all three make one problem."""


@dataclass(frozen=True)
class Doubt:
    """Why names may be wrong."""

    code: str
    message: str
    """Goes on from "N% of the samples are in MODULE"."""
    applies: Bools | None = None
    """To which of the addresses; None for all that have a name."""


@dataclass(frozen=True)
class Naming:
    hits: Hits
    lack: Lack
    """Explains whichever addresses got no name."""
    doubt: Doubt | None = None
    function_offsets: Int64s | None = None
    """For each address, the module offset at which its function begins, named or not; -1 where that is unknown."""


def enclosing_starts(begins: Int64s, ends: Int64s, addresses: Int64s, starts: Int64s | None = None) -> Int64s:
    """For each address, where the range around it begins, or -1. `starts` are answers to give instead of `begins`."""
    order = np.argsort(begins)
    nearest = np.searchsorted(begins[order], addresses, "right") - 1
    answers = np.append((begins if starts is None else starts)[order], -1)
    return np.where(addresses < np.append(ends[order], 0)[nearest], answers[nearest], -1)


@lru_cache(maxsize=16)
def _valid_id(text: str | None) -> str | None:
    return text.lower() if text and text.strip("0") and re.fullmatch("[0-9a-fA-F]{4,128}", text) else None


@lru_cache(maxsize=16)
def base_name(path: str) -> str:
    """Of a path of either system. Safe to join to a folder."""
    name = re.split(r"[/\\:\x00]", path)[-1]
    return "" if name in (".", "..") else name
