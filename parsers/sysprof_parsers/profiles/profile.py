"""What each of the profile readers comes back with."""

from dataclasses import dataclass, field

import polars as pl

from sysprof_parsers.errors import FormatError


class DifferenceError(FormatError):
    """The file holds the difference of two profiles."""


@dataclass
class Profile:
    """Columns that a format lacks are left out."""

    samples: pl.DataFrame
    """`event` and `weight`; `stack`, a list of frames from the leaf outwards, or `leaf` alone where no stacks were
    recorded; `count`, if the row stands for so many samples, whose sums its figures are; `cpu_ns`, `time_ns`, `cpu`,
    `pid`, `tid`, `process`, `thread`, and `details`, which is a tracepoint's own text.
    """
    levels: pl.DataFrame
    """`frame` and `function`; `address`, `path`, `build_id`, `module_offset`, `kernel`, `file` and `line`.

    Frames are numbered from 0. One has a row for each function inlined there, innermost first, and then its own.
    """
    primary_events: list[str]
    """Those that make the CPU profile, or whatever stands in its place."""
    facts: dict[str, str | int] = field(default_factory=dict)
    """What the file says of the recording as a whole, in the format's own words."""
    unread_lines: int = 0
    first_unread_line: str | None = None
