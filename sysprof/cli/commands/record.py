"""`sysprof record`."""

import os
import re
import signal
import sys
from contextlib import suppress
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sysprof.cli.options import Force, time_ns
from sysprof.errors import Error

if TYPE_CHECKING:
    from sysprof.backends.recorder.record import Outcome
    from sysprof.backends.recorder.request import Request
    from sysprof.backends.recorder.signals import Interrupts

_SIZE = re.compile(r"(\d[\d_]*\.?\d*|\.\d+)\s*(?:([kmgt])i?)?(?:b|bytes?)?")


class Stacks(StrEnum):
    dwarf = "dwarf"
    fp = "fp"
    none = "none"


def size_bytes(text: str) -> int:
    """`500M`, `2GiB`, `1.5 GB`: powers of 1024, as for perf and dd. A bare number is bytes."""
    match = _SIZE.fullmatch(str(text).strip().casefold())
    if not match:
        raise typer.BadParameter(f"{text!r} is not a size, such as 500M or 2G.")
    return int(Decimal(match[1].replace("_", "")) * 1024 ** " kmgt".index(match[2] or " "))


def record(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="A program and its arguments.")
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="OUT", help="The trace to write. Default: NAME.sysprof.")
    ] = None,
    duration_ns: Annotated[
        int | None,
        typer.Option("--duration", "-d", parser=time_ns, metavar="SECONDS", help="Stop then, and end the command."),
    ] = None,
    pid: Annotated[
        int | None, typer.Option("--pid", "-p", metavar="PID", help="A running process, with its children.")
    ] = None,
    frequency_hz: Annotated[
        int | None, typer.Option("--frequency", "-F", metavar="HZ", help="CPU samples a second, on each CPU.")
    ] = None,
    stacks: Annotated[
        Stacks, typer.Option(help="Of CPU samples. dwarf suits any program; fp is cheaper, but needs frame pointers.")
    ] = Stacks.dwarf,
    wait_stacks: Annotated[
        Stacks | None, typer.Option(help="Of waits and disk requests. Default: fp. dwarf makes large traces.")
    ] = None,
    calls: Annotated[
        list[str] | None,
        typer.Option(metavar="BINARY:FUNCTION", help="Count and time every call. Repeatable; takes globs. Linux."),
    ] = None,
    cpu_only: Annotated[
        bool, typer.Option("--cpu-only", help="Leave out waits, disks and page faults, for the least slowdown.")
    ] = False,
    runtimes: Annotated[
        bool, typer.Option("--runtimes", help="Set the variables that make Java, Node and .NET name their code.")
    ] = False,
    last_ns: Annotated[
        int | None,
        typer.Option("--last", parser=time_ns, metavar="SECONDS", help="Keep only the end. SIGUSR2 saves and goes on."),
    ] = None,
    until: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RULE",
            help="Stop at 'cpu > 90% for 5s', 'cpu(NAME) > 150%', 'disk > 50ms', 'log FILE ~ REGEX' or 'exit PID'.",
        ),
    ] = None,
    repeat: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Run the command N times, and save the runs in the folder OUT for diff."),
    ] = None,
    max_size_bytes: Annotated[
        int | None,
        typer.Option("--max-size", parser=size_bytes, metavar="SIZE", help="Stop recording at this size. Default: 1G."),
    ] = None,
    force: Force = False,
) -> None:
    """Record a command, a running process or the whole machine, and say why it was slow.

    \b
      sysprof record -- make -j8   until the command ends; exits with its status
      sysprof record -p 1234       until the process ends, or Ctrl-C
      sysprof record -d 10         the whole machine, for 10 seconds

    It takes the most that the machine allows. With sudo that is everything, and the command still runs as you.
    """
    environment = _first_environment()
    from sysprof.backends.recorder.record import free_name
    from sysprof.backends.recorder.request import DEFAULT_MAX_SIZE_BYTES, Request
    from sysprof.backends.recorder.signals import Interrupts
    from sysprof.backends.recorder.triggers import parse_trigger

    try:
        request = Request(
            command=tuple(command or ()), duration_s=None if duration_ns is None else duration_ns / 1e9, pid=pid,
            frequency_hz=frequency_hz, stacks=stacks.value, wait_stacks=wait_stacks and wait_stacks.value,
            calls=tuple(calls or ()), cpu_only=cpu_only, runtimes=runtimes, environment=environment,
            last_s=None if last_ns is None else last_ns / 1e9, until=tuple(until or ()),
            max_size_bytes=DEFAULT_MAX_SIZE_BYTES if max_size_bytes is None else max_size_bytes,
        )  # fmt: skip
        for rule in request.until:
            parse_trigger(rule)
    except Error as error:
        raise typer.BadParameter(str(error)) from error
    if output == "-":
        raise typer.BadParameter("a trace is a folder, and cannot go to standard output.", param_hint="--output")
    if repeat and not command:
        raise typer.BadParameter("give the command to run.", param_hint="--repeat")
    path = os.fspath(free_name(command, pid, "-runs" if repeat else ".sysprof")) if output is None else output
    interrupts = Interrupts()
    if repeat:
        raise typer.Exit(_record_series(request, path, repeat, force, interrupts))
    outcome, warnings = _record_once(request, path, force, interrupts)
    from sysprof.cli.output import record_summary

    # After a hang-up there is no terminal to write to.
    with suppress(OSError):
        record_summary.show(outcome, path, warnings, _as_root(request, force=output is not None))
    raise typer.Exit(_exit_status(outcome.result.status, interrupts.signals))


