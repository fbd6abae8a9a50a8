"""Opens a saved trace as a Store that reads each table when it is first needed."""

from functools import partial, reduce
from operator import or_
from pathlib import Path
from typing import TypeAlias

import polars as pl

from sysprof.trace.saved.folder import SavedFolder
from sysprof.trace.saved.long_spans import by_range
from sysprof.trace.saved.manifest import CHOSEN, STRETCHES, damaged, keyed_file, long_spans_file
from sysprof.trace.saved.s3_folder import S3Folder
from sysprof.trace.schema import FLAG, INT, KEYED, LOOK_UP_OF, TABLES, Narrowing, Schema, conform
from sysprof.trace.store import ByRange, Store
from sysprof.trace.stretches import Stretches
from sysprof.trace.view import View

IN_MEMORY_ROWS = 1_000_000
"""A longer table stays on the disk. A shorter one is decoded once, since a report asks it many questions."""


Folder: TypeAlias = SavedFolder | S3Folder


def open_saved(folder: Path | str, name: str) -> View:
    """The part of the recording that was saved: all of it, unless the Trace had been narrowed. Text is a URL."""
    saved: Folder
    if isinstance(folder, str):
        saved = S3Folder(folder, name)
    else:
        saved = SavedFolder(folder, name)
        saved.check_if_small()
    manifest = saved.manifest
    store = Store(manifest.info)
    for table in KEYED:
        if not _row_count(saved, table):
            continue
        file = keyed_file(table)
        if table == "problems":
            for code, count, message in _keyed_table(saved, table, file).collect().iter_rows():
                store.problems.add(code, count, message)
        elif TABLES[table].narrowing is Narrowing.CLIPPED:
            store.provide_by_range(table, partial(_spans, saved, table))
        else:
            store.provide(table, partial(_keyed_table, saved, table, file))
    # They were all found before saving, so no other table has to be read for them.
    store.provide("problems", store.problems.table)
    store.payload = lambda event: store.cached(("saved_payload", event), partial(_payload, saved, event))
    store.raw_folder = saved.raw_folder
    return View(store, manifest.range.from_ns, manifest.range.to_ns, _chosen(saved), _stretches(saved))


def _rows(saved: Folder, file: str, schema: Schema | None, fault: pl.Expr | None = None) -> pl.LazyFrame:
    """Columns that came after the trace was saved are null, and those of a later release are left out."""
    with saved.reading(file):
        rows = saved.scan(file)
        rows = rows if schema is None else conform(rows, schema)
        if fault is not None and rows.filter(fault).select(pl.len()).collect().item():
            raise damaged(saved.name, f"{file} refers to rows that do not exist")
        return rows if saved.manifest.files[file].rows > IN_MEMORY_ROWS else saved.in_memory(file, rows)


def _row_count(saved: Folder, table: str) -> int:
    entry = saved.manifest.files.get(keyed_file(table))
    return entry.rows if entry else 0


def _keyed_table(saved: Folder, table: str, file: str) -> pl.LazyFrame:
    """A checksum stops accidents. These checks stop a made-up file from sending a look-up astray or in circles."""
    # Plain comparisons, so that the statistics of a long file answer them without its rows being read.
    faults = [pl.col(column).is_null() for column in TABLES[table].required]
    for column in KEYED[table].keys() & LOOK_UP_OF.keys():
        ids = pl.col(column)
        faults.append(ids.is_not_null() & ((ids < 0) | (ids >= _row_count(saved, LOOK_UP_OF[column]))))
    if own_key := TABLES[table].own_key:
        faults.append(pl.col(own_key).ne_missing(pl.int_range(pl.len())))
    if table == "nodes":
        faults.append(~pl.col("parent").is_between(-1, pl.int_range(pl.len()), closed="left"))
    return _rows(saved, file, KEYED[table], reduce(or_, faults) if faults else None)


def _spans(saved: Folder, table: str) -> ByRange:
    rows, file = _keyed_table(saved, table, keyed_file(table)), long_spans_file(table)
    return by_range(rows, _keyed_table(saved, table, file) if file in saved.manifest.files else rows)


def _payload(saved: Folder, event: str) -> pl.LazyFrame | None:
    if (file := saved.manifest.payloads.get(event)) is None:
        return None
    rows = _rows(saved, file, None)
    if list(rows.collect_schema().items())[:1] != [("event_id", INT)]:
        raise damaged(saved.name, f"{file} has no event_id")
    return rows


def _stretches(saved: Folder) -> Stretches | None:
    if STRETCHES not in saved.manifest.files:
        return None
    return Stretches.merged(_rows(saved, STRETCHES, {"start_ns": INT, "end_ns": INT}).collect())


def _chosen(saved: Folder) -> pl.Series | None:
    if CHOSEN not in saved.manifest.files:
        return None
    if saved.manifest.files[CHOSEN].rows != _row_count(saved, "identities"):
        raise damaged(saved.name, f"{CHOSEN} does not fit the threads")
    return _rows(saved, CHOSEN, {"chosen": FLAG}).collect().to_series().fill_null(False)
