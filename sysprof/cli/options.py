"""Arguments and options that several commands share."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

import typer

_UNITS_NS = {
    "ns": 1, "us": 10**3, "μs": 10**3, "ms": 10**6, "": 10**9, "s": 10**9, "sec": 10**9, "m": 60 * 10**9,
    "min": 60 * 10**9, "h": 3600 * 10**9,
}  # fmt: skip
_NUMBER_AND_UNIT = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*(\D*)")


def _quantity(text: str, units: dict[str, int], wanted: str) -> Decimal:
    """A comma is refused: `1,500` is a thousand times more in one country than in the next."""
    match = _NUMBER_AND_UNIT.fullmatch(str(text).strip().casefold())
    if not match or match[2] not in units:
        advice = " Use a point for decimals, and no commas." if "," in text else ""
        raise typer.BadParameter(f"{text!r} is not {wanted}.{advice}")
    value = Decimal(match[1].replace("_", "")) * units[match[2]]
    if value < 0:
        raise typer.BadParameter(f"{text!r} is negative.")
    return value


def time_ns(text: str) -> int:
    """`1.5s`, `200ms`, `2m`. A bare number is seconds."""
    return round(_quantity(text, _UNITS_NS, "a time, such as 1.5s, 200ms, 50us or 2m"))


def percentage(text: str) -> float:
    return float(_quantity(text, {"": 1, "%": 1}, "a percentage, such as 10 or 2.5%"))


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
