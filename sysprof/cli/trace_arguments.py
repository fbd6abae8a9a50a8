"""From the command line's words to a narrowed Trace."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from sysprof.cli.options import Filters, Symbols
from sysprof.errors import Error

if TYPE_CHECKING:
    import polars as pl

    from sysprof.trace.trace import Trace


@dataclass(frozen=True)
class Selection:
    """What the user asked to see of a file."""

    name: str
    trace: "Trace"
    filters: Filters
    event: str | None
    """The full name of `--event`."""
    command_only: bool = False
    """Whether it was narrowed to the recorded command without the user's asking."""

    @property
    def range_ns(self) -> tuple[int, int]:
        from sysprof.trace.trace import view_of

        return view_of(self.trace).start_ns, view_of(self.trace).end_ns

    def on_command(self) -> "Selection":
        """The recorded command alone, unless there is none or the user chose processes."""
        from sysprof.trace.user_choices import recorded_command

        command = None if self.filters.chooses_processes else recorded_command(self.trace)
        return replace(self, trace=command, command_only=True) if command else self

    def wants_own_code(self, *, native: bool, as_json: bool) -> bool:
        """Whether self time should go to the code that a user can act on, and not to the `native` function that ran.

        In JSON, code without a name has always had rows of its own. That changes only for a trace with Python frames.
        """
        from sysprof.trace.frame_names import PYTHON_KIND
        from sysprof.trace.trace import view_of

        return not native and (not as_json or PYTHON_KIND in view_of(self.trace).store.frame("modules")["kind"])

    def charged(self, *, native: bool, as_json: bool) -> "Selection":
        own_code = self.wants_own_code(native=native, as_json=as_json)
        return replace(self, trace=self.trace.filter_stacks(own_code=own_code))

    def problems_so_far(self) -> "pl.DataFrame":
        from sysprof.trace.trace import view_of

        return view_of(self.trace).store.problems_so_far()

    def bearing(self, problems: "pl.DataFrame") -> "pl.DataFrame":
        """The problems to print: other programs' missing symbols say nothing about the chosen ones."""
        from sysprof.analysis.subject_problems import bearing_on
        from sysprof.trace.trace import view_of

        return bearing_on(view_of(self.trace), problems)

    def as_json(self) -> dict[str, Any]:
        start_ns, end_ns = self.range_ns
        filters = self.filters
        chosen = {"pids": filters.pid or [], "processes": filters.process or [], "event": self.event}
        lists = {"cgroups": filters.cgroup, "region": filters.region, "focus": filters.focus, "hide": filters.hide}
        return {
            "start_ns": start_ns,
            "end_ns": end_ns,
            **chosen,
            **{key: given for key, given in lists.items() if given},
        }


def open_trace(file: str, symbols: Symbols, filters: Filters | None = None, *, stacks: bool = True) -> "Trace":
    """The whole trace. Of the filters only the logs are used here. Without `stacks`, those wait until they are used."""
    from sysprof.backends.inputs.open import open_for, symbol_options
    from sysprof.trace.trace import view_of

    options = symbol_options(symbols.symbols or (), symbols.kallsyms, symbols.symbol_servers)
    trace = open_for(file, options, stacks=stacks)
    if filters and filters.log:
        from sysprof.backends.logs.load import add_logs

        add_logs(view_of(trace).store, filters.log, filters.time_zone)
    return trace


def select(file: str, filters: Filters, symbols: Symbols, *, stacks: bool = True) -> Selection:
    return narrow(file, open_trace(file, symbols, filters, stacks=stacks), filters)


def narrow(name: str, trace: "Trace", filters: Filters, fellows: Sequence["Trace"] = ()) -> Selection:
    """A filter that matches nothing is a slip, which an empty result would hide.

    In a comparison it is enough that a process or a function is in one of the `fellows`.
    """
    from sysprof.trace import user_choices
    from sysprof.trace.trace import Trace, view_of

    try:
        ends_ns = user_choices.range_ns(trace.info, filters.start, filters.end, filters.time_zone)
        trace = Trace(view_of(trace).between(*ends_ns))
        trace = user_choices.of_processes(trace, filters.pid, filters.process, filters.cgroup, fellows)
        trace = trace.only(region=filters.region)
        trace = trace.filter_stacks(
            focus=filters.focus, hide=filters.hide, collapse_recursion=filters.collapse_recursion
        )
        user_choices.check_patterns(trace, *fellows)
        event = None if filters.event is None else user_choices.event_name(trace, filters.event)
    except Error as error:
        raise Error(f"{name}: {error}") from error
    return Selection(name, trace, filters, event)


def keys_in_role(trace: "Trace", role: str) -> "pl.Series":
    from sysprof.trace import thread_choice
    from sysprof.trace.trace import view_of

    return thread_choice.keys_in_role(view_of(trace).store, role)
