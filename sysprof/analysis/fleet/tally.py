"""Adds up the digests of many traces as they arrive. The result does not depend on their order."""

import polars as pl

from sysprof.analysis.fleet.digest import Digest
from sysprof.analysis.fleet.outliers import outliers
from sysprof.analysis.query.groups import ratio, total

_PENDING_DIGESTS = 64
# Shares are added as whole numbers of this size, since a sum of floats depends on its order.
_SHARE_UNIT = 1e-9


class FleetTally:
    """It keeps a row for each distinct function, and a few dozen numbers for each trace."""

    def __init__(self) -> None:
        self._facts: list[pl.DataFrame] = []
        self._functions: list[pl.DataFrame] = []
        self._findings: list[pl.DataFrame] = []
        self._traits: list[pl.DataFrame] = []

    def add(self, name: str, digest: Digest) -> None:
        trace = pl.lit(name).alias("trace")
        self._facts.append(digest.facts.select(trace, pl.all()))
        self._findings.append(digest.findings.with_columns(trace))
        self._traits.append(
            digest.traits.with_columns(pl.col("kind", "name").cast(pl.Categorical), trace.cast(pl.Categorical))
        )
        units = (pl.col("share") / _SHARE_UNIT).round().cast(pl.Int64)
        self._functions.append(digest.functions.with_columns(share=units, traces=pl.lit(1, pl.Int64)))
        if len(self._functions) > _PENDING_DIGESTS:
            self._functions = [self._summed_functions()]
            for tables in (self._facts, self._findings, self._traits):
                tables[-_PENDING_DIGESTS:] = [pl.concat(tables[-_PENDING_DIGESTS:], rechunk=True)]

    def traces(self) -> pl.DataFrame:
        return pl.concat(self._facts).sort("trace")

    def functions(self) -> pl.DataFrame:
        cpu_ns, mean_share = pl.col("cpu_ns"), pl.col("share") * _SHARE_UNIT / self.traces().height
        rows = self._summed_functions().select(
            "function", "module", cpu_ns, share=ratio(cpu_ns, cpu_ns.sum()), mean_share=mean_share, traces="traces"
        )
        order = ["cpu_ns", "mean_share", "function", "module"]
        return rows.sort(order, descending=[True, True, False, False], nulls_last=True)

    def causes(self) -> pl.DataFrame:
        worst_first = pl.concat(self._findings).sort(-pl.col("cost_ns"), "trace", "summary", nulls_last=True)
        rows = worst_first.group_by("cause").agg(
            traces=pl.col("trace").n_unique().cast(pl.Int64),
            cost_ns=total("cost_ns"),
            median_share=pl.col("share").median(),
            function=pl.col("function").drop_nulls().mode().min(),
            worst_trace=pl.col("trace").first(),
            summary=pl.col("summary").first(),
        )
        return rows.sort("traces", "cost_ns", "cause", descending=[True, True, False], nulls_last=True)

    def outliers(self) -> pl.DataFrame:
        return outliers(pl.concat(self._traits))

    def _summed_functions(self) -> pl.DataFrame:
        alike = pl.concat(self._functions).group_by("function", "module")
        return alike.agg(total("cpu_ns"), pl.col("share", "traces").sum())
