"""The CPU tab's views of what the kernel did: system calls and interrupts."""

from sysprof import analysis
from sysprof.tui.host import Host
from sysprof.tui.layout import Layout, Part, Room, View, columns, rows
from sysprof.tui.panes import columns as column
from sysprof.tui.panes.row_list import Drill
from sysprof.tui.panes.table import Table
from sysprof.tui.place import ViewId
from sysprof.tui.queries import Sort, Where
from sysprof.tui.tabs.shared import selected, with_process

_NO_INTERRUPTS = "No interrupt here. Without their own events, they are found in the kernel's stacks, which need names."


def system_calls_view(host: Host) -> View:
    times = column.duration("cpu_ns", "CPU"), column.duration("wait_ns", "Waited", spare=1)
    size = column.size("size_bytes", "Size", spare=2)
    calls = Table(
        host,
        "system_calls",
        "Kernel time by call",
        selected(analysis.system_call_summary, Sort("cpu_ns", True)),
        [*times, column.count("waits", "Waits", spare=3), column.words("call", "Call", 10), size],
        empty="No system call here. They are found in the kernel's stacks, which need names.",
    )
    targets = Table(
        host,
        "call_targets",
        "By file or socket",
        selected(analysis.system_call_summary, Where("target IS NOT NULL"), by=("target", "call")),
        [*times, column.words("call", "Call", 6), size, column.path("target", "File or socket")],
        empty="No call here is known to be about a file or a socket.",
    )
    counts = Table(
        host,
        "reads_and_writes",
        "Reads and writes, counted over the whole recording",
        selected(analysis.read_write_summary),
        [
            column.process(),
            column.identifier("pid", "PID", spare=2),
            column.count("read_calls", "Reads"),
            column.size("mean_read_bytes", "Mean size"),
            column.count("write_calls", "Writes"),
            column.size("mean_write_bytes", "Mean size"),
        ],
        Drill("select the process", with_process),
        empty="No counts. Only `sysprof record` on Linux takes them.",
    )

    def layout(room: Room) -> Layout:
        if room.wide:
            return rows(Part(counts, snug=True), Part(columns(Part(calls, 2), Part(targets, 3)), 2))
        return rows(Part(counts, 4, snug=True), Part(targets, 5, snug=True), Part(calls, 6))

    return View(ViewId.SYSTEM_CALLS, layout, calls)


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
