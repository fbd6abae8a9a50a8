"""`sysprof fleet`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from sysprof.cli.options import Everything, Filters, Json, Native, Symbols, Top
from sysprof.cli.output import terminal
from sysprof.cli.output.fleet_text import fleet_lines
from sysprof.cli.output.json_output import print_json
from sysprof.cli.trace_arguments import select

if TYPE_CHECKING:
    from sysprof.analysis.fleet.digest import Digest


def fleet(
    traces: Annotated[
        list[str], typer.Argument(metavar="TRACES...", help="Paths, patterns, folders of traces or s3:// URLs.")
    ],
    scheduler: Annotated[
        str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option("--workers", min=1, metavar="N", help="Processes on this machine. Default: one a core."),
    ] = None,
    everything: Everything = False,
    native: Native = False,
    top: Top = None,
    as_json: Json = False,
    *,
    filters: Filters,
    symbols: Symbols,
) -> None:
    """Sum up many traces: the costliest functions, recurring causes and the odd ones out."""
    from sysprof.many_traces.fleet import fleet_of

    work = partial(_digested, filters=filters, symbols=symbols, everything=everything, native=native)
    with terminal.progress_bar():
        result = fleet_of(work, traces, scheduler, workers)
    if as_json:
        ranked = ("functions", "causes", "outliers")
        print_json({name: rows.head(top) if top and name in ranked else rows for name, rows in vars(result).items()})
    else:
        terminal.show(fleet_lines(result, top))


def _digested(path: str, *, filters: Filters, symbols: Symbols, everything: bool, native: bool) -> "Digest":
    """Runs in a worker."""
    from sysprof.analysis.fleet.digest import digest

    selection = select(path, filters, symbols).charged(native=native, as_json=False)
    return digest((selection if everything else selection.on_command()).trace, selection.event)
