"""What either system's backend hands to the shared code: native events in one shape, with ids still unresolved.

Times are nanoseconds from the trace's time zero.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from sysprof.backends.assembly.spool import Spool
from sysprof.trace.info import TraceInfo
from sysprof.trace.problems import Problems
from sysprof.trace.schema import ADDRESS, INT, TEXT, Schema
from sysprof_parsers.columns.arrays import Columns, Int32s
from sysprof_parsers.columns.chains import Chains

ABSENT = -1
"""Stands for null in the integer columns of a spool."""
BEFORE_TRACE = -(2**62)
"""The time of what was already so when the recording began."""

# Where a sampled address lies.
NO_ADDRESS, USER, KERNEL, FOREIGN = 0, 1, 2, 3

EVENT_COLUMNS = {
    "time_ns": np.int64,
    "type_id": np.int32,
    "cpu": np.int32,
    "pid": np.int32,  # ABSENT with a tid: the thread's owner at that moment
    "tid": np.int32,
    "chain_id": np.int32,
    "duration_ns": np.int64,
    "weight": np.int64,
    "cpu_ns": np.int64,
    "address": np.uint64,
    "space": np.int8,
    "idle": np.bool_,
    "row": np.int32,  # the event under whose number its fields are kept, where that is not always itself
    "arguments_row": np.int32,  # the same for the arguments of its system call
}
"""The columns of a chunk of events. The first two are required. Events are numbered in the order spooled."""

LIFECYCLE: Schema = {
    "time_ns": INT,
    # process_start, process_exit, thread_start, thread_exit: happened at this time.
    # process_alive, thread_alive: a rundown saw it at this time; it began earlier.
    # process_seen, thread_seen: an event of it came at this time. The assembly adds these.
    # process_name, thread_name: is called `name` from now on.
    # process_exec: it runs a new program, which ends all its threads but the main one.
    "action": TEXT,
    "pid": INT,
    "tid": INT,
    "parent_pid": INT,
    "parent_tid": INT,
    "name": TEXT,
    "command_line": TEXT,
    "exit_code": INT,
}

MAPPINGS: Schema = {
    "time_ns": INT,
    # map: replaces what it overlaps. unmap: empties the range. clear: empties the process. copy: of parent_pid's maps.
    "action": TEXT,
    "pid": INT,  # null for the kernel's address space
    "parent_pid": INT,
    "start": ADDRESS,
    "size_bytes": ADDRESS,
    "module_key": INT,  # a row of Capture.modules
    "start_offset": INT,  # the module_offset of `start`
    "function": TEXT,  # for JIT code: the name of the whole range
}


Unwind = Callable[[Columns, Int32s], Int32s]
"""From a chunk and each event's version of its address space, the ids of the whole chains."""


@dataclass(frozen=True)
class EventType:
    name: str
    kind: str
    primary: bool = False


@dataclass
class Capture:
    info: TraceInfo
    event_types: list[EventType]
    events: Spool
    chains: Chains
    lifecycle: pl.DataFrame
    mappings: pl.DataFrame
    modules: pl.DataFrame
    """Any columns of the keyed `modules` table, `path` and `kind` at least."""
    problems: Problems
    origin_ns: int = 0
    """Time zero on the clock of the spooled events, for a source that knows it only at the file's end."""
    end_ns: int = 0
    """The recording is known to have lasted until then, even if its events end sooner."""
    finish_chunk: Callable[[Columns], Columns] | None = None
    """Applied to each chunk as it leaves the spool, for what is known only at the file's end. Keeps rows and times."""
    late_chains: Callable[[Spool], None] | None = None
    """With this, stacks are built only when they are asked for. It then gives each chunk of a spool its `chain_id`."""
    after_stacks: Callable[[], None] | None = None
    """Called once all stacks are built."""
    embedded_kallsyms: bytes | None = None
