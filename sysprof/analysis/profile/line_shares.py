"""The share of each line of one source file, for the margin of a listing."""

import polars as pl


def line_shares(hot_lines: pl.DataFrame, file: str) -> dict[int, float]:
    """From the rows of `top_lines`, in which a line appears once for each function that it was inlined into."""
    return dict(hot_lines.filter(file=file).group_by("line").agg(pl.col("self_share").sum()).iter_rows())
