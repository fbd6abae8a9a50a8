"""Finds the time and the message in each line of a log. Patterns say where a time is, and polars parses it."""

from dataclasses import dataclass

import polars as pl

_TIME = pl.Datetime("us")
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_WEEKDAY = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_ZONE = r"Z\b| ?(?:UTC|GMT)\b|[-+]\d\d(?::?\d\d)?\b| [-+]\d\d(?::?\d\d)?\b"
_EPOCH = r"1\d{9}(?:\d{3}){0,3}(?:\.\d+)?"


@dataclass(frozen=True)
class Style:
    pattern: str
    format: str | None
    """Of strptime, for the text as `_tidied` leaves it. None for a count since 1970."""
    has_year: bool = True


STYLES = (
    # ISO 8601, also as Python, Java, Go, PostgreSQL and nginx's error log bend it.
    Style(rf"\d{{4}}[-/]\d\d[-/]\d\d[T\s]{_CLOCK}", "%Y %m %d %H:%M:%S%.f"),
    # The Common Log Format of web servers; Redis; Tomcat.
    Style(rf"\d\d[-/ ]{_MONTH}[-/ ]\d{{4}}[: ]{_CLOCK}", "%d %b %Y %H:%M:%S%.f"),
    # Apache's error log, and C's ctime.
    Style(rf"{_MONTH} +\d\d? {_CLOCK} 20\d\d\b", "%b %d %H:%M:%S%.f %Y"),
    # syslog and journalctl.
    Style(rf"{_MONTH} +\d\d? {_CLOCK}", "%Y %b %d %H:%M:%S%.f", has_year=False),
    # nginx's $msec, `journalctl -o short-unix`, and numbers in JSON.
    Style(rf"^{_EPOCH}\b", None),
)
_JSON_TIMES = (
    "__REALTIME_TIMESTAMP", "@timestamp", "timestamp", "Timestamp", "time", "ts", "@t", "asctime", "datetime", "date",
    "msec", "time_iso8601", "timeMillis",
)  # fmt: skip
_JSON_MESSAGES = ("MESSAGE", "message", "Message", "msg", "@m", "@mt", "event", "log")


def with_times(lines: pl.LazyFrame, year: pl.Expr) -> pl.LazyFrame:
    """Adds to each `line` its `message`, the `face` of its clock, and `offset_min` if it states its zone.

    The leftmost time in a line counts. `year` gives the year, as text, for the `stamp` of a style that has none.
    """
    line = pl.col("line")
    objects = pl.when(line.str.contains(r"^\s*\{")).then(line)
    # Python writes these numbers although JSON has none, and the lines of an array end in a comma.
    json = objects.str.replace_all(r'":\s*(NaN|-?Infinity)\b', '":null').str.strip_suffix(",")
    any_style = "|".join(f"(?:{style.pattern})" for style in STYLES)
    # A key such as `time` may also hold a request's duration.
    stated = pl.coalesce(value.str.extract(f"^((?:{any_style}).*)") for value in _values(json, _JSON_TIMES))
    found = pl.coalesce(stated, line).str.extract_groups(rf"(?P<stamp>{any_style})(?P<zone>{_ZONE})?")
    is_count = pl.col("stamp").str.contains(f"^{_EPOCH}$")
    without_time = line.str.replace(rf"\[?{_WEEKDAY}?(?:{any_style})(?:{_ZONE})?\]?:? *", "").str.strip_chars()
    return lines.with_columns(found.alias("found")).unnest("found").with_columns(
        face=pl.coalesce(_face(style, year) for style in STYLES),
        offset_min=pl.when(is_count).then(0).otherwise(_offset_min(pl.col("zone").str.strip_chars())),
        message=pl.when(json.is_null()).then(without_time).otherwise(pl.coalesce(*_values(json, _JSON_MESSAGES), line)),
    )  # fmt: skip


def _values(json: pl.Expr, keys: tuple[str, ...]) -> list[pl.Expr]:
    """As text. The cheap search for a key spares most lines the parser."""
    holding = {key: pl.when(json.str.contains(f'"{key}"', literal=True)).then(json) for key in keys}
    return [lines.str.json_path_match(f"$['{key}']") for key, lines in holding.items()]


def _face(style: Style, year: pl.Expr) -> pl.Expr:
    stamp = pl.when(pl.col("stamp").str.contains(f"^(?:{style.pattern})$")).then("stamp")
    if style.format is None:
        # Ten digits are the seconds, from 2001 until 2033. Whatever follows is their fraction, in any unit.
        digits = stamp.str.replace(".", "", literal=True).str.extract(r"^(\d+)")
        return digits.str.pad_end(16, "0").str.head(16).cast(pl.Int64).cast(_TIME)
    text = _tidied(stamp) if style.has_year else year + " " + _tidied(stamp)
    return text.str.strptime(_TIME, style.format, strict=False)


def _tidied(stamp: pl.Expr) -> pl.Expr:
    """With single spaces between the parts of the date and before the clock, and a point before the fraction."""
    spaced = stamp.str.replace(r"(\d{4}):", "${1} ").str.replace_all(r"[-/T\s]+", " ")
    return spaced.str.replace(",", ".", literal=True)


def _offset_min(zone: pl.Expr) -> pl.Expr:
    digits = zone.str.replace_all(r"\D", "").str.pad_end(4, "0")
    minutes = digits.str.head(2).cast(pl.Int64) * 60 + digits.str.tail(2).cast(pl.Int64)
    return pl.when(zone.str.starts_with("-")).then(-minutes).otherwise(minutes)
