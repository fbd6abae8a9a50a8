"""What to tell a user whose trace lacks a table: what the rows are called, and how to record them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Advice:
    rows: str
    """What the table's rows are called in a sentence."""
    perf_options: str | None = None
    wpr_profile: str | None = None
    record_options: str = ""
    """What `sysprof record` needs beyond its defaults."""

    def native_command(self, system: str) -> str | None:
        """How the system's own recorder gets these rows, if it can. `system` is `TraceInfo.os`."""
        if system == "windows":
            return self.wpr_profile and f"wpr -start {self.wpr_profile}"
        return self.perf_options and f"perf record {self.perf_options}"


ADVICE = {
    "events": Advice("events"),
    "samples": Advice("CPU samples", "-g -e cpu-clock", "CPU"),
    "processes": Advice("processes"),
    "thread_states": Advice("context switches", "-a -g -e sched:sched_switch -e sched:sched_waking", "CPU"),
    "disk_io": Advice("disk requests", "-a -g -e block:block_rq_issue -e block:block_rq_complete", "DiskIO"),
    "file_io": Advice("file operations", wpr_profile="FileIO"),
    "memory": Advice("memory readings", "-e kmem:rss_stat", "GeneralProfile"),
    "page_faults": Advice("page faults", "-g -e page-faults", "GeneralProfile"),
    "calls": Advice("probed calls", record_options="--calls BINARY:FUNCTION"),
    "sockets": Advice("sockets", wpr_profile="Network"),
    "network_io": Advice("network traffic", wpr_profile="Network"),
    "cgroups": Advice("cgroup readings"),
    "interrupts": Advice(
        "interrupts",
        "-a -e irq:irq_handler_entry -e irq:irq_handler_exit -e irq:softirq_entry -e irq:softirq_exit",
        "GeneralProfile",
    ),
    "regions": Advice("regions"),
}
"""By the name of the table."""
