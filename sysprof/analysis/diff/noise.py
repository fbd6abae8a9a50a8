"""Whether two sampled figures differ by more than sampling alone would make them."""

import polars as pl

from sysprof.analysis.query.groups import ratio

_DEVIATIONS = 3


def variance(size: pl.Expr, samples: pl.Expr, usual_sample: pl.Expr | float) -> pl.Expr:
    """Of a sum of samples. Their count is Poisson: n samples of size s vary by s * sqrt(n).

    A figure that has no samples, as the time left over for the kernel, is taken to consist of usual ones.
    """
    return size.cast(pl.Float64) * ratio(size, samples).fill_null(usual_sample)


def within_noise(change: pl.Expr, variance_of_change: pl.Expr) -> pl.Expr:
    return (change.abs() <= _DEVIATIONS * variance_of_change.sqrt()).alias("within_noise")
