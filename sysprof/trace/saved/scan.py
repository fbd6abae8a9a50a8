"""The tables of many saved traces at once."""

import os
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from sysprof.errors import Error
from sysprof.files import AnyPath
from sysprof.trace.saved import s3
from sysprof.trace.saved.folder import SavedFolder
from sysprof.trace.saved.manifest import public_file
from sysprof.trace.saved.many import trace_names
from sysprof.trace.saved.reader import Folder
from sysprof.trace.saved.s3_folder import S3Folder
from sysprof.trace.schema import PUBLIC, TEXT, conform


class Traces:
    """The tables of `Trace`, each with the rows of all the traces, and a first column `trace` with each one's path.

    Ids and keys mean nothing across traces, so join on `trace` too.
    """

    events: pl.LazyFrame
    samples: pl.LazyFrame
    stacks: pl.LazyFrame
    modules: pl.LazyFrame
    processes: pl.LazyFrame
    threads: pl.LazyFrame
    thread_states: pl.LazyFrame
    disk_io: pl.LazyFrame
    file_io: pl.LazyFrame
    memory: pl.LazyFrame
    page_faults: pl.LazyFrame
    calls: pl.LazyFrame
    sockets: pl.LazyFrame
    network_io: pl.LazyFrame
    cgroups: pl.LazyFrame
    interrupts: pl.LazyFrame
    regions: pl.LazyFrame
    problems: pl.LazyFrame

    def __init__(self, folders: list[Folder]) -> None:
        self._folders = folders

    def __getattr__(self, table: str) -> pl.LazyFrame:
        if table not in PUBLIC:
            raise AttributeError(f"There is no table {table!r}. The tables are {', '.join(PUBLIC)}.")
        rows = self.__dict__[table] = pl.concat(_rows(folder, table) for folder in self._folders)
        return rows

    def __dir__(self) -> list[str]:
        return list(PUBLIC)

    def __repr__(self) -> str:
        return f"<sysprof.scan of {len(self._folders)}, from {self._folders[0].name!r}>"


def scan(paths: AnyPath | Iterable[AnyPath]) -> Traces:
    """The tables of several saved traces, lazily, each with a first column `trace`.

    Args:
        paths: Saved traces, as paths, patterns, folders of traces or `s3://` URLs.

    Example:
        >>> sysprof.scan("*.sysprof").processes.group_by("trace").agg(pl.col("cpu_ns").sum()).collect()
    """
    return Traces([_folder(name) for name in trace_names(paths)])


def _folder(name: str) -> Folder:
    if s3.is_url(name):
        return S3Folder(name, name)
    if not os.path.lexists(name):
        raise Error(f"There is no saved trace at {name}. Check the path or the pattern.")
    if not Path(name).is_dir():
        raise Error(f"{name} is not the folder of a saved trace. Make one with `sysprof import`, and scan that.")
    return SavedFolder(Path(name), name)


def _rows(folder: Folder, table: str) -> pl.LazyFrame:
    file = public_file(table)
    with folder.reading(file):
        rows = folder.scan(file, hold=False) if file in folder.manifest.files else pl.LazyFrame(schema=PUBLIC[table])
        name = folder.name.encode(errors="backslashreplace").decode()
        return conform(rows.with_columns(trace=pl.lit(name)), {"trace": TEXT, **PUBLIC[table]})
