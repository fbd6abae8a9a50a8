"""Reads py-spy's files: which Python stack each thread had, and when.

A file is a Chrome trace (src/chrometrace.rs in py-spy). When a thread's stack differs from the last that was read,
it gets an `E` event for each frame that went and a `B` for each that came, all with one time. A reading that finds no
change leaves no mark. The outermost frame names the thread, and the last events close every stack.
"""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from sysprof.backends.linux.python.branches import merged_branches
from sysprof.backends.linux.tables.keyed_notes import KeyedNotes
from sysprof.trace.schema import INT, TEXT, Schema
from sysprof.trace.store import Store

RUN_COLUMNS: Schema = {"name": TEXT, "doubt_ns": INT, "rate_hz": INT, "with_waits": INT}

_EVENT: Schema = {
    "ph": TEXT, "name": TEXT, "tid": INT, "ts": INT, "args": pl.Struct({"filename": TEXT, "line": INT}),
}  # fmt: skip
_PLACE = ("function", "file", "line")
_MOST_FILE_BYTES = 1 << 30
_PTHREAD_BYTES = 4096
"""glibc's `struct pthread` is smaller than this, and two of them are at least a stack apart."""

# py-spy stamps a reading once it has read every frame of every thread. docs/python.md has the measurement.
_LEAST_LAG_NS, _LAG_PER_FRAME_NS = 200_000, 20_000


@dataclass(frozen=True)
class Readings:
    frames: pl.DataFrame
    """`function`, `file` and `line`."""
    nodes: pl.DataFrame
    """The tree of Python stacks: `parent` (-1 for none) and `frame_id`."""
    changes: pl.DataFrame
    """In time order, the readings that found a new stack: `thread_key`, and `node` (null if it ran no Python).

    Stacks share a `line_key` if they end at the same line, and a `function_key` if only that line differs.

    Each was taken between `earliest_ns` and `latest_ns`, most likely at `time_ns`. It is part of the `run` of py-spy
    that read every `period_ns` on average until `run_end_ns`, and read waiting threads only if `with_waits`.
    """


