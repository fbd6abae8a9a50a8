"""A text file as columns of lines."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from sysprof_parsers.binary.text import text_reader

_BATCH_CHARACTERS = 1 << 24


def line_batches(path: Path) -> Iterator[pl.Series]:
    """Called `text`, without line ends and trailing spaces."""
    with path.open("rb") as file, text_reader(file) as reader:
        while batch := reader.read(_BATCH_CHARACTERS) + reader.readline():
            yield pl.Series("text", [batch.removesuffix("\n")]).str.split("\n").explode().str.strip_chars_end()


def is_comment(text: pl.Expr) -> pl.Expr:
    return text.str.starts_with("# ") | (text == "#")
