"""Between times on a wall clock and times in a trace."""

import re
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo

from sysprof.errors import Error
from sysprof.trace.info import TraceInfo

_OFFSET = re.compile(r"(?:UTC|GMT)?([-+])(\d{1,2})(?::?([0-5]\d))?")
_ZONE_STEP = timedelta(minutes=15)
_MOST_OFFSET = timedelta(hours=14)


def local_start(info: TraceInfo, zone: str | None) -> datetime:
    """Time zero in a zone such as `Europe/Berlin`, `+02:00` or `UTC`, or else in this machine's."""
    chosen = _zone(zone.strip()) if zone else None
    if info.start is None:
        raise Error(
            "This trace does not say at what time of day it began, so it cannot be matched with clock times. "
            "`sysprof record` notes that, and so does `perf record -k CLOCK_MONOTONIC`."
        )
    try:
        return info.start.astimezone(chosen)
    except (OverflowError, OSError, ValueError) as error:
        raise Error(f"This trace's start, {info.start}, is no possible time. Give times such as 1.5s.") from error


def trace_time_ns(info: TraceInfo, typed: str | datetime | time, zone: str | None = None) -> int:
    """The moment that `14:03:07.2`, or a whole ISO 8601 time, means in a trace. It may lie just outside the trace.

    A time that states no offset is in `zone`. One without a date is on the day that brings it nearest to the trace.
    """
    start = local_start(info, zone)
    parsed = _parsed(typed) if isinstance(typed, str) else typed
    length = timedelta(microseconds=info.duration_ns // 1000)
    if isinstance(parsed, time):
        first_day = (start.astimezone(parsed.tzinfo) if parsed.tzinfo else start).date()
        candidates = [datetime.combine(first_day + timedelta(days), parsed) for days in (0, 1, -1)]
    else:
        candidates = [parsed]
    # Python subtracts two times of one zone by their faces, which is wrong across a change to summer time.
    sinces = [_aware(candidate, zone) - start.astimezone(UTC) for candidate in candidates]
    since = min(sinces, key=lambda since: _distance(since, length))
    # Logs and people round times, so a range may well reach beyond the trace. It does not by a quarter of an hour.
    if _distance(since, length) >= _ZONE_STEP / 2:
        advice = zone_advice(start, length, since, since) if parsed.tzinfo is None else ""
        raise Error(f"{typed} is outside the trace, which lasts {clock_span(start, length)}. {advice}".strip())
    return since // timedelta(microseconds=1) * 1000


def clock_span(start: datetime, length: timedelta) -> str:
    end = start.astimezone(UTC) + length
    ends = (moment.isoformat(" ", "milliseconds") for moment in (start, end.astimezone(start.tzinfo)))
    return "from {} to {}".format(*ends)


def zone_advice(start: datetime, length: timedelta, earliest: timedelta, latest: timedelta) -> str:
    """For times that were read in the zone of `start`, and then lay this far after it: the zone in which they fit."""
    assumed = start.utcoffset() or timedelta()
    steps = range(-_MOST_OFFSET // _ZONE_STEP, _MOST_OFFSET // _ZONE_STEP + 1)
    # In another zone, the trace lies this much later on the same clock face.
    shifts = [step * _ZONE_STEP - assumed for step in steps]
    fitting = [shift for shift in shifts if earliest <= shift + length and latest >= shift]
    if len(fitting) == 1 and fitting[0]:
        offset = start.astimezone(timezone(assumed + fitting[0])).isoformat()[-6:]
        return f"It would fit with --time-zone={offset}."
    return "Set the zone with --time-zone, such as UTC, +02:00 or Europe/Berlin."


def _distance(since: timedelta, length: timedelta) -> timedelta:
    return max(-since, since - length, timedelta())


def _aware(moment: datetime, zone: str | None) -> datetime:
    try:
        if moment.tzinfo is None and zone:
            moment = moment.replace(tzinfo=_zone(zone.strip()))
        return moment.astimezone(UTC)
    except (OverflowError, OSError, ValueError) as error:
        raise Error(f"{moment} is no possible time in a trace.") from error


def _parsed(typed: str) -> datetime | time:
    text = re.sub(r"^(?=\d:)", "0", typed.strip())
    text = re.sub(r" ?(UTC|GMT|z)$", "Z", re.sub(r" (?=[-+][\d:]+$)", "", text))
    try:
        return time.fromisoformat(text) if text[2:3] == ":" else datetime.fromisoformat(text)
    except ValueError:
        raise Error(f"{typed!r} is not a clock time, such as 14:03:07.2 or 2025-01-31T14:03:07.2+01:00.") from None


def _zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    try:
        if offset := _OFFSET.fullmatch(name.upper()):
            size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            return timezone(-size if offset[1] == "-" else size)
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise Error(f"{name!r} is no time zone. Give one such as UTC, +02:00 or Europe/Berlin.") from None
