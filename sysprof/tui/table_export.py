"""Writes the table of a pane to a file that the user names."""

from functools import partial
from pathlib import Path

import polars as pl

from sysprof.errors import Error
from sysprof.export.rows import write_csv, write_json
from sysprof.files import atomic_file, check_output
from sysprof.text import counted
from sysprof.tui.host import Host, Question
from sysprof.tui.jobs import explained, in_background
from sysprof.tui.queries import Query, Source

_SUFFIXES = (".csv", ".json", ".parquet")
_BATCH_ROWS = 100_000


def export_question(host: Host, query: Query, name: str) -> Question:
    def named(typed: str) -> None:
        try:
            path = Path(typed).expanduser()
        except RuntimeError as error:
            raise Error(f"There is no such home folder as in {typed}.") from error
        if path.suffix.lower() not in _SUFFIXES:
            raise Error("End the name with .csv, .json or .parquet.")
        check_output(path, force=True)
        if path.exists():
            host.ask(Question(f"{path.name} exists. Replace it? (y/n)", partial(confirmed, path)))
        else:
            start(path, force=False)

    def confirmed(path: Path, answer: str) -> None:
        if answer.lower() in ("y", "yes"):
            start(path, force=True)
        else:
            host.say("Nothing was written.")

    def start(path: Path, *, force: bool) -> None:
        host.say(f"Writing {path}…")
        in_background(partial(_write, host.source, query, path, force), partial(finished, path), host.soon, finish=True)

    def finished(path: Path, rows: int | None, error: Exception | None) -> None:
        host.say(explained(error) if error else f"Wrote {counted(rows or 0, 'row')} to {path}.", failed=bool(error))

    return Question("Export to (.csv, .json or .parquet)", named, f"{name}.csv")


def _write(source: Source, query: Query, path: Path, force: bool) -> int:
    rows, count = source.rows(query), source.count(query)
    with atomic_file(path, force) as file:
        if path.suffix.lower() == ".parquet":
            rows.sink_parquet(file)
        else:
            write = write_csv if path.suffix.lower() == ".csv" else write_json
            no_rows = [pl.DataFrame(schema=rows.collect_schema())]
            write(rows.collect_batches(chunk_size=_BATCH_ROWS) if count else no_rows, file)
    return count
