"""`sysprof import`."""

from pathlib import Path
from typing import Annotated

import typer

from sysprof import text
from sysprof.cli.options import File, Filters, Force, Symbols
from sysprof.cli.output import terminal
from sysprof.cli.output.heading_and_problems import warn_of_problems
from sysprof.cli.trace_arguments import select
from sysprof.errors import Error

_TRACE_SUFFIXES = (".zip", ".gz", ".zst", ".xz", ".etl", ".data", ".diagsession", ".sysprof")


def import_(
    file: File,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="OUT", help="The folder to write. Default: FILE's name, with .sysprof."),
    ] = None,
    force: Force = False,
    *,
    filters: Filters,
    symbols: Symbols,
) -> None:
    """Convert a trace once, with its symbols, to a saved trace.

    The result opens quickly and on any machine. Importing a saved trace adds the symbols that it lacked.
    """
    from sysprof.trace.saved.writer import check_destination

    if filters.event is not None:
        raise typer.BadParameter("a saved trace keeps all events. Choose one when you read it.", param_hint="--event")
    if filters.filters_stacks:
        raise typer.BadParameter("a saved trace keeps all stacks. Use --focus and --hide when you read it.")
    if output == "-":
        raise typer.BadParameter("a saved trace is a folder, so it cannot go to stdout.", param_hint="--output")
    output = _default_output(file) if output is None else output
    check_destination(output, force)
    if file != "-" and Path(output).resolve() in Path(file).resolve().parents:
        raise Error(f"Replacing {output} would delete {file}, which is inside it. Choose another name.")
    with terminal.progress_bar():
        selection = select(file, filters, symbols)
        selection.trace.save(output, force=force)
    warn_of_problems(selection)
    size_bytes = sum(path.stat().st_size for path in Path(output).rglob("*") if path.is_file())
    terminal.note(f"Saved {output} ({text.size(size_bytes)}). Open it with: {terminal.command('sysprof', output)}")


def _default_output(file: str) -> str:
    name = Path("trace" if file == "-" else Path(file).resolve().name or "trace")
    while name.suffix.lower() in _TRACE_SUFFIXES:
        name = name.with_suffix("")
    return f"{name}.sysprof"
