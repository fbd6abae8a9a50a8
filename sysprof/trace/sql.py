"""Polars SQL over the tables of a Trace."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from sysprof.errors import Error
from sysprof.trace.public_tables import public_table
from sysprof.trace.schema import PUBLIC
from sysprof.trace.trace import Trace, view_of

_LISTING = re.compile(r"\s*show\s+tables", re.IGNORECASE)


def query(trace: Trace, sql: str, event: str | None = None) -> Iterator[pl.DataFrame]:
    """The result in batches, at least one. `event` narrows `events` and `samples` to one name.

    Each event's name, in double quotes, is a table too: its `payload`.
    """
    tables = _tables(trace, sql, event)
    with _explained(sql, tables):
        result = pl.SQLContext(tables).execute(sql)
        nothing = pl.DataFrame(schema=result.collect_schema())
        batches = iter(result.collect_batches())
        yield next(batches, nothing)
        yield from batches


def _tables(trace: Trace, sql: str, event: str | None) -> dict[str, pl.LazyFrame]:
    """Only those that the query names, because a table can take seconds to build."""
    view = view_of(trace)
    names = view.store.frame("event_types")["name"].unique()
    if _LISTING.match(sql):
        return {name: pl.LazyFrame() for name in (*PUBLIC, *names)}
    words = set(re.findall(r"\w+", sql))
    tables = {name: trace.payload(name) for name in names if f'"{name}"' in sql or f"`{name}`" in sql}
    for word in words:
        if (table := word.lower()) in PUBLIC:
            rows = public_table(view, table)
            tables[word] = rows.filter(name=event) if event and table in ("events", "samples") else rows
    return tables


@contextmanager
def _explained(sql: str, tables: dict[str, pl.LazyFrame]) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = re.split(r"\n|; valid columns", str(error).strip())[0].rstrip(".")
        raise Error(f"The query failed: {cause}. {_advice(sql, cause, tables)}") from error


def _advice(sql: str, cause: str, tables: dict[str, pl.LazyFrame]) -> str:
    if re.search("[‘’“”]", sql):
        return "It has typographic quotes: retype them as ' or \"."
    if "relation" in cause or not tables:
        return f"The tables are {', '.join(PUBLIC)}, and each event's name in double quotes."
    if "column" in cause or "field" in cause:
        listed = (f"{name} has {', '.join(rows.collect_schema())}." for name, rows in sorted(tables.items()))
        return " ".join((*listed, "Text goes in 'single quotes'."))
    return "The dialect is Polars SQL."
