"""Which processes a control group holds, and what it is called."""

from collections.abc import Iterable

import polars as pl

from sysprof.trace.store import Store


def containers(store: Store) -> pl.DataFrame:
    """`cgroup` and `container`, for every group that has a process or a reading, in order of their paths."""

    def build() -> pl.DataFrame:
        read = store.scan("cgroups").group_by("cgroup").agg(pl.col("container").drop_nulls().last())
        paths = pl.concat([store.scan("processes").select("cgroup"), read.select("cgroup")]).drop_nulls().unique()
        return paths.join(read, on="cgroup", how="left").sort("cgroup").collect()

    return store.cached("containers", build)


def lies_in(group: pl.Expr) -> pl.Expr:
    """Whether a row's `cgroup` is this group, or one below it."""
    return (pl.col("cgroup") + "/").str.starts_with(group.str.strip_chars_end("/") + "/")


def cgroup_names(store: Store) -> list[str]:
    """Every name that `processes_in` knows."""
    groups = containers(store)
    return list(dict.fromkeys([*groups["container"].drop_nulls(), *groups["cgroup"]]))


def processes_in(store: Store, names: Iterable[str]) -> pl.Series:
    """The keys of the processes in these groups or below them. A name is a path, or else a container's or a unit's."""
    groups = containers(store)
    paths: list[str] = []
    for name in names:
        is_named = (pl.col("container") == name) | (pl.col("cgroup").str.split("/").list.last() == name)
        paths += [name] if name.startswith("/") else groups.filter(is_named)["cgroup"].to_list()
    inside = [lies_in(pl.lit(path)) for path in paths]
    return store.frame("processes").filter(pl.any_horizontal(False, *inside))["process_key"]
