"""The columns of every table: the public ones that users see, and the keyed ones that a Store holds."""

from typing import TypeAlias

import polars as pl

Schema: TypeAlias = dict[str, pl.DataType]

INT, ADDRESS, TEXT, FLAG = pl.Int64(), pl.UInt64(), pl.String(), pl.Boolean()
KEY, WORD = pl.Int32(), pl.Categorical()

STATES = ("running", "runnable", "sleeping", "blocked", "unknown")
STATE = pl.Enum(STATES)

WHO: Schema = {"pid": INT, "tid": INT, "process": TEXT, "thread": TEXT, "process_key": INT, "thread_key": INT}
SPAN: Schema = {"start_ns": INT, "duration_ns": INT, "start_event_id": INT}

PUBLIC: dict[str, Schema] = {
    "events": {
        "event_id": INT, "time_ns": INT, "kind": TEXT, "name": TEXT, "cpu": INT, **WHO, "stack_id": INT,
        "duration_ns": INT, "weight": INT,
    },
    "samples": {
        "event_id": INT, "time_ns": INT, "name": TEXT, "primary": FLAG, "cpu": INT, **WHO, "stack_id": INT,
        "weight": INT, "cpu_ns": INT, "idle": FLAG, "address": ADDRESS, "module": TEXT, "function": TEXT,
    },
    "stacks": {
        "stack_id": INT, "depth": INT, "address": ADDRESS, "module_key": INT, "module": TEXT, "module_offset": INT,
        "function": TEXT, "file": TEXT, "line": INT, "inlined": FLAG, "kernel": FLAG, "truncated": FLAG,
    },
    "modules": {"module_key": INT, "module": TEXT, "path": TEXT, "build_id": TEXT},
    "processes": {
        "process_key": INT, "pid": INT, "process": TEXT, "parent_key": INT, "parent_pid": INT, "command_line": TEXT,
        "start_ns": INT, "end_ns": INT, "exit_code": INT, "cpu_ns": INT, "role": TEXT, "read_bytes": INT,
        "written_bytes": INT, "dirtied_bytes": INT, "peak_resident_bytes": INT, "cpu_delay_ns": INT,
        "disk_delay_ns": INT,
    },
    "threads": {**WHO, "start_ns": INT, "end_ns": INT, "cpu_ns": INT},
    "thread_states": {
        **SPAN, **WHO, "state": TEXT, "reason": TEXT, "cpu": INT, "waker_tid": INT, "waker_key": INT, "stack_id": INT,
    },
    "disk_io": {
        **SPAN, **WHO, "device": TEXT, "op": TEXT, "offset_bytes": INT, "size_bytes": INT, "path": TEXT,
        "stack_id": INT,
    },
    "file_io": {**SPAN, **WHO, "op": TEXT, "path": TEXT, "size_bytes": INT, "stack_id": INT},
    "memory": {"time_ns": INT, "pid": INT, "process": TEXT, "process_key": INT, "resident_bytes": INT},
    "page_faults": {
        "event_id": INT, "time_ns": INT, **WHO, "hard": FLAG, "weight": INT, "duration_ns": INT, "path": TEXT,
        "stack_id": INT,
    },
    "calls": {**SPAN, **WHO, "function": TEXT, "stack_id": INT},
    "problems": {"code": TEXT, "count": INT, "message": TEXT},
}  # fmt: skip


def _keyed(table: str, **narrower: pl.DataType) -> Schema:
    """The public columns, with `who_id` in place of the six that say who."""
    columns = {name: dtype for name, dtype in PUBLIC[table].items() if name not in WHO}
    return {**columns, "who_id": KEY, **narrower}


def _without_cpu_time(table: str) -> Schema:
    return {name: dtype for name, dtype in PUBLIC[table].items() if name != "cpu_ns"}


KEYED: dict[str, Schema] = {
    # Look-ups: a row's number is its id.
    "event_types": {"name": TEXT, "kind": TEXT, "primary": FLAG},
    "identities": WHO,
    "modules": {
        **PUBLIC["modules"],
        # The rest lets symbols be found later, also for a saved trace. docs/architecture.md gives the meanings.
        "kind": TEXT, "pid": INT, "inode": INT, "load_address": ADDRESS, "anchor_symbol": TEXT, "size_bytes": INT,
        "debug_path": TEXT, "link_time": INT,
    },
    "frames": {
        "address": ADDRESS, "module_key": KEY, "module_offset": INT, "kernel": FLAG, "is_return": FLAG,
        "function": TEXT,
    },
    # A stack_id is the number of the stack's leaf node. Parents come before their children; a root's parent is -1.
    "nodes": {"parent": KEY, "frame_id": KEY, "is_stack": FLAG, "truncated": FLAG},
    "processes": _without_cpu_time("processes"),
    "threads": _without_cpu_time("threads"),
    # For each frame that has debug information: level 0 is the innermost inlined function, the last is the frame's own.
    "source_lines": {"frame_id": KEY, "level": KEY, "function": TEXT, "file": TEXT, "line": INT, "inlined": FLAG},
    # Rows over time, in time order.
    "events": {
        "event_id": INT, "time_ns": INT, "type_id": KEY, "cpu": KEY, "who_id": KEY, "stack_id": KEY,
        "duration_ns": INT, "weight": INT, "frame_id": KEY, "cpu_ns": INT, "idle": FLAG,
    },
    "thread_states": _keyed(
        "thread_states", state=STATE, reason=WORD, cpu=KEY, waker_tid=KEY, waker_key=KEY, stack_id=KEY
    ),
    "disk_io": _keyed("disk_io", stack_id=KEY),
    "file_io": _keyed("file_io", stack_id=KEY),
    "memory": _keyed("memory"),
    "page_faults": _keyed("page_faults", stack_id=KEY),
    "calls": _keyed("calls", stack_id=KEY),
    "problems": PUBLIC["problems"],
}  # fmt: skip


def conform(rows: pl.LazyFrame, schema: Schema) -> pl.LazyFrame:
    """Exactly the columns of `schema`, in its order and types. Those that `rows` lacks are null."""
    present = rows.collect_schema()
    absent = [pl.lit(None, dtype).alias(name) for name, dtype in schema.items() if name not in present]
    return rows.with_columns(absent).select(pl.col(name).cast(dtype) for name, dtype in schema.items())
