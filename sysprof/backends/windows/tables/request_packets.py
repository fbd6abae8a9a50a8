"""The address of an I/O request packet (IRP) ties the start of a request to its end. Windows soon uses it again."""

import polars as pl


def as_before(name: str) -> pl.Expr:
    """Whether a column has the value of the row before. In rows sorted by `Irp` and time, an end follows its start."""
    return (pl.col(name) == pl.col(name).shift()).fill_null(False)
