"""CPU time is exact for a thread whose switches were recorded, and else the sum of its samples."""

import polars as pl

from sysprof.trace.store import Store
from sysprof.trace.view import View, looked_up

_LOSSES = ("lost_events", "lost_buffers", "no_switch_ins")
# Some kernels leave out a few switches of the idle thread in every recording.
_USUAL_MISSING_SHARE = 0.01


def is_exact(store: Store) -> bool:
    """Whether CPU times come from switches, and the trace lacks too few of those to matter."""
    if store.info.cpu_time_from != "switches":
        return False
    store.scan("thread_states")  # building it finds the missing switches
    problems = store.problems.table()
    missing = problems.filter(code="missing_switches")["count"].sum()
    return not problems["code"].is_in(_LOSSES).any() and missing <= _USUAL_MISSING_SHARE * store.info.records


def cpu_time_source(store: Store) -> str | None:
    """Where CPU times come from and how far they hold, in words."""
    if store.info.cpu_time_from == "switches":
        return "exact, from context switches" if is_exact(store) else "too low: context switches are missing"
    return "estimated from samples" if store.info.cpu_time_from else None


def runs(view: View) -> pl.LazyFrame:
    return view.scan("thread_states").filter(pl.col("state") == "running")


def unless_switched(view: View) -> pl.Expr:
    """`cpu_ns` of samples, but 0 for a thread whose runs are known, so that no time counts twice."""

    def switched() -> pl.Series:
        thread_keys = view.store.frame("identities")["thread_key"]
        ran = runs(View(view.store)).select(pl.col("who_id").unique()).collect().to_series()
        return thread_keys.is_in(thread_keys.gather(ran).implode())

    is_switched = looked_up(view.store.cached("switched_identities", switched), "who_id")
    return pl.when(is_switched).then(0).otherwise("cpu_ns").cast(pl.Int64).alias("cpu_ns")
