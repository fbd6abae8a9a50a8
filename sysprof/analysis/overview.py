"""The small sums and choices behind `report` and `info` that are no public analysis."""

import polars as pl

from sysprof.analysis.cpu import top_processes
from sysprof.analysis.disk import disk_summary
from sysprof.analysis.waits import state_times, top_waits
from sysprof.trace.public_tables import public_table
from sysprof.trace.schema import PUBLIC
from sysprof.trace.trace import Trace, view_of

_FEW_FAILURES = 5


def row_counts(trace: Trace) -> dict[str, int]:
    """`stacks` is left out, because its inlined frames would need every binary's debug information read."""
    tables = (table for table in PUBLIC if table not in ("stacks", "problems"))
    return {table: public_table(view_of(trace), table).select(pl.len()).collect().item() for table in tables}


def telling_waits(trace: Trace) -> pl.DataFrame:
    """By the function that waited. A wait for work or for a child says nothing of its own, and would fill the list."""
    by_stack = top_waits(trace, by=("thread", "state", "reason", "stack"))
    telling = by_stack.filter(~pl.col("reason").is_in(["idle", "child"]).fill_null(False))
    same = ("process_key", "pid", "process", "thread_key", "tid", "thread", "state", "reason", "function")
    merged = telling.group_by(same, maintain_order=True).agg(pl.sum("waits", "wait_ns"), pl.max("max_ns"))
    return merged.sort("wait_ns", descending=True, maintain_order=True)


def bucket_ns(over_time: pl.DataFrame) -> pl.Series:
    return (over_time["end_ns"] - over_time["start_ns"]).clip(1)


def threads_held_up(states_over_time: pl.DataFrame) -> pl.Series:
    """For each bucket, how many threads were runnable or blocked, on average."""
    return (states_over_time["runnable_ns"] + states_over_time["blocked_ns"]) / bucket_ns(states_over_time)


def process_counts(tree: pl.DataFrame) -> dict[str, int]:
    failed = tree.filter(pl.col("exit_code") != 0).height
    return {
        "count": tree.height,
        "started": tree["start_ns"].count(),
        "ended": tree["end_ns"].count(),
        "failed": failed,
    }


def most_telling_first(tree: pl.DataFrame) -> pl.DataFrame:
    """The command's processes, those that failed if they are few, and then the busiest. `place` is the old order."""
    failed = (pl.col("exit_code") != 0).fill_null(False)
    did_something = pl.col("start_ns").is_not_null() | pl.col("end_ns").is_not_null() | (pl.col("tree_cpu_ns") > 0)
    return tree.with_row_index("place").sort(
        pl.col("role").eq_missing("command"),
        failed & (failed.sum() <= _FEW_FAILURES),
        did_something,
        pl.col("tree_cpu_ns").fill_null(0),
        descending=True,
        nulls_last=True,
        maintain_order=True,
    )


def memory_moved(memory_summary: pl.DataFrame) -> bool:
    """One reading of each process, as in the rundown at the end of an ETL, would look like sudden growth in a chart."""
    moved = (pl.col("first_bytes") != pl.col("peak_bytes")) | (pl.col("growth_bytes") != 0)
    return not memory_summary.filter(moved).is_empty()


def use_by_cgroup(trace: Trace, event: str | None) -> pl.DataFrame:
    """CPU time, held-up time and disk traffic of each cgroup's own processes, the busiest first."""
    parts = (
        top_processes(trace, by="cgroup", event=event).select("cgroup", "container", "cpu_ns", "share"),
        state_times(trace, by="cgroup").select("cgroup", "container", "runnable_ns", "blocked_ns"),
        disk_summary(trace, by="cgroup").select("cgroup", "container", "read_bytes", "written_bytes"),
    )
    rows = parts[0]
    for part in parts[1:]:
        rows = rows.join(part, ["cgroup", "container"], "full", nulls_equal=True, coalesce=True)
    if rows["cgroup"].count() == 0:
        return rows.clear()
    return rows.sort("share", "cgroup", descending=[True, False], nulls_last=True)
