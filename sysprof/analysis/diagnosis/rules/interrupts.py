"""Interrupt handlers took the CPU from the subject."""

from collections.abc import Iterator

from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
)


def find(left: Charge) -> Iterator[Finding]:
    return iter(())
