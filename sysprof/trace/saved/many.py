"""Finds the traces that patterns and folders stand for."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from sysprof.errors import Error
from sysprof.files import AnyPath
from sysprof.trace.saved.manifest import is_saved_trace

# Several bare .etl files in a folder are one recording.
_WHOLE_TRACES = (".data", ".data.gz", ".data.zst", ".data.xz", ".sysprof.zip", ".etl.zip", ".folded", ".pb.gz")


def trace_names(paths: AnyPath | Iterable[AnyPath]) -> list[str]:
    """Each trace once. A path that does not exist is a pattern. If nothing matches, it stays, to be reported."""
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not all(isinstance(path, str | os.PathLike) for path in given):
        raise Error("Give the paths of the traces, or a pattern such as 'runs/*.sysprof'.")
    if not given:
        raise Error("The list of paths is empty. Name at least one trace.")
    names = (name for path in given for match in _matches(os.fspath(path)) for name in runs_in(match))
    return list({os.path.realpath(name): name for name in names}.values())


def runs_in(path: str) -> list[str]:
    """The traces that lie directly in a folder, if there are several. Else the path itself."""
    try:
        if not os.path.isdir(path) or is_saved_trace(Path(path)):  # noqa: PTH112 (Path raises for some bad names)
            return [path]
        entries = sorted(entry for entry in Path(path).iterdir() if not entry.name.startswith("."))
        runs = [str(entry) for entry in entries if _is_trace(entry)]
    except OSError:
        return [path]
    return runs if len(runs) > 1 else [path]


def _is_trace(entry: Path) -> bool:
    """A folder with the name of a saved trace counts even if it is damaged, so that it gets reported."""
    if entry.is_dir():
        return entry.suffix == ".sysprof" or is_saved_trace(entry)
    return entry.name.lower().endswith(_WHOLE_TRACES)


def _matches(path: str) -> list[str]:
    if os.path.lexists(path):
        return [path]
    return sorted(glob.glob(os.path.expanduser(path), recursive=True)) or [path]  # noqa: PTH111, PTH207
