"""The tally of whatever was lost, skipped or doubtful."""

import polars as pl

from sysprof.trace.problem_codes import PROBLEM_CODES
from sysprof.trace.schema import PUBLIC


class Problems:
    """Collects the rows of `problems`. Counts with the same code and message add up."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], int] = {}

    def add(self, code: str, count: int, message: str | None = None) -> None:
        """Count a flaw, unless `count` is 0. A `message` replaces the code's own where there is more to say."""
        if count:
            message = PROBLEM_CODES[code].message if message is None else message
            self._counts[code, message] = min(self._counts.get((code, message), 0) + int(count), 2**63 - 1)

    def table(self) -> pl.DataFrame:
        rows = [(code, count, message) for (code, message), count in self._counts.items()]
        return pl.DataFrame(rows, schema=PUBLIC["problems"], orient="row")
