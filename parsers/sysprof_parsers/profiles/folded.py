"""Folded stacks: a line of `outer;inner;leaf COUNT` for each stack, as flamegraph.pl reads them."""

from pathlib import Path

import polars as pl

from sysprof_parsers.errors import FormatError
from sysprof_parsers.profiles.lines import is_comment, line_batches
from sysprof_parsers.profiles.profile import DifferenceError, Profile

EVENT = "samples"
MOST_SAMPLES = 5_000_000
"""By custom the counts are samples. A larger total is rather one of periods, microseconds or bytes."""
_LONGEST_COUNT = 40
_ANNOTATION = r"_\[[kjiw01]\]$"  # kernel, JIT, inlined, waker; interpreted and C1-compiled Java


def read_folded(path: Path) -> Profile:
    name = pl.Categorical(pl.Categories.random())
    parts, unread = [], []
    for lines in line_batches(path):
        rows = _split(lines)
        unread.append(rows.filter(pl.col("count").is_null())["text"])
        stack = pl.col("stack").str.split(";").cast(pl.List(name)).list.reverse()
        has_two_counts = pl.col("stack").str.contains(r"\s\d+$")
        parts.append(rows.drop_nulls("count").select(stack, "count", "thousandths", has_two_counts=has_two_counts))
    rows, skipped = pl.concat(parts), pl.concat(unread)
    if rows["has_two_counts"].all() and rows["stack"].list.first().n_unique() > 1:
        raise DifferenceError("each line has two counts")

    names = rows["stack"].explode().unique(maintain_order=True).drop_nulls()
    number = pl.element().to_physical().replace_strict(names.to_physical(), pl.int_range(len(names), eager=True))
    scale = 1000 if rows["thousandths"].sum() else 1
    total = rows["count"].cast(pl.Float64).sum() * scale
    if total >= 2**62:
        raise FormatError(f"its counts add up to {total:.3g}, which is more than can be held")
    samples = rows.select(
        pl.col("stack").list.eval(number), weight=pl.col("count") * scale + pl.col("thousandths"), event=pl.lit(EVENT)
    ).filter(pl.col("weight") > 0)
    if scale == 1 and total <= MOST_SAMPLES:
        samples = samples.with_columns(count="weight")
    text = names.cast(pl.String)
    levels = pl.DataFrame({"function": text.str.replace(_ANNOTATION, ""), "kernel": text.str.ends_with("_[k]")})
    facts: dict[str, str | int] = {"scale": scale}
    return Profile(samples, levels.with_row_index("frame"), [EVENT], facts, len(skipped), next(iter(skipped), None))


def _split(lines: pl.Series) -> pl.DataFrame:
    """`stack`, `count` and its `thousandths`, for each line that is no comment. The count is null if there is none."""
    text, last_word = pl.col("text"), pl.col("last_word")
    return (
        lines.str.strip_chars_start()
        .to_frame()
        .filter(text != "", ~is_comment(text))
        .with_columns(last_word=text.str.tail(_LONGEST_COUNT).str.extract(r"\s([0-9]+(?:\.[0-9]+)?)$"))
        .with_columns(
            stack=text.str.strip_suffix(last_word).str.strip_chars_end(),
            count=last_word.str.extract(r"^\d+", 0).cast(pl.Int64, strict=False),
            thousandths=last_word.str.extract(r"\.(\d{1,3})").str.pad_end(3, "0").cast(pl.Int64).fill_null(0),
        )
    )
