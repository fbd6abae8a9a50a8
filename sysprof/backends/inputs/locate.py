"""Finds the one recording that a path stands for."""

import os
import re
import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sysprof import text
from sysprof.backends.inputs.archives import MAX_MEMBERS, Unpacker
from sysprof.backends.inputs.formats import ETL, HEAD_BYTES, PERF_DATA, RECORDINGS, Format, content_of, why_foreign
from sysprof.errors import Error
from sysprof.trace.saved import s3
from sysprof.trace.saved.manifest import is_saved_trace

STDIN = "-"
MAX_NESTING = 3
_FOLDER_DEPTH = 4
_THREAD_PART = re.compile(r"data\.(\d{1,9})")


@dataclass(frozen=True)
class Found:
    format: Format
    files: tuple[Path, ...]
    folder: Path | None = None


@dataclass(frozen=True)
class FoundSaved:
    folder: Path | str
    """Text is an s3:// URL."""


def find(given: str, name: str, unpacker: Unpacker) -> Found | FoundSaved:
    path = Path(given)
    if given == STDIN:
        if sys.stdin is None or sys.stdin.isatty():
            raise Error("Nothing is piped in. Try `perf record -o - -- COMMAND | sysprof report -`.")
        path = unpacker.copy(sys.stdin.buffer)
    elif s3.is_url(given):
        from sysprof.trace.saved.s3_folder import is_saved_in_s3

        if is_saved_in_s3(given):
            return FoundSaved(given)
        with s3.opened(given) as stream:
            path = unpacker.copy(stream)
    elif path.is_dir():
        return _in_folder(path, name, _FOLDER_DEPTH)
    elif not path.is_file():
        with path.open("rb") as stream:
            path = unpacker.copy(stream)
    elif path.name == "manifest.json" and is_saved_trace(path.parent):
        return FoundSaved(path.parent)
    for _ in range(MAX_NESTING + 1):
        match content_of(head := _head(path)):
            case None:
                raise Error(f"{name} {why_foreign(head)}")
            case Format() as found:
                return Found(found, _with_parts(path) if found is PERF_DATA else (path,))
            case "zip":
                folder = unpacker.extract(path)
                members = [
                    member for member in folder.rglob("*") if member.is_file() and "__MACOSX" not in member.parts
                ]
                if len(members) != 1 or content_of(_head(members[0])) in (None, *RECORDINGS):
                    return _in_folder(folder, name, MAX_MEMBERS)
                path = members[0]
            case packing:
                path = unpacker.decompress(path, packing)
    raise Error(f"{name} is compressed more than {MAX_NESTING} times over. Unpack it, and open the trace inside.")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def _with_parts(path: Path) -> tuple[Path, ...]:
    """`perf record --threads` writes a folder: the header in `data`, and a `data.N` for each thread."""
    if path.name != "data":
        return (path,)
    parts = {int(match[1]): part for part in path.parent.iterdir() if (match := _THREAD_PART.fullmatch(part.name))}
    return (
        path,
        *(part for _, part in sorted(parts.items()) if part.is_file() and not PERF_DATA.signature(_head(part))),
    )


def _in_folder(root: Path, name: str, most_levels: int) -> Found | FoundSaved:
    """The recording that lies highest in the folder."""
    level, room = [root], MAX_MEMBERS
    for _ in range(most_levels):
        saved = [folder for folder in level if is_saved_trace(folder)]
        entries = sorted(islice((entry for folder in level for entry in _entries(folder, root)), room))
        traces = {} if saved else _traces_among(entries)
        if len(saved) == 1:
            return FoundSaved(saved[0])
        if traces and set(traces.values()) == {ETL}:
            return Found(ETL, tuple(traces), root)
        if len(perf_files := [path for path in traces if path.suffix != ".old"] or list(traces)) == 1:
            return Found(PERF_DATA, _with_parts(perf_files[0]), perf_files[0].parent)
        if several := saved or list(traces):
            examples = ", ".join(text.printable(str(path.relative_to(root))) for path in several[:3])
            raise Error(f"{name} holds {len(several)} traces ({examples}). Open one of them.")
        level, room = [entry for entry in entries if entry.is_dir() and not entry.is_symlink()], room - len(entries)
        if not level:
            break
    raise Error(f"{name} holds no perf.data, ETL or saved trace. Name the trace itself, or run `sysprof record`.")


def _entries(folder: Path, root: Path) -> list[Path]:
    readable = folder == root or os.access(folder, os.R_OK | os.X_OK)
    return [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))] if readable else []


def _traces_among(entries: list[Path]) -> dict[Path, Format]:
    # A file that is named like a trace must not be passed over in silence for being unreadable.
    files = (e for e in entries if e.is_file() and (os.access(e, os.R_OK) or e.suffix.lower() in (".etl", ".data")))
    heads = ((path, _head(path)) for path in files)
    return {path: known for path, head in heads for known in RECORDINGS if known.signature(head)}
