"""The tree of processes, with what each one used."""

import polars as pl

from sysprof.analysis.cpu import cpu_by_identity
from sysprof.analysis.disk import traffic
from sysprof.analysis.events import was_recorded
from sysprof.analysis.query.groups import Grouping
from sysprof.analysis.waits import STATE_COLUMNS, state_totals
from sysprof.trace.schema import INT, PUBLIC, TEXT, conform
from sysprof.trace.trace import Trace, view_of
from sysprof.trace.view import View

_STATES = [*STATE_COLUMNS, "wait_ns"]
_DISK = ["disk_requests", "disk_read_bytes", "disk_written_bytes", "disk_ns"]
_LAST = ("cgroup", "signal", "read_calls", "write_calls", "read_call_bytes", "write_call_bytes")
"""Columns of `processes` that come after the tree's own, whose places scripts may rely on."""
_SCHEMA = {
    **{name: dtype for name, dtype in PUBLIC["processes"].items() if name not in _LAST},
    **dict.fromkeys(["depth", "children", "tree_cpu_ns", *_STATES, *_DISK, "thread_key", "tid"], INT),
    "thread": TEXT,
    **{name: PUBLIC["processes"][name] for name in _LAST},
}


def process_tree(trace: Trace, *, threads: bool = False) -> pl.DataFrame:
    """Processes depth first, children in order of their start.

    Args:
        threads: Put a process's threads right after it.

    Example:
        >>> sysprof.analysis.process_tree(trace, threads=True)
    """
    view = view_of(trace)
    processes = _with_usage(view, "processes", "process").sort("start_ns", "process_key")
    rows = _depth_first(processes).with_row_index("place")
    if threads:
        owners = rows.select("process_key", "place", "role", depth=pl.col("depth") + 1)
        own = _with_usage(view, "threads", "thread").join(owners, on="process_key")
        own = own.with_columns(children=pl.lit(0, INT), tree_cpu_ns="cpu_ns").sort("start_ns", "thread_key")
        rows = pl.concat([rows, own], how="diagonal").sort("place", maintain_order=True)
    return conform(rows.lazy(), _SCHEMA).collect()


def _with_usage(view: View, table: str, word: str) -> pl.DataFrame:
    """A figure is 0 for one that used nothing, and null where the recording does not have its kind."""
    grouping, rows = Grouping(view, word, [word]), view.scan(table).collect()
    usage = []
    if view.store.info.cpu_time_from is not None:
        usage.append(grouping.totals(cpu_by_identity(view).lazy(), pl.col("cpu_ns").sum()))
    else:
        rows = rows.with_columns(cpu_ns=pl.lit(None, INT))
    if was_recorded(view, "thread_states"):
        usage.append(state_totals(view, grouping).drop("runs"))
    if was_recorded(view, "disk_io"):
        disk = grouping.totals(view.scan("disk_io"), *traffic(), ns=pl.col("duration_ns").sum())
        usage.append(disk.select(*grouping.keys, *(pl.col(name.removeprefix("disk_")).alias(name) for name in _DISK)))
    for figures in usage:
        rows = rows.join(figures, on=grouping.keys, how="left")
        rows = rows.with_columns(pl.col(figures.drop(grouping.keys).columns).fill_null(0))
    return rows


def _depth_first(processes: pl.DataFrame) -> pl.DataFrame:
    row_of = {key: row for row, key in enumerate(processes["process_key"])}
    parents = [row_of.get(key, -1) for key in processes["parent_key"]]
    children: dict[int, list[int]] = {}
    for row, parent in enumerate(parents):
        children.setdefault(parent, []).append(row)

    depths: dict[int, int] = {}
    # After the true roots, any process left over is in a circle of parents, which reused ids can cause.
    for root in [*children.get(-1, ()), *range(len(parents))]:
        pending = [] if root in depths else [(root, 0)]
        while pending:
            row, depth = pending.pop()
            depths[row] = depth
            pending += [(child, depth + 1) for child in reversed(children.get(row, ())) if child not in depths]

    counts, tree_ns = [0] * len(parents), processes["cpu_ns"].fill_null(0).to_list()
    for row, depth in reversed(depths.items()):
        if depth:
            counts[parents[row]] += 1
            tree_ns[parents[row]] += tree_ns[row]
    rows = processes.with_columns(
        children=pl.Series(counts, dtype=INT),
        tree_cpu_ns=pl.when(pl.col("cpu_ns").is_not_null()).then(pl.Series(tree_ns, dtype=INT, strict=False)),
    )
    return rows[pl.Series(list(depths), dtype=INT)].with_columns(depth=pl.Series(list(depths.values()), dtype=INT))
