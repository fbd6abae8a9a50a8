"""The tables that derive from Linux's tracepoints. docs/timelines.md gives the rules."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from sysprof.backends.linux.recorded_events import Recorded
from sysprof.backends.linux.tables.calls import provide_calls
from sysprof.backends.linux.tables.descriptor_uses import descriptor_uses
from sysprof.backends.linux.tables.disk_io import disk_io
from sysprof.backends.linux.tables.exit_codes import with_exit_codes
from sysprof.backends.linux.tables.file_io import file_io
from sysprof.backends.linux.tables.idle_samples import count_interrupts_as_busy
from sysprof.backends.linux.tables.interrupts import interrupts
from sysprof.backends.linux.tables.memory import memory, page_faults
from sysprof.backends.linux.tables.roles import with_roles
from sysprof.backends.linux.tables.sockets import network_io, sockets
from sysprof.backends.linux.tables.thread_states import thread_states
from sysprof.trace.store import Rows

_BUILDERS: dict[str, Callable[[Recorded], Rows]] = {
    "disk_io": disk_io,
    "file_io": file_io,
    "interrupts": interrupts,
    "sockets": sockets,
    "network_io": network_io,
    "descriptor_uses": descriptor_uses,
    "memory": memory,
    "page_faults": page_faults,
}


def provide(recorded: Recorded, folder: Path | None, *, has_idle_samples: bool) -> None:
    """Give the Store each table's source and the steps that refine it. `folder` may hold the recorder's notes."""
    store = recorded.store
    for table, build in _BUILDERS.items():
        store.provide(table, partial(build, recorded))
    store.provide_by_range("thread_states", partial(thread_states, recorded))
    provide_calls(recorded)
    if has_idle_samples:
        count_interrupts_as_busy(recorded.assembly)
    store.refine("processes", partial(with_roles, recorded), partial(with_exit_codes, recorded))
    if folder:
        from sysprof.backends.linux.tables.recorder_notes import apply_notes, read_notes

        # The recorder saw more than perf's events show, so its steps come last.
        if notes := read_notes(folder):
            apply_notes(notes, recorded)
            store.raw_folder = folder
