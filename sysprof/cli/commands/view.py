"""`sysprof FILE` and `sysprof demo`: the TUI."""

import sys
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from sysprof.cli.commands.import_ import import_
from sysprof.cli.commands.report import print_report
from sysprof.cli.options import Filters, Force, Symbols
from sysprof.cli.output import terminal
from sysprof.cli.trace_arguments import open_trace, select
from sysprof.errors import Error


def view(
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="Without one, a start screen.")] = None,
    *,
    filters: Filters,
    symbols: Symbols,
) -> None:
    """Explore a trace in the terminal. `sysprof FILE` is short for this.

    Without a terminal, it prints the report.
    """
    _explore(file, None, filters, symbols)


def demo(
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="OUT", help="Save it here, to try the other commands on.")
    ] = None,
    force: Force = False,
    *,
    filters: Filters,
) -> None:
    """Explore a sample trace that comes with sysprof."""
    from sysprof.backends.inputs.demo import demo_path

    if output is None:
        _explore(str(demo_path()), "demo", filters, Symbols())
    else:
        import_(str(demo_path()), output, force, filters=filters, symbols=Symbols())


def _explore(file: str | None, name: str | None, filters: Filters, symbols: Symbols) -> None:
    if terminal.is_interactive(sys.stdout):
        from sysprof.tui.app import run

        run(
            file,
            load=partial(open_trace, symbols=symbols),
            name=name,
            pid=filters.pid or (),
            process=filters.process or (),
            event=filters.event,
            from_ns=filters.from_ns,
            to_ns=filters.to_ns,
        )
    elif file is None:
        raise Error("The start screen needs a terminal. `sysprof --help` lists what works without one.")
    else:
        print_report(lambda: replace(select(file, filters, symbols), name=name or file))
        terminal.note("This is the report, because the interactive view needs a terminal (over SSH: ssh -t).")
