"""Analyses: each takes a Trace, then keywords, and returns a DataFrame. docs/analyses.md has their columns."""

from sysprof.analysis.calls import call_summary
from sysprof.analysis.cgroup_timeline import cgroup_over_time
from sysprof.analysis.cpu import cpu_over_time, top_processes
from sysprof.analysis.diagnosis.critical_path import critical_path
from sysprof.analysis.diagnosis.explain import critical_steps, explain, stalls
from sysprof.analysis.diagnosis.finding_evidence import finding_evidence
from sysprof.analysis.diff.parts import diff_table
from sysprof.analysis.diff.runs import diff_runs
from sysprof.analysis.diff.stacks import diff_call_tree, diff_functions
from sysprof.analysis.diff.tables import diff_calls, diff_disk, diff_processes, diff_totals, diff_waits
from sysprof.analysis.disk import disk_over_time, disk_summary
from sysprof.analysis.dotnet import allocation_summary, exception_summary
from sysprof.analysis.events import event_counts
from sysprof.analysis.interrupts import interrupt_summary
from sysprof.analysis.latencies import latency_heat_map, slowest
from sysprof.analysis.limits import cgroup_summary
from sysprof.analysis.memory import fault_summary, memory_over_time, memory_summary
from sysprof.analysis.network import network_over_time, socket_summary
from sysprof.analysis.processes import process_tree
from sysprof.analysis.profile.flames import call_tree
from sysprof.analysis.profile.functions import callees, callers, stack, top_functions, top_lines, top_modules
from sysprof.analysis.profile.stack_lists import with_stacks
from sysprof.analysis.regions import region_summary
from sysprof.analysis.system_calls import file_summary, read_write_summary, system_call_summary
from sysprof.analysis.waits import scheduling_delays, state_times, states_over_time, top_waits

__all__ = [
    "allocation_summary",
    "call_summary",
    "call_tree",
    "callees",
    "callers",
    "cgroup_over_time",
    "cgroup_summary",
    "cpu_over_time",
    "critical_path",
    "critical_steps",
    "diff_call_tree",
    "diff_calls",
    "diff_disk",
    "diff_functions",
    "diff_processes",
    "diff_runs",
    "diff_table",
    "diff_totals",
    "diff_waits",
    "disk_over_time",
    "disk_summary",
    "event_counts",
    "exception_summary",
    "explain",
    "fault_summary",
    "file_summary",
    "finding_evidence",
    "interrupt_summary",
    "latency_heat_map",
    "memory_over_time",
    "memory_summary",
    "network_over_time",
    "process_tree",
    "read_write_summary",
    "region_summary",
    "scheduling_delays",
    "slowest",
    "socket_summary",
    "stack",
    "stalls",
    "state_times",
    "states_over_time",
    "system_call_summary",
    "top_functions",
    "top_lines",
    "top_modules",
    "top_processes",
    "top_waits",
    "with_stacks",
]
