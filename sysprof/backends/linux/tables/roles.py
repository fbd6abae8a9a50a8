"""Which processes of a plain `perf record` were the recorded command, and which was perf."""

import numpy as np
import polars as pl

from sysprof.backends.assembly.assemble import Assembly

# perf's child has this name while it waits to become the command.
_WAITING_NAME = "perf-exec"


def with_roles(assembly: Assembly, without_roles: pl.LazyFrame) -> pl.DataFrame:
    processes, identities = without_roles.collect(), assembly.identities.table
    waiting = identities.filter(pl.col("process") == _WAITING_NAME)["process_key"]
    # One that was born inside the trace belongs to some other perf.
    roots = processes.filter(pl.col("process_key").is_in(waiting.implode()), pl.col("start_ns").is_null())
    if roots.height != 1:
        return processes
    root = roots.row(0, named=True)
    parents = processes["parent_key"].fill_null(-1).to_numpy()
    in_command = np.arange(processes.height) == root["process_key"]
    # `perf record -a sleep 5` is about the machine: sleep only sets the length.
    if assembly.store.info.system_wide and root["process"] in ("sleep", _WAITING_NAME):
        return processes.with_columns(role=pl.when(pl.Series(in_command) | _is_perf(root)).then(pl.lit("recorder")))
    for _ in range(processes.height.bit_length()):
        in_command = in_command | (in_command[parents] & (parents >= 0))
        parents = np.where(parents >= 0, parents[parents], -1)
    role = pl.when(pl.Series(in_command)).then(pl.lit("command")).when(_is_perf(root)).then(pl.lit("recorder"))
    return processes.with_columns(role=role)


def _is_perf(root: dict[str, object]) -> pl.Expr:
    return pl.col("process_key").eq_missing(pl.lit(root["parent_key"]))
