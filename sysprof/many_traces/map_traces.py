"""`sysprof.map_traces`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from sysprof.errors import Error
from sysprof.files import AnyPath
from sysprof.many_traces.outcomes import Failure, encodable, failure_table, outcomes
from sysprof.trace.saved.many import trace_names
from sysprof.trace.trace import Trace


@dataclass(frozen=True)
class Mapped:
    results: dict[str, Any]
    """What the function returned for each trace, in the order of the paths."""
    failures: pl.DataFrame
    """`trace` and `message` of those that could not be read, or for which the function raised."""

    def table(self) -> pl.DataFrame:
        """The results, which must be tables, as one whose first column is `trace`."""
        if not all(isinstance(rows, pl.DataFrame) for rows in self.results.values()):
            raise Error("The function did not return tables, so they cannot be joined. Use .results instead.")
        named = [rows.with_columns(trace=pl.lit(encodable(name))) for name, rows in self.results.items()]
        return pl.concat([pl.DataFrame(schema={"trace": pl.String}), *named], how="diagonal_relaxed")


def map_traces(
    function: Callable[[Trace], Any],
    paths: AnyPath | Iterable[AnyPath],
    *,
    scheduler: str | None = None,
    workers: int | None = None,
) -> Mapped:
    """Call a function on each of many traces, in other processes, and gather what it returns.

    Args:
        function: Takes a Trace and returns something small. A LazyFrame is collected. It may be called twice for a
            trace whose worker died, but only one result counts.
        paths: Saved traces or raw files, as paths, patterns, folders of traces or `s3://` URLs.
        scheduler: The address of a Dask scheduler. Without it, the work runs on this machine.
        workers: How many processes to use on this machine. The default is one for each core.

    Example:
        >>> sysprof.map_traces(lambda trace: sysprof.analysis.top_functions(trace).head(3), "hosts/*.sysprof").table()
    """
    if not callable(function):
        raise Error("map_traces takes a function first, and then the paths.")
    names = trace_names(paths)
    found = dict(outcomes(partial(_applied, function), names, scheduler, workers))
    failures = {name: outcome for name, outcome in found.items() if isinstance(outcome, Failure)}
    return Mapped({name: found[name] for name in names if name not in failures}, failure_table(failures))


def _applied(function: Callable[[Trace], Any], path: str) -> Any:
    from sysprof.backends.inputs.open import open as open_trace

    result = function(open_trace(path))
    return result.collect() if isinstance(result, pl.LazyFrame) else result
