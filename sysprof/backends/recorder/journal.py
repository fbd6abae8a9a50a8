"""Writes the recorder's notes: one JSON object a line, so that a kill costs only the last moments."""

import json
import os
import threading
from contextlib import suppress
from pathlib import Path

NOTES = "notes.jsonl"
VERSION = 1

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


def create_private(path: Path) -> int:
    """The descriptor of a new file that only its owner can read."""
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600)


class Journal:
    """Any thread may write. What a full disk refuses waits in memory for the next flush."""

    def __init__(self, folder: Path) -> None:
        self.size_bytes = 0
        self._path = folder / NOTES
        self._descriptor = create_private(self._path)
        self._pending = bytearray()
        self._lock = threading.Lock()
        self.write("version", value=VERSION)

    def write(self, kind: str, **fields: float | str | None) -> None:
        """`notes.COLUMNS` lists the common kinds and fields. A field named there must have the type given there."""
        line = _encode({"kind": kind, **fields}).encode(errors="replace") + b"\n"
        with self._lock:
            self._pending += line
            self.size_bytes += len(line)

    def problem(self, code: str, count: int, message: str) -> None:
        if count:
            self.write("problem", name=code, value=count, text=message)

    def append(self, other: "Journal") -> None:
        """Add all of another journal's notes so far, but for its version."""
        other.flush()
        lines = other._path.read_bytes().partition(b"\n")[2]
        with self._lock:
            self._pending += lines[: lines.rfind(b"\n") + 1]

    def flush(self) -> None:
        with self._lock, suppress(OSError):
            while self._pending:
                del self._pending[: os.write(self._descriptor, self._pending)]

    def close(self) -> None:
        self.flush()
        os.close(self._descriptor)
