"""What the command line asks to have selected when a trace opens."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class FirstSelection:
    pid: Sequence[int] = ()
    process: Sequence[str] = ()
    cgroup: Sequence[str] = ()
    event: str | None = None
    start: str | None = None
    end: str | None = None
    time_zone: str | None = None
    region: str | None = None
    focus: Sequence[str] = ()
    hide: Sequence[str] = ()
    collapse_recursion: bool = False
    native: bool = False
    everything: bool = False
    """All processes, also where a command was recorded."""
