"""CPU time is exact for a thread whose switches were recorded, and else the sum of its samples."""

import polars as pl

from sysprof.trace.view import View, looked_up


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
