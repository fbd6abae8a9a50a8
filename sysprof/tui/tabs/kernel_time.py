"""The CPU tab's views of what the kernel did: system calls and interrupts."""

from sysprof import analysis
from sysprof.tui.host import Host
from sysprof.tui.layout import Part, View, rows
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.table import Table
from sysprof.tui.place import ViewId
from sysprof.tui.tabs.shared import selected

_NO_INTERRUPTS = "No interrupt here. Without their own events, they are found in the kernel's stacks, which need names."


def interrupts_view(host: Host) -> View:
    time = column.duration("cpu_ns", "CPU"), column.share("share", "Share")
    handlers = Table(
        host,
        "interrupts",
        "Interrupts by handler, as a share of all CPUs' time",
        selected(analysis.interrupt_summary),
        [
            *time,
            column.words("kind", "Kind", 4, role="muted"),
            column.function("Handler", name="name", spare=1),
            column.words("module", "Driver", spare=1),
            column.count("runs", "Runs", spare=2),
            column.count("samples", "Samples", spare=2),
            column.duration("p99_ns", "p99", spare=4),
            column.duration("max_ns", "Max", spare=3),
        ],
        empty=_NO_INTERRUPTS,
    )
    cpus = Table(
        host,
        "interrupted_cpus",
        "By CPU",
        selected(analysis.interrupt_summary, by=("cpu", "kind")),
        [*time, column.identifier("cpu", "On CPU"), column.words("kind", "Kind", 4, role="muted")],
        empty="",
    )
    return View(ViewId.INTERRUPTS, lambda _room: rows(Part(handlers, 2, snug=True), cpus))
