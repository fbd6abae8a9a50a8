"""What threads waited for."""

from typing import Any

import polars as pl

from sysprof import analysis, text
from sysprof.analysis import overview
from sysprof.cli.output import layout
from sysprof.cli.output.heading_and_problems import wait_name
from sysprof.cli.output.layout import figures, names
from sysprof.cli.output.sections.section import Request, spaced, timeline, times, who
from sysprof.cli.output.terminal import Line
from sysprof.trace.schema import STATES


def measure(request: Request) -> dict[str, Any]:
    """Of the recorded command, if there is one: on a whole machine, most waiting is done by idle services."""
    selection = request.selection if request.everything else request.selection.on_command()
    trace = selection.trace
    return {
        "command_only": selection.command_only,
        "states": analysis.state_times(trace, by=None),
        "threads": request.first(analysis.state_times(trace), 0) if request.as_json else None,  # Text has no room.
        "over_time": analysis.states_over_time(trace, by=None, buckets=request.buckets),
        "scheduling_delay": analysis.scheduling_delays(trace),
        "top": request.first(overview.telling_waits(trace), 8),
    }


def lines(request: Request, result: dict[str, Any]) -> list[Line]:
    totals = {state: result["states"][f"{state}_ns"].sum() for state in STATES}
    if not any(totals.values()):
        return []
    whose = "the command's threads" if result["command_only"] else "all threads"
    states = ", ".join(f"{text.duration(total_ns)} {state}" for state, total_ns in totals.items() if total_ns)
    drawn = layout.heading("Waits", f"{whose} together: {states}")
    drawn += timeline(request, overview.threads_held_up(result["over_time"]), "{:,.2f} threads held up".format)
    for delay in result["scheduling_delay"].filter(pl.col("delays") > 0).iter_rows(named=True):
        spread = ", ".join(f"{name} {text.duration(delay[f'{name}_ns'])}" for name in ("p50", "p99", "max"))
        drawn += layout.paragraph(f"Queued for a CPU {text.counted(delay['delays'], 'time')}: {spread}")
    top = result["top"]
    return drawn + spaced(
        layout.table(
            *times(top, Time="wait_ns"),
            figures("Waits", top["waits"], optional=True),
            *times(top, optional=True, Longest="max_ns"),
            who("Thread", top.with_columns(pl.coalesce("thread", "process")), "thread", "tid"),
            names("Why", (wait_name(*wait) for wait in top.select("state", "reason").iter_rows())),
            names("In", top["function"]),
        )
    )
