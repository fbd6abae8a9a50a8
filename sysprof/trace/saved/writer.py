"""Writes a View as a saved trace, streaming one table at a time."""

import os
import re
import shutil
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from sysprof import progress, text
from sysprof.errors import Error
from sysprof.files import AnyPath, atomic_folder, check_output, private_file
from sysprof.trace.public_tables import public_table
from sysprof.trace.saved import reader
from sysprof.trace.saved.added_files import added_files, files_in
from sysprof.trace.saved.long_spans import long_spans
from sysprof.trace.saved.manifest import (
    CHOSEN,
    MANIFEST,
    RAW,
    STRETCHES,
    Entry,
    Manifest,
    Range,
    file_checksum,
    is_saved_trace,
    keyed_file,
    long_spans_file,
    public_file,
)
from sysprof.trace.schema import KEYED, PUBLIC, TABLES, Narrowing
from sysprof.trace.stack_filters import StackFilters
from sysprof.trace.view import View
from sysprof_parsers.columns.prefetch import one_ahead

_ROW_GROUP_ROWS = 128 << 10


def check_destination(path: AnyPath, force: bool = False) -> None:
    """Raise what `save` would raise about `path`, so that a caller can do it before long work."""
    target = check_output(path, force=True, folder=True)
    try:
        foreign = target.exists() and any(target.iterdir()) and not is_saved_trace(target)
        added = added_files(target) if force and target.exists() and not foreign else []
    except OSError as error:
        raise Error(f"Cannot replace {path}: {error.strerror}. Choose another name.") from error
    if foreign:
        raise Error(f"{path} exists and is not a saved trace, so it is never replaced. Choose another name.")
    if added:
        others = f" and {text.counted(len(added) - 1, 'other file')}" if len(added) > 1 else ""
        raise Error(
            f"{path} holds {text.printable(added[0])}{others}, which sysprof did not write and replacing the trace "
            "would delete. Move that out, or choose another name."
        )
    check_output(path, force, folder=True)


def save(view: View, path: AnyPath, force: bool = False) -> None:
    check_destination(path, force)
    view = replace(view, stack_filters=StackFilters())
    with atomic_folder(path, force) as folder:
        files: dict[str, Entry] = {}
        payloads: dict[str, str] = {}
        with closing(one_ahead(_tables(view))) as tables:
            for file, rows in tables:
                files[file] = _write(rows, folder / file)
        for table in (name for name, table in TABLES.items() if table.narrowing is Narrowing.CLIPPED):
            if files[keyed_file(table)].rows > reader.IN_MEMORY_ROWS:
                file = long_spans_file(table)
                files[file] = _write(long_spans(_keyed_rows(view, table)), folder / file)
        with closing(one_ahead(_payloads(view))) as events:
            for event, rows in events:
                file = payloads[event] = f"payloads/{len(payloads)}.parquet"
                files[file] = _write(rows, folder / file)
        # The raw file would bring back all that narrowing left out.
        if view.store.raw_folder and not _is_narrowed(view):
            _keep_raw(view.store.raw_folder, folder / RAW)
        raw_files = [file for file in files_in(folder) if file.startswith(f"{RAW}/")]
        described = Manifest(view.store.info, Range(view.from_ns, view.to_ns), files, payloads, raw_files)
        # Last, so that what a kill leaves behind never passes for a trace.
        with private_file(folder / MANIFEST) as manifest:
            manifest.write(described.encode())
        check_destination(path, force)


def _is_narrowed(view: View) -> bool:
    return view.from_ns is not None or view.to_ns is not None or view.chosen is not None


def _tables(view: View) -> Generator[tuple[str, pl.LazyFrame], None, None]:
    for index, table in enumerate(KEYED):
        rows = _keyed_rows(view, table)
        progress.report("Saving", index / len(KEYED) / 3)
        yield keyed_file(table), rows
    if view.chosen is not None:
        yield CHOSEN, pl.LazyFrame({"chosen": view.chosen})
    if view.stretches:
        yield STRETCHES, view.stretches.table().lazy()
    for index, table in enumerate(PUBLIC):
        progress.report("Saving", (1 + index / len(PUBLIC)) / 3)
        yield public_file(table), public_table(view, table)


def _keyed_rows(view: View, table: str) -> pl.LazyFrame:
    """Rows over time are cut down to the view. Look-ups stay whole, because a row's number is its id."""
    if table == "thread_states" and (view.from_ns is not None or view.to_ns is not None):
        return _states_in_range(view)
    if TABLES[table].narrowing in (Narrowing.BY_START, Narrowing.CLIPPED):
        return view.scan(table)
    rows = view.store.scan(table)
    if table == "processes" and _is_narrowed(view):
        shown = view.scan(table).select("process_key").collect().to_series()
        return rows.with_columns(pl.when(pl.col("process_key").is_in(shown.implode())).then("command_line"))
    return rows


def _states_in_range(view: View) -> pl.LazyFrame:
    """A thread that ran only outside the range keeps one such run, which says that its CPU time is exact."""
    running, inside = pl.col("state") == "running", view.scan("thread_states")
    runs = View(view.store, chosen=view.chosen).scan("thread_states").filter(running, pl.col("duration_ns") > 0)
    outside = runs.join(inside.filter(running).select("who_id").unique(), on="who_id", how="anti")
    kept = outside.unique("who_id").sort("start_ns").collect().lazy()
    early = pl.col("start_ns") < view.start_ns
    return pl.concat([kept.filter(early), inside, kept.filter(~early)])


def _payloads(view: View) -> Generator[tuple[str, pl.LazyFrame], None, None]:
    events = view.store.frame("event_types")["name"].unique(maintain_order=True)
    for index, event in enumerate(events):
        progress.report("Saving", (2 + index / len(events)) / 3)
        rows = view.store.payload(event)
        if rows is None or len(rows.collect_schema()) == 1:
            continue
        if _is_narrowed(view):
            shown = view.events(pl.col("name") == event).select("event_id")
            rows = rows.join(shown, on="event_id", how="semi", maintain_order="left")
        yield event, rows


def _write(rows: pl.LazyFrame, path: Path) -> Entry:
    with private_file(path) as file:
        try:
            rows.sink_parquet(file, compression_level=1, row_group_size=_ROW_GROUP_ROWS)
        except (pl.exceptions.PolarsError, OSError) as error:
            # polars reports a full disk as a fault of the file's format, with the system's code in the text.
            if cause := re.search(r"([^:]+) \(os error (\d+)\)", str(error)):
                raise OSError(int(cause[2]), cause[1].strip().rstrip(".")) from error
            raise
    with path.open("rb") as file:
        crc32 = file_checksum(file)
        file.seek(0)
        return Entry(path.stat().st_size, pl.scan_parquet(file).select(pl.len()).collect().item(), crc32)


def _keep_raw(source: Path, target: Path) -> None:
    """Links are not followed: those in a stranger's trace could lead to any file of this machine."""
    target.mkdir(0o700)
    for path in source.iterdir():
        if path.is_symlink():
            continue
        if path.is_dir():
            _keep_raw(path, target / path.name)
        elif path.is_file():
            _link_or_copy(path, target / path.name)


def _link_or_copy(source: Path, target: Path) -> None:
    # A hard link shares its permissions with the original.
    if os.name == "nt" or not source.stat().st_mode & 0o077:
        with suppress(OSError):
            target.hardlink_to(source)
            return
    with source.open("rb") as original, private_file(target) as copy:
        shutil.copyfileobj(original, copy, 1 << 20)
