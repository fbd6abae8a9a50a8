"""What the thread lanes fetch. These run in workers."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from sysprof import analysis
from sysprof.analysis.timeline_cells import interval_count, leading_interval, living_threads, steps_at, thread_cells
from sysprof.tui.contents import Contents
from sysprof.tui.panes.pane import Row
from sysprof.tui.queries import Search, Source
from sysprof.tui.selection import Selection

_MOST_INTERVALS_OF_A_TRACE = 2_000_000
_MOST_INTERVALS_OF_A_RANGE = 300_000


@dataclass(frozen=True, eq=False)
class Threads:
    rows: pl.DataFrame
    keys: list[int]

    def index_of(self, column: str, value: int | None) -> int | None:
        values = self.keys if column == "thread_key" else self.rows[column].to_list()
        return values.index(value) if value is not None and value in values else None


def fetch_threads(source: Source, selection: Selection, search: str) -> Threads:
    """Those alive in the range, in an order that no pan changes: most running in the whole trace first."""
    living = source.analyse(selection.everyone(), living_threads).lazy()
    threads = source.analyse(selection.whole_time(), analysis.state_times, by="thread").lazy()
    threads = threads.join(living, on="thread_key", how="semi", maintain_order="left")
    if search:
        threads = Search(("thread", "process", "tid", "pid"), search).apply(threads)
    rows = threads.select("thread_key", "tid", "thread", "process_key", "pid", "process").collect().rechunk()
    return Threads(rows, rows["thread_key"].to_list())


def fetch_states(
    source: Source, selection: Selection, keys: tuple[int, ...], columns: int
) -> dict[int, list[str | None]]:
    """Each thread's state in each column."""
    cells = source.analyse(selection.among("thread_key", keys), thread_cells, buckets=columns)
    lanes: dict[int, list[str | None]] = {key: [None] * columns for key in keys}
    for key, bucket, name in cells.iter_rows():
        lanes[key][bucket] = name
    return lanes


class PathCell(NamedTuple):
    thread_key: int | None
    thread: str
    activity: str


def path_selection(selection: Selection, contents: Contents) -> Selection:
    """Whose critical path to show. That of the whole trace stays the same under a zoom, but may be too long to hold."""
    return selection.whole_time() if contents.intervals <= _MOST_INTERVALS_OF_A_TRACE else selection


def is_path_too_long(source: Source, selection: Selection) -> bool:
    most = _MOST_INTERVALS_OF_A_TRACE if selection.is_whole_time else _MOST_INTERVALS_OF_A_RANGE
    return bool(source.analyse(selection, interval_count).item() > most)


def fetch_path(source: Source, selection: Selection, of: Selection, columns: int) -> list[PathCell | None] | None:
    """Where the critical path `of` a selection is in the middle of each column, or None if it is too long."""
    if is_path_too_long(source, of):
        return None
    path = source.analyse(of, analysis.critical_path)
    if not path.height:
        return []
    steps = steps_at(path, [selection.time_at(2 * column + 1, 2 * columns) for column in range(columns)])
    return [
        PathCell(step["thread_key"], step["thread"] or step["process"] or "", step["activity"])
        if step["activity"]
        else None
        for step in steps.iter_rows(named=True)
    ]


def fetch_interval(source: Source, thread_key: int, start_ns: int, end_ns: int) -> Row | None:
    found = leading_interval(source.trace.only(thread_key=thread_key), start_ns=start_ns, end_ns=end_ns)
    return found.row(0, named=True) if found.height else None
