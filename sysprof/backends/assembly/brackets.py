"""Pairs the events that open a stretch of time with those that close it."""

from collections.abc import Sequence

import polars as pl

_ALWAYS = pl.lit(True)


def paired(
    events: pl.DataFrame, keys: Sequence[str], among: pl.Expr = _ALWAYS, may_pair: pl.Expr = _ALWAYS
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The openers that were closed, each with its `duration_ns`, and the events that are left over.

    `events` have `event_id`, `time_ns` and `opens`. Those that meet `among` and agree in `keys` nest like brackets, so
    an opener's partner is the next event at its own depth, if that one closes:

        event   (  (  )  (  )  )  )  (
        depth   1  2  2  2  2  1  0  0

    `may_pair` can refuse a pair. It sees the opener's row, with the partner's as the next.
    """
    opens = pl.col("opens")
    depth = pl.when(opens).then(1).otherwise(-1).cum_sum().over(keys) + pl.when(opens).then(0).otherwise(1)
    ordered = events.filter(among).sort("event_id").with_columns(depth=depth).sort(*keys, "depth", "event_id")
    has_like_next = pl.all_horizontal(pl.col(key).eq_missing(pl.col(key).shift(-1)) for key in (*keys, "depth"))
    is_closed = (opens & ~opens.shift(-1) & has_like_next & may_pair).fill_null(False)
    pairs = ordered.with_columns(duration_ns=pl.col("time_ns").shift(-1) - pl.col("time_ns")).filter(is_closed)
    unpaired = ordered.filter(~is_closed & ~is_closed.shift(fill_value=False))
    return pairs.drop("depth"), pl.concat([unpaired.drop("depth"), events.filter(~among)])
