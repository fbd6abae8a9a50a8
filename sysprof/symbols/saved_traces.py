"""Adds to a saved trace the names and source lines that were missing when it was saved."""

import numpy as np
import polars as pl

from sysprof import progress
from sysprof.symbols.options import SymbolOptions
from sysprof.symbols.problems import MISSING_SYMBOLS
from sysprof.symbols.search.servers import SERVER_FAILED
from sysprof.symbols.symbolizer import Symbolizer
from sysprof.trace.problems import Problems
from sysprof.trace.schema import KEYED, conform
from sysprof.trace.store import Store
from sysprof_parsers.columns.arrays import Int64s


def add_symbols(store: Store, options: SymbolOptions) -> None:
    """Changes the Store, and none of its files. What has a name keeps it."""
    progress.report("Reading symbols")
    problems = Problems()
    for code, count, message in store.problems.table().iter_rows():
        if code not in (MISSING_SYMBOLS, SERVER_FAILED):
            problems.add(code, count, message)
    symbolizer = Symbolizer(store.frame("modules"), store.info, options, problems, store.raw_folder)
    frames, saved_lines = store.frame("frames"), store.scan("source_lines")
    frames = frames.with_columns(function=symbolizer.functions(frames, _sample_counts(store, frames.height)))

    def lines() -> pl.DataFrame:
        from sysprof.symbols.names.source_lines import source_lines

        progress.report("Reading source lines")
        found = conform(source_lines(symbolizer, frames).lazy(), KEYED["source_lines"])
        new = found.join(saved_lines, on="frame_id", how="anti")
        return pl.concat([saved_lines, new]).sort("frame_id", "level").collect()

    store.problems = problems
    store.provide("frames", frames)
    store.provide("source_lines", lines)
    store.provide("problems", problems.table)


def _sample_counts(store: Store, frames: int) -> Int64s:
    primary = store.frame("event_types")["primary"].arg_true().to_list()
    is_counted = pl.col("type_id").is_in(primary) & ~pl.col("idle").fill_null(False) & pl.col("frame_id").is_not_null()
    counted = store.scan("events").filter(is_counted).group_by("frame_id").len().collect()
    counts = np.zeros(frames, np.int64)
    counts[counted["frame_id"].to_numpy()] = counted["len"].to_numpy()
    return counts
