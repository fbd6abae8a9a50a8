"""The limits that hold for a process: those of its control group, and of the groups above that."""

import polars as pl

from sysprof.analysis.diagnosis.finding import Who
from sysprof.analysis.diagnosis.places import shortened
from sysprof.analysis.query.view_cache import recent
from sysprof.trace.cgroups import lies_in
from sysprof.trace.view import View


def groups_of_processes(view: View) -> pl.DataFrame:
    """For each process and each group that holds it, the group's limits and what its counters grew by in the range."""
    return recent(view.everyone(), "groups_of_processes", None, lambda: _groups_of_processes(view))


def _groups_of_processes(view: View) -> pl.DataFrame:
    readings = view.store.scan("cgroups")
    time = pl.col("time_ns")
    # The counters are read now and then, so the first reading after the range still tells of it.
    last_ns = time.filter(time >= view.end_ns).min().over("cgroup")
    readings = readings.filter((time <= last_ns).fill_null(True))

    def growth(counter: str) -> pl.Expr:
        return pl.col(counter).max() - pl.col(counter).filter(time <= view.start_ns).max().fill_null(0)

    groups = readings.group_by(group="cgroup").agg(
        pl.col("container", "cpu_limit", "memory_limit_bytes").drop_nulls().last(),
        growth("throttled_ns"),
        growth("oom_kills"),
        peak_bytes=pl.col("memory_bytes").max(),
    )
    processes = view.store.scan("processes").select("process_key", "cgroup").drop_nulls()
    pairs = processes.select("cgroup").unique().join(groups, how="cross").filter(lies_in(pl.col("group")))
    return processes.join(pairs, "cgroup").collect()


def group_name(group: Who) -> str:
    return shortened(group["container"]) if group["container"] else f"cgroup {shortened(group['group'])}"
