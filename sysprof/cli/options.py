"""Arguments and options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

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
Top = Annotated[
    int | None,
    typer.Option(
        "--top", "-n", parser=_rows, metavar="N", help="Rows in each table; 0 for all. JSON has all by default."
    ),
]


@dataclass(frozen=True)
class OptionGroup:
    """A command's parameter of such a type stands for all the options that are its fields."""


@dataclass(frozen=True)
class Filters(OptionGroup):
    pid: Annotated[list[int] | None, typer.Option("--pid", metavar="PID", help="Only this process. Repeatable.")] = None
    process: Annotated[
        list[str] | None, typer.Option("--process", metavar="NAME", help="Only processes of this name. Repeatable.")
    ] = None
    event: Annotated[
        str | None, typer.Option("--event", metavar="NAME", help="Count this event in place of the CPU samples.")
    ] = None
    from_ns: Annotated[
        int | None, typer.Option("--from", parser=time_ns, metavar="TIME", help="Start here: 1.5s, 200ms.")
    ] = None
    to_ns: Annotated[int | None, typer.Option("--to", parser=time_ns, metavar="TIME", help="End here.")] = None

    def __post_init__(self) -> None:
        if self.to_ns is not None and self.to_ns <= (self.from_ns or 0):
            raise typer.BadParameter("the range is empty: --to must be later than --from.")

    @property
    def chooses_processes(self) -> bool:
        return bool(self.pid or self.process)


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
