"""The subject waited for pages of memory."""

from collections.abc import Iterator

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
)
from sysprof.analysis.diagnosis.places import at
from sysprof.analysis.diagnosis.rules.disk import mostly


def find(left: Charge) -> Iterator[Finding]:
    for charge in left.where(pl.col("activity") == "paging").by_program():
        place = charge.place()
        faults = charge.table("page_faults").filter("hard").select("weight", "path", "duration_ns").collect()
        summary = f"{charge.name} waited {charge.cost} for pages of memory{at(place)}"
        if faults.height:
            summary += f", in {text.counted(int(faults['weight'].sum()), 'hard fault')}{mostly(faults, 'path', 'on')}"
        advice = "free some memory, or read its files in ahead of their use"
        yield charge.finding("paging", f"{summary}{charge.waiting_for_it()}; {advice}.", place)
