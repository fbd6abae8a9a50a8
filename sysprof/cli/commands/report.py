"""`sysprof report`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Annotated

import typer

from sysprof.cli.options import Everything, File, Filters, Json, Native, Symbols, Top
from sysprof.cli.output import heading_and_problems, terminal
from sysprof.cli.output.json_output import print_json
from sysprof.cli.trace_arguments import Selection, select

# The names of `sections.BY_NAME`, which is too slow to import for `--help`.
SECTIONS = (
    "cpu", "processes", "cgroups", "modules", "functions", "waits", "disk", "syscalls", "network", "tree", "memory",
    "limits", "interrupts", "regions", "dotnet", "calls",
)  # fmt: skip


def report(
    file: File,
    section: Annotated[
        list[str] | None,
        typer.Option(
            "--section",
            "-s",
            metavar="NAME",
            autocompletion=lambda: SECTIONS,
            help=f"Compute only this: {', '.join(SECTIONS)}. Repeatable.",
        ),
    ] = None,
    no_totals: Annotated[bool, typer.Option("--no-totals", help="Give self time only.")] = False,
    inlined: Annotated[bool, typer.Option("--inlined", help="Give inlined functions rows of their own.")] = False,
    native: Native = False,
    everything: Everything = False,
    top: Top = None,
    as_json: Json = False,
    *,
    filters: Filters,
    symbols: Symbols,
) -> None:
    """Summarise a trace: CPU, waits, disk, network, processes, memory and more.

    The text is about the recorded command, if there is one. JSON is about all processes.
    """
    asked = [name.strip().lower() for names in section or () for name in names.split(",")]
    if unknown := [name for name in asked if name not in SECTIONS]:
        raise typer.BadParameter(f"{unknown[0]!r} is none of {', '.join(SECTIONS)}.", param_hint="--section")
    # A whole report counts every problem, and so also the truncated stacks.
    needs_stacks = not (no_totals and asked)
    print_report(
        lambda: select(file, filters, symbols, stacks=needs_stacks), asked, totals=not no_totals, inlined=inlined,
        native=native or no_totals, everything=everything, top=top, as_json=as_json,
    )  # fmt: skip


def print_report(
    load: Callable[[], Selection],
    asked: Sequence[str] = (),
    *,
    totals: bool = True,
    inlined: bool = False,
    native: bool = False,
    everything: bool = False,
    top: int | None = None,
    as_json: bool = False,
) -> None:
    from sysprof import progress
    from sysprof.cli.output import sections

    chosen = {name: sections.BY_NAME[name] for name in SECTIONS if name in asked or not asked}
    with terminal.progress_bar():
        selection = load().charged(native=native, as_json=as_json)
        if not everything and not as_json:
            selection = selection.on_command()
        request = sections.Request(selection, bool(asked), totals, inlined, top, as_json, everything)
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
        lines += heading_and_problems.problem_lines(selection.bearing(problems))
        terminal.show([*heading_and_problems.title(selection), *lines])
