"""Trace: the public face of a recording."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import polars as pl

from sysprof.errors import Error
from sysprof.trace import thread_choice
from sysprof.trace.forks import check_not_forked, watch_for_forks
from sysprof.trace.info import TraceInfo
from sysprof.trace.moments import Moment, moment_ns, unit_slip
from sysprof.trace.notebook import summary, summary_html
from sysprof.trace.pickling import PackedView
from sysprof.trace.public_tables import named_events, public_table
from sysprof.trace.region_choice import within_region
from sysprof.trace.schema import PUBLIC, conform
from sysprof.trace.spelling import check_event
from sysprof.trace.stack_filters import Patterns
from sysprof.trace.view import View


class Trace:
    """A recording, or a part of one, as polars tables. `sysprof.open` and `sysprof.record` make one.

    Every table is a LazyFrame that stays valid after the Trace is gone. docs/tables.md lists the columns.
    """

    __module__ = "sysprof"

    def __init__(self, view: View | PackedView) -> None:
        self._content = view
        if isinstance(view, View):
            watch_for_forks()

    @property
    def _view(self) -> View:
        check_not_forked()
        if isinstance(self._content, PackedView):
            self._content = self._content.unpacked()
        return self._content

    def __reduce__(self) -> tuple[Any, ...]:
        content = self._content
        return Trace, (PackedView.of(content) if isinstance(content, View) else content,)

    def __copy__(self) -> "Trace":
        return self

    def __deepcopy__(self, _memo: object) -> "Trace":
        return self

    def __repr__(self) -> str:
        return f"<sysprof.Trace: {summary(self._view)}>"

    def _repr_html_(self) -> str:
        return summary_html(self._view)

    @property
    def info(self) -> TraceInfo:
        """Facts about the whole recording, whatever part of it this Trace shows."""
        content = self._content
        return content.store.info if isinstance(content, View) else content.info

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
        """The events of one name: the columns of `events`, plus the event's own in the struct `fields`.

        Args:
            name: An event's name, as `analysis.event_counts` lists them.

        Example:
            >>> trace.payload("sched:sched_switch").select("time_ns", pl.col("fields").struct.field("next_pid"))
        """
        view = self._view
        check_event(view.store, name)
        events = conform(named_events(view, view.events(pl.col("name") == name)), PUBLIC["events"])
        own = view.store.payload(name)
        if own is None or len(own.collect_schema()) == 1:
            return events.with_columns(fields=pl.lit(None, pl.Struct({})))
        # By position, because a field may itself be called event_id.
        fields = pl.struct(pl.nth(range(1, len(own.collect_schema())))).alias("fields")
        return events.join(own.select(pl.nth(0), fields), on="event_id", how="left", maintain_order="left")

    def between(self, start_ns: Moment | None = None, end_ns: Moment | None = None) -> "Trace":
        """The part from `start_ns` up to, but without, `end_ns`. Time zero stays where it is.

        Args:
            start_ns: Nanoseconds from the trace's start, text with a unit, a timedelta, or a clock time as text or
                a datetime. None is the start.
            end_ns: The same. None is the end.

        Example:
            >>> trace.between("200ms", "1.5s")
        """
        first_ns, last_ns = (None if moment is None else moment_ns(self.info, moment) for moment in (start_ns, end_ns))
        if first_ns is not None and last_ns is not None and last_ns < first_ns:
            raise Error(f"The range ends at {last_ns} ns, before its start at {first_ns} ns. Swap the two.")
        if slip := unit_slip(self.info, start_ns, end_ns):
            warnings.warn(slip, stacklevel=2)
        return Trace(self._view.between(first_ns, last_ns))

    def only(
        self,
        *,
        pid: int | Iterable[int] | None = None,
        process: str | Iterable[str] | None = None,
        process_key: int | Iterable[int] | None = None,
        tid: int | Iterable[int] | None = None,
        thread_key: int | Iterable[int] | None = None,
        role: Literal["command", "recorder"] | Iterable[str] | None = None,
        cgroup: str | Iterable[str] | None = None,
        region: str | None = None,
    ) -> "Trace":
        """The part that belongs to these processes or threads. Several keywords must all hold.

        Each keyword but `region` takes one value or several. One that the recording lacks gives a warning.

        Args:
            pid: Process ids.
            process: Exact names of processes.
            process_key: Keys from `processes`, which tell apart two processes that had the same id.
            tid: Thread ids.
            thread_key: Keys from `threads`.
            role: `command` for the tree of the command that `sysprof record` ran, or `recorder`.
            cgroup: Paths of control groups, or names of containers or units. The groups below them count too.
            region: A name or a kind from `regions`. Only the time inside those regions is kept.

        Example:
            >>> trace.only(role="command")
        """
        wanted = {
            "pid": pid, "process": process, "process_key": process_key, "tid": tid, "thread_key": thread_key,
            "role": role, "cgroup": cgroup,
        }  # fmt: skip
        choice = thread_choice.checked(wanted)
        if slip := thread_choice.first_slip(self._view.store, choice):
            warnings.warn(slip, stacklevel=2)
        view = thread_choice.only(self._view, choice)
        return Trace(view if region is None else within_region(view, region))

    def filter_stacks(
        self,
        *,
        focus: Patterns = None,
        hide: Patterns = None,
        collapse_recursion: bool | None = None,
        own_code: bool | None = None,
    ) -> "Trace":
        """The same trace, with filters that every analysis and export of stacks obeys. They add to earlier ones.

        A pattern is a name, a part of one or a regular expression. It is tried on each frame's function and module.

        Args:
            focus: Keep only the stacks that pass through a matching frame. Of several patterns, all must match.
            hide: Take matching frames out, so that their time goes to their callers. `"^kernel$"` is the whole kernel.
            collapse_recursion: Show a function that calls itself once.
            own_code: Charge self time to the innermost Python function, and that of code without a name to its
                nearest named caller, as the commands and the TUI do.

        Example:
            >>> sysprof.analysis.top_functions(trace.filter_stacks(focus="main", hide="^kernel$"))
        """
        filters = self._view.stack_filters.added(focus, hide, collapse_recursion, own_code)
        return Trace(replace(self._view, stack_filters=filters))

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the trace, with its symbols, as a folder that opens on any machine. Stack filters are not kept.

        Args:
            path: The folder to make.
            force: Replace a saved trace of that name.

        Example:
            >>> trace.between("1s", "2s").save("one-second.sysprof")
        """
        from sysprof.trace.saved.writer import save

        save(self._view, path, force=force)


def view_of(trace: Trace) -> View:
    """The keyed tables behind a Trace, for sysprof's own modules. Every analysis begins with it."""
    if not isinstance(trace, Trace):
        raise Error(f"This needs a Trace, but got {type(trace).__name__}. {_how_to_get_a_trace(trace)}")
    return trace._view


def _how_to_get_a_trace(given: object) -> str:
    if isinstance(given, pl.LazyFrame | pl.DataFrame):
        return "Pass the Trace that the table came from, narrowed with trace.only(...) or trace.between(...)."
    if isinstance(given, str | os.PathLike):
        return f"Pass sysprof.open({os.fspath(given)!r})."
    return "Open one with sysprof.open(path). For many, sysprof.map_traces(function, paths) runs an analysis on each."
