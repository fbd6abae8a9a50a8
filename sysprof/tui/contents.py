"""What a trace holds, and how to record what it lacks."""

from dataclasses import dataclass

from sysprof import analysis, progress
from sysprof.trace.trace import Trace

_TABLES = {
    "events": "events",
    "samples": "CPU samples",
    "processes": "processes",
    "thread_states": "scheduler events",
    "disk_io": "disk requests",
    "file_io": "file operations",
    "memory": "readings of resident size",
    "page_faults": "page faults",
    "calls": "probed calls",
}
_PERF_OPTIONS = {
    "samples": "-g -e cpu-clock",
    "thread_states": "-a -g -e sched:sched_switch -e sched:sched_waking",
    "disk_io": "-a -g -e block:block_rq_issue -e block:block_rq_complete",
    "memory": "-e kmem:rss_stat",
    "page_faults": "-g -e page-faults",
}
_WPR_PROFILES = {"samples": "CPU", "thread_states": "CPU", "disk_io": "DiskIO"}


@dataclass(frozen=True)
class Contents:
    """Of the whole trace, whatever is selected."""

    os: str
    tables: frozenset[str]
    sampled_events: tuple[str, ...]
    """The primary one first."""
    event_names: int
    command_keys: tuple[int, ...]
    """The processes of the recorded command, if the trace has others too."""
    problems: int

    @property
    def primary_event(self) -> str:
        return next(iter(self.sampled_events), "")

    def has(self, table: str) -> bool:
        return table in self.tables

    def lack(self, table: str) -> str:
        return f"This trace has no {_TABLES[table]}."

    def remedies(self, table: str) -> list[tuple[str, str]]:
        """Commands that record a table, each behind what it is for."""
        windows = self.os == "windows"
        sysprof = "sysprof record" if windows else "sudo sysprof record"
        calls = " --calls BINARY:FUNCTION" if table == "calls" else ""
        remedies = [("A command", f"{sysprof}{calls} -- COMMAND"), ("The machine", f"{sysprof}{calls} -d 10")]
        if not windows and table in _PERF_OPTIONS:
            remedies.append(("With perf", f"sudo perf record {_PERF_OPTIONS[table]} -- COMMAND"))
        if windows and table in _WPR_PROFILES:
            remedies.append(("With WPR", f"wpr -start {_WPR_PROFILES[table]} -filemode, then wpr -stop trace.etl"))
        return remedies


def survey(trace: Trace) -> Contents:
    """Builds every table, so it belongs behind the progress bar."""
    tables = set()
    for table, noun in _TABLES.items():
        progress.report(f"Reading {noun}")
        rows = getattr(trace, table)
        if rows.select(rows.collect_schema().names()[0]).head(1).collect().height:
            tables.add(table)
    progress.report("Checking the data")
    events = analysis.event_counts(trace)
    sampled = tuple(events.filter(kind="sample")["name"])
    processes = trace.processes.select("process_key", "role").collect()
    command = processes.filter(role="command")["process_key"]
    command_keys = tuple(command) if len(command) < processes.height else ()
    problems = trace.problems.collect().height
    return Contents(trace.info.os, frozenset(tables), sampled, events.height, command_keys, problems)
