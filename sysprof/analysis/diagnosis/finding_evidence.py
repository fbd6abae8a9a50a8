"""What a finding is made of."""

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.explain import diagnose
from sysprof.errors import Error
from sysprof.trace.trace import Trace


def finding_evidence(trace: Trace, *, finding: int = 0, pid: int | None = None) -> pl.DataFrame:
    """The time behind one finding, by activity, process and function. It adds up to the finding's `cost_ns`.

    Args:
        trace: The trace, narrowed as it was for `explain`.
        finding: The number of a row of `explain`, from 0.
        pid: The subject, as for `explain`.

    Example:
        >>> sysprof.analysis.finding_evidence(trace, finding=0).select("activity", "function", "duration_ns")
    """
    diagnosis = diagnose(trace, pid=pid)
    if not 0 <= finding < (count := diagnosis.findings.height):
        raise Error(f"There is no finding {finding}: explain gives {text.counted(count, 'row')}, numbered from 0.")
    return diagnosis.evidence(finding)
