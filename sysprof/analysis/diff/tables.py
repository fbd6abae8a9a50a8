"""What changed between two traces, as tables that are matched by name."""

import polars as pl

from sysprof.analysis.calls import call_summary
from sysprof.analysis.cpu import cpu_by_identity, is_timed
from sysprof.analysis.diff.by_name import by_name, has_table, largest_first, side_by_side
from sysprof.analysis.diff.function_pairs import stable_name
from sysprof.analysis.diff.noise import variance, within_noise
from sysprof.analysis.disk import disk_summary
from sysprof.analysis.events import other_event, was_recorded
from sysprof.analysis.query.groups import Grouping, ratio, total
from sysprof.analysis.waits import state_times, top_waits
from sysprof.trace.schema import INT
from sysprof.trace.trace import Trace, view_of

_CHANGE = ["before_ns", "after_ns", "change_ns"]
_COUNTS = ["before_count", "after_count"]


def diff_totals(before: Trace, after: Trace, *, event: str | None = None) -> pl.DataFrame:
    """The duration, CPU time, off-CPU time and disk time of both traces. Null where a trace does not have it.

    Args:
        event: Count this event in place of the CPU samples.

    Example:
        >>> sysprof.analysis.diff_totals(before, after)
    """
    rows = totals(before, event).join(totals(after, event), on="measure", suffix="_after", maintain_order="left")
    rows = rows.rename({"ns": "before_ns", "ns_after": "after_ns"})
    change = pl.col("after_ns") - pl.col("before_ns")
    return rows.select(
        "measure",
        "before_ns",
        "after_ns",
        change.alias("change_ns"),
        ratio(change, pl.col("before_ns")).alias("change_ratio"),
        within_noise(change, pl.col("variance") + pl.col("variance_after")),
    )


def diff_processes(before: Trace, after: Trace, *, event: str | None = None) -> pl.DataFrame:
    """CPU time and the number of processes, by name. Largest change first.

    Args:
        event: Count this event in place of the CPU samples.

    Example:
        >>> sysprof.analysis.diff_processes(before, after)
    """
    sides = [_cpu_by_name(trace, event) for trace in (before, after)]
    timed = [_is_timed(trace, event) for trace in (before, after)]
    rows = side_by_side(sides, ["process"], [[] if has_time else ["ns"] for has_time in timed])
    figure = "ns" if all(timed) else "share"
    change = pl.col(f"after_{figure}") - pl.col(f"before_{figure}")
    noise = within_noise(change, pl.col(f"before_{figure}_variance") + pl.col(f"after_{figure}_variance"))
    rows = largest_first(rows, ["process"], change, pl.col("after_count") - pl.col("before_count"))
    return rows.select("process", *_CHANGE, *_COUNTS, noise)


def diff_waits(before: Trace, after: Trace) -> pl.DataFrame:
    """Off-CPU time by process name, state and reason. Largest change first.

    Example:
        >>> sysprof.analysis.diff_waits(before, after)
    """

    def side(trace: Trace) -> pl.DataFrame:
        rows = top_waits(trace, by=("process_name", "state", "reason"))
        return rows.select("process", "state", "reason", ns="wait_ns", count="waits")

    return by_name(before, after, has_table("thread_states"), side, ["process", "state", "reason"], "ns")


def diff_disk(before: Trace, after: Trace) -> pl.DataFrame:
    """Disk time, requests and bytes by process name and operation. Largest change in time first.

    Example:
        >>> sysprof.analysis.diff_disk(before, after)
    """

    def side(trace: Trace) -> pl.DataFrame:
        rows = disk_summary(trace, by=("process_name", "op")).filter(pl.col("requests") > 0)
        moved_bytes = pl.col("read_bytes") + pl.col("written_bytes")
        return rows.select("process", "op", ns="total_ns", count="requests", bytes=moved_bytes)

    return by_name(before, after, has_table("disk_io"), side, ["process", "op"], "ns")


def diff_calls(before: Trace, after: Trace) -> pl.DataFrame:
    """Counts and total time of probed functions. Largest change in count first.

    Example:
        >>> sysprof.analysis.diff_calls(before, after)
    """

    def side(trace: Trace) -> pl.DataFrame:
        rows = call_summary(trace).group_by(stable_name(pl.col("function")))
        return rows.agg(ns=total("total_ns"), count=pl.col("calls").sum())

    return by_name(before, after, has_table("calls"), side, ["function"], "count")


def _cpu_by_name(trace: Trace, event: str | None) -> pl.DataFrame:
    """`process`, `ns`, `share`, the variance of each, and `count`."""
    view = view_of(trace)
    used = cpu_by_identity(view, other_event(view.store, event))
    grouping = Grouping(view, "process", ["process"])
    figures = used.drop("who_id").columns
    rows = grouping.named(grouping.totals(used.lazy(), pl.col(figures).sum())).select("process", *figures)
    lived = view.scan("processes").select("process", count=pl.lit(1, INT)).collect()
    rows = pl.concat([rows, lived], how="diagonal").group_by("process").agg(pl.all().sum())
    samples = pl.col("samples")
    if _is_timed(trace, event):
        ns = size = pl.col("cpu_ns")
        size_variance = variance(
            pl.col("estimated_ns"), samples * ratio(pl.col("estimated_ns"), pl.col("sampled_ns")), 0.0
        )
    else:
        ns, size = pl.lit(None, INT), pl.col("weight")
        size_variance = variance(size, samples, 0.0)
    whole = size.sum().cast(pl.Float64)
    return rows.select(
        "process",
        "count",
        ns=ns,
        ns_variance=size_variance,
        share=ratio(size, whole).fill_null(0.0),
        share_variance=ratio(size_variance, whole**2).fill_null(0.0),
    )


def _is_timed(trace: Trace, event: str | None) -> bool:
    view = view_of(trace)
    return is_timed(view, other_event(view.store, event))


def totals(trace: Trace, event: str | None) -> pl.DataFrame:
    """`measure`, `ns` and its `variance`."""
    view, cpu = view_of(trace), _cpu_by_name(trace, event)
    times_ns = {
        "duration": view.covered_ns if view.store.info.has_times or view.covered_ns else None,
        "cpu": cpu["ns"].sum() if _is_timed(trace, event) else None,
        "off_cpu": state_times(trace, by=None)["wait_ns"].sum() if was_recorded(view, "thread_states") else None,
        "disk": disk_summary(trace, by=None)["total_ns"].sum() if was_recorded(view, "disk_io") else None,
    }
    rows = pl.DataFrame({"measure": list(times_ns), "ns": pl.Series(list(times_ns.values()), dtype=INT)})
    return rows.with_columns(variance=(pl.col("measure") == "cpu") * float(cpu["ns_variance"].sum()))
