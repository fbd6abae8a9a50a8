"""Files for other tools, and pictures for notebooks. docs/export.md describes them.

Importing this loads nothing heavy, so that `--help` can list the formats.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, BinaryIO, Literal, TypeAlias

from sysprof.errors import Error
from sysprof.export.picture import Picture
from sysprof.trace.measure_kinds import Of

if TYPE_CHECKING:
    from sysprof.trace.trace import Trace

__all__ = ["Picture", "flame_graph", "timeline", "write"]

Format: TypeAlias = Literal["folded", "speedscope", "pprof", "chrome", "svg", "html"]

FORMATS: dict[Format, str] = {
    "folded": ".folded", "speedscope": ".speedscope.json", "pprof": ".pb.gz", "chrome": ".json", "svg": ".svg",
    "html": ".html",
}  # fmt: skip
"""Each format, which is also its module's name, with the usual ending of its files."""


def write(
    trace: "Trace",
    path: str | os.PathLike[str],
    format: Format | None = None,
    *,
    of: Of = "cpu",
    event: str | None = None,
    inlined: bool = False,
    title: str = "sysprof",
    force: bool = False,
) -> None:
    """Write a flame graph, a report, or a file for another viewer, as `sysprof export` does.

    Example:
        >>> sysprof.export.write(trace, "waits.svg", of="off_cpu")

    Args:
        trace: The trace, or a part of one. Its stack filters apply.
        path: The file to write. It appears whole or not at all.
        format: By default, the one that the ending of `path` stands for.
        of: What to count for each stack.
        event: A sampled event to count in place of the primary one.
        inlined: Give inlined functions frames of their own.
        title: What viewers show as the profile's name.
        force: Replace the file if it exists.
    """
    from sysprof.files import atomic_file

    if not (chosen := format or format_of(path)):
        raise Error(f"The ending of {path} stands for no format. Give format=, one of {', '.join(FORMATS)}.")
    with atomic_file(path, force) as file:
        export(trace, file, chosen, of=of, event=event, inlined=inlined, title=title)


def flame_graph(
    trace: "Trace",
    *,
    of: Of = "cpu",
    event: str | None = None,
    inverted: bool = False,
    inlined: bool = False,
    title: str = "sysprof",
) -> Picture:
    """A flame graph that a notebook shows inline. A click zooms, and `/` searches.

    Example:
        >>> sysprof.export.flame_graph(trace.filter_stacks(hide="^kernel$"))

    Args:
        trace: The trace, or a part of one. Its stack filters apply.
        of: What to count for each stack.
        event: A sampled event to count in place of the primary one.
        inverted: Bottom-up: begin with the leaves, and show their callers below them.
        inlined: Give inlined functions boxes of their own.
        title: The first words of its heading.
    """
    from sysprof.export.request import Request
    from sysprof.export.svg import small_flame_graph

    return small_flame_graph(Request.checked(trace, of, event, inlined, title), inverted=inverted)


def timeline(trace: "Trace", *, threads: int = 20) -> Picture:
    """CPU use, regions and the states of the busiest threads over time, which a notebook shows inline.

    Example:
        >>> sysprof.export.timeline(trace.between(0, 500_000_000))

    Args:
        trace: The trace, or a part of one. Narrow it to zoom in.
        threads: How many threads get a lane.
    """
    from sysprof.export.timeline_svg import timeline_picture

    if not (picture := timeline_picture(trace, threads)):
        raise Error("Nothing to draw: there are no timed samples or thread states here. Widen the choice.")
    return picture


def format_of(path: str | os.PathLike[str]) -> Format | None:
    """The format that a file's ending stands for. `.speedscope.json` comes before `.json` in FORMATS."""
    return next((name for name, ending in FORMATS.items() if os.fspath(path).lower().endswith(ending)), None)


def export(
    trace: "Trace",
    file: BinaryIO,
    format: str,
    *,
    of: str = "cpu",
    event: str | None = None,
    inlined: bool = False,
    title: str = "sysprof",
) -> str:
    """Write a trace in one of the FORMATS, and say in a phrase what was written. An Error comes before any byte."""
    from sysprof.export.request import Request

    if format not in FORMATS:
        raise Error(f"There is no format {format!r}. Choose from {', '.join(FORMATS)}.")
    request = Request.checked(trace, of, event, inlined, title)
    return str(import_module(f"sysprof.export.{format}").write(request, file))
