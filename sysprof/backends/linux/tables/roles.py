"""Which processes of a plain `perf record` were its subject, and which only served the recording."""

import polars as pl

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.trace.ancestors import with_descendants

# perf's child has this name while it waits to become the command.
_WAITING_NAME = "perf-exec"


def with_roles(recorded: Recorded, without_roles: pl.LazyFrame) -> pl.DataFrame:
    processes, identities, perf = without_roles.collect(), recorded.assembly.identities.table, recorded.perf_command
    # What was born inside the trace belongs to some other perf, or has only inherited an id.
    elders = processes.filter(pl.col("start_ns").is_null())

    def elders_with(identity: pl.Expr) -> pl.DataFrame:
        return elders.join(identities.filter(identity), "process_key", "semi")

    child = elders_with(pl.col("process") == _WAITING_NAME)
    child = child if child.height == 1 else child.clear()
    subjects, helpers = child["process_key"], child["parent_key"]
    # `perf record -a sleep 5` is about the machine: sleep only sets the length.
    is_machine = recorded.store.info.system_wide or perf.has_some_cpus
    if perf.is_attached or (is_machine and child["process"].is_in(["sleep", _WAITING_NAME]).any()):
        subjects = elders_with(pl.col("tid").is_in(perf.attached_ids))["process_key"]
        helpers = pl.concat([helpers, child["process_key"]])
    key = pl.col("process_key")
    role = (
        pl.when(key.is_in(with_descendants(processes, subjects).implode())).then(pl.lit("command"))
        .when(key.is_in(helpers.implode())).then(pl.lit("recorder"))
    )  # fmt: skip
    return processes.with_columns(role=role)
