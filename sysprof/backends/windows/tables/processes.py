"""What the rundowns, the lists of processes at either end of a trace, prove about parents and exits."""

import polars as pl

from sysprof.backends.windows.recorded_events import Recorded
from sysprof.trace.view import looked_up

OPENING, CLOSING = "Process/DCStart", "Process/DCStop"


def without_false_parents(recorded: Recorded, processes: pl.LazyFrame) -> pl.LazyFrame:
    """A rundown lists the oldest process first. A "parent" that comes after its child only has a dead one's id."""
    listed = _listed(recorded, OPENING if recorded.has((OPENING,)) else CLOSING)
    places = listed.group_by("process_key").agg(pl.col("event_id").min())

    def place_of(key: str) -> pl.Expr:
        return pl.col(key).replace_strict(places["process_key"], places["event_id"], default=None)

    is_false = pl.col("start_ns").is_null() & (place_of("parent_key") > place_of("process_key"))
    return processes.with_columns(parent_key=pl.when(is_false).then(None).otherwise("parent_key"))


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
    recorded.store.problems.add(
        "missing_exits",
        int(is_gone.sum()),
        "These processes had ended before the trace did, but it lacks their exits. Their `end_ns` is the latest "
        "possible, so their lives look too long.",
    )
    return rows.with_columns(end_ns=pl.when(is_gone).then(closed_ns).otherwise("end_ns"))


def _listed(recorded: Recorded, rundown: str) -> pl.DataFrame:
    keys = looked_up(recorded.assembly.identities.table["process_key"], "who_id")
    return recorded.fields((rundown,), {}).select("event_id", "time_ns", keys)
