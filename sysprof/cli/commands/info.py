"""`sysprof info`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from sysprof import text
from sysprof.cli.options import File, Filters, Json, Symbols, Top
from sysprof.cli.output import heading_and_problems, layout, terminal
from sysprof.cli.output.json_output import print_json
from sysprof.cli.output.terminal import Line
from sysprof.cli.trace_arguments import select

if TYPE_CHECKING:
    import polars as pl

    from sysprof.trace.info import TraceInfo

_USUAL_EVENT_ROWS = 25


def info(file: File, top: Top = None, as_json: Json = False, *, filters: Filters, symbols: Symbols) -> None:
    """Show what a trace holds, and what is wrong with it."""
    from sysprof import analysis
    from sysprof.analysis.overview import row_counts
    from sysprof.trace.cpu_time import cpu_time_source, is_exact
    from sysprof.trace.trace import view_of

    with terminal.progress_bar():
        selection = select(file, filters, symbols)
        trace, store = selection.trace, view_of(selection.trace).store
        events, tables, problems = analysis.event_counts(trace), row_counts(trace), trace.problems.collect()
    if selection.event:
        events = events.filter(name=selection.event)
    if as_json:
        contents = {"tables": tables, "events": events.head(top or events.height), "problems": problems}
        facts = {**asdict(trace.info), "cpu_time_exact": is_exact(store)}
        print_json({"file": file, **facts, "selection": selection.as_json(), **contents})
        return
    filled = {table: rows for table, rows in tables.items() if rows}
    empty = ", ".join(table for table in tables if table not in filled)
    terminal.show(
        [
            *heading_and_problems.title(selection),
            *_fact_lines(trace.info, cpu_time_source(store)),
            *layout.heading("Events", text.counted(events["name"].n_unique(), "name")),
            *event_lines(events, _USUAL_EVENT_ROWS if top is None else top or events.height),
            *layout.heading("Tables", empty and f"empty: {empty}"),
            *layout.table(layout.figures("Rows", filled.values()), layout.names("Table", filled)),
            *heading_and_problems.problem_lines(selection.bearing(problems), whole=True),
        ]
    )


def event_lines(events: "pl.DataFrame", most: int) -> list[Line]:
    shown = events.sort("primary", "count", descending=True, maintain_order=True).head(most)
    kinds = ["CPU sample" if primary else kind for kind, primary in shown.select("kind", "primary").iter_rows()]
    lines = layout.table(
        layout.figures("Count", shown["count"]), layout.names("Kind", kinds), layout.names("Event", shown["name"])
    )
    return lines + layout.more(events.height - most)


def _fact_lines(info: "TraceInfo", cpu_time: str | None) -> list[Line]:
    scope = {True: "the whole machine", False: "some processes only", None: None}[info.system_wide]
    facts = {
        "Host": info.hostname,
        "Processor": info.cpu_model,
        "Memory": info.memory_bytes and text.size(info.memory_bytes),
        "Started": info.start and info.start.strftime("%Y-%m-%d %H:%M:%S UTC"),
        "Recorder": info.recorder,
        "Command": info.command_line,
        "Covers": scope,
        "CPU time": cpu_time,
        "Records": f"{info.records:,}",
    }
    rows = (layout.paragraph(str(fact), prefix=f"  {label:<11}") for label, fact in facts.items() if fact)
    return [layout.BLANK, *(line for row in rows for line in row)]
