"""Calls of probed functions."""

from sysprof import analysis
from sysprof.cli.output import layout
from sysprof.cli.output.layout import figures, names
from sysprof.cli.output.sections.section import Request, Tables, spaced, times
from sysprof.cli.output.terminal import Line


def measure(request: Request) -> Tables:
    return {
        "functions": request.first(analysis.call_summary(request.trace), 10),
        "callers": request.first(analysis.call_summary(request.trace, by=("function", "caller")), 10),
    }


def lines(_request: Request, tables: Tables) -> list[Line]:
    functions, callers = tables["functions"], tables["callers"]
    if functions.is_empty():
        return []
    latencies = layout.table(
        figures("Calls", functions["calls"]),
        figures("Unfinished", functions["unfinished"].replace(0, None)),
        *times(functions, Total="total_ns", p50="p50_ns"),
        *times(functions, optional=True, p90="p90_ns", p99="p99_ns", Max="max_ns"),
        names("Function", functions["function"]),
    )
    origins = layout.table(
        figures("Calls", callers["calls"]),
        *times(callers, Total="total_ns"),
        names("Function", callers["function"]),
        names("Called by", callers["caller"]),
    )
    return layout.heading("Calls", "times include the cost of the probes") + latencies + spaced(origins)
