"""The tables of many saved traces at once."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from sysprof.errors import Error
from sysprof.files import AnyPath
from sysprof.trace.saved.folder import SavedFolder
from sysprof.trace.saved.manifest import public_file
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

    def __init__(self, folders: list[SavedFolder]) -> None:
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
    """The tables of several saved traces, lazily. A path that does not exist is a pattern: `runs/*.sysprof`."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    names = dict.fromkeys(name for path in given for name in _matches(os.fspath(path)))
    if not names:
        raise Error("There is nothing to scan: the list of paths is empty.")
    for name in names:
        if not Path(name).is_dir():
            raise Error(f"{name} is not the folder of a saved trace. Make one with `sysprof import`, and scan that.")
    return Traces([SavedFolder(Path(name), name) for name in names])


def _matches(path: str) -> list[str]:
    found = [path] if os.path.lexists(path) else sorted(glob.glob(os.path.expanduser(path), recursive=True))  # noqa: PTH111, PTH207
    if not found:
        raise Error(f"There is no saved trace at {path}. Check the path or the pattern.")
    return found


def _rows(folder: SavedFolder, table: str) -> pl.LazyFrame:
    file = public_file(table)
    with folder.reading(file):
        rows = folder.scan(file, hold=False) if file in folder.manifest.files else pl.LazyFrame(schema=PUBLIC[table])
        name = folder.name.encode(errors="backslashreplace").decode()
        return conform(rows.with_columns(trace=pl.lit(name)), {"trace": TEXT, **PUBLIC[table]})
