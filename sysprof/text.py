"""Figures and untrusted names as text for people."""

import os
import re

MISSING = "–"

# Control characters, line separators, lone surrogates, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(name: str) -> str:
    """Spell out whatever a terminal would obey instead of showing."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), name)


def without_secrets(message: str) -> str:
    """For text from another library: blanks the password of a URL, and the values of the AWS credentials."""
    for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_ACCESS_KEY_ID"):
        if secret := os.environ.get(name):
            message = message.replace(secret, "***")
    return re.sub(r"(?<=://)[^/\s]+@", "***@", message)


def who(name: str | None, number: int | None) -> str:
    """A process or a thread: `make (1234)`."""
    name = name or "unnamed"
    return name if number is None else f"{name} ({number})"


def _three_digits(value: float) -> str:
    if abs(value) >= 99.95:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 9.995 else f"{value:.2f}"


def duration(ns: float | None) -> str:
    if ns is None:
        return MISSING
    for unit, unit_ns in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if abs(ns) >= unit_ns * 0.9995:
            return f"{_three_digits(ns / unit_ns)} {unit}"
    return f"{ns:.0f} ns" if ns else "0"


def moment(time_ns: int) -> str:
    """Exact, so that it can be given to --from and --to."""
    return f"{time_ns // 10**9}.{time_ns % 10**9:09d}".rstrip("0").rstrip(".") + "s"


def size(size_bytes: float | None) -> str:
    if size_bytes is None:
        return MISSING
    for unit, unit_bytes in (("TiB", 1 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if abs(size_bytes) >= unit_bytes:
            return f"{_three_digits(size_bytes / unit_bytes)} {unit}"
    return f"{size_bytes:.0f} B"


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:.1%}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
