"""What the thread lanes fetch. These run in workers."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from sysprof import analysis
from sysprof.trace.trace import Trace
from sysprof.tui.panes.pane import Row
from sysprof.tui.queries import Search, Source
from sysprof.tui.selection import Selection, thread_name


@dataclass(frozen=True, eq=False)
class Threads:
    rows: pl.DataFrame
    keys: list[int]

    def index_of(self, column: str, value: int | None) -> int | None:
        values = self.keys if column == "thread_key" else self.rows[column].to_list()
        return values.index(value) if value is not None and value in values else None


def _all_threads(source: Source, selection: Selection) -> pl.DataFrame:
    return source.analyse(selection.everyone().whole_time(), _threads_table)


def _threads_table(trace: Trace) -> pl.DataFrame:
    return trace.threads.drop("cpu_ns").collect()


def fetch_threads(source: Source, selection: Selection, search: str | None) -> Threads:
    """Those alive in the range, in an order that no pan changes: most running in the whole trace first."""
    lives = _all_threads(source, selection).lazy().select("thread_key", "start_ns", "end_ns")
    alive = (pl.col("end_ns") >= selection.start_ns).fill_null(True) & (
        pl.col("start_ns") <= selection.end_ns
    ).fill_null(True)
    threads = source.analyse(selection.whole_time(), analysis.state_times, by="thread").lazy()
    threads = threads.join(lives, on="thread_key", how="left", maintain_order="left").filter(alive)
    if search:
        threads = Search(("thread", "process", "tid", "pid"), search).apply(threads)
    rows = threads.select("thread_key", "tid", "thread", "process_key", "pid", "process").collect().rechunk()
    return Threads(rows, rows["thread_key"].to_list())


def fetch_states(
    source: Source, selection: Selection, keys: tuple[int, ...], columns: int
) -> dict[int, list[str | None]]:
    """Each thread's state in each column."""
    cells = source.analyse(selection.among("thread_key", keys), analysis.states_over_time, by="thread", buckets=columns)
    state = pl.col("state").cast(pl.String)
    shown = pl.when((state == "sleeping") & (pl.col("running_ns") > 0)).then(pl.lit("woke briefly")).otherwise(state)
    lanes: dict[int, list[str | None]] = {key: [None] * columns for key in keys}
    for key, bucket, name in cells.select("thread_key", "bucket", shown).iter_rows():
        lanes[key][bucket] = name
    return lanes


class PathCell(NamedTuple):
    thread_key: int | None
    thread: str
    activity: str


def fetch_path(source: Source, selection: Selection, columns: int) -> list[PathCell | None]:
    """Where the whole trace's critical path is in the middle of each column."""
    path = source.analyse(selection.whole_time(), analysis.critical_path)
    if not path.height:
        return []
    middles = pl.Series([selection.time_at(2 * column + 1, 2 * columns) for column in range(columns)])
    steps = path[(path["start_ns"].search_sorted(middles, side="right").cast(pl.Int64) - 1).clip(0)]
    return [
        PathCell(step["thread_key"], step["thread"] or step["process"] or "", step["activity"])
        if 0 <= time_ns - step["start_ns"] < step["duration_ns"]
        else None
        for time_ns, step in zip(middles, steps.iter_rows(named=True), strict=True)
    ]


def fetch_interval(source: Source, whole: Selection, thread_key: int, start_ns: int, end_ns: int) -> Row | None:
    """The whole interval that a cell shows: the longest part of the state that has the most of it."""
    start, end = pl.col("start_ns"), pl.col("start_ns") + pl.col("duration_ns")
    found = source.trace.only(thread_key=thread_key).thread_states.filter(start < end_ns, end > start_ns).collect()
    overlap = end.clip(upper_bound=end_ns) - start.clip(lower_bound=start_ns)
    found = found.with_columns(part=overlap, state_part=overlap.sum().over("state")).top_k(1, by=["state_part", "part"])
    if not found.height:
        return None
    interval = found.row(0, named=True)
    wakers = _all_threads(source, whole).filter(pl.col("thread_key").eq_missing(interval["waker_key"]))
    return interval | {"waker": next(map(thread_name, wakers.to_dicts()), None)}
