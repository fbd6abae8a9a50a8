"""The `by` keyword: groups keyed rows by integers, and looks up the text for the result alone."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias, get_args

import polars as pl
from typing_extensions import TypeVar

from sysprof.analysis.profile.labels import StackFunctions
from sysprof.analysis.query.arguments import check_choice
from sysprof.analysis.query.owners import cgroup_ids, names_at_the_time, process_names, thread_names
from sysprof.errors import Error
from sysprof.trace.cgroups import containers
from sysprof.trace.view import View, looked_up

_Word = TypeVar("_Word", bound=str, default=str)
By: TypeAlias = _Word | Sequence[_Word] | None
"""One word, several, or None for a single row."""
Who: TypeAlias = Literal["process", "thread", "process_name", "cgroup"]

WHO_WORDS: tuple[str, ...] = get_args(Who)

_PERCENTILES = (50, 90, 99)
_KEYS = {
    "process": ["process_key"], "thread": ["thread_key"], "process_name": ["name_id"], "stack": ["stack_id"],
    "waker": ["waker_key", "waker_tid"], "cgroup": ["cgroup_id"],
}  # fmt: skip
_COLUMNS = {
    "process": ["process_key", "pid", "process"],
    "thread": ["process_key", "pid", "process", "thread_key", "tid", "thread"],
    "process_name": ["process"],
    "stack": ["stack_id", "function"],
    "waker": ["waker_key", "waker_tid", "waker"],
    "cgroup": ["cgroup", "container"],
}


class Grouping:
    def __init__(self, view: View, by: By, allowed: Sequence[str]) -> None:
        words = [] if by is None else list(by) if isinstance(by, Iterable) and not isinstance(by, str) else [by]
        for word in words:
            check_choice("by", word, allowed)
        if "process_name" in words and {"process", "thread"} & set(words):
            raise Error("by='process_name' pools processes, so it cannot go with 'process' or 'thread'. Give one.")
        self._view = view
        self.words = [word for word in dict.fromkeys(words) if word != "process" or "thread" not in words]
        self.keys = [key for word in self.words for key in _KEYS.get(word, [word])]
        self._columns = [column for word in self.words for column in _COLUMNS.get(word, [word])]

    def keyed(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Add the keys that follow from `who_id`."""
        added = [self._view.who(key)[0] for key in ("process_key", "thread_key") if key in self.keys]
        if "name_id" in self.keys:
            added.append(looked_up(names_at_the_time(self._view.store)[1], "who_id"))
        if "cgroup_id" in self.keys:
            added.append(looked_up(cgroup_ids(self._view.store), "who_id"))
        return rows.with_columns(added)

    def totals(self, rows: pl.LazyFrame, *figures: pl.Expr, **named_figures: pl.Expr) -> pl.DataFrame:
        """The keys and figures of each group that has rows."""
        if self.keys:
            return self.keyed(rows).group_by(self.keys).agg(*figures, **named_figures).collect()
        return (
            rows.select(*figures, **named_figures, _rows=pl.len()).collect().filter(pl.col("_rows") > 0).drop("_rows")
        )

    def ranked(self, totals: pl.DataFrame, *figures: str) -> pl.DataFrame:
        """The public result, largest figures first."""
        descending = [True] * len(figures) + [False] * len(self.keys)
        return self.named(totals.sort(*figures, *self.keys, descending=descending, nulls_last=True))

    def named(self, totals: pl.DataFrame) -> pl.DataFrame:
        """The public result: the words' columns in place of the keys, then the figures."""
        figures = [column for column in totals.columns if column not in self.keys]
        totals = totals.with_columns(
            pl.selectors.integer().cast(pl.Int64), (pl.selectors.categorical() | pl.selectors.enum()).cast(pl.String)
        )
        for word in self.words:
            totals = self._described(totals, word)
        return totals.select(*self._columns, *figures)

    def _described(self, rows: pl.DataFrame, word: str) -> pl.DataFrame:
        store = self._view.store
        match word:
            case "process":
                names = process_names(store)
            case "thread":
                names = thread_names(store)
            case "waker":
                names = thread_names(store).select(waker_key="thread_key", waker="thread")
            case "process_name":
                return rows.with_columns(names_at_the_time(store)[0].gather(rows["name_id"]))
            case "cgroup":
                return rows.with_columns(groups.gather(rows["cgroup_id"]) for groups in containers(store))
            case "stack":
                return rows.with_columns(
                    StackFunctions(store, self._view.stack_filters.own_code).outside_the_kernel(rows["stack_id"])
                )
            case _:
                return rows
        return rows.join(names, on=_KEYS[word][0], how="left", maintain_order="left")


def latency() -> list[pl.Expr]:
    """The total and the percentiles of `duration_ns`. A percentile is a value that occurred: the nearest rank."""
    duration = pl.col("duration_ns")
    percentiles = [
        duration.quantile(rank / 100, "equiprobable").cast(pl.Int64, strict=False).alias(f"p{rank}_ns")
        for rank in _PERCENTILES
    ]
    return [total("duration_ns").alias("total_ns"), *percentiles, duration.max().alias("max_ns")]


def counted_latency() -> list[pl.Expr]:
    """The same as `latency`, for rows in order of `duration_ns` that each stand for `count` equal ones."""
    duration, count = pl.col("duration_ns"), pl.col("count")
    percentiles = [
        duration.filter(count.cum_sum() >= count.sum() * (rank / 100)).first().alias(f"p{rank}_ns")
        for rank in _PERCENTILES
    ]
    return [(duration * count).sum().alias("total_ns"), *percentiles, duration.max().alias("max_ns")]


def total(column: str) -> pl.Expr:
    """A sum that is null, not 0, where no row has a value."""
    return pl.when(pl.col(column).count() > 0).then(pl.col(column).sum())


def ratio(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    """Null, not NaN or infinite, where the whole is 0."""
    return pl.when(whole != 0).then(part / whole)
