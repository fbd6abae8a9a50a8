"""The files of a saved trace, each checked against the manifest before polars sees it."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from sysprof.errors import Error
from sysprof.trace.saved.manifest import MANIFEST, RAW, damaged, file_checksum, public_file, read_manifest
from sysprof.trace.schema import PUBLIC

MAX_ROWS_PER_BYTE = 10_000
"""Parquet's own headers keep a real table far below this."""

_CHECKED_AT_ONCE_BYTES = 64 << 20
_HELD_BYTES = 64 << 20


class SavedFolder:
    def __init__(self, folder: Path, name: str) -> None:
        self.path, self.name = Path(os.path.realpath(folder)), name
        self.manifest = read_manifest(self.path, name)
        for file, entry in self.manifest.files.items():
            with self.reading(file):
                if not (self.path / file).is_file():
                    raise damaged(name, f"{file}, which {MANIFEST} lists, is missing")
                if (self.path / file).stat().st_size != entry.size_bytes:
                    raise self._mismatch(file, "size")
                if entry.rows > entry.size_bytes * MAX_ROWS_PER_BYTE:
                    raise self._mismatch(file, "number of rows")
        self._refuse_strays()

    @property
    def raw_folder(self) -> Path | None:
        raw = self.path / RAW
        return raw if raw.is_dir() and not raw.is_symlink() else None

    def check_if_small(self) -> None:
        """Check every file now where that takes no time. Otherwise each is checked when it is first read."""
        if sum(entry.size_bytes for entry in self.manifest.files.values()) <= _CHECKED_AT_ONCE_BYTES:
            for file in self.manifest.files:
                with self.reading(file), (self.path / file).open("rb") as opened:
                    self._check_sum(file, file_checksum(opened))

    def scan(self, file: str, *, hold: bool = True) -> pl.LazyFrame:
        """The rows of a file. With `hold` they outlive a move of the folder, at the cost of memory or a descriptor."""
        path, entry = self.path / file, self.manifest.files[file]
        with self.reading(file), path.open("rb") as opened:
            self._check_sum(file, file_checksum(opened))
            opened.seek(0)
            if hold and entry.size_bytes <= _HELD_BYTES:
                rows = pl.scan_parquet(io.BytesIO(opened.read()))
            elif (hold and os.name != "nt") or not str(path).isprintable():
                # Windows cannot replace a folder in which a file is open. polars takes no path that is not UTF-8.
                rows = pl.scan_parquet(opened)
            else:
                rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            if rows.select(pl.len()).collect().item() != entry.rows:
                raise self._mismatch(file, "number of rows")
        return rows

    def in_memory(self, file: str, rows: pl.LazyFrame) -> pl.LazyFrame:
        """The same rows of a file, decoded once."""
        decoded = rows.collect()
        # Parquet's footer, its row groups and each column's pages all state a number of rows, and can disagree.
        if any(len(column) != self.manifest.files[file].rows for column in decoded):
            raise damaged(self.name, f"{file} does not hold the rows that it promises")
        return decoded.lazy()

    @contextmanager
    def reading(self, file: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, PermissionError) as error:
            raise Error(f"Cannot read {file} of {self.name}: {error.strerror}. Fix that and open it again.") from error
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise damaged(self.name, f"{file} is not the table that it should be") from error

    def _refuse_strays(self) -> None:
        """Other programs read `<table>/*.parquet`, and must see the rows that sysprof sees."""
        for table in PUBLIC:
            for path in (self.path / table).glob("[!.]*.parquet"):
                if f"{table}/{path.name}" not in self.manifest.files:
                    raise Error(
                        f"{self.name} holds {table}/{path.name}, which {MANIFEST} does not list. Move that file out."
                    )
        if public_file("events") not in self.manifest.files:
            raise damaged(self.name, f"{MANIFEST} lists no events")

    def _check_sum(self, file: str, crc32: int) -> None:
        if crc32 != self.manifest.files[file].crc32:
            raise self._mismatch(file, "checksum")

    def _mismatch(self, file: str, what: str) -> Error:
        return damaged(self.name, f"the {what} of {file} does not match {MANIFEST}")
