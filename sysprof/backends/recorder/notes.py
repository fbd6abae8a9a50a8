"""Reads the recorder's notes back. They may come with a stranger's trace, or be cut short by a kill."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from sysprof.backends.recorder.journal import NOTES, VERSION
from sysprof.trace.ancestors import with_descendants
from sysprof.trace.schema import INT, TEXT, Schema
from sysprof.trace.store import Store

COLUMNS: Schema = {
    # version, system_wide: value.  problem: name (the code), value (the count), text.  device: value (dev_t), name.
    # subject: pid, text (the command).  recorder: pid.  recorder_tree: pid, of a helper whose children are ours too.
    # command_line: pid, text (null if it was missed), name (if it holds only under that process name).
    # exit: pid, value.  resident: pid, value (bytes).  usage: tid, and the counters.
    # mapping: pid, text (the path), which lay between two addresses for a time.
    # The kinds that Linux's observers add are described by the tables that read them.
    "from_ns": INT, "to_ns": INT, "start": INT, "end": INT,
    "kind": TEXT, "time_ns": INT, "pid": INT, "tid": INT, "name": TEXT, "text": TEXT, "value": INT,
    "read_bytes": INT, "dirtied_bytes": INT, "peak_resident_bytes": INT, "cpu_delay_ns": INT, "disk_delay_ns": INT,
}  # fmt: skip
_MOST_BYTES = 2 << 30


@dataclass(frozen=True)
class Notes:
    rows: pl.DataFrame
    flaw: str | None = None
    lines: bytes = b""
    folder: Path | None = None

    def of(self, kind: str, columns: Schema | None = None) -> pl.DataFrame:
        """The notes of one kind, in the order written.

        A kind with fields that `COLUMNS` lacks names its `columns`, and gets those beside `time_ns`, `pid` and `tid`.
        """
        if columns is None:
            return self.rows.filter(pl.col("kind") == kind)
        schema = {"time_ns": INT, "pid": INT, "tid": INT, **columns}
        lines = b"".join(re.findall(rb'\{"kind":"%b",.*\n' % re.escape(kind.encode()), self.lines))
        try:
            return pl.read_ndjson(lines, schema=schema, ignore_errors=True) if lines else pl.DataFrame(schema=schema)
        except pl.exceptions.PolarsError:
            return pl.DataFrame(schema=schema)


NO_NOTES = Notes(pl.DataFrame(schema=COLUMNS))


def read_notes(folder: Path | None) -> Notes | None:
    path = folder / NOTES if folder else None
    if path is None or path.is_symlink() or not path.is_file():
        return None
    nothing = NO_NOTES.rows
    try:
        with path.open("rb") as file:
            content = file.read(min(path.stat().st_size, _MOST_BYTES))
        whole_lines = content[: content.rfind(b"\n") + 1]
        rows = pl.read_ndjson(whole_lines, schema=COLUMNS) if whole_lines.startswith(b"{") else nothing
        notes = Notes(rows, lines=whole_lines, folder=folder)
    except (OSError, pl.exceptions.PolarsError):
        return Notes(nothing, "is damaged")
    versions = notes.of("version")["value"].to_list()
    if versions != [VERSION]:
        return Notes(nothing, "is from a newer sysprof" if versions else "is damaged")
    return notes if whole_lines == content else replace(notes, flaw="is cut short")


def apply_common(notes: Notes, store: Store) -> None:
    """The facts and problems that need no process look-up."""
    if notes.flaw:
        message = f"The recorder's {NOTES} {notes.flaw}, so command lines, sizes and counters may be missing."
        store.problems.add("recorder_notes", 1, message)
    problems = notes.of("problem").filter(pl.col("value") > 0).select("name", "value", "text").drop_nulls()
    for code, count, message in problems.iter_rows():
        store.problems.add(code, count, message)
    if not notes.of("recorder").is_empty():
        store.info = replace(store.info, command_line=next(iter(notes.of("subject")["text"]), None))
    for system_wide in notes.of("system_wide")["value"].drop_nulls().head(1):
        store.info = replace(store.info, system_wide=bool(system_wide))


def with_roles(processes: pl.DataFrame, subjects: pl.Series, own: pl.Series, helpers: pl.Series) -> pl.DataFrame:
    """The three are process keys. `own` is sysprof's process, whose other children are not the recorder's."""
    # A script may record itself, or the shell that it runs in.
    recorder = [*with_descendants(processes, helpers), *(set(own) - set(subjects))]
    command = with_descendants(processes, subjects).implode()
    key = pl.col("process_key")
    role = pl.when(key.is_in(recorder)).then(pl.lit("recorder")).when(key.is_in(command)).then(pl.lit("command"))
    return processes.with_columns(role=role)
