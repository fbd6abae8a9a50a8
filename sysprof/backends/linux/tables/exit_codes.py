"""Exit codes, from the system calls that end a process."""

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.tracepoints import key_of, rows_of


def with_exit_codes(recorded: Recorded, processes: pl.LazyFrame) -> pl.LazyFrame:
    """A process that a signal killed makes no such call, and keeps a null."""
    exits = rows_of(recorded, "syscalls:sys_enter_exit_group", ("who_id",), "error_code")
    if exits is None:
        return processes
    # Where threads race to end their process, the first one wins. The parent sees the low byte alone.
    codes = exits.select(key_of(recorded, "process_key"), called_with=pl.col("f_error_code") & 0xFF)
    rows = processes.join(
        codes.unique("process_key", keep="first").lazy(), "process_key", "left", maintain_order="left"
    )
    return rows.with_columns(exit_code=pl.coalesce("exit_code", "called_with"))
