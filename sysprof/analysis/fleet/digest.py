"""Reduces one trace to the few small tables that a fleet is judged by."""

from dataclasses import dataclass

import polars as pl

from sysprof.analysis.diagnosis.explain import diagnose
from sysprof.analysis.diff.function_pairs import comparable
from sysprof.analysis.diff.gate import grave_losses
from sysprof.analysis.diff.tables import totals
from sysprof.analysis.profile.functions import top_functions
from sysprof.analysis.query.groups import total
from sysprof.trace.schema import INT, TEXT
from sysprof.trace.trace import Trace

_LEAST_SHARE = 0.01
"""A smaller share cannot make a trace stand out."""


@dataclass(frozen=True)
class Digest:
    facts: pl.DataFrame
    """One row: where and when, the totals (`duration_ns`, `cpu_ns`, `off_cpu_ns`, `disk_ns`), and what was lost."""
    functions: pl.DataFrame
    """`function`, `module`, `cpu_ns` and `share`."""
    findings: pl.DataFrame
    """`cause`, `function`, `cost_ns`, `share` and `summary`."""
    traits: pl.DataFrame
    """What traces are told apart by: `kind`, `name`, `value`, and the `error` that sampling gives the value."""


def digest(trace: Trace, event: str | None = None) -> Digest:
    diagnosis, times = diagnose(trace), totals(trace, event).select("measure", "ns")
    if diagnosis.kind == "job":
        # A job's own length, without the recorder's start and stop.
        times = times.with_columns(ns=pl.when(measure="duration").then(diagnosis.wall_ns).otherwise("ns"))
    functions = (
        comparable(top_functions(trace, event=event, totals=False))
        .group_by("function", "module")
        .agg(cpu_ns=total("self_ns"), share=pl.col("self_share").sum(), samples=pl.col("self_samples").sum())
    )
    samples = int(functions["samples"].sum())
    facts = pl.DataFrame().select(
        hostname=pl.lit(trace.info.hostname, TEXT),
        start=pl.lit(trace.info.start, pl.Datetime("us", "UTC")),
        kind=pl.lit(diagnosis.kind, TEXT),
        **{f"{measure}_ns": pl.lit(ns, INT) for measure, ns in times.iter_rows()},
        samples=pl.lit(samples, INT),
        losses=pl.lit(", ".join(grave_losses(trace)) or None, TEXT),
    )
    findings = diagnosis.findings.select("cause", "function", "cost_ns", "share", "summary")
    return Digest(facts, functions.drop("samples"), findings, _traits(functions, samples, diagnosis.activities, times))


def _traits(functions: pl.DataFrame, samples: int, activities: pl.DataFrame, times: pl.DataFrame) -> pl.DataFrame:
    share = pl.col("share")
    # The largest standard error that a share of this many samples can have.
    sampling_error = 0.5 / max(samples, 1) ** 0.5
    parts = (
        ("function", functions.group_by(name="function").agg(value=share.sum()), sampling_error),
        ("activity", activities.select(name="activity", value=share), 0.0),
        ("total", times.select(name="measure", value=pl.col("ns").cast(pl.Float64)), 0.0),
    )
    rows = pl.concat(part.with_columns(kind=pl.lit(kind), error=pl.lit(error)) for kind, part, error in parts)
    return rows.filter((pl.col("kind") == "total") | (pl.col("value") >= _LEAST_SHARE)).drop_nulls()
