"""`sysprof diff`."""

from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sysprof import text
from sysprof.cli.options import Filters, Json, Symbols, Top, percentage
from sysprof.cli.output import heading_and_problems, terminal
from sysprof.cli.output.diff_text import MEASURES, diff_lines
from sysprof.cli.output.json_output import print_json
from sysprof.cli.trace_arguments import Selection, narrow, open_trace
from sysprof.errors import Error

if TYPE_CHECKING:
    import polars as pl


class Measure(StrEnum):
    duration = "duration"
    cpu = "cpu"
    off_cpu = "off_cpu"
    disk = "disk"


def diff(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="The trace to compare with.")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The trace of the changed program.")],
    fail_above: Annotated[
        float | None,
        typer.Option(parser=percentage, metavar="PERCENT", help="Exit 1 if a total grew by more, beyond noise."),
    ] = None,
    fail_on: Annotated[
        list[Measure] | None,
        typer.Option(metavar="TOTAL", help=f"One of {', '.join(Measure)}. Repeatable. Default: the first two."),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Compare all processes, not only the recorded commands.")
    ] = False,
    tui: Annotated[bool, typer.Option("--tui", help="Show a differential flame graph.")] = False,
    top: Top = None,
    as_json: Json = False,
    *,
    filters: Filters,
    symbols: Symbols,
) -> None:
    """Show what changed between two traces."""
    if tui and (as_json or fail_above is not None):
        raise typer.BadParameter("it goes with neither --json nor --fail-above.", param_hint="--tui")
    if fail_on and fail_above is None:
        raise typer.BadParameter("it needs --fail-above.", param_hint="--fail-on")
    if before == after == "-":
        raise typer.BadParameter("stdin can hold only one of the traces.")
    with terminal.progress_bar():
        old, new, commands_only = _both(before, after, filters, symbols, everything)
        tables = {} if tui else _changes(old, new)
    if tui:
        from sysprof.tui.diff import run_diff

        run_diff(old.trace, new.trace, names=(before, after), event=old.event)
        return

    grown = [] if fail_above is None else _grown(tables["totals"], fail_above, fail_on)
    try:
        if as_json:
            rows = {name: table.head(top) if top and name != "totals" else table for name, table in tables.items()}
            sides = {"before": _side(old), "after": _side(new), "commands_only": commands_only}
            print_json({**sides, **rows, "failed": [row["measure"] for row in grown]})
        else:
            terminal.show(diff_lines(old, new, commands_only, tables, top))
            heading_and_problems.warn_of_problems(old, named=True)
            heading_and_problems.warn_of_problems(new, named=True)
    finally:
        # Also when the reader has closed the pipe: the gate must not pass for that.
        if grown:
            raise Error(f"{'; '.join(map(_growth, grown))}. That is more than the {fail_above:g}% of --fail-above.")


def _both(
    before: str, after: str, filters: Filters, symbols: Symbols, everything: bool
) -> tuple[Selection, Selection, bool]:
    """The two sides, and whether they were narrowed to their recorded commands."""
    traces = [open_trace(file, symbols) for file in (before, after)]
    sides = []
    for name, trace, other in zip((before, after), traces, reversed(traces), strict=True):
        sides.append(narrow(name, trace, filters, [other]))
    old, new = sides
    if old.event != new.event:
        raise Error(f"--event matches {old.event} in {before} but {new.event} in {after}, which cannot be compared.")
    commands = old.on_command(), new.on_command()
    if everything or not all(side.command_only for side in commands):
        return old, new, False
    return replace(old, trace=commands[0].trace), replace(new, trace=commands[1].trace), True


def _changes(old: Selection, new: Selection) -> dict[str, "pl.DataFrame"]:
    from sysprof import analysis

    traces = (old.trace, new.trace)
    return {
        "totals": analysis.diff_totals(*traces, event=old.event),
        "functions": analysis.diff_functions(*traces, event=old.event),
        "processes": analysis.diff_processes(*traces, event=old.event),
        "waits": analysis.diff_waits(*traces),
        "disk": analysis.diff_disk(*traces),
        "calls": analysis.diff_calls(*traces),
    }


def _side(selection: Selection) -> dict[str, Any]:
    return {"file": selection.name, "selection": selection.as_json(), "problems": selection.problems_so_far()}


def _grown(totals: "pl.DataFrame", limit_percent: float, asked: list[Measure] | None) -> list[dict[str, Any]]:
    """The watched totals that grew too much. A gate that cannot see what it was told to watch fails."""
    known = {row["measure"]: row for row in totals.drop_nulls(["before_ns", "after_ns"]).iter_rows(named=True)}
    if lacking := [measure for measure in asked or () if measure not in known]:
        raise Error(f"--fail-on {lacking[0]} needs the {MEASURES[lacking[0]]} of both traces, and one lacks it.")
    if not asked and Measure.cpu not in known:
        terminal.warn("One of the traces has no CPU time, so --fail-above watches only the duration.")
    watched = [
        known[measure] for measure in dict.fromkeys(asked or (Measure.duration, Measure.cpu)) if measure in known
    ]
    return [
        row for row in watched if row["change_ns"] * 100 > row["before_ns"] * limit_percent and not row["within_noise"]
    ]


def _growth(total: dict[str, Any]) -> str:
    by = "" if total["change_ratio"] is None else f" by {text.percent(total['change_ratio'])},"
    span = f"from {text.duration(total['before_ns'])} to {text.duration(total['after_ns'])}"
    return f"{MEASURES[total['measure']]} grew{by} {span}"
