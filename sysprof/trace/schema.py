"""Every table, described once: its columns, and how it is narrowed, checked when saved, and weighed.

Users see a table's *public* columns. A Store holds its *keyed* ones, in which small integers stand for text.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias

import polars as pl

Schema: TypeAlias = dict[str, pl.DataType]

INT, ADDRESS, FLOAT, TEXT, FLAG = pl.Int64(), pl.UInt64(), pl.Float64(), pl.String(), pl.Boolean()
KEY, WORD = pl.Int32(), pl.Categorical()

STATES = ("running", "runnable", "sleeping", "blocked", "unknown")
STATE = pl.Enum(STATES)

WHO: Schema = {"pid": INT, "tid": INT, "process": TEXT, "thread": TEXT, "process_key": INT, "thread_key": INT}
SPAN: Schema = {"start_ns": INT, "duration_ns": INT, "start_event_id": INT}
_PROCESS: Schema = {"pid": INT, "process": TEXT, "process_key": INT}


class Narrowing(Enum):
    """What a time range does to a table. A choice of threads narrows every table that says whose its rows are."""

    NEVER = auto()
    BY_START = auto()
    """A row is kept whole if its `time_ns` or `start_ns` lies in the range."""
    CLIPPED = auto()
    """Spans are cut at the ends of the range."""
    BY_LIFETIME = auto()
    """A row is kept if the time from its `start_ns` to its `end_ns` touches the range. Saving keeps every row."""


@dataclass(frozen=True)
class Table:
    public: Schema | None = None
    """None for a table that only sysprof's own code reads."""
    keyed: Schema | None = None
    """None for a table that is made from others when it is asked for."""
    narrowing: Narrowing = Narrowing.NEVER
    own_key: str | None = None
    """The column that holds each row's own number."""
    required: tuple[str, ...] = ()
    """The keyed columns that are never null. A saved trace that breaks this is refused."""
    weight: pl.Expr | None = None
    """What a row counts for in a profile of the table's stacks."""
    has_common_rows: bool = False
    """Whether rows that belong to no thread concern every thread, and so outlast a choice of threads."""


def _keyed(public: Schema, **narrower: pl.DataType) -> Schema:
    """The public columns, with `who_id` in place of those that say who."""
    columns = {name: dtype for name, dtype in public.items() if name not in WHO}
    who: Schema = {"who_id": KEY} if "pid" in public else {}
    stack: Schema = {"stack_id": KEY} if "stack_id" in public else {}
    return {**columns, **who, **stack, **narrower}


def _over_time(public: Schema, weight: pl.Expr | None = None, has_common_rows: bool = False) -> Table:
    """A table whose rows are in time order."""
    return Table(public, _keyed(public), Narrowing.BY_START, weight=weight, has_common_rows=has_common_rows)


def _lifetimes(public: Schema, own_key: str) -> Table:
    """CPU time depends on the range, so it is worked out for each View and not stored."""
    keyed = {name: dtype for name, dtype in public.items() if name != "cpu_ns"}
    return Table(public, keyed, Narrowing.BY_LIFETIME, own_key)


_MODULES: Schema = {"module_key": INT, "module": TEXT, "path": TEXT, "build_id": TEXT}
_PROBLEMS: Schema = {"code": TEXT, "count": INT, "message": TEXT}
_THREAD_STATES: Schema = {
    **SPAN, **WHO, "state": TEXT, "reason": TEXT, "cpu": INT, "waker_tid": INT, "waker_key": INT, "stack_id": INT,
}  # fmt: skip
_SOCKETS: Schema = {
    "socket_key": INT, **_PROCESS, "protocol": TEXT, "role": TEXT, "local": TEXT, "remote": TEXT, "peer_key": INT,
    "retransmits": INT, "rtt_ns": INT, "start_ns": INT, "end_ns": INT,
}  # fmt: skip

