"""`sysprof diff`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from sysprof.cli.commands.view import compare
from sysprof.cli.comparison import Comparison
from sysprof.cli.options import Everything, Filters, Json, Native, Symbols, Top, percentage
from sysprof.cli.output import heading_and_problems, terminal
from sysprof.cli.output.diff_markdown import print_markdown
from sysprof.cli.output.diff_text import diff_lines
from sysprof.cli.output.gate_text import MEASURES, GateText, gate_text
from sysprof.cli.output.json_output import print_json
from sysprof.cli.trace_arguments import open_trace
from sysprof.errors import Error

if TYPE_CHECKING:
    import polars as pl


class Measure(StrEnum):
    duration = "duration"
    cpu = "cpu"
    off_cpu = "off_cpu"
    disk = "disk"


def diff(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="The trace, or folder of runs, to compare with.")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The same for the changed program.")],
    fail_above: Annotated[
        float | None,
        typer.Option(parser=percentage, metavar="PERCENT", help="Exit 1 if a total grew by more, beyond noise."),
    ] = None,
    fail_on: Annotated[
        list[Measure] | None,
        typer.Option(metavar="TOTAL", help=f"One of {', '.join(Measure)}. Repeatable. Default: the first two."),
    ] = None,
    everything: Everything = False,
    native: Native = False,
    tui: Annotated[bool, typer.Option("--tui", help="Show a differential flame graph.")] = False,
    top: Top = None,
    as_json: Json = False,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")] = False,
    *,
    filters: Filters,
    symbols: Symbols,
) -> None:
    """Show what changed between two traces, or two folders of runs."""
    if tui + as_json + as_markdown > 1:
        raise typer.BadParameter("give only one of --tui, --json and --markdown.")
    if tui and fail_above is not None:
        raise typer.BadParameter("it does not go with --fail-above.", param_hint="--tui")
    if fail_on and fail_above is None:
        raise typer.BadParameter("it needs --fail-above.", param_hint="--fail-on")
    if before == after == "-":
        raise typer.BadParameter("stdin can hold only one of the traces.")
    if tui:
        _explore(before, after, filters, symbols, everything, native)
        return
    with terminal.progress_bar():
        sides = Comparison((before, after), filters, symbols, everything=everything, native=native, as_json=as_json)
        tables = sides.tables()

    from sysprof.analysis.diff.gate import judged, suspects

    gate, grown = GateText(), suspects(tables)
    if fail_above is not None:
        gate = gate_text(sides, judged(tables["totals"], _watched(tables["totals"], fail_on), fail_above), fail_above)
    try:
        if as_json:
            rows = {name: table.head(top) if top and name != "totals" else table for name, table in tables.items()}
            head = {"before": sides.before.as_json(), "after": sides.after.as_json()}
            print_json({**head, "commands_only": sides.commands_only, **rows, "suspects": grown, **gate.as_json})
        elif as_markdown:
            print_markdown(sides, tables, grown, gate, top)
        else:
            terminal.show(diff_lines(sides, tables, grown, gate, top))
        if not as_json:
            _warn_of_problems(sides)
    finally:
        # Also when the reader has closed the pipe: the gate must not pass for that.
        if gate.failure:
            raise Error(gate.failure)


def _explore(before: str, after: str, filters: Filters, symbols: Symbols, everything: bool, native: bool) -> None:
    from sysprof.trace.saved.many import runs_in

    for runs in map(runs_in, (before, after)):
        if len(runs) > 1:
            raise Error(f"--tui compares two traces. Name one run of each side, such as {runs[0]}.")
    with terminal.progress_bar():
        old, new = (open_trace(file, symbols, filters) for file in (before, after))
    compare(old, new, names=(before, after), filters=filters, symbols=symbols, everything=everything, native=native)


def _watched(totals: "pl.DataFrame", asked: list[Measure] | None) -> list[Measure]:
    """A gate that cannot see what it was told to watch fails."""
    known = totals.drop_nulls("change_ns")["measure"]
    if lacking := [measure for measure in asked or () if measure not in known]:
        raise Error(f"--fail-on {lacking[0]} needs the {MEASURES[lacking[0]]} of both traces, and one lacks it.")
    if asked:
        return asked
    usual = [measure for measure in (Measure.duration, Measure.cpu) if measure in known]
    if not usual:
        raise Error("--fail-above needs the duration or the CPU time of both traces, and they have neither.")
    if len(usual) == 1:
        terminal.warn(f"--fail-above watches only the {MEASURES[usual[0]]}, since a trace lacks the other total.")
    return usual


def _warn_of_problems(sides: Comparison) -> None:
    for side in (sides.before, sides.after):
        heading_and_problems.warn_of_problems(side.first, named=True)
        for run, codes in side.losses.items():
            if run != side.first.name:
                terminal.warn(f"{run}: {', '.join(codes)}: `{terminal.command('sysprof', 'info', run)}` explains.")
