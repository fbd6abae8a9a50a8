"""Finds the traces that patterns and folders stand for."""

import glob
import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from sysprof.errors import Error
from sysprof.files import AnyPath
from sysprof.trace.saved import s3
from sysprof.trace.saved.manifest import MANIFEST, is_saved_trace
from sysprof.trace.saved.s3_folder import is_saved_in_s3

# Several bare .etl files in a folder are one recording.
_ENDINGS = (".sysprof", ".data", ".data.gz", ".data.zst", ".data.xz", ".sysprof.zip", ".etl.zip", ".folded", ".pb.gz")


_WILDCARD = re.compile(r"[*?[]")


def trace_names(paths: AnyPath | Iterable[AnyPath]) -> list[str]:
    """Each trace once. A path that does not exist is a pattern. If nothing matches, it stays, to be reported."""
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not all(isinstance(path, str | os.PathLike) for path in given):
        raise Error("Give the paths of the traces, or a pattern such as 'runs/*.sysprof'.")
    if not given:
        raise Error("The list of paths is empty. Name at least one trace.")
    names = (name for path in given for match in _matches(os.fspath(path)) for name in runs_in(match))
    distinct: dict[str, str] = {}
    for name in names:
        distinct.setdefault(name.rstrip("/") if s3.is_url(name) else os.path.realpath(name), name)
    return list(distinct.values())


def runs_in(path: str) -> list[str]:
    """The traces that lie directly in a folder, if there are several. Else the path itself."""
    if s3.is_url(path):
        return _runs_in_s3(path) or [path]
    try:
        if not path or not Path(path).is_dir() or is_saved_trace(Path(path)):
            return [path]
        entries = [entry for entry in sorted(Path(path).iterdir()) if _is_trace(entry)]
        # `sysprof import` leaves NAME.sysprof beside NAME.data, and they are one run.
        imported = {entry.stem for entry in entries if entry.suffix == ".sysprof"}
        runs = [str(entry) for entry in entries if entry.suffix != ".data" or entry.stem not in imported]
    except (OSError, ValueError):
        return [path]
    return runs if len(runs) > 1 else [path]


def _is_trace(entry: Path) -> bool:
    """A folder with the name of a saved trace counts even if it is damaged, so that it gets reported."""
    return not entry.name.startswith(".") and (entry.name.lower().endswith(_ENDINGS) or is_saved_trace(entry))


def _runs_in_s3(url: str) -> list[str]:
    """A request for each of many traces would be slow, so those with the usual endings are taken at their word."""
    folder = url.rstrip("/")
    if folder.lower().endswith((*_ENDINGS, ".etl")):
        return []
    children = s3.children(folder)
    if MANIFEST in children:
        return []
    return [
        f"{folder}/{child.rstrip('/')}"
        for child in children
        if child.rstrip("/").lower().endswith((*_ENDINGS, ".etl"))
        or (child.endswith("/") and is_saved_in_s3(f"{folder}/{child}"))
    ]


def _matches(path: str) -> list[str]:
    if s3.is_url(path):
        bucket, *parts = path.removeprefix("s3://").rstrip("/").split("/")
        return _matches_in_s3(f"s3://{bucket}", parts) or [path]
    if os.path.lexists(path):
        return [path]
    return sorted(glob.glob(os.path.expanduser(path), recursive=True)) or [path]  # noqa: PTH111, PTH207


def _matches_in_s3(folder: str, parts: list[str]) -> list[str]:
    """One level at a time, so that the many files inside the traces are never listed."""
    if not any(map(_WILDCARD.search, parts)):
        return ["/".join([folder, *parts])]
    part, *rest = parts
    if part == "**":
        below = [child for child in s3.children(folder) if child.endswith("/") and not child.endswith(".sysprof/")]
        deeper = (match for child in below for match in _matches_in_s3(f"{folder}/{child[:-1]}", parts))
        return [*_matches_in_s3(folder, rest or ["*.sysprof"]), *deeper]
    names = [part]
    if _WILDCARD.search(part):
        children = s3.children(folder, _WILDCARD.split(part)[0])
        names = [child.rstrip("/") for child in children if child.endswith("/") or not rest]
        names = [name for name in names if fnmatchcase(name, part)]
    return [match for name in names for match in _matches_in_s3(f"{folder}/{name}", rest)]
