"""`sysprof.fleet`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import polars as pl

from sysprof.analysis.fleet.digest import Digest, digest
from sysprof.analysis.fleet.tally import FleetTally
from sysprof.errors import Error
from sysprof.files import AnyPath
from sysprof.many_traces.outcomes import Failure, Work, encodable, failure_table, outcomes
from sysprof.trace.saved.many import trace_names
from sysprof.trace.trace import Trace
from sysprof.trace.user_choices import recorded_command


@dataclass(frozen=True)
class Fleet:
    """docs/fleet.md has the columns."""

    traces: pl.DataFrame
    functions: pl.DataFrame
    causes: pl.DataFrame
    outliers: pl.DataFrame
    failures: pl.DataFrame


def fleet(
    paths: AnyPath | Iterable[AnyPath],
    *,
    narrow: Callable[[Trace], Trace] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
) -> Fleet:
    """Which functions cost the most over many traces, which causes recur, and which traces are unlike the rest.

    Args:
        paths: Saved traces or raw files, as paths, patterns, folders of traces or `s3://` URLs.
        narrow: Chooses the part of each trace that counts. The default is the recorded command, or else everything.
        scheduler: The address of a Dask scheduler. Without it, the work runs on this machine.
        workers: How many processes to use on this machine. The default is one for each core.

    Example:
        >>> sysprof.fleet("hosts/*.sysprof").functions.head(5)
    """
    return fleet_of(partial(_digested, narrow), paths, scheduler, workers)


def fleet_of(work: Work, paths: AnyPath | Iterable[AnyPath], scheduler: str | None, workers: int | None) -> Fleet:
    """`work` gives a trace's Digest."""
    names, tally, failures = trace_names(paths), FleetTally(), {}
    for name, outcome in outcomes(work, names, scheduler, workers):
        if isinstance(outcome, Failure):
            failures[name] = outcome
        else:
            tally.add(encodable(name), outcome)
    if len(failures) == len(names):
        raise Error(f"None of the traces could be read. {failures[names[0]].message}")
    return Fleet(tally.traces(), tally.functions(), tally.causes(), tally.outliers(), failure_table(failures))


def _digested(narrow: Callable[[Trace], Trace] | None, path: str) -> Digest:
    from sysprof.backends.inputs.open import open as open_trace

    trace = open_trace(path).filter_stacks(own_code=True)
    if narrow:
        return digest(narrow(trace))
    return digest(recorded_command(trace) or trace)
