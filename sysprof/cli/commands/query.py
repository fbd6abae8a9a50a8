"""`sysprof query`."""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from sysprof.cli.options import File, Filters, Json, Symbols
from sysprof.cli.output import layout, terminal
from sysprof.cli.output.heading_and_problems import warn_of_problems
from sysprof.cli.trace_arguments import select

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS_ON_A_TERMINAL = 1000


def query(
    file: File,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="The query, or - to read it from stdin.")],
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    *,
    filters: Filters,
    symbols: Symbols,
) -> None:
    """Run SQL over a trace's tables.

    \b
      sysprof query FILE "SELECT function, sum(cpu_ns) AS ns FROM samples WHERE NOT idle GROUP BY 1 ORDER BY ns DESC"
      sysprof query FILE "SHOW TABLES"
    """
    from sysprof.export.rows import write_csv, write_json
    from sysprof.trace.sql import query as run_query

    if as_json and as_csv:
        raise typer.BadParameter("give either --json or --csv.")
    if file == sql == "-":
        raise typer.BadParameter("stdin can hold the trace or the query, not both.")
    sql = _typed_query(sql)
    with terminal.progress_bar():
        selection = select(file, filters, symbols)
        rest = run_query(selection.trace, sql, selection.event)
        batches = chain([next(rest)], rest)
    if as_json or as_csv:
        (write_json if as_json else write_csv)(batches, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    else:
        _print_table(batches)
    warn_of_problems(selection)


def _typed_query(argument: str) -> str:
    """Editors and PowerShell save a query with a byte order mark, as UTF-16, and with any line ends."""
    from sysprof_parsers.binary.text import decoded

    sql = decoded(sys.stdin.buffer.read() if argument == "-" else argument.encode(errors="surrogatepass"))
    if "\N{REPLACEMENT CHARACTER}" in sql and "\N{REPLACEMENT CHARACTER}" not in argument:
        raise typer.BadParameter("it is not UTF-8 text.", param_hint="SQL")
    if not sql.strip():
        raise typer.BadParameter("it is empty.", param_hint="SQL")
    return sql


def _print_table(batches: Iterable["pl.DataFrame"]) -> None:
    """A pipe gets every row, each page lined up by itself."""
    from sysprof.export.rows import flat

    left = _MOST_ROWS_ON_A_TERMINAL if sys.stdout.isatty() else sys.maxsize
    for index, batch in enumerate(_pages(batches)):
        if columns := [_column(values) for values in flat(batch.head(min(left, batch.height)))]:
            lines = layout.records(*columns)
            terminal.show(lines[1:] if index and lines[0] else lines)
        if (left := left - batch.height) < 0:
            terminal.note(f"Only the first {_MOST_ROWS_ON_A_TERMINAL:,} rows are shown. --csv and --json print all.")
            return


def _pages(batches: Iterable["pl.DataFrame"]) -> Iterator["pl.DataFrame"]:
    """polars may hand out even a few rows in several batches."""
    page = None
    for batch in batches:
        page = batch if page is None else page.vstack(batch)
        if page.height > _MOST_ROWS_ON_A_TERMINAL:
            yield page
            page = None
    if page is not None:
        yield page


def _column(values: "pl.Series") -> layout.Column:
    if values.dtype.is_numeric():
        return layout.figures(
            values.name, values, hex if values.name == "address" and values.dtype.is_integer() else str
        )
    return layout.names(values.name, values.cast(str))
