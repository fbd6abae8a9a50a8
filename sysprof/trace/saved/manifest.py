"""manifest.json of a saved trace: what was recorded, and the size, rows and checksum of each table's file."""

import json
import re
import zlib
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from sysprof._version import __version__
from sysprof.errors import Error
from sysprof.trace.info import TraceInfo

FORMAT_VERSION = 1
MANIFEST, RAW = "manifest.json", "raw"
CHOSEN = "keyed/chosen.parquet"
"""One flag for each identity, in a trace that was narrowed to some threads."""
STRETCHES = "keyed/stretches.parquet"
"""The parts of the range that count, in a trace that was narrowed to several regions."""

MAX_MANIFEST_BYTES = 64 << 20
MAX_CPUS = 1 << 16

_FILE_NAME = re.compile(r"[a-z_]+/[a-z0-9_-]+\.parquet")
_Record = TypeVar("_Record")


def keyed_file(table: str) -> str:
    return f"keyed/{table}.parquet"


def long_spans_file(table: str) -> str:
    """A copy of the longest rows of a long table. Without it they are searched for."""
    return f"keyed/long_{table}.parquet"


def public_file(table: str) -> str:
    return f"{table}/part-0.parquet"


@dataclass(frozen=True)
class Entry:
    size_bytes: int
    rows: int
    crc32: int


@dataclass(frozen=True)
class Range:
    from_ns: int | None = None
    to_ns: int | None = None


@dataclass(frozen=True)
class Manifest:
    info: TraceInfo
    range: Range
    files: dict[str, Entry]
    payloads: dict[str, str]
    """The file of each event name that has fields of its own."""
    raw_files: list[str] | None = None
    """What sysprof put into `raw/`. The first release did not list it."""

    def encode(self) -> bytes:
        head = {"format": "sysprof", "format_version": FORMAT_VERSION, "written_by": f"sysprof {__version__}"}
        content = {**head, **asdict(self)}
        content["info"]["start"] = self.info.start and self.info.start.isoformat()
        return json.dumps({**content, "crc32": content_checksum(content)}, indent=2).encode() + b"\n"


def content_checksum(content: dict[str, Any]) -> int:
    """Of the meaning, not the spelling, so that a change of line ends does no harm."""
    return zlib.crc32(json.dumps({key: content[key] for key in content.keys() - {"crc32"}}, sort_keys=True).encode())


def file_checksum(file: BinaryIO) -> int:
    crc32 = 0
    while block := file.read(1 << 20):
        crc32 = zlib.crc32(block, crc32)
    return crc32


def damaged(name: str, cause: str) -> Error:
    return Error(f"{name} is damaged: {cause}. Copy it again, or import the recording again.")


def is_saved_trace(folder: Path) -> bool:
    """Whether sysprof wrote this folder, in any version, and even if it has since been damaged."""
    if (folder / keyed_file("events")).is_file() and (folder / keyed_file("identities")).is_file():
        return True
    try:
        _content(_bytes(folder, folder.name), folder.name)
    except Error:
        return False
    return True


def read_manifest(folder: Path, name: str) -> Manifest:
    return parsed_manifest(_bytes(folder, name), name)


def parsed_manifest(data: bytes, name: str) -> Manifest:
    content = _content(data, name)
    version = content.get("format_version")
    if type(version) is int and version > FORMAT_VERSION:
        raise Error(
            f"{name} has format version {version}, which is newer than version {FORMAT_VERSION} that sysprof "
            f"{__version__} reads. Upgrade sysprof."
        )
    if version != FORMAT_VERSION or content.get("crc32") != content_checksum(content):
        raise damaged(name, f"{MANIFEST} was changed after it was written")
    try:
        return _parsed(content)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged(name, f"{MANIFEST} has a missing or wrong value ({error})") from error


def _bytes(folder: Path, name: str) -> bytes:
    path = folder / MANIFEST
    try:
        if not path.is_file():
            raise Error(f"{name} is not a saved trace: it has no {MANIFEST}. `sysprof import` makes one.")
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, MAX_MANIFEST_BYTES + 1))
    except OSError as error:
        raise Error(f"Cannot read {name}: {error.strerror}. At first only its owner can read a trace.") from error


def _content(data: bytes, name: str) -> dict[str, Any]:
    if len(data) > MAX_MANIFEST_BYTES:
        raise damaged(name, f"{MANIFEST} is larger than {MAX_MANIFEST_BYTES >> 20} MiB")
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise damaged(name, f"{MANIFEST} is not valid JSON") from error
    if not isinstance(content, dict) or content.get("format") != "sysprof":
        raise Error(f"{name} is not a saved trace: sysprof did not write its {MANIFEST}. `sysprof import` makes one.")
    return content


def _parsed(content: dict[str, Any]) -> Manifest:
    start = content["info"].get("start")
    info = _record(TraceInfo, {**content["info"], "start": start and datetime.fromisoformat(start)})
    if info.duration_ns < 0 or not 0 <= (info.cpus or 0) <= MAX_CPUS:
        raise ValueError("duration_ns or cpus")
    files = {file: _record(Entry, entry) for file, entry in content["files"].items()}
    for file in (*files, *content["payloads"].values()):
        if file not in files or not _FILE_NAME.fullmatch(file):
            raise ValueError(ascii(file[:80]))
    raw_files = list(map(str, content["raw_files"])) if "raw_files" in content else None
    return Manifest(info, _record(Range, content["range"]), files, content["payloads"], raw_files)


def _record(kind: type[_Record], values: dict[str, Any]) -> _Record:
    """A dataclass from JSON. Keys that a later release added are ignored, and those it lacks keep their defaults."""
    types: dict[str, Any] = {field.name: field.type for field in fields(kind)}  # type: ignore[arg-type]
    known = {key: value for key, value in values.items() if key in types}
    for key, value in known.items():
        if not isinstance(value, types[key]) or (isinstance(value, int) and not -(2**63) <= value < 2**64):
            raise ValueError(key)
    return kind(**known)
