"""What the rundowns, the lists of processes at either end of a trace, prove about parents and exits."""

import polars as pl

from sysprof.backends.windows.recorded_events import Recorded
from sysprof.trace.schema import INT
from sysprof.trace.view import looked_up
from sysprof_parsers.etl.columns import TIME

OPENING, CLOSING, DEFUNCT = "Process/DCStart", "Process/DCStop", "Process/Defunct"


def without_false_parents(recorded: Recorded, processes: pl.LazyFrame) -> pl.LazyFrame:
    """A rundown lists the oldest process first. A "parent" that comes after its child only has a dead one's id."""
    listed = _listed(recorded, OPENING if recorded.has((OPENING,)) else CLOSING)
    places = listed.group_by("process_key").agg(pl.col("event_id").min())

    def place_of(key: str) -> pl.Expr:
        return pl.col(key).replace_strict(places["process_key"], places["event_id"], default=None)

    is_false = pl.col("start_ns").is_null() & (place_of("parent_key") > place_of("process_key"))
    return processes.with_columns(parent_key=pl.when(is_false).then(None).otherwise("parent_key"))


def with_exits_of_the_defunct(recorded: Recorded, processes: pl.LazyFrame) -> pl.LazyFrame:
    """A rundown lists a dead process as defunct while a handle keeps its id. Newer systems say when it exited."""
    listed = recorded.fields((DEFUNCT,), {"ProcessID": INT, "ExitStatus": INT, "ExitTime": TIME})
    who_ids = recorded.who_ids(listed["time_ns"], pids=listed["ProcessID"])
    since_start_us = pl.col("ExitTime").dt.epoch("us") - pl.lit(recorded.store.info.start, TIME).dt.epoch("us")
    exits = listed.select(
        recorded.assembly.identities.table["process_key"].gather(who_ids),
        exited_ns=pl.min_horizontal("time_ns", since_start_us.clip(-(2**52), 2**52) * 1000),
        status=pl.col("ExitStatus") % 2**32,
        listed_ns="time_ns",
    ).unique("process_key", keep="first")
    rows = processes.join(exits.lazy(), on="process_key", how="left", maintain_order="left")
    # The first owner of an id holds it from the beginning of time, even if it starts later.
    is_it = pl.col("end_ns").is_null() & (pl.col("start_ns").fill_null(0) <= pl.col("listed_ns"))
    return rows.with_columns(
        end_ns=pl.when(is_it).then(pl.max_horizontal("exited_ns", "start_ns")).otherwise("end_ns"),
        exit_code=pl.when(is_it).then("status").otherwise("exit_code"),
    )


def with_unlogged_exits(recorded: Recorded, processes: pl.LazyFrame) -> pl.DataFrame:
    """A process that the closing rundown lacks had ended by then, even if its exit is not in the trace."""
    listed, rows = _listed(recorded, CLOSING), processes.collect()
    closed_ns = listed["time_ns"][0]
    is_gone = rows.select(
        pl.col("end_ns").is_null()
        # Without a name it is only an id in some event, which may have come after the rundown.
        & pl.col("process").is_not_null()
        & (pl.col("pid") > 0)
        & (pl.col("start_ns").fill_null(0) < closed_ns)
        & ~pl.col("process_key").is_in(listed["process_key"].implode())
    ).to_series()
    recorded.store.problems.add("missing_exits", int(is_gone.sum()))
    return rows.with_columns(end_ns=pl.when(is_gone).then(closed_ns).otherwise("end_ns"))


def _listed(recorded: Recorded, rundown: str) -> pl.DataFrame:
    keys = looked_up(recorded.assembly.identities.table["process_key"], "who_id")
    return recorded.fields((rundown,), {}).select("event_id", "time_ns", keys)
