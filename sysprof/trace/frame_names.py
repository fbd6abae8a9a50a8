"""The name by which screens and filters know each frame."""

from typing import Any

import polars as pl
from numpy.typing import NDArray

from sysprof.trace.store import Store

UNKNOWN = "[unknown]"

PYTHON_KIND = "python"
"""The `kind` of a module that is a Python source file."""
EVALUATION_LOOP = r"^(?:_PyEval_EvalFrameDefault|_TAIL_CALL_)"
"""The native function in which CPython runs bytecode. Since 3.14 some builds have one for each instruction."""
TRAMPOLINE_PREFIX = "py::"
"""`python -X perf` calls its frames `py::function:file`."""


def frame_names(store: Store) -> pl.DataFrame:
    """For each frame: `function`, `module`, `kernel`, `inlined` (false), and whether the function is `known`.

    Code that is not known is named by its place, as in `postgres+0x1a2b30`.
    """
    return store.cached("frame_names", lambda: names_of_frames(store, store.frame("frames")))


def is_python(store: Store) -> pl.Expr:
    """For any table with `function` and `module`: whether the row is a function written in Python."""
    source_files = store.frame("modules").filter(kind=PYTHON_KIND)["module"]
    is_read_from_interpreter = pl.col("module").is_in(source_files.implode()).fill_null(False)
    return is_read_from_interpreter | pl.col("function").str.starts_with(TRAMPOLINE_PREFIX).fill_null(False)


def names_of_frames(store: Store, frames: pl.DataFrame) -> pl.DataFrame:
    """Like `frame_names`, for some of the frames."""
    frames = frames.with_columns(store.frame("modules")["module"].gather(frames["module_key"]))
    unknown = frames["function"].is_null().arg_true()
    placed = pl.col("module").is_not_null() & pl.col("module_offset").is_not_null()
    # Where the function's start is known, all its addresses share one name.
    offset = pl.coalesce("function_offset", "module_offset")
    places = frames[unknown].select(
        prefix=pl.when(placed).then(pl.col("module") + "+0x").otherwise(pl.lit("0x")),
        number=pl.when(placed).then(offset).otherwise(pl.col("address").reinterpret(signed=True)).fill_null(0),
    )
    function = frames["function"].clone().scatter(unknown, places["prefix"] + _hex(places["number"].to_numpy()))
    return frames.select(
        function,
        pl.col("module").fill_null(UNKNOWN),
        pl.col("kernel").fill_null(False),
        inlined=pl.lit(False),
        known=pl.col("function").is_not_null(),
    )


def _hex(numbers: NDArray[Any]) -> pl.Series:
    digits = pl.Series(numbers.astype(">i8").tobytes().hex(" ", 8).split(), dtype=pl.String)
    return digits.str.strip_chars_start("0").str.zfill(1)
