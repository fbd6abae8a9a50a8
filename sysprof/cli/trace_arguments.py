"""From the command line's words to a narrowed Trace."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sysprof import text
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

    @property
    def range_ns(self) -> tuple[int, int]:
        from sysprof.trace.trace import view_of

        return view_of(self.trace).start_ns, view_of(self.trace).end_ns

    def problems_so_far(self) -> "pl.DataFrame":
        """Those of the tables that were used. `Trace.problems` would build all the others first."""
        from sysprof.trace.trace import view_of

        return view_of(self.trace).store.problems.table()

    def as_json(self) -> dict[str, Any]:
        start_ns, end_ns = self.range_ns
        chosen = {"pids": self.filters.pid or [], "processes": self.filters.process or [], "event": self.event}
        return {"start_ns": start_ns, "end_ns": end_ns, **chosen}


def open_trace(file: str, symbols: Symbols, *, stacks: bool = True) -> "Trace":
    from sysprof.backends.inputs.open import open_for, symbol_options

    return open_for(
        file, symbol_options(symbols.symbols or (), symbols.kallsyms, symbols.symbol_servers), stacks=stacks
    )


def select(file: str, filters: Filters, symbols: Symbols, *, stacks: bool = True) -> Selection:
    return narrow(file, open_trace(file, symbols, stacks=stacks), filters)


def narrow(name: str, trace: "Trace", filters: Filters, fellow: "Trace | None" = None) -> Selection:
    """A filter that matches nothing is a slip, which an empty result would hide.

    In a comparison it is enough that a process is in the `fellow` trace.
    """
    from sysprof.trace import user_choices

    fellows = [fellow] if fellow else []
    try:
        user_choices.check_pids(trace, filters.pid or (), *fellows)
        processes = user_choices.process_names(trace, filters.process, *fellows) if filters.process else None
        event = None if filters.event is None else user_choices.event_name(trace, filters.event)
    except Error as error:
        raise Error(f"{name}: {error}") from error
    if (filters.from_ns or 0) > trace.info.duration_ns:
        raise Error(
            f"{name} lasts {text.duration(trace.info.duration_ns)}, but --from is {text.duration(filters.from_ns)}. "
            "Times count from the trace's start, and a bare number is seconds."
        )
    trace = trace.between(filters.from_ns, filters.to_ns).only(pid=filters.pid or None, process=processes)
    return Selection(name, trace, filters, event)


def keys_in_role(trace: "Trace", role: str) -> "pl.Series":
    from sysprof.trace.trace import view_of

    return view_of(trace).store.frame("processes").filter(role=role)["process_key"]


def recorded_command(trace: "Trace") -> "Trace | None":
    """The part that belongs to the process tree that the recorder started, if it started one."""
    keys = keys_in_role(trace, "command")
    return trace.only(process_key=keys) if len(keys) else None