def _record_once(request: "Request", path: str, force: bool, interrupts: "Interrupts") -> tuple["Outcome", list[str]]:
    """Also gives the warnings that have been shown."""
    from sysprof.backends.recorder.record import record_and_save
    from sysprof.backends.recorder.sudo import advises_sudo
    from sysprof.cli.output import record_status

    try:
        with interrupts.catching(), record_status.showing(request) as status:
            return record_and_save(
                request, path, force, interrupts, status.warn, status.name_raw_folder
            ), status.warnings
    except Error as error:
        if advises_sudo(str(error)):
            raise Error(f"{error} With sudo: {_as_root(request, force=False)}") from error
        raise


def _record_series(request: "Request", folder: str, count: int, force: bool, interrupts: "Interrupts") -> int:
    from sysprof.backends.recorder.series import prepare_runs, set_aside
    from sysprof.cli.output import record_summary

    for number, path in enumerate(prepare_runs(folder, count, force), 1):
        outcome, warnings = _record_once(request, os.fspath(path), False, interrupts)
        with suppress(OSError):
            record_summary.show_run(outcome, number, count, warnings)
        if outcome.result.status or interrupts.signals:
            with suppress(OSError):
                record_summary.show_stopped_series(folder, number - 1, set_aside(path))
            return _exit_status(outcome.result.status, interrupts.signals) or 128 + interrupts.signals[0]
    with suppress(OSError):
        record_summary.show_series(outcome, folder, count, _as_root(request, force=True))
    return 0


def _as_root(request: "Request", force: bool) -> str:
    """This command again. `force` lets it replace the lesser recording that has just been made."""
    from sysprof.backends.recorder.sudo import sudo_line

    rest = sys.argv[2:]
    own_options = rest[: len(rest) - len(request.command)]
    return sudo_line(
        ["record", *(["--force"] if force and "--force" not in own_options else ()), *rest], request.command[:1]
    )


def _exit_status(command_status: int | None, signals: list[int]) -> int:
    if command_status is None:
        return next((128 + number for number in signals if number != signal.SIGINT), 0)
    if sys.platform == "win32":
        # Codes such as 0xC0000005 must fit a C int on their way out.
        return (command_status + 2**31) % 2**32 - 2**31
    return command_status if command_status >= 0 else 128 - command_status


def _first_environment() -> dict[str, str]:
    """The environment as we got it. Python and polars add variables, which the command must not see."""
    with suppress(OSError):
        entries = (os.fsdecode(entry).partition("=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
        if first := {name: value for name, equals, value in entries if name and equals}:
            return first
    return dict(os.environ)
