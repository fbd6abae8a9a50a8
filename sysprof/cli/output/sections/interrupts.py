"""Handlers of interrupts, by driver and by name."""

from sysprof import text
from sysprof.analysis.interrupts import interrupt_summary
from sysprof.cli.output import layout
from sysprof.cli.output.layout import figures, names
from sysprof.cli.output.sections.section import Request, Tables, times
from sysprof.cli.output.terminal import Line
from sysprof.trace.handler_names import SAMPLING_HANDLER
from sysprof.trace.trace import view_of


def measure(request: Request) -> Tables:
    return {
        "total": interrupt_summary(request.trace, by=None),
        "handlers": request.first(interrupt_summary(request.trace), 6),
    }


def lines(request: Request, tables: Tables) -> list[Line]:
    handlers = tables["handlers"]
    if handlers.is_empty():
        return []
    total = tables["total"].row(0, named=True)
    amount = f"{text.duration(total['cpu_ns'])}, {text.percent(total['share'])} of all CPUs' time"
    if view_of(request.trace).chosen is not None:
        amount = f"{text.duration(total['cpu_ns'])}, taken from the chosen processes"
    table = layout.table(
        *times(handlers, CPU="cpu_ns"),
        figures("Runs", handlers["runs"]),
        figures("Samples", handlers["samples"]),
        *times(handlers, optional=True, p99="p99_ns", Max="max_ns"),
        names("Kind", handlers["kind"]),
        names("Module", handlers["module"]),
        names("Handler", handlers["name"]),
    )
    if SAMPLING_HANDLER in handlers["name"]:
        table += layout.paragraph(f"{SAMPLING_HANDLER} takes the samples, and runs only while you record.", "dim")
    return layout.heading("Interrupts", "" if total["cpu_ns"] is None else amount) + table
