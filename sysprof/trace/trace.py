"""Trace: the public face of a recording."""

import os
from collections.abc import Iterable

import polars as pl

from sysprof.errors import Error
from sysprof.trace.event_names import check_event
from sysprof.trace.info import TraceInfo
from sysprof.trace.notebook import summary, summary_html
from sysprof.trace.public_tables import named_events, public_table
from sysprof.trace.schema import PUBLIC, conform
from sysprof.trace.view import View


class Trace:
    """A recording, or a part of one, as polars tables. `sysprof.open` and `sysprof.record` make one.

    Every table is a LazyFrame that stays valid after the Trace is gone. docs/tables.md lists the columns.
    """

    __module__ = "sysprof"

    def __init__(self, view: View) -> None:
        self._view = view

    def __repr__(self) -> str:
        return f"<sysprof.Trace: {summary(self._view)}>"

    def _repr_html_(self) -> str:
        return summary_html(self._view)

    @property
    def info(self) -> TraceInfo:
        """Facts about the whole recording, whatever part of it this Trace shows."""
        return self._view.store.info

    @property
    def events(self) -> pl.LazyFrame:
        """Every event of any kind, in time order."""
        return public_table(self._view, "events")

    @property
    def samples(self) -> pl.LazyFrame:
        """Samples of timers and counters."""
        return public_table(self._view, "samples")

    @property
    def stacks(self) -> pl.LazyFrame:
        """The frames of every distinct stack, leaf first."""
        return public_table(self._view, "stacks")

    @property
    def modules(self) -> pl.LazyFrame:
        """The binaries that were mapped."""
        return public_table(self._view, "modules")

    @property
    def processes(self) -> pl.LazyFrame:
        """Processes with their true lifetimes, and their CPU time within the range."""
        return public_table(self._view, "processes")

    @property
    def threads(self) -> pl.LazyFrame:
        """Threads with their true lifetimes, and their CPU time within the range."""
        return public_table(self._view, "threads")

    @property
    def thread_states(self) -> pl.LazyFrame:
        """Each thread's life, as intervals that never overlap."""
        return public_table(self._view, "thread_states")

    @property
    def disk_io(self) -> pl.LazyFrame:
        """Requests to disks."""
        return public_table(self._view, "disk_io")

    @property
    def file_io(self) -> pl.LazyFrame:
        """Operations on files."""
        return public_table(self._view, "file_io")

    @property
    def memory(self) -> pl.LazyFrame:
        """Readings of each process's resident size."""
        return public_table(self._view, "memory")

    @property
    def page_faults(self) -> pl.LazyFrame:
        """Page faults, or samples of them."""
        return public_table(self._view, "page_faults")

    @property
    def calls(self) -> pl.LazyFrame:
        """Calls of probed functions."""
        return public_table(self._view, "calls")

    @property
    def sockets(self) -> pl.LazyFrame:
        """Sockets, with the process at the other end where it is on the same machine."""
        return public_table(self._view, "sockets")

    @property
    def network_io(self) -> pl.LazyFrame:
        """Bytes sent and received over each socket."""
        return public_table(self._view, "network_io")

    @property
    def cgroups(self) -> pl.LazyFrame:
        """Readings of each control group's limits and use."""
        return public_table(self._view, "cgroups")

    @property
    def interrupts(self) -> pl.LazyFrame:
        """Runs of interrupt handlers."""
        return public_table(self._view, "interrupts")

    @property
    def regions(self) -> pl.LazyFrame:
        """Named stretches of time: collections, compilations, activities, marks and log lines."""
        return public_table(self._view, "regions")

    @property
    def problems(self) -> pl.LazyFrame:
        """What was lost, skipped or doubtful in the whole recording."""
        return public_table(self._view, "problems")

    def payload(self, name: str) -> pl.LazyFrame:
        """The events of one name: the columns of `events`, plus the event's own in the struct `fields`."""
        view = self._view
        check_event(view.store, name)
        events = conform(named_events(view, view.events(pl.col("name") == name)), PUBLIC["events"])
        own = view.store.payload(name)
        if own is None or len(own.collect_schema()) == 1:
            return events.with_columns(fields=pl.lit(None, pl.Struct({})))
        # By position, because a field may itself be called event_id.
        fields = pl.struct(pl.nth(range(1, len(own.collect_schema())))).alias("fields")
        return events.join(own.select(pl.nth(0), fields), on="event_id", how="left", maintain_order="left")

    def between(self, start_ns: int | None = None, end_ns: int | None = None) -> "Trace":
        """The part from `start_ns` up to, but without, `end_ns`. Time zero stays where it is."""
        if start_ns is not None and end_ns is not None and end_ns < start_ns:
            raise Error(f"The range ends at {end_ns} ns, before its start at {start_ns} ns. Swap the two.")
        return Trace(self._view.between(_whole_ns(start_ns), _whole_ns(end_ns)))

    def only(
        self,
        *,
        pid: int | Iterable[int] | None = None,
        process: str | Iterable[str] | None = None,
        process_key: int | Iterable[int] | None = None,
        tid: int | Iterable[int] | None = None,
        thread_key: int | Iterable[int] | None = None,
    ) -> "Trace":
        """The part that belongs to these processes or threads. Several keywords must all hold."""
        view = self._view
        wanted = {"pid": pid, "process": process, "process_key": process_key, "tid": tid, "thread_key": thread_key}
        for column, value in wanted.items():
            if value is not None:
                values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
                try:
                    allowed = pl.Series(values, dtype=PUBLIC["threads"][column])
                except (TypeError, OverflowError) as error:
                    raise Error(f"{value!r} is not a valid {column}.") from error
                view = view.only(pl.col(column).is_in(allowed.implode()))
        return Trace(view)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the trace, with its symbols, as a folder that opens on any machine. `force` replaces an older one."""
        from sysprof.trace.saved.writer import save

        save(self._view, path, force=force)


def _whole_ns(ns: float | None) -> int | None:
    return None if ns is None else int(min(max(ns, -(2**62)), 2**62))


def view_of(trace: Trace) -> View:
    """The keyed tables behind a Trace, for sysprof's own modules."""
    return trace._view
