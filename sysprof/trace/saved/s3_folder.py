"""A saved trace in S3, of which only the columns that a query needs are fetched."""

import io
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
from polars.io.plugins import register_io_source

from sysprof.errors import Error
from sysprof.trace.batches import served
from sysprof.trace.saved import s3
from sysprof.trace.saved.manifest import MANIFEST, MAX_MANIFEST_BYTES, damaged, parsed_manifest

_FETCHED_WHOLE_BYTES = 64 << 10
"""Below this, a second request costs more than the columns that it would save."""


def is_saved_in_s3(url: str) -> bool:
    return s3.exists(f"{url.rstrip('/')}/{MANIFEST}")


class S3Folder:
    """The counterpart of SavedFolder. Only a file that is fetched whole can be held against its checksum."""

    raw_folder = None

    def __init__(self, url: str, name: str) -> None:
        self._url, self.name = url.rstrip("/"), name
        with s3.opened(f"{self._url}/{MANIFEST}") as body:
            self.manifest = parsed_manifest(body.read(MAX_MANIFEST_BYTES + 1), name)

    def scan(self, file: str, *, hold: bool = True) -> pl.LazyFrame:
        """With `hold`, a small file is fetched at once."""
        url, entry = f"{self._url}/{file}", self.manifest.files[file]
        if not hold or entry.size_bytes > _FETCHED_WHOLE_BYTES:
            return s3.scan_parquet(url)
        with s3.opened(url) as body:
            content = body.read(entry.size_bytes + 1)
        if zlib.crc32(content) != entry.crc32:
            raise damaged(self.name, f"the checksum of {file} does not match {MANIFEST}")
        return pl.scan_parquet(io.BytesIO(content))

    def in_memory(self, file: str, rows: pl.LazyFrame) -> pl.LazyFrame:
        """The same rows, of which each column is fetched when it is first needed, and then kept."""
        entry, schema = self.manifest.files[file], rows.collect_schema()
        if entry.size_bytes <= _FETCHED_WHOLE_BYTES:
            return rows.collect().lazy()
        fetched: dict[str, pl.Series] = {}
        lock = threading.Lock()

        def batches(
            columns: list[str] | None, predicate: pl.Expr | None, most_rows: int | None, _batch_rows: int | None
        ) -> Iterator[pl.DataFrame]:
            needed = dict.fromkeys([*(columns or schema), *([] if predicate is None else predicate.meta.root_names())])
            with lock, self.reading(file):
                if missing := [column for column in needed if column not in fetched]:
                    fetched.update(rows.select(missing).collect().to_dict())
            return served([pl.LazyFrame([fetched[column] for column in needed])], columns, predicate, most_rows)

        return register_io_source(batches, schema=schema)

    @contextmanager
    def reading(self, file: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            cause = "it is missing or damaged, or the connection failed"
            raise Error(f"Cannot read {file} of {self.name}: {cause}. Try again, or upload the trace again.") from None
