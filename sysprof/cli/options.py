"""Arguments and options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

import typer

from sysprof import times
from sysprof.errors import Error


@contextmanager
def _as_wrong_usage() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise typer.BadParameter(str(error)) from error


def time_ns(typed: str) -> int:
    with _as_wrong_usage():
        return times.duration_ns(str(typed))


def percentage(typed: str) -> float:
    with _as_wrong_usage():
        return float(times.quantity(typed, {"": 1, "%": 1}, "a percentage, such as 10 or 2.5%"))


def _rows(text: str) -> int:
    if not text.strip().isdecimal():
        raise typer.BadParameter(f"{text!r} is not a number of rows. 0 stands for all.")
    return min(int(Decimal(text)), 2**31)


File = Annotated[
    str, typer.Argument(metavar="FILE", help="A perf.data, an .etl, an archive of one, a saved trace, or - for stdin.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Everything = Annotated[bool, typer.Option("--all", help="Show all processes, not only the recorded command.")]
Native = Annotated[
    bool, typer.Option("--native", help="Charge time to the native function that ran, not its Python or named caller.")
]
Top = Annotated[
    int | None,
    typer.Option(
        "--top", "-n", parser=_rows, metavar="N", help="Rows in each table; 0 for all. JSON has all by default."
    ),
]


@dataclass(frozen=True)
class OptionGroup:
    """A command's parameter of such a type stands for all the options that are its fields."""


def _repeatable(flag: str, metavar: str, help_text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help_text} Repeatable.")


@dataclass(frozen=True)
class Filters(OptionGroup):
    pid: Annotated[list[int] | None, _repeatable("--pid", "PID", "Only this process.")] = None
    process: Annotated[list[str] | None, _repeatable("--process", "NAME", "Only processes of this name.")] = None
    cgroup: Annotated[list[str] | None, _repeatable("--cgroup", "NAME", "Only this cgroup, container or unit.")] = None
    event: Annotated[
        str | None, typer.Option("--event", metavar="NAME", help="Count this event in place of the CPU samples.")
    ] = None
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Start here: 1.5s, 200ms, or a clock time: 14:03:07.2.")
    ] = None
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="End here.")] = None
    region: Annotated[
        str | None, typer.Option("--region", metavar="NAME", help="Only the time inside the regions of this name.")
    ] = None
    focus: Annotated[
        list[str] | None, _repeatable("--focus", "REGEX", "Only stacks through such a function or module.")
    ] = None
    hide: Annotated[
        list[str] | None, _repeatable("--hide", "REGEX", "Fold such functions or modules into their callers.")
    ] = None
    collapse_recursion: Annotated[
        bool, typer.Option("--collapse-recursion", help="Show a function that calls itself once.")
    ] = False

    log: Annotated[list[str] | None, _repeatable("--log", "FILE", "Lay this log on the timeline.")] = None
    time_zone: Annotated[
        str | None,
        typer.Option("--time-zone", metavar="ZONE", help="Of logs and clock times. Default: this machine's."),
    ] = None

    def __post_init__(self) -> None:
        from_ns, to_ns = self.from_ns, self.to_ns
        if to_ns is not None and to_ns <= (from_ns or 0):
            raise typer.BadParameter("the range is empty: --to must be later than --from.")
        if "" in (self.focus or []) + (self.hide or []):
            raise typer.BadParameter("the pattern of --focus or --hide is empty.")

    @property
    def from_ns(self) -> int | None:
        """None also for a clock time, which has no place until the trace is open."""
        return None if self.start is None or times.is_clock_time(self.start) else time_ns(self.start)

    @property
    def to_ns(self) -> int | None:
        return None if self.end is None or times.is_clock_time(self.end) else time_ns(self.end)

    @property
    def chooses_processes(self) -> bool:
        return bool(self.pid or self.process or self.cgroup)

    @property
    def filters_stacks(self) -> bool:
        return bool(self.focus or self.hide or self.collapse_recursion)


@dataclass(frozen=True)
class Symbols(OptionGroup):
    symbols: Annotated[
        list[str] | None,
        typer.Option("--symbols", metavar="PATH", help="A binary, debug file, folder or copied root. Repeatable."),
    ] = None
    kallsyms: Annotated[
        str | None, typer.Option("--kallsyms", metavar="FILE", help="A copy of the recorded machine's /proc/kallsyms.")
    ] = None
    symbol_servers: Annotated[
        bool, typer.Option("--symbol-servers", help="Download symbols from DEBUGINFOD_URLS and _NT_SYMBOL_PATH.")
    ] = False
