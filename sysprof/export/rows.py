"""Any table as JSON or CSV, a batch of rows at a time."""

import re
from collections.abc import Iterable
from typing import BinaryIO

import polars as pl

from sysprof.text import printable

# JSON allows these unescaped, but a terminal would obey them: DEL, the C1 controls, and the marks that reorder text.
_OBEYED = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")
_CONTROLS = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"


def write_json(batches: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """An array of row objects, one on each line, in UTF-8. Bytes become hexadecimal text, and NaN null."""
    opening = b"["
    for batch in batches:
        if batch.height:
            rows = _OBEYED.sub(lambda match: b"\\u%04x" % ord(match[0].decode()), _plain(batch).write_ndjson().encode())
            file.write(opening + b"\n  " + rows.rstrip().replace(b"\n", b",\n  "))
            opening = b","
    file.write(b"[]\n" if opening == b"[" else b"\n]\n")


def write_csv(batches: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """The first batch gives the header, even if it is empty.

    Text stays text: control characters are spelled out, and a cell that a spreadsheet would run gets a `'` before it.
    """
    for index, batch in enumerate(batches):
        rows = pl.DataFrame([_inert(column) if column.dtype == pl.String else column for column in flat(batch)])
        rows.columns = _inert(pl.Series(rows.columns, dtype=pl.String)).to_list()
        file.write(rows.write_csv(include_header=index == 0).encode())


def flat(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows, with bytes as hexadecimal text, and lists and structs as JSON."""
    return pl.DataFrame([_as_json(column) if column.dtype.is_nested() else column for column in _plain(rows)])


def _as_json(column: pl.Series) -> pl.Series:
    encoded = pl.struct(v="v").struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
    return column.to_frame("v").select(pl.when(pl.col("v").is_not_null()).then(encoded)).to_series().alias(column.name)


def _inert(texts: pl.Series) -> pl.Series:
    unsafe = texts.filter(texts.str.contains(_CONTROLS)).unique()
    if len(unsafe):
        texts = texts.replace(unsafe, [printable(text) for text in unsafe])
    return texts.str.replace(r"^( *[=+@-])", "'$1")


def _plain(rows: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([_plain_column(column) for column in rows])


def _plain_column(column: pl.Series) -> pl.Series:
    return column.to_frame("v").select(_plain_values(pl.col("v"), column.dtype)).to_series().alias(column.name)


def _plain_values(values: pl.Expr, dtype: object) -> pl.Expr:
    """In the types that both of polars' writers take."""
    match dtype:
        case pl.Binary():
            return values.bin.encode("hex")
        case pl.Categorical() | pl.Enum():
            return values.cast(pl.String)
        case pl.Duration():
            return values.dt.to_string()
        case pl.Array():
            return _plain_values(values.arr.to_list(), pl.List(dtype.inner))
        case pl.List():
            return values.list.eval(_plain_values(pl.element(), dtype.inner))
        case pl.Struct() if dtype.fields:
            # By number, because polars takes some names for patterns.
            numbered = values.struct.rename_fields([str(index) for index in range(len(dtype.fields))])
            members = (_plain_values(numbered.struct[i], f.dtype).alias(str(i)) for i, f in enumerate(dtype.fields))
            named = pl.struct(members).struct.rename_fields([field.name for field in dtype.fields])
            return pl.when(values.is_not_null()).then(named)
    return values
