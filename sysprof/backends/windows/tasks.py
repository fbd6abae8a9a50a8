"""The starts, ends and names of processes and threads."""

import polars as pl

from sysprof.backends.assembly.capture import BEFORE_TRACE, LIFECYCLE
from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.payload_store import StoredPayloads
from sysprof.backends.windows.thread_owners import ThreadOwners
from sysprof.trace.schema import INT, TEXT, conform

_VERBS = {"Start": "start", "Stop": "exit", "DCStart": "alive", "DCStop": "alive"}
_PROCESS_ACTIONS = {f"Process/{event}": f"process_{verb}" for event, verb in _VERBS.items()}
_THREAD_ACTIONS = {f"Thread/{event}": f"thread_{verb}" for event, verb in (_VERBS | {"SetName": "name"}).items()}
_SHOW_IDLE = (event_kinds.TIMER_SAMPLE, event_kinds.COUNTER_SAMPLE, *event_kinds.SWITCHES)
_IDLE = {
    "time_ns": BEFORE_TRACE,
    "action": ["process_alive", "thread_alive"],
    "pid": 0,
    "tid": [None, 0],
    "name": ["Idle", None],
}


def valid_id(column: str) -> pl.Expr:
    """Windows writes -1 for none."""
    return pl.when(pl.col(column) < 2**31).then(column)


def lifecycle(payloads: StoredPayloads, owners: ThreadOwners) -> pl.DataFrame:
    threads = _threads(payloads)
    unannounced = owners.table().join(threads, on="tid", how="anti").with_columns(action=pl.lit("thread_seen"))
    parts = [_processes(payloads), threads, unannounced]
    if payloads.formats_of(_SHOW_IDLE):
        parts.append(pl.LazyFrame(_IDLE).with_columns(row=pl.lit(0, INT)))
    rows = pl.concat(conform(part, {**LIFECYCLE, "row": INT}) for part in parts)
    return rows.sort("time_ns", "row", nulls_last=True).drop("row").collect(engine="in-memory")


def _processes(payloads: StoredPayloads) -> pl.LazyFrame:
    schema = {"ProcessID": INT, "ParentID": INT, "ExitStatus": INT, "ImageFileName": TEXT, "CommandLine": TEXT}
    rows = _actions(payloads.fields(_PROCESS_ACTIONS, schema), _PROCESS_ACTIONS).with_columns(
        # Idle stands in for a parent of the first processes.
        parent_pid=valid_id("ParentID").replace(0, None),
        name=pl.col("ImageFileName").replace("", None),
        command_line=pl.col("CommandLine").replace("", None),
        # Unsigned, as Python's subprocess gives it: 0xC0000005 for an access violation.
        exit_code=pl.when(pl.col("action") == "process_exit").then(pl.col("ExitStatus") % 2**32),
    )
    return _without_outdated(rows, "pid", "ParentID", "name")


def _threads(payloads: StoredPayloads) -> pl.LazyFrame:
    stated = payloads.fields(_THREAD_ACTIONS, {"ProcessID": INT, "ThreadID": INT, "ThreadName": TEXT})
    rows = _actions(stated, _THREAD_ACTIONS).with_columns(
        tid=valid_id("ThreadID"), name=pl.col("ThreadName").replace("", None)
    )
    return _without_outdated(rows.filter((pl.col("tid") > 0) | (pl.col("pid") == 0)), "tid", "pid")


def _actions(stated: pl.DataFrame, actions: dict[str, str]) -> pl.LazyFrame:
    return stated.lazy().with_columns(action=pl.col("event").replace(actions), pid=valid_id("ProcessID"))


def _without_outdated(rows: pl.LazyFrame, owner: str, *marks: str) -> pl.LazyFrame:
    """A log that has wrapped keeps its first rundown, but not the ends and starts by which ids then changed hands."""
    changes = pl.any_horizontal(pl.col(mark) != pl.col(mark).shift(-1) for mark in marks)
    is_unannounced = (pl.col(owner) == pl.col(owner).shift(-1)) & ~pl.col("action").shift(-1).str.ends_with("_start")
    is_outdated = pl.col("event").str.ends_with("DCStart") & is_unannounced & changes
    return rows.sort(owner, "time_ns", "row").filter(~is_outdated.fill_null(False))