TABLES: dict[str, Table] = {
    # Look-ups, in which a row's number is its id. docs/architecture.md gives the meanings.
    "event_types": Table(keyed={"name": TEXT, "kind": TEXT, "primary": FLAG}, required=("name", "kind", "primary")),
    "identities": Table(keyed=WHO),
    "frames": Table(keyed={
        "address": ADDRESS, "module_key": KEY, "module_offset": INT, "kernel": FLAG, "is_return": FLAG,
        "function": TEXT,
        # For a frame without a name: the module offset at which its function begins, if the unwind tables tell.
        "function_offset": INT,
        # Why the frame has no name or a doubtful one: a code of `problems`, and the end of that row's sentence.
        "flaw_code": WORD, "flaw": WORD,
    }),
    # A stack_id is the number of the stack's leaf node. Parents come before their children; a root's parent is -1.
    "nodes": Table(
        keyed={"parent": KEY, "frame_id": KEY, "is_stack": FLAG, "truncated": FLAG},
        required=("parent", "frame_id", "is_stack"),
    ),
    # For each frame that has debug information: level 0 is the innermost inlined function, the last is the frame's own.
    "source_lines": Table(
        keyed={"frame_id": KEY, "level": KEY, "function": TEXT, "file": TEXT, "line": INT, "inlined": FLAG},
        required=("frame_id",),
    ),
    "events": Table(
        public={
            "event_id": INT, "time_ns": INT, "kind": TEXT, "name": TEXT, "cpu": INT, **WHO, "stack_id": INT,
            "duration_ns": INT, "weight": INT,
        },
        keyed={
            "event_id": INT, "time_ns": INT, "type_id": KEY, "cpu": KEY, "who_id": KEY, "stack_id": KEY,
            "duration_ns": INT, "weight": INT, "frame_id": KEY, "cpu_ns": INT, "idle": FLAG,
        },
        narrowing=Narrowing.BY_START,
        required=("event_id", "time_ns", "type_id"),
    ),
    "samples": Table(public={
        "event_id": INT, "time_ns": INT, "name": TEXT, "primary": FLAG, "cpu": INT, **WHO, "stack_id": INT,
        "weight": INT, "cpu_ns": INT, "idle": FLAG, "address": ADDRESS, "module": TEXT, "function": TEXT,
    }),
    "stacks": Table(public={
        "stack_id": INT, "depth": INT, "address": ADDRESS, "module_key": INT, "module": TEXT, "module_offset": INT,
        "function": TEXT, "file": TEXT, "line": INT, "inlined": FLAG, "kernel": FLAG, "truncated": FLAG,
    }),
    "modules": Table(
        public=_MODULES,
        # The rest lets symbols be found later, also for a saved trace.
        keyed={
            **_MODULES, "kind": TEXT, "pid": INT, "inode": INT, "load_address": ADDRESS, "anchor_symbol": TEXT,
            "size_bytes": INT, "debug_path": TEXT, "link_time": INT,
        },
        own_key="module_key",
    ),
    "processes": _lifetimes({
        "process_key": INT, "pid": INT, "process": TEXT, "parent_key": INT, "parent_pid": INT, "command_line": TEXT,
        "start_ns": INT, "end_ns": INT, "exit_code": INT, "cpu_ns": INT, "role": TEXT, "read_bytes": INT,
        "written_bytes": INT, "dirtied_bytes": INT, "peak_resident_bytes": INT, "cpu_delay_ns": INT,
        "disk_delay_ns": INT, "cgroup": TEXT, "signal": INT, "read_calls": INT, "write_calls": INT,
        "read_call_bytes": INT, "write_call_bytes": INT,
    }, own_key="process_key"),
    "threads": _lifetimes({**WHO, "start_ns": INT, "end_ns": INT, "cpu_ns": INT}, own_key="thread_key"),
    "thread_states": Table(
        public=_THREAD_STATES,
        keyed=_keyed(_THREAD_STATES, state=STATE, reason=WORD, cpu=KEY, waker_tid=KEY, waker_key=KEY),
        narrowing=Narrowing.CLIPPED,
    ),
    "disk_io": _over_time({
        **SPAN, **WHO, "device": TEXT, "op": TEXT, "offset_bytes": INT, "size_bytes": INT, "path": TEXT,
        "stack_id": INT, "service_ns": INT, "content": TEXT,
    }, weight=pl.col("size_bytes")),
    "file_io": _over_time({
        **SPAN, **WHO, "op": TEXT, "path": TEXT, "size_bytes": INT, "stack_id": INT, "offset_bytes": INT, "status": INT,
    }),
    "memory": _over_time({"time_ns": INT, **_PROCESS, "resident_bytes": INT}),
    "page_faults": _over_time({
        "event_id": INT, "time_ns": INT, **WHO, "hard": FLAG, "weight": INT, "duration_ns": INT, "path": TEXT,
        "stack_id": INT,
    }, weight=pl.col("weight").fill_null(1)),
    "calls": _over_time({**SPAN, **WHO, "function": TEXT, "stack_id": INT}, weight=pl.lit(1, pl.Int64)),
    "sockets": Table(_SOCKETS, _keyed(_SOCKETS), Narrowing.BY_LIFETIME, own_key="socket_key"),
    "network_io": _over_time({"time_ns": INT, "socket_key": INT, **_PROCESS, "sent_bytes": INT, "received_bytes": INT}),
    # The sample or switch `event_id` came while its thread was in a system call on this file or socket.
    "descriptor_uses": Table(
        keyed={
            "event_id": INT, "time_ns": INT, "who_id": KEY, "call": TEXT, "path": TEXT, "socket_key": INT,
            "size_bytes": INT,
        },
        narrowing=Narrowing.BY_START,
    ),
    "cgroups": _over_time({
        "time_ns": INT, "cgroup": TEXT, "container": TEXT, "cpu_limit": FLOAT, "throttled_ns": INT,
        "memory_limit_bytes": INT, "memory_bytes": INT, "oom_kills": INT,
    }),
    "interrupts": _over_time({**SPAN, "cpu": INT, "kind": TEXT, "name": TEXT, "module": TEXT}),
    "regions": _over_time({**SPAN, **WHO, "kind": TEXT, "name": TEXT, "detail": TEXT}, has_common_rows=True),
    # What the .NET runtime logs.
    "allocations": Table(
        keyed={"time_ns": INT, "who_id": KEY, "type": TEXT, "size_bytes": INT, "stack_id": KEY},
        narrowing=Narrowing.BY_START,
        weight=pl.col("size_bytes"),
    ),
    "exceptions": Table(
        keyed={"time_ns": INT, "who_id": KEY, "type": TEXT, "message": TEXT, "stack_id": KEY},
        narrowing=Narrowing.BY_START,
        weight=pl.lit(1, pl.Int64),
    ),
    "problems": Table(_PROBLEMS, _PROBLEMS, required=("code", "count", "message")),
}  # fmt: skip

PUBLIC: dict[str, Schema] = {name: table.public for name, table in TABLES.items() if table.public}
KEYED: dict[str, Schema] = {name: table.keyed for name, table in TABLES.items() if table.keyed}

LOOK_UP_OF = {
    "who_id": "identities", "type_id": "event_types", "frame_id": "frames", "stack_id": "nodes",
    "module_key": "modules", "process_key": "processes", "parent_key": "processes", "peer_key": "processes",
    "thread_key": "threads", "waker_key": "threads", "socket_key": "sockets",
}  # fmt: skip
"""For each keyed column that holds ids, the table whose rows they number."""


def conform(rows: pl.LazyFrame, schema: Schema) -> pl.LazyFrame:
    """Exactly the columns of `schema`, in its order and types. Those that `rows` lacks are null."""
    present = rows.collect_schema()
    absent = [pl.lit(None, dtype).alias(name) for name, dtype in schema.items() if name not in present]
    return rows.with_columns(absent).select(pl.col(name).cast(dtype) for name, dtype in schema.items())
