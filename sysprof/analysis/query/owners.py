"""The last names of processes and threads, by their keys."""

import polars as pl

from sysprof.trace.cgroups import containers
from sysprof.trace.store import Store


def process_names(store: Store) -> pl.DataFrame:
    """`process_key`, `pid` and `process`."""
    return store.cached("process_names", lambda: _latest(store, "processes", "process_key", "pid", "process"))


def thread_names(store: Store) -> pl.DataFrame:
    """The columns of `process_names`, then `thread_key`, `tid` and `thread`."""

    def build() -> pl.DataFrame:
        threads = _latest(store, "threads", "thread_key", "tid", "thread", "process_key")
        rows = threads.join(process_names(store), on="process_key", how="left")
        return rows.select("process_key", "pid", "process", "thread_key", "tid", "thread")

    return store.cached("thread_names", build)


def names_at_the_time(store: Store) -> tuple[pl.Series, pl.Series]:
    """The distinct names of processes in order, and for each identity the place of its own among them."""

    def build() -> tuple[pl.Series, pl.Series]:
        names = store.frame("identities")["process"]
        return names.drop_nulls().unique().sort(), (names.rank("dense").cast(pl.Int32) - 1).alias("name_id")

    return store.cached("names_at_the_time", build)


def cgroup_ids(store: Store) -> pl.Series:
    """For each identity, the row of its process's cgroup in `containers`."""

    def build() -> pl.Series:
        groups = containers(store).select("cgroup", cgroup_id=pl.int_range(pl.len(), dtype=pl.Int32))
        of_process = store.frame("processes").select("process_key", "cgroup").join(groups, on="cgroup")
        return store.frame("identities").join(of_process, "process_key", "left", maintain_order="left")["cgroup_id"]

    return store.cached("cgroup_ids", build)


def _latest(store: Store, table: str, key: str, *columns: str) -> pl.DataFrame:
    rows = pl.concat([store.frame(source).select(key, *columns) for source in ("identities", table)])
    return rows.drop_nulls(key).unique(key, keep="last")
