"""The tables that derive from Linux's tracepoints. docs/timelines.md gives the rules."""

from functools import partial

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.calls import provide_calls
from sysprof.backends.linux.tables.disk_io import disk_io
from sysprof.backends.linux.tables.exit_codes import with_exit_codes
from sysprof.backends.linux.tables.file_io import file_io
from sysprof.backends.linux.tables.memory import memory, page_faults
from sysprof.backends.linux.tables.thread_states import thread_states

_BUILDERS = {
    "thread_states": thread_states,
    "disk_io": disk_io,
    "file_io": file_io,
    "memory": memory,
    "page_faults": page_faults,
}


def provide(recorded: Recorded) -> None:
    """Give the Store a builder for each of these tables, and add exit codes to its processes."""
    store = recorded.store
    for table, build in _BUILDERS.items():
        store.provide(table, partial(build, recorded))
    provide_calls(recorded)
    store.provide("processes", partial(with_exit_codes, recorded, store.scan("processes")))
