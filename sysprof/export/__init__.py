"""Files for other tools. Importing this loads nothing heavy, so that `--help` can list the formats."""

from importlib import import_module
from typing import TYPE_CHECKING, BinaryIO

from sysprof.errors import Error

if TYPE_CHECKING:
    from sysprof.trace.trace import Trace

FORMATS = {"folded": ".folded", "speedscope": ".speedscope.json", "pprof": ".pb.gz", "chrome": ".json", "svg": ".svg"}
"""Each format, which is also its module's name, with the usual ending of its files."""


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
