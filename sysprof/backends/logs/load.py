"""From log files to rows of `regions`."""

import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from sysprof import text
from sysprof.backends.logs.stamps import with_times
from sysprof.errors import Error
from sysprof.files import AnyPath
from sysprof.trace.clock_times import clock_span, local_start, zone_advice
from sysprof.trace.schema import KEYED, conform
from sysprof.trace.store import Store

_BYTES_AT_ONCE = 16 << 20
_COLOURS = r"\x1b\[[0-9;]*m"
_US = timedelta(microseconds=1)


def add_logs(store: Store, paths: Iterable[AnyPath], zone: str | None = None) -> None:
    """Add the lines that fall within the trace to `regions`. Times that state no zone are in `zone`, or in ours."""
    logs = [_Log(store, path, zone).regions() for path in dict.fromkeys(map(Path, paths))]

    def with_lines(regions: pl.LazyFrame) -> pl.LazyFrame:
        # A trace that was saved with a log has its lines already.
        saved = regions.filter(kind="log")
        lines = conform(pl.concat(logs).lazy(), KEYED["regions"]).join(saved, on=("start_ns", "detail"), how="anti")
        return pl.concat([regions, lines]).sort("start_ns", maintain_order=True)

    if logs:
        store.refine("regions", with_lines)


class _Log:
    def __init__(self, store: Store, path: Path, zone: str | None) -> None:
        self._problems, self._path, self._zone = store.problems, path, zone
        self._start = local_start(store.info, zone)
        self._length = store.info.duration_ns // 1000 * _US

    def regions(self) -> pl.DataFrame:
        inside, tallies = [], []
        for lines in self._timed_batches():
            # A time in whole seconds stands for any moment of that second.
            is_rounded = ~pl.col("stamp").str.contains(r"[.,]|^\d{13}")
            earliest_ns = pl.when(is_rounded).then(1 - 10**9).otherwise(0)
            is_inside = pl.col("start_ns").is_between(earliest_ns, self._length // _US * 1000)
            inside.append(lines.filter(is_inside).select("number", "line", "message", pl.col("start_ns").clip(0)))
            tallies.append(
                lines.select(
                    earliest_ns=pl.col("start_ns").min(),
                    latest_ns=pl.col("start_ns").max(),
                    timed=pl.col("start_ns").count(),
                    zoneless=(pl.col("start_ns").is_not_null() & pl.col("offset_min").is_null()).sum(),
                    untimed=pl.col("start_ns").null_count(),
                )
            )
        rows = pl.concat(inside)
        self._tell(pl.concat(tallies), rows.height)
        place = pl.lit(f"{self._path.name}:") + pl.col("number").cast(pl.String)
        return rows.select(
            "start_ns", duration_ns=0, kind=pl.lit("log"), name="message", detail=place + ": " + pl.col("line")
        )

    def _timed_batches(self) -> Iterator[pl.DataFrame]:
        """The lines that are not blank, each with its `number`, its `message`, and its `start_ns` if it has a time."""
        start, offset_min = self._start, (self._start.utcoffset() or timedelta()) // timedelta(minutes=1)
        # A trace of New Year's night has lines of two years.
        year = pl.when(pl.col("stamp").str.starts_with("Jan")).then((start + self._length).year).otherwise(start.year)
        utc_us = pl.col("face").dt.epoch("us") - pl.col("offset_min").fill_null(offset_min) * 60 * 10**6
        since_us = utc_us - (start - datetime.fromtimestamp(0, UTC)) // _US
        first_number = 1
        for batch in _batches_of_lines(self._path):
            lines = pl.LazyFrame({"line": batch}, {"line": pl.String}).with_row_index("number", first_number)
            lines = lines.with_columns(pl.col("line").str.replace_all(_COLOURS, "").str.strip_chars_end())
            lines = with_times(lines.filter(pl.col("line") != ""), year.cast(pl.String))
            yield lines.with_columns(start_ns=since_us.clip(-(2**52), 2**52) * 1000).collect()
            first_number += len(batch)

    def _tell(self, tallies: pl.DataFrame, inside_count: int) -> None:
        path, start = self._path, self._start
        timed, zoneless, untimed = tallies.select("timed", "zoneless", "untimed").sum().row(0)
        if untimed and not timed:
            raise Error(
                f"No line of {path} has a date and time that sysprof can read. It reads ISO 8601, syslog's and web "
                "servers' times, seconds since 1970, and JSON lines with any of these."
            )
        self._problems.add(
            "log_lines_skipped",
            untimed,
            f"{path} has {text.counted(untimed, 'line')} without a date and time that sysprof can read, such as those "
            "of a traceback. They were left out.",
        )
        if not timed:
            self._problems.add("log_misses_trace", 1, f"{path} is empty. Give the log of the same run.")
        elif not inside_count:
            ends_ns = tallies.select(pl.col("earliest_ns").min(), pl.col("latest_ns").max()).row(0)
            earliest, latest = (end_ns // 1000 * _US for end_ns in ends_ns)
            advice = "Give the log of the same run, and check that both machines' clocks agree."
            if earliest < timedelta() < latest:
                advice = "The program seems to have logged nothing meanwhile."
            if zoneless:
                advice += f" Its times state no zone. {zone_advice(start, self._length, earliest, latest)}"
            own, traced = clock_span(start + earliest, latest - earliest), clock_span(start, self._length)
            message = f"No line of {path} falls within the trace. The log runs {own}, and the trace {traced}. {advice}"
            self._problems.add("log_misses_trace", 1, message)
        elif not self._zone:
            self._problems.add(
                "log_time_zone",
                zoneless,
                f"The times in {path} state no zone, and were read in this machine's ({start.isoformat()[-6:]}). "
                "If the log was written in another, set that with --time-zone, such as UTC or Europe/Berlin.",
            )


def _batches_of_lines(path: Path) -> Iterator[list[str]]:
    """At least one batch, so that an empty file is like any other."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as raw:
            file = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), "replace")
            yield file.readlines(_BYTES_AT_ONCE)
            while batch := file.readlines(_BYTES_AT_ONCE):
                yield batch
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise Error(f"Cannot read the log {path}: {cause}. Give a text file, or one packed with gzip.") from error
