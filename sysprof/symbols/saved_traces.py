"""Adds to a saved trace the names and source lines that were missing when it was saved."""

from collections.abc import Callable
from functools import partial

import polars as pl

from sysprof import progress
from sysprof.symbols.options import SymbolOptions
from sysprof.symbols.problems import MISSING_SYMBOLS, UNMAPPED, samples_per_frame
from sysprof.symbols.search.servers import SERVER_FAILED
from sysprof.symbols.symbolizer import Symbolizer
from sysprof.trace.problems import Problems
from sysprof.trace.schema import KEYED, conform
from sysprof.trace.store import Rows, Store
from sysprof.trace.view import View


def with_more_symbols(store: Store, options: SymbolOptions) -> Store:
    """A new Store over the same files, none of which change. What has a name keeps it."""
    progress.report("Reading symbols")
    problems = Problems()
    for code, count, message in store.problems.table().iter_rows():
        if code not in (MISSING_SYMBOLS, UNMAPPED, SERVER_FAILED):
            problems.add(code, count, message)
    symbolizer = Symbolizer(store.frame("modules"), store.info, options, problems, store.raw_folder)
    frames, saved_lines = store.frame("frames"), store.scan("source_lines")
    frames = symbolizer.named(frames, samples_per_frame(View(store)).to_numpy())

    def lines() -> pl.DataFrame:
        from sysprof.symbols.names.source_lines import source_lines

        progress.report("Reading source lines")
        found = conform(source_lines(symbolizer, frames).lazy(), KEYED["source_lines"])
        new = found.join(saved_lines, on="frame_id", how="anti")
        return pl.concat([saved_lines, new]).sort("frame_id", "level").collect()

    named = Store(store.info, problems)
    named.payload, named.raw_folder = store.payload, store.raw_folder
    changed: dict[str, Callable[[], Rows]] = {
        "frames": lambda: frames,
        "source_lines": lines,
        "problems": problems.table,
    }
    for table in KEYED:
        named.provide(table, changed.get(table, partial(store.scan, table)))
    return named