def read_readings(store: Store, runs: pl.DataFrame, notes: KeyedNotes) -> Readings:
    runs = runs.with_row_index("run").with_columns(period_ns=10**9 // pl.col("rate_hz"))
    files = [_events(store, name).with_columns(run=pl.lit(run, pl.UInt32)) for run, name in runs["run", "name"].rows()]
    events = pl.concat(files).with_row_index("row")
    step = pl.when(pl.col("begins")).then(1).otherwise(-1)
    events = events.with_columns(
        depth=step.cum_sum().over("run", "pthread"),
        frames_in_process=step.cum_sum().over("run"),
        run_end_ns=pl.col("since_ns").max().over("run"),
    )
    frames, nodes, begun = _stack_tree(events.filter("begins"))
    last_of_reading = events.unique(["run", "pthread", "since_ns"], keep="last", maintain_order=True)
    changes = _on_top(last_of_reading.filter(pl.col("depth") > 0), begun, "node")
    changes = _on_top(changes.with_columns(depth=pl.lit(1, pl.Int32)), begun, "title")

    time_ns = pl.col("time_ns") + pl.col("since_ns")
    lag_ns = _LEAST_LAG_NS + _LAG_PER_FRAME_NS * pl.col("frames_in_process").cast(INT)
    changes = changes.join(runs, on="run").with_columns(
        time_ns=time_ns - lag_ns // 2,
        earliest_ns=time_ns - lag_ns,
        latest_ns=time_ns + pl.col("doubt_ns"),
        run_end_ns=pl.col("time_ns") + pl.col("run_end_ns"),
        with_waits=pl.col("with_waits") == 1,
    )
    changes = _with_thread_keys(changes.sort("time_ns"), store, notes).drop_nulls("thread_key")
    leaves = nodes.hstack(frames[nodes["frame_id"]]).with_row_index("node")
    leaves = leaves.select(
        line_key="frame_id", function_key=pl.col("node").cast(INT).min().over("parent", "function", "file")
    )
    changes = changes.hstack(leaves.select(pl.all().gather(changes["node"])))
    times = "time_ns", "earliest_ns", "latest_ns", "run", "run_end_ns", "period_ns", "with_waits"
    return Readings(frames, nodes, changes.select("thread_key", "node", *leaves.columns, *times))


def _events(store: Store, name: str) -> pl.DataFrame:
    import zstandard

    try:
        path = Path(store.raw_folder or "", Path(name).name)
        if path.is_symlink() or not path.is_file():
            raise FileNotFoundError
        with zstandard.open(path, "rb") as file:
            content = b"".join(iter(lambda: file.read(min(1 << 24, _MOST_FILE_BYTES - file.tell())), b""))
        rows = pl.read_json(content, schema=_EVENT)
    except (OSError, zstandard.ZstdError, pl.exceptions.PolarsError):
        message = "These files of Python stacks are missing or damaged, so their part shows only the interpreter."
        store.problems.add("python_unreadable", 1, message)
        rows = pl.DataFrame(schema=_EVENT)
    line = pl.col("args").struct["line"]
    return rows.filter(pl.col("ph").is_in(["B", "E"]), pl.col("name", "tid", "ts").is_not_null()).select(
        begins=pl.col("ph") == "B",
        pthread="tid",
        since_ns=pl.col("ts") * 1000,
        function="name",
        file=pl.col("args").struct["filename"].fill_null(""),
        line=pl.when(line.is_between(1, 2**31 - 1)).then(line),
    )


def _stack_tree(begun: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The frames, the nodes, and the `B` events with their `node`, or at depth 1 their thread's `title`."""
    titles = begun.filter(pl.col("depth") == 1).with_columns(title="function")
    code = begun.filter(pl.col("depth") > 1).with_row_index("above")
    frames = code.select(_PLACE).unique(maintain_order=True)
    code = code.join(frames.with_row_index("frame_id"), on=_PLACE, how="left", nulls_equal=True, maintain_order="left")
    callers = _on_top(code.drop("above").with_columns(pl.col("depth") - 1), code, "above")
    forest = callers.select("frame_id", pl.col("above").cast(INT).fill_null(-1), level=pl.col("depth") - 1)
    nodes, node_of_row = merged_branches(forest, 0)
    return frames, nodes, pl.concat([titles, code.with_columns(node=node_of_row)], how="diagonal").sort("row")


def _on_top(rows: pl.DataFrame, begun: pl.DataFrame, column: str) -> pl.DataFrame:
    """Adds this column of the `B` event that was open at each row's `depth`."""
    stack = ["run", "pthread", "depth"]
    return rows.join_asof(begun.select("row", *stack, column), on="row", by=stack, check_sortedness=False)


def _with_thread_keys(changes: pl.DataFrame, store: Store, notes: KeyedNotes) -> pl.DataFrame:
    """Takes the first id that names a thread of the process: the stated one, that of the `pthread_t`, the main one.

    The stated id is missing before Python 3.11, can be the parent's after a fork, and a container's within one.
    """
    threads = store.frame("threads").select("process_key", "tid", "thread_key", pl.col("start_ns").fill_null(-1))
    heads = notes.of("pthread", {"value": INT}).join(threads, on=["process_key", "tid"])
    pthreads = changes.select("process_key", "pthread").unique().join(heads, on="process_key")
    pthreads = pthreads.filter((pl.col("value") - pl.col("pthread")).is_between(0, _PTHREAD_BYTES))

    def latest_started(candidates: pl.DataFrame, key: str, value: pl.Expr) -> pl.Series:
        known = candidates.select("process_key", key, "thread_key", time_ns="start_ns").sort("time_ns")
        wanted = changes.select("process_key", "time_ns", value.alias(key))
        return wanted.join_asof(known, on="time_ns", by=["process_key", key], check_sortedness=False)["thread_key"]

    title = pl.col("title")
    return changes.with_columns(
        thread_key=pl.coalesce(
            latest_started(threads, "tid", title.str.extract(r"^thread \((\d+)\)").cast(INT, strict=False)),
            latest_started(pthreads, "pthread", pl.col("pthread")),
            latest_started(threads, "tid", pl.when(title.str.ends_with(": MainThread")).then("pid")),
        )
    )
