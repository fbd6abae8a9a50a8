"""Folded stacks: a line of `outer;inner;leaf COUNT` for each stack, as flamegraph.pl reads them."""

from pathlib import Path

import polars as pl

from sysprof_parsers.errors import FormatError
from sysprof_parsers.profiles.lines import is_comment, line_batches
from sysprof_parsers.profiles.profile import Profile

EVENT = "samples"
MOST_SAMPLES = 5_000_000
"""By custom the counts are samples. A larger total is rather one of periods, microseconds or bytes."""
_ANNOTATION = r"_\[[kjiw01]\]$"  # kernel, JIT, inlined, waker; interpreted and C1-compiled Java


def read_folded(path: Path) -> Profile:
    name = pl.Categorical(pl.Categories.random())
    parts, unread = [], []
    for lines in line_batches(path):
        rows = _split(lines)
        unread.append(rows.filter(pl.col("count").is_null())["text"])
        stack = pl.col("stack").str.split(";").cast(pl.List(name)).list.reverse()
        parts.append(rows.drop_nulls("count").select(stack, "count", "has_fraction", "has_second_count"))
    rows, skipped = pl.concat(parts), pl.concat(unread)
    if rows.height > 1 and rows["has_second_count"].all() and rows["stack"].list.first().n_unique() > 1:
        raise FormatError("each line has two counts, as in a difference of two profiles; give `sysprof diff` the two")

    names = rows["stack"].explode().unique(maintain_order=True).drop_nulls()
    number = pl.element().to_physical().replace_strict(names.to_physical(), pl.int_range(len(names), eager=True))
    scale = 1000 if rows["has_fraction"].any() else 1
    weight = (pl.col("count") * scale).round().cast(pl.Int64, strict=False)
    samples = rows.select(pl.col("stack").list.eval(number), weight=weight, event=pl.lit(EVENT)).filter(
        pl.col("weight") > 0
    )
    if scale == 1 and rows["count"].sum() <= MOST_SAMPLES:
        samples = samples.with_columns(count="weight")
    text = names.cast(pl.String)
    levels = pl.DataFrame({"function": text.str.replace(_ANNOTATION, ""), "kernel": text.str.ends_with("_[k]")})
    facts: dict[str, str | int] = {"scale": scale}
    return Profile(samples, levels.with_row_index("frame"), [EVENT], facts, len(skipped), next(iter(skipped), None))


def _split(lines: pl.Series) -> pl.DataFrame:
    """`stack` and `count` of each line that is no comment. The count is null where there is none."""
    text = pl.col("text")
    number = text.str.extract(r"\s(\d{1,18}(?:\.\d+)?)$")
    stack = text.str.head(-pl.col("number").str.len_chars().cast(pl.Int64)).str.strip_chars()
    return (
        lines.to_frame()
        .filter(text != "", ~is_comment(text))
        .with_columns(number=number)
        .with_columns(stack=stack)
        .with_columns(
            count=pl.when(pl.col("stack") != "").then(pl.col("number").cast(pl.Float64)),
            has_fraction=pl.col("number").str.contains(r"\.\d*[1-9]"),
            has_second_count=pl.col("stack").str.contains(r"\s\d+$"),
        )
    )
