"""A table on screen, as a use of the public interface that can be both run and spelled out as code."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Protocol

import polars as pl

from sysprof.trace.frame_names import is_python
from sysprof.trace.schema import PUBLIC
from sysprof.trace.trace import Trace, view_of
from sysprof.tui.event_fields import EventFields
from sysprof.tui.selection import Selection

IMPORTS = "import polars as pl\nimport sysprof\n\n"

_RESULTS_KEPT = 32


class Step(Protocol):
    def apply(self, rows: pl.LazyFrame) -> pl.LazyFrame: ...

    def code(self) -> str: ...


@dataclass(frozen=True)
class Where:
    sql: str

    def apply(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.filter(pl.sql_expr(self.sql))

    def code(self) -> str:
        return f".filter(pl.sql_expr({self.sql!r}))"


@dataclass(frozen=True)
class Last:
    """Moves the rows that meet a condition to the end."""

    sql: str

    def apply(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.sort(pl.sql_expr(self.sql).fill_null(False), maintain_order=True)

    def code(self) -> str:
        return f".sort(pl.sql_expr({self.sql!r}).fill_null(False), maintain_order=True)"


@dataclass(frozen=True)
class Equals:
    column: str
    value: str | int | bool | None

    def apply(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.filter(pl.col(self.column).eq_missing(self.value))

    def code(self) -> str:
        return f".filter(pl.col({self.column!r}).eq_missing({self.value!r}))"


@dataclass(frozen=True)
class Longest:
    """The longest rows, longest first. This is several times faster than sorting millions."""

    count: int

    def apply(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.sort("duration_ns", "start_ns", descending=[True, False], nulls_last=True).head(self.count)

    def code(self) -> str:
        return f'.sort("duration_ns", "start_ns", descending=[True, False], nulls_last=True).head({self.count})'


@dataclass(frozen=True)
class Select:
    """Millions of rows are several times faster to go through without their text."""

    columns: tuple[str, ...]

    def apply(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.select(self.columns)

    def code(self) -> str:
        return f".select({list(self.columns)!r})"


@dataclass(frozen=True)
class Fields:
    """An event's own fields as columns. One that shares its name with a column of `events` starts with `fields_`."""

    def apply(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        renamed = pl.col("fields").name.map_fields(lambda name: f"fields_{name}" if name in PUBLIC["events"] else name)
        return rows.with_columns(renamed).unnest("fields")

    def code(self) -> str:
        rename = 'lambda name: f"fields_{name}" if name in trace.events.collect_schema() else name'
        return f'.with_columns(pl.col("fields").name.map_fields({rename}))\n    .unnest("fields")'


@dataclass(frozen=True)
class Search:
    columns: tuple[str, ...]
    text: str

    def apply(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        found = pl.col(self.columns).cast(pl.String).str.contains(self._pattern)
        return rows.filter(pl.any_horizontal(found))

    def code(self) -> str:
        found = f"pl.col({list(self.columns)!r}).cast(pl.String).str.contains({self._pattern!r})"
        return f".filter(pl.any_horizontal({found}))"

    @property
    def _pattern(self) -> str:
        return "(?i)" + pl.escape_regex(self.text)


@dataclass(frozen=True)
class Sort:
    column: str
    descending: bool

    def apply(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.sort(self.column, descending=self.descending, nulls_last=True, maintain_order=True)

    def code(self) -> str:
        return f".sort({self.column!r}, descending={self.descending}, nulls_last=True, maintain_order=True)"


@dataclass(frozen=True)
class Query:
    selection: Selection
    origin: Callable[..., Any] | str
    """A function of `sysprof.analysis`, or the name of a table of Trace or of its method `payload`."""
    keywords: tuple[tuple[str, Hashable], ...] = ()
    steps: tuple[Step, ...] = ()

    @classmethod
    def of(cls, selection: Selection, origin: Callable[..., Any] | str, **keywords: Hashable) -> "Query":
        """A keyword that is None is left to its default."""
        return cls(selection, origin, tuple(item for item in keywords.items() if item[1] is not None))

    def also(self, **keywords: Hashable) -> "Query":
        return Query.of(self.selection, self.origin, **dict(self.keywords), **keywords).then(*self.steps)

    def then(self, *steps: Step | None) -> "Query":
        return replace(self, steps=self.steps + tuple(step for step in steps if step))

    @property
    def is_lazy(self) -> bool:
        """Whether the rows may be too many to hold."""
        return isinstance(self.origin, str)

    def code(self, *traces: str) -> str:
        """An expression that gives the rows, from the variables that hold the narrowed traces."""
        keywords = [f"{keyword}={value!r}" for keyword, value in self.keywords]
        calls = [step.code() for step in self.steps]
        if isinstance(self.origin, str):
            rows = f"{traces[0]}.{self.origin}" + (f"({', '.join(keywords)})" if keywords else "")
            calls.append(".collect()")
        else:
            rows = f"sysprof.analysis.{self.origin.__name__}({', '.join([*traces, *keywords])})"
        return "(\n" + "".join(f"    {line}\n" for line in (rows, *calls)) + ")" if calls else rows


class Source:
    """An open trace. It keeps the latest results, so that sorting, searching and going back compute nothing again."""

    def __init__(self, trace: Trace, path: str, opened_with: Mapping[str, object] | None = None) -> None:
        """`opened_with` has the keywords of `sysprof.open` that give this trace again."""
        self.trace = trace
        self.path = path
        self._opened_with = opened_with or {}
        self._result = lru_cache(_RESULTS_KEPT)(self.compute)
        self._whole_time_result = lru_cache(_RESULTS_KEPT)(self.compute)
        self.event_fields = EventFields(trace)
        self.count = lru_cache(_RESULTS_KEPT)(self._count)

    def opening(self, selection: Selection) -> str:
        """The code that opens the trace and narrows it."""
        arguments = [repr(self.path), *(f"{keyword}={value!r}" for keyword, value in self._opened_with.items())]
        return f"sysprof.open({', '.join(arguments)}){selection.code()}"

    def code(self, query: Query) -> str:
        """A script that leaves the query's rows in `table`."""
        return f"{IMPORTS}trace = {self.opening(query.selection)}\ntable = {query.code('trace')}\n"

    def analyse(self, selection: Selection, function: Callable[..., Any], **keywords: Hashable) -> pl.DataFrame:
        result: pl.DataFrame = self._kept(Query.of(selection, function, **keywords))
        return result

    def _kept(self, query: Query) -> Any:
        # The whole trace's results cost the most and are returned to, so a long pan must not push them out.
        return (self._whole_time_result if query.selection.is_whole_time else self._result)(query)

    def rows(self, query: Query) -> pl.LazyFrame:
        rows: pl.LazyFrame = self._kept(replace(query, steps=())).lazy()
        for step in query.steps:
            rows = step.apply(rows)
        return rows

    def shown_rows(self, query: Query) -> pl.LazyFrame:
        """The rows and, where they are functions, whether each `is_python`."""
        rows = self.rows(query)
        if query.is_lazy or not {"function", "module"} <= set(rows.collect_schema()):
            return rows
        return rows.with_columns(is_python=is_python(view_of(self.trace).store))

    def _count(self, query: Query) -> int:
        unsorted = replace(query, steps=tuple(step for step in query.steps if not isinstance(step, Sort)))
        return int(self.rows(unsorted).select(pl.len()).collect().item())

    def compute(self, query: Query) -> Any:
        trace, keywords = query.selection.narrow(self.trace), dict(query.keywords)
        if not isinstance(query.origin, str):
            return query.origin(trace, **keywords)
        member = getattr(trace, query.origin)
        return member(**keywords) if keywords else member
