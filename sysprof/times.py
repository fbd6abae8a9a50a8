"""Reads a time as people type it: `1.5s`, `200ms`, `2m`."""

import re
from decimal import Decimal

from sysprof.errors import Error

# `casefold` turns the micro sign into this Greek letter.
UNITS_NS = {
    "ns": 1, "us": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9, "sec": 10**9, "m": 60 * 10**9, "min": 60 * 10**9,
    "h": 3600 * 10**9,
}  # fmt: skip
_NUMBER_AND_UNIT = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*(\D*)")


def duration_ns(typed: str, bare_unit: str = "s") -> int:
    """A length of time, or a moment counted from a trace's start. A number without a unit is in `bare_unit`."""
    units = UNITS_NS | {"": UNITS_NS[bare_unit.casefold()]}
    return round(quantity(typed, units, "a time, such as 1.5s, 200ms, 50us or 2m"))


def is_clock_time(typed: str) -> bool:
    """Whether this is meant as a time of day, such as `14:03:07.2`, which only a trace can turn into a moment."""
    return ":" in typed


def quantity(typed: str, units: dict[str, int], wanted: str) -> Decimal:
    """A number times its unit. A comma is refused: `1,500` is a thousand times more in one country than in the next."""
    match = _NUMBER_AND_UNIT.fullmatch(typed.strip().casefold())
    if not match or match[2] not in units:
        advice = " Use a point for decimals, and no commas." if "," in typed else ""
        raise Error(f"{typed!r} is not {wanted}.{advice}")
    value = Decimal(match[1].replace("_", "")) * units[match[2]]
    if value < 0:
        raise Error(f"{typed!r} is negative.")
    return value
