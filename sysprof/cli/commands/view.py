"""`sysprof FILE` and `sysprof demo`: the TUI."""

import sys
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

import typer

from sysprof.cli.commands.import_ import import_
from sysprof.cli.commands.report import print_report
from sysprof.cli.options import Everything, Filters, Force, Native, Symbols
from sysprof.cli.output import terminal
from sysprof.cli.trace_arguments import open_trace, select
from sysprof.errors import Error
from sysprof.tui.first_selection import FirstSelection

if TYPE_CHECKING:
    from sysprof.trace.trace import Trace


def view(
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="Without one, a start screen.")] = None,
    everything: Everything = False,
    native: Native = False,
    *,
    filters: Filters,
    symbols: Symbols,
) -> None:
    """Explore a trace in the terminal. `sysprof FILE` is short for this.

    Without a terminal, it prints the report.
    """
    _explore(file, None, filters, symbols, everything=everything, native=native)


def demo(
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="OUT", help="Save it here, to try the other commands on.")
    ] = None,
    force: Force = False,
    everything: Everything = False,
    native: Native = False,
    *,
    filters: Filters,
) -> None:
    """Explore a sample trace that comes with sysprof."""
    from sysprof.backends.inputs.demo import demo_path

    if output is None:
        _explore(str(demo_path()), "demo", filters, Symbols(), everything=everything, native=native)
    else:
        import_(str(demo_path()), output, force, filters=filters, symbols=Symbols())


def compare(
    before: "Trace",
    after: "Trace",
    *,
    names: tuple[str, str],
    filters: Filters,
    symbols: Symbols,
    everything: bool,
    native: bool = False,
) -> None:
    """`sysprof diff --tui`, on the whole traces, so that the first selection can be widened."""
    from sysprof.tui.diff import Comparison

    Comparison(
        before,
        after,
        names,
        _first_selection(filters, everything=everything, native=native),
        _opened_with(symbols, filters),
    ).run_in_terminal()


def _first_selection(filters: Filters, *, everything: bool, native: bool) -> FirstSelection:
    given = {name: value for name, value in asdict(filters).items() if value is not None and name != "log"}
    return FirstSelection(**given, everything=everything, native=native)


def _opened_with(symbols: Symbols, filters: Filters) -> dict[str, object]:
    """The keywords with which `sysprof.open` does what these options do."""
    logs = {"logs": filters.log, "time_zone": filters.time_zone} if filters.log else {}
    return {keyword: value for keyword, value in (asdict(symbols) | logs).items() if value}


def _explore(
    file: str | None, name: str | None, filters: Filters, symbols: Symbols, *, everything: bool, native: bool
) -> None:
    if terminal.is_interactive(sys.stdout):
        from sysprof.tui.app import run

        def filters_of(path: str) -> Filters:
            """The logs belong to the first trace, not to those that are opened later."""
            return filters if path == file else Filters()

        run(
            file,
            load=lambda path: open_trace(path, symbols, filters_of(path)),
            name=name,
            first=_first_selection(filters, everything=everything, native=native),
            opened_with=lambda path: _opened_with(symbols, filters_of(path)),
        )
    elif file is None:
        raise Error("The start screen needs a terminal. `sysprof --help` lists what works without one.")
    else:
        print_report(
            lambda: replace(select(file, filters, symbols), name=name or file), everything=everything, native=native
        )
        terminal.note("This is the report, because the interactive view needs a terminal (over SSH: ssh -t).")
