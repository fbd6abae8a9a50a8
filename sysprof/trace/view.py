"""A Store seen through a time range and a choice of threads. Analyses work on this."""

from dataclasses import dataclass, field, replace

import polars as pl

from sysprof.trace.schema import KEYED, TABLES, WHO, Narrowing
from sysprof.trace.stack_filters import StackFilters
from sysprof.trace.store import Store
from sysprof.trace.stretches import Stretches


def looked_up(values: pl.Series, key: str | pl.Expr) -> pl.Expr:
    """`values[key]` for each row, under the name of `values`. A query that does not use it does not compute it."""
    index = pl.col(key) if isinstance(key, str) else key
    return index.map_batches(values.gather, values.dtype, is_elementwise=True).alias(values.name)


@dataclass(frozen=True, eq=False)
class View:
    store: Store
    from_ns: int | None = None
    to_ns: int | None = None
    chosen: pl.Series | None = None
    """One flag for each identity, or None for all."""
    stretches: Stretches | None = None
    """The separate parts of the range that count, or None for all of it."""
    stack_filters: StackFilters = field(default_factory=StackFilters)
    """Only the analyses of stacks obey these. `scan` does not."""

    @property
    def start_ns(self) -> int:
        """The range's start, within the recording."""
        return min(max(self.from_ns or 0, 0), self.store.info.duration_ns)

    @property
    def end_ns(self) -> int:
        """The range's end, within the recording."""
        last_ns = self.store.info.duration_ns
        return last_ns if self.to_ns is None else max(min(self.to_ns, last_ns), self.start_ns)

    @property
    def covered_ns(self) -> int:
        """The length of the range, less the gaps between its stretches."""
        return int(self._parts()["duration_ns"].sum()) if self.stretches else self.end_ns - self.start_ns

    def within(self, stretches: Stretches) -> "View":
        """Only the time inside these, of which there is at least one."""
        view = self.between(stretches.starts_ns[0], stretches.ends_ns[-1])
        if self.stretches:
            shared = stretches.cut(self._parts().lazy()).collect()
            stretches = Stretches(shared["start_ns"], shared["start_ns"] + shared["duration_ns"])
        elif len(stretches.starts_ns) == 1:
            return view
        return replace(view, stretches=stretches)

    def longest_stretch(self) -> "View":
        """A view without gaps, for an analysis that follows time from one moment to the next."""
        if not self.stretches:
            return self
        longest = self._parts().top_k(1, by="duration_ns").rows()
        start_ns, duration_ns = longest[0] if longest else (self.start_ns, 0)
        return replace(self, from_ns=start_ns, to_ns=start_ns + duration_ns, stretches=None)

    def between(self, from_ns: int | None, to_ns: int | None) -> "View":
        return replace(
            self,
            from_ns=max((ns for ns in (self.from_ns, from_ns) if ns is not None), default=None),
            to_ns=min((ns for ns in (self.to_ns, to_ns) if ns is not None), default=None),
        )

    def only(self, condition: pl.Expr) -> "View":
        """Keep the identities that meet a condition on the *who* columns."""
        chosen = self.store.frame("identities").select(condition.fill_null(False)).to_series()
        return replace(self, chosen=chosen if self.chosen is None else chosen & self.chosen)

    def everyone(self) -> "View":
        """The same range, for all threads."""
        return replace(self, chosen=None)

    def scan(self, table: str) -> pl.LazyFrame:
        """The keyed rows of a table that fall in this view."""
        is_timed = TABLES[table].narrowing in (Narrowing.BY_START, Narrowing.CLIPPED)
        rows = self.store.scan(table, self.from_ns, self.to_ns) if is_timed else self.store.scan(table)
        return self.narrowed(rows, table)

    def narrowed(self, rows: pl.LazyFrame, table: str) -> pl.LazyFrame:
        """Those of some keyed rows of a table that fall in this view."""
        match TABLES[table].narrowing:
            case Narrowing.NEVER:
                return rows
            case Narrowing.BY_START:
                rows = self._starting_inside(rows, "start_ns" if "start_ns" in KEYED[table] else "time_ns")
            case Narrowing.CLIPPED:
                rows = self._clipped(rows)
            case Narrowing.BY_LIFETIME:
                rows = self._alive_inside(rows)
        return self._of_chosen(rows, table)

    def events(self, condition: pl.Expr) -> pl.LazyFrame:
        """The keyed events whose type meets a condition on `name`, `kind` and `primary`."""
        type_ids = self.store.frame("event_types").select(condition.arg_true().cast(pl.Int32)).to_series()
        return self.scan("events").filter(pl.col("type_id").is_in(type_ids.implode()))

    def who(self, *columns: str) -> list[pl.Expr]:
        """These *who* columns, or all six, for rows that have a `who_id`."""
        identities = self.store.frame("identities")
        return [looked_up(identities[column], "who_id") for column in columns or WHO]

    def _parts(self) -> pl.DataFrame:
        """`start_ns` and `duration_ns` of what the stretches leave of the range."""
        whole = pl.LazyFrame({"start_ns": [self.start_ns], "duration_ns": [self.end_ns - self.start_ns]})
        return self._clipped(whole).collect()

    def _of_chosen(self, rows: pl.LazyFrame, table: str) -> pl.LazyFrame:
        if self.chosen is None:
            return rows
        if "who_id" in KEYED[table]:
            is_chosen = pl.col("who_id").is_in(self.chosen.arg_true().cast(pl.Int32).implode())
            return rows.filter(is_chosen.fill_null(TABLES[table].has_common_rows))
        if key := TABLES[table].own_key:
            return rows.filter(pl.col(key).is_in(self.store.frame("identities")[key].filter(self.chosen).implode()))
        return rows

    def _starting_inside(self, rows: pl.LazyFrame, time_column: str) -> pl.LazyFrame:
        if self.from_ns is not None:
            rows = rows.filter(pl.col(time_column) >= self.from_ns)
        if self.to_ns is not None:
            rows = rows.filter(pl.col(time_column) < self.to_ns)
        return rows.filter(self.stretches.hold(pl.col(time_column))) if self.stretches else rows

    def _alive_inside(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        if self.from_ns is not None:
            rows = rows.filter((pl.col("end_ns") >= self.from_ns).fill_null(True))
        if self.to_ns is not None:
            rows = rows.filter((pl.col("start_ns") < self.to_ns).fill_null(True))
        if self.stretches:
            life = pl.col("start_ns").fill_null(self.start_ns), pl.col("end_ns").fill_null(self.end_ns) + 1
            rows = rows.filter(self.stretches.touch(*life))
        return rows

    def _clipped(self, spans: pl.LazyFrame) -> pl.LazyFrame:
        if self.from_ns is None and self.to_ns is None:
            return spans
        start, end = pl.col("start_ns"), pl.col("start_ns") + pl.col("duration_ns")
        if self.from_ns is not None:
            spans = spans.filter(end > self.from_ns)
        if self.to_ns is not None:
            spans = spans.filter(start < self.to_ns)
        start, end = start.clip(lower_bound=self.from_ns), end.clip(upper_bound=self.to_ns)
        spans = spans.with_columns(start_ns=start, duration_ns=end - start).filter(pl.col("duration_ns") > 0)
        return self.stretches.cut(spans) if self.stretches else spans
