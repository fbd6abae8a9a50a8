"""sysprof: where did the time go? Linux and Windows traces as polars tables.

The public interface is `__all__` of this module, of `sysprof.analysis` and of `sysprof.export`.
Everything else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sysprof._version import __version__
from sysprof.bulk import bulk_work
from sysprof.errors import Error

if TYPE_CHECKING:
    from sysprof import analysis, export
    from sysprof.backends.inputs.open import open
    from sysprof.backends.recorder.record import record
    from sysprof.many_traces.fleet import fleet
    from sysprof.many_traces.map_traces import map_traces
    from sysprof.marks import region
    from sysprof.trace.saved.scan import scan
    from sysprof.trace.trace import Trace

__all__ = [
    "Error",
    "Trace",
    "__version__",
    "analysis",
    "export",
    "fleet",
    "map_traces",
    "open",
    "record",
    "region",
    "scan",
]

# Imported on first use, so that `sysprof --help` does not wait for polars.
_HOMES = {
    "Trace": "sysprof.trace.trace",
    "fleet": "sysprof.many_traces.fleet",
    "map_traces": "sysprof.many_traces.map_traces",
    "open": "sysprof.backends.inputs.open",
    "record": "sysprof.backends.recorder.record",
    "region": "sysprof.marks",
    "scan": "sysprof.trace.saved.scan",
}


def __getattr__(name: str) -> Any:
    with bulk_work():
        if name in ("analysis", "export"):
            return import_module(f"sysprof.{name}")
        if name in _HOMES:
            return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'sysprof' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
