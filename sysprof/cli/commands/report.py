"""`sysprof report`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Annotated

import typer

from sysprof.cli.options import File, Filters, Json, Symbols, Top
from sysprof.cli.output import heading_and_problems, terminal
from sysprof.cli.output.json_output import print_json
from sysprof.cli.trace_arguments import Selection, select

SECTIONS = ("cpu", "processes", "modules", "functions", "waits", "disk", "tree", "memory", "calls")


def report(
    file: File,
    section: Annotated[
        list[str] | None,
        typer.Option("--section", "-s", metavar="NAME", help=f"Compute only this: {', '.join(SECTIONS)}. Repeatable."),
    ] = None,
    no_totals: Annotated[
        bool, typer.Option("--no-totals", help="Give self time only, which needs no stacks and is quicker.")
    ] = False,
    inlined: Annotated[bool, typer.Option("--inlined", help="Give inlined functions rows of their own.")] = False,
    top: Top = None,
    as_json: Json = False,
    *,
    filters: Filters,
    symbols: Symbols,
) -> None:
    """Summarise a trace: CPU, waits, disk, processes, memory and calls."""
    asked = [name.strip().lower() for names in section or () for name in names.split(",")]
    if unknown := [name for name in asked if name not in SECTIONS]:
        raise typer.BadParameter(f"{unknown[0]!r} is none of {', '.join(SECTIONS)}.", param_hint="--section")
    stacks = not (no_totals and asked and set(asked) <= {"functions", "modules"})
    print_report(lambda: select(file, filters, symbols, stacks=stacks), asked, not no_totals, inlined, top, as_json)


def print_report(
    load: Callable[[], Selection],
    asked: Sequence[str] = (),
    totals: bool = True,
    inlined: bool = False,
    top: int | None = None,
    as_json: bool = False,
) -> None:
    from sysprof import progress
    from sysprof.cli.output import sections

    chosen = {name: sections.BY_NAME[name] for name in SECTIONS if name in asked or not asked}
    with terminal.progress_bar():
        selection = load()
        request = sections.Request(selection, bool(asked), totals, inlined, top, as_json)
        results = {}
        for index, (name, section) in enumerate(chosen.items()):
            progress.report("Analysing", index / len(chosen))
            results[name] = section.measure(request)
        problems = selection.problems_so_far() if asked else selection.trace.problems.collect()
        lines = [] if as_json else sections.all_lines(request, results)
    if as_json:
        head = {"file": selection.name, "info": asdict(selection.trace.info), "selection": selection.as_json()}
        print_json({**head, **results, "problems": problems})
    else:
        terminal.show([*heading_and_problems.title(selection), *lines, *heading_and_problems.problem_lines(problems)])
