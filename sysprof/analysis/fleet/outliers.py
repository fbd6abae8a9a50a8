"""Finds the traces that are unlike the rest, one trait at a time, so that it can also say how.

A trait's score is its distance from the median of all traces, in units of the usual spread (the median absolute
deviation, scaled to a standard deviation). A few odd traces move neither. A fleet may also hold several kinds of
machine, so the distance counts only as far as the trace is also away from any fair number of its neighbours.
"""

import polars as pl

_LEAST_SCORE = 5
_FEWEST_TRACES = 3
_SHARE_THAT_MAKES_A_KIND = 0.05
_MAD_TO_DEVIATION = 1.4826
# However alike the traces are, a difference of a few times this is not worth a look.
_LEAST_SPREAD_OF_SHARES = 0.02
_LEAST_SPREAD_OF_LOGARITHMS = 0.1
_SLIGHT_NS = 50_000_000

_TRAIT = ("kind", "name")


def outliers(traits: pl.DataFrame) -> pl.DataFrame:
    """`trace`, `score`, `kind`, `name`, `value` and `usual`. The oddest trace and difference come first."""
    rows = _with_zeros(traits).sort("value", "trace")
    is_total, is_common = pl.col("kind") == "total", pl.col("is_common")
    # Totals are compared by their ratio. The added time keeps a millisecond from being infinitely more than none.
    level = pl.when(is_total).then((pl.col("value").clip(0) + _SLIGHT_NS).log()).otherwise("value")
    rows = rows.with_columns(
        level=level, usual=pl.when(is_common).then(pl.col("value").median().over(_TRAIT)).otherwise(0)
    )

    level = pl.col("level")
    rows = rows.with_columns(off=pl.when(is_common).then((level - level.median().over(_TRAIT)).abs()).otherwise(level))
    spread = pl.max_horizontal(
        pl.when(is_common).then(_MAD_TO_DEVIATION * pl.col("off").median().over(_TRAIT)),
        pl.when(is_total).then(_LEAST_SPREAD_OF_LOGARITHMS).otherwise(_LEAST_SPREAD_OF_SHARES),
        "error",
    )
    neighbours = max(2, round(_SHARE_THAT_MAKES_A_KIND * traits["trace"].n_unique()))
    below, above = level - level.shift(neighbours).over(_TRAIT), level.shift(-neighbours).over(_TRAIT) - level
    rows = rows.with_columns(score=pl.min_horizontal("off", below, above) / spread)

    odd = rows.filter(pl.col("score") >= _LEAST_SCORE, pl.col("peers") >= _FEWEST_TRACES)
    odd = odd.select("trace", "score", *_TRAIT, "value", "usual").with_columns(pl.col("trace", *_TRAIT).cast(pl.String))
    return odd.sort(-pl.col("score").max().over("trace"), "trace", -pl.col("score"), *_TRAIT)


def _with_zeros(traits: pl.DataFrame) -> pl.DataFrame:
    """Adds a share of 0 where a trace lacks what most of its `peers` have, who are those with any trait of that kind.

    The median of a trait that is not so common is 0, so its many zeros need no rows. A missing total is unknown, not 0.
    """
    is_total, count = pl.col("kind") == "total", pl.len().over(_TRAIT)
    rows = traits.with_columns(peers=pl.when(is_total).then(count).otherwise(pl.col("trace").n_unique().over("kind")))
    rows = rows.with_columns(is_common=2 * count >= pl.col("peers"))
    shares = rows.filter(~is_total)
    common = shares.filter("is_common").select(*_TRAIT, "peers", "is_common").unique()
    expected = common.join(shares.select("trace", "kind", "error").unique(), on="kind")
    zeros = expected.join(shares, on=["trace", *_TRAIT], how="anti").with_columns(value=0.0)
    return pl.concat([rows, zeros], how="diagonal")
