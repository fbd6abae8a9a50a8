"""`sysprof export`."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from sysprof.cli.options import Everything, File, Filters, Force, Native, Symbols
from sysprof.cli.output import terminal
from sysprof.cli.output.heading_and_problems import warn_of_problems
from sysprof.cli.trace_arguments import select
from sysprof.errors import Error
from sysprof.export import FORMATS, Format, format_of
from sysprof.trace.measure_kinds import Of


def export(
    file: File,
    file_format: Annotated[
        Format | None,
        typer.Option("--format", "-f", case_sensitive=False, help="Default: the one that OUT's ending stands for."),
    ] = None,
    output: Annotated[str, typer.Option("--output", "-o", metavar="OUT", help="The file to write; - is stdout.")] = "-",
    of: Annotated[Of | None, typer.Option("--of", help="Whose stacks to count. Default: cpu.")] = None,
    off_cpu: Annotated[bool, typer.Option("--off-cpu", help="Short for --of off_cpu: where threads waited.")] = False,
    inlined: Annotated[bool, typer.Option("--inlined", help="Give inlined functions frames of their own.")] = False,
    native: Native = False,
    everything: Everything = False,
    force: Force = False,
    *,
    filters: Filters,
    symbols: Symbols,
) -> None:
    """Write a flame graph, an HTML report, or a file for another viewer.

    The report is about the recorded command, if there is one. Files for other viewers keep every native frame.
    """
    from sysprof import export as formats
    from sysprof.files import atomic_file, check_output

    if off_cpu and of not in (None, "off_cpu"):
        raise typer.BadParameter("give either --off-cpu or --of.")
    stacks = "off_cpu" if off_cpu else of or "cpu"
    if filters.event is not None and stacks != "cpu":
        raise typer.BadParameter(f"it chooses among samples, so it does not go with {stacks}.", param_hint="--event")
    if not (chosen := file_format or format_of(output)):
        raise typer.BadParameter(f"choose one of {', '.join(FORMATS)}.", param_hint="--format")
    to_stdout = output in ("-", "/dev/stdout")
    if not to_stdout:
        _refuse_to_replace(file, output)
        check_output(output, force)
    elif chosen == "pprof" and sys.stdout.isatty():
        raise typer.BadParameter("pprof's format is binary. Name a file.", param_hint="--output")

    with terminal.progress_bar(to_stdout=to_stdout):
        selection = select(file, filters, symbols)
        if chosen in ("svg", "html"):
            selection = selection.charged(native=native, as_json=False)
        if chosen == "html" and not everything:
            selection = selection.on_command()
        with nullcontext(sys.stdout.buffer) if to_stdout else atomic_file(output, force) as stream:
            written = formats.export(
                selection.trace, stream, chosen, of=stacks, event=selection.event, inlined=inlined,
                title=Path(file).name,
            )  # fmt: skip
    warn_of_problems(selection)
    if not to_stdout:
        terminal.note(f"Wrote {output}: {written}.")


def _refuse_to_replace(file: str, output: str) -> None:
    """Not even --force changes the input."""
    source, target = Path(os.path.realpath(file)), Path(os.path.realpath(output))
    if source.exists() and target.exists() and (source in target.parents or source.samefile(target)):
        raise Error(f"{output} is the trace being read, or a part of it. Choose another name.")
