"""Checks of the keywords that users give to analyses."""

from collections.abc import Collection

from sysprof.errors import Error

_MOST_PARTS = 1_000_000


def check_choice(keyword: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise Error(f"{keyword}={value!r} is not possible here. Choose from {', '.join(map(repr, choices))}.")


def check_parts(keyword: str, value: int) -> None:
    """For a number of parts to cut something into."""
    if not hasattr(value, "__index__") or not 1 <= value <= _MOST_PARTS:
        raise Error(f"{keyword}={value!r} is not possible. Give a whole number from 1 to {_MOST_PARTS:,}.")
