"""What threads waited for."""

from typing import Any

import polars as pl

from sysprof import analysis, text
from sysprof.cli.output import layout
from sysprof.cli.output.heading_and_problems import wait_name
from sysprof.cli.output.layout import figures, names
from sysprof.cli.output.sections.section import Request, bucket_ns, spaced, timeline, times, who
from sysprof.cli.output.terminal import Line
from sysprof.cli.trace_arguments import recorded_command
from sysprof.trace.schema import STATES
from sysprof.trace.trace import Trace


def measure(request: Request) -> dict[str, Any]:
    """Of the recorded command, if there is one: on a whole machine, most waiting is done by idle services."""
    command = None if request.selection.filters.chooses_processes else recorded_command(request.trace)
    trace = command or request.trace
    return {
        "command_only": command is not None,
        "states": analysis.state_times(trace, by=None),
        "threads": request.first(analysis.state_times(trace), 0) if request.as_json else None,  # Text has no room.
        "over_time": analysis.states_over_time(trace, by=None, buckets=request.buckets),
        "scheduling_delay": analysis.scheduling_delays(trace),
        "top": request.first(_longest_waits(trace), 8),
    }


def _longest_waits(trace: Trace) -> pl.DataFrame:
    """By the function that waited. A wait for work or for a child says nothing of its own, and would fill the list."""
    by_stack = analysis.top_waits(trace, by=("thread", "state", "reason", "stack"))
    telling = by_stack.filter(~pl.col("reason").is_in(["idle", "child"]).fill_null(False))
    same = ("process_key", "pid", "process", "thread_key", "tid", "thread", "state", "reason", "function")
    merged = telling.group_by(same, maintain_order=True).agg(pl.sum("waits", "wait_ns"), pl.max("max_ns"))
    return merged.sort("wait_ns", descending=True, maintain_order=True)


def lines(request: Request, result: dict[str, Any]) -> list[Line]:
    totals = {state: result["states"][f"{state}_ns"].sum() for state in STATES}
    if not any(totals.values()):
        return []
    whose = "the command's threads" if result["command_only"] else "all threads"
    states = ", ".join(f"{text.duration(total_ns)} {state}" for state, total_ns in totals.items() if total_ns)
    drawn = layout.heading("Waits", f"{whose} together: {states}")
    course = result["over_time"]
    held_up = (course["runnable_ns"] + course["blocked_ns"]) / bucket_ns(course)
    drawn += timeline(request, held_up, "{:,.2f} threads held up".format)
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
