"""Gathers what was found in each module into columns of the keyed `frames` table."""

import numpy as np
import polars as pl

from sysprof.symbols.modules import Module, Naming
from sysprof.symbols.names.demangling import demangled
from sysprof.symbols.problems import MISSING_SYMBOLS, UNMAPPED
from sysprof.trace.schema import TEXT, WORD
from sysprof_parsers.columns.arrays import Array

_NO_MAPPING = (
    "no mapping that the trace records, so they have no module and no function. The records of what was mapped were "
    "lost or overwritten, or the code is a guest's. Record again with larger buffers, and without --overwrite."
)


class FrameNames:
    def __init__(self, frame_count: int) -> None:
        self._names: list[str] = []
        self._flaws: list[tuple[str, str]] = []
        # For each frame, with -1 for none.
        self._name_indexes, self._flaw_indexes, self._function_offsets = np.full((3, frame_count), -1, np.int64)

    def add(self, rows: Array, module: Module, naming: Naming) -> None:
        """`rows` are the frames that `naming` is about."""
        named, lack, module_name = naming.hits.indexes >= 0, naming.lack, module.module or "?"
        self._name_indexes[rows[named]] = naming.hits.indexes[named] + len(self._names)
        self._names += naming.hits.names
        why = f"{lack.place or module_name}, and have no function name: {lack.reason}. {lack.remedy}."
        self._add_flaw(rows[~named], MISSING_SYMBOLS, why)
        if doubt := naming.doubt:
            doubted = named if doubt.applies is None else doubt.applies
            self._add_flaw(rows[doubted], doubt.code, f"{module_name}, {doubt.message}")
        if naming.function_offsets is not None:
            self._function_offsets[rows[~named]] = naming.function_offsets[~named]

    def add_unmapped(self, rows: Array) -> None:
        self._add_flaw(rows, UNMAPPED, _NO_MAPPING)

    def columns(self) -> pl.DataFrame:
        flaws = pl.DataFrame(self._flaws, {"flaw_code": WORD, "flaw": WORD}, orient="row")
        return flaws.select(pl.all().gather(_or_null(self._flaw_indexes))).with_columns(
            function=pl.Series(demangled(self._names), dtype=TEXT).gather(_or_null(self._name_indexes)),
            function_offset=_or_null(self._function_offsets),
        )

    def _add_flaw(self, rows: Array, code: str, flaw: str) -> None:
        if len(rows):
            self._flaw_indexes[rows] = len(self._flaws)
            self._flaws.append((code, flaw))


def _or_null(numbers: Array) -> pl.Series:
    series = pl.Series(numbers)
    return series.set(series < 0, None)
