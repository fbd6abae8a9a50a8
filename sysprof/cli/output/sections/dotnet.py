"""A runtime's own work: garbage collection and compiling, and what the program allocated and threw."""

import polars as pl

from sysprof import text
from sysprof.analysis.dotnet import allocation_summary, exception_summary
from sysprof.analysis.regions import region_summary
from sysprof.cli.output import layout
from sysprof.cli.output.layout import figures, names
from sysprof.cli.output.sections.regions import durations
from sysprof.cli.output.sections.section import Request, Tables, sizes, spaced, times, who
from sysprof.cli.output.terminal import Line


def measure(request: Request) -> Tables:
    trace = request.trace
    return {
        "kinds": region_summary(trace, by="kind").filter(pl.col("kind").is_in(["gc", "jit"])),
        "collections": request.first(region_summary(trace, by=("process", "name", "detail"), kind="gc"), 6),
        "compilations": request.first(region_summary(trace, by="name", kind="jit"), 5),
        "allocated": allocation_summary(trace, by=None),
        "allocations": request.first(allocation_summary(trace), 5),
        "allocating_stacks": request.first(allocation_summary(trace, by=("type", "stack")), 3),
        "exceptions": request.first(exception_summary(trace, by=("type", "message")), 5),
    }


def lines(_request: Request, tables: Tables) -> list[Line]:
    kinds = {row["kind"]: row for row in tables["kinds"].iter_rows(named=True)}
    found = []
    if gc := kinds.get("gc"):
        rows = tables["collections"]
        found += layout.heading("Garbage collection", f"{text.counted(gc['count'], 'pause')}, {_total(gc)}")
        found += durations(rows, names("Kind", rows["name"]), names("Reason", rows["detail"]), who("Process", rows))
    if jit := kinds.get("jit"):
        rows = tables["compilations"]
        found += layout.heading("JIT", f"{text.counted(jit['count'], 'compilation')}, {_total(jit)}")
        found += layout.table(
            *times(rows, Total="total_ns"), figures("Count", rows["count"]), names("Method", rows["name"])
        )
    if (rows := tables["allocations"]).height:
        found += layout.heading("Allocations", f"about {text.size(tables['allocated']['size_bytes'][0])}")
        found += _allocations(rows)
        if (rows := tables["allocating_stacks"].drop_nulls("stack_id")).height:
            found += spaced(_allocations(rows, names("Allocated in", rows["function"])))
    if (rows := tables["exceptions"]).height:
        found += layout.heading("Exceptions", "thrown, whether or not they were caught")
        found += layout.table(
            figures("Count", rows["count"]), names("Type", rows["type"]), names("Message", rows["message"])
        )
    return found


def _total(kind: dict[str, int]) -> str:
    return f"{text.duration(kind['total_ns'])} in all"


def _allocations(rows: pl.DataFrame, *more: layout.Column) -> list[Line]:
    return layout.table(
        *sizes(rows, Size="size_bytes"),
        figures("Share", rows["share"], text.percent),
        names("Type", rows["type"]),
        *more,
    )
