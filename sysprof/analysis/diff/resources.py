"""What changed in the files, system calls, sockets, limits and interrupts of two traces."""

import polars as pl

from sysprof.analysis.diff.by_name import by_name, has_table
from sysprof.analysis.disk import disk_summary
from sysprof.analysis.events import was_recorded
from sysprof.analysis.interrupts import interrupt_summary
from sysprof.analysis.limits import cgroup_summary
from sysprof.analysis.network import socket_summary
from sysprof.analysis.query.groups import total
from sysprof.analysis.system_calls import read_write_summary, system_call_summary
from sysprof.trace.trace import Trace
from sysprof.trace.view import View


def diff_files(before: Trace, after: Trace) -> pl.DataFrame:
    """Disk time, requests and bytes by file. Largest change in time first."""

    def side(trace: Trace) -> pl.DataFrame:
        rows = disk_summary(trace, by="path").drop_nulls("path").group_by(_without_chance(pl.col("path")))
        moved_bytes = (pl.col("read_bytes") + pl.col("written_bytes")).sum()
        return rows.agg(ns=total("total_ns"), count=pl.col("requests").sum(), bytes=moved_bytes)

    return by_name(before, after, _names_files, side, ["path"], "ns")


def diff_system_calls(before: Trace, after: Trace) -> pl.DataFrame:
    """Sampled CPU time by process name and system call. Largest change first."""

    def side(trace: Trace) -> pl.DataFrame:
        rows = system_call_summary(trace, by=("process_name", "call"))
        return rows.select("process", "call", ns="cpu_ns").filter(pl.col("ns") > 0)

    return by_name(before, after, _sees_the_kernel, side, ["process", "call"], "ns")


def diff_reads_and_writes(before: Trace, after: Trace) -> pl.DataFrame:
    """The exact number of calls that read or wrote, and their bytes, by process name. Largest change in count first."""

    def side(trace: Trace) -> pl.DataFrame:
        moved_bytes = pl.sum_horizontal("read_call_bytes", "write_call_bytes")
        return read_write_summary(trace, by="process_name").select("process", count="calls", bytes=moved_bytes)

    return by_name(before, after, _counts_calls, side, ["process"], "count")


def diff_sockets(before: Trace, after: Trace) -> pl.DataFrame:
    """Bytes and sockets by who talked to whom. Ports differ between runs, so a remote peer goes by its host alone."""
    names = ["process", "protocol", "role", "peer"]

    def side(trace: Trace) -> pl.DataFrame:
        rows = socket_summary(trace, by=("process_name", "protocol", "role", "peer", "remote"))
        rows = rows.with_columns(peer=pl.coalesce("peer", pl.col("remote").str.replace(r":\d+$", "")))
        moved_bytes = total("sent_bytes") + total("received_bytes")
        return rows.group_by(names).agg(bytes=moved_bytes, count=pl.sum("sockets"))

    return by_name(before, after, has_table("sockets"), side, names, "bytes")


def diff_limits(before: Trace, after: Trace) -> pl.DataFrame:
    """Throttled time, peak memory and kills by container, or else by cgroup. Largest change in time first."""

    def side(trace: Trace) -> pl.DataFrame:
        rows = cgroup_summary(trace).group_by(cgroup=_without_chance(pl.coalesce("container", "cgroup")))
        return rows.agg(ns=pl.sum("throttled_ns"), bytes=pl.max("peak_memory_bytes"), kills=pl.sum("oom_kills"))

    return by_name(before, after, has_table("cgroups"), side, ["cgroup"], "ns")


def diff_interrupts(before: Trace, after: Trace) -> pl.DataFrame:
    """The CPU time of the handlers of interrupts. Largest change first."""

    def side(trace: Trace) -> pl.DataFrame:
        return interrupt_summary(trace).select("kind", "name", "module", ns="cpu_ns")

    return by_name(before, after, _sees_the_kernel, side, ["kind", "name", "module"], "ns")


def _without_chance(name: pl.Expr) -> pl.Expr:
    """Without the parts that differ in every run: a container's id, a long number, the name of a temporary file."""
    name = name.str.replace_all(r"([/\\](?:tmp\.?|cc))[0-9A-Za-z_]{6,10}([./\\]|$)", "${1}*${2}")
    return name.str.replace_all(r"[0-9a-f]{12,}|\d{5,}", "*")


def _names_files(view: View) -> bool:
    """A perf.data that perf itself recorded has requests but no paths."""
    paths = view.store.scan("disk_io").select("path").collect().to_series()
    return paths.count() > 0 or (paths.is_empty() and was_recorded(view, "disk_io"))


def _counts_calls(view: View) -> bool:
    return view.store.frame("processes")["read_calls"].count() > 0


def _sees_the_kernel(view: View) -> bool:
    return was_recorded(view, "interrupts") or view.store.frame("frames")["kernel"].any()
