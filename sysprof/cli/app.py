"""Registers the commands, and turns every way that one can end into an exit status."""

import difflib
import errno
import inspect
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated, Any, NoReturn

import typer

from sysprof._version import __version__
from sysprof.cli.commands.diff import diff
from sysprof.cli.commands.doctor import doctor
from sysprof.cli.commands.explain import explain
from sysprof.cli.commands.export import export
from sysprof.cli.commands.fleet import fleet
from sysprof.cli.commands.import_ import import_
from sysprof.cli.commands.info import info
from sysprof.cli.commands.mark import mark
from sysprof.cli.commands.query import query
from sysprof.cli.commands.record import record
from sysprof.cli.commands.report import report
from sysprof.cli.commands.top import top
from sysprof.cli.commands.view import demo, view
from sysprof.cli.options import OptionGroup
from sysprof.cli.output import terminal
from sysprof.errors import Error

_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo, "record": record, "explain": explain, "report": report, "info": info, "diff": diff, "query": query,
    "fleet": fleet, "export": export, "import": import_, "view": view, "top": top,
    "mark": mark, "doctor": doctor,
}  # fmt: skip
_OWN_OPTIONS = ("-h", "--help", "-V", "--version", "--install-completion", "--show-completion")


def run(arguments: Sequence[str]) -> NoReturn:
    words = with_command(list(arguments))
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115, PTH123
    # Under PYTHONUNBUFFERED a write goes straight to the system, which may take only a part of it and raise nothing.
    if isinstance(raw := getattr(sys.stdout, "buffer", None), io.FileIO):
        sys.stdout = open(raw.fileno(), "w", 1, sys.stdout.encoding, sys.stdout.errors, closefd=False)  # noqa: SIM115
    with _signals_as_exits():
        # Given its arguments, typer does not expand the * of a query as a glob on Windows.
        command_line()(words, prog_name="sysprof")
    sys.exit(0)


def command_line() -> typer.Typer:
    # Rich's help pages take longer to import than polars.
    app = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
        subcommand_metavar="[FILE] | COMMAND [ARGS]...",
    )
    app.callback()(_sysprof)
    for name, function in _COMMANDS.items():
        # What follows the recorded program's name is that program's, and SQL may begin with a -- comment.
        settings = {"allow_interspersed_args": name != "record", "ignore_unknown_options": name == "query"}
        app.command(name, context_settings=settings)(_as_command(function))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sysprof {__version__}")
        raise typer.Exit


def _sysprof(
    _version: Annotated[
        bool, typer.Option("--version", "-V", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Where did the time go? Records and reads Linux and Windows traces.

    \b
      sysprof demo                 look around a sample trace
      sysprof record -- make -j8   record a command, and say why it was slow
      sysprof perf.data            open a perf.data, an .etl or a saved trace

    `sysprof COMMAND --help` lists a command's options.
    """


def with_command(words: list[str]) -> list[str]:
    """`sysprof FILE` is short for `sysprof view FILE`. A word that is no file, and nearly a command, is a slip."""
    if not words:
        return ["view"] if terminal.is_interactive(sys.stdout) else ["--help"]
    first = words[0]
    if first == "help" and not os.path.lexists(first):
        return [*words[1:2], "--help"]
    if first in _COMMANDS or first in _OWN_OPTIONS:
        return words
    slip = first.isalpha() and (difflib.get_close_matches(first, _COMMANDS) or len(words) > 1)
    return words if slip and not os.path.lexists(first) else ["view", *words]


def _as_command(function: Callable[..., None]) -> Callable[..., None]:
    """The function as typer wants it: each OptionGroup spread into its options, and failures as one line."""
    own = inspect.signature(function, eval_str=True).parameters
    groups = {
        name: parameter.annotation
        for name, parameter in own.items()
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, OptionGroup)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    spread = [parameter for name, parameter in own.items() if name not in groups]
    spread += [member for group in members.values() for member in group.values()]

    def command(**values: Any) -> None:
        built = {name: group(**{key: values.pop(key) for key in members[name]}) for name, group in groups.items()}
        with _failures_as_exits():
            function(**values, **built)
            sys.stdout.flush()

    command.__doc__ = function.__doc__
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    command.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in spread]
    )
    return command


@contextmanager
def _failures_as_exits() -> Iterator[None]:
    try:
        yield
    except Error as error:
        _fail(str(error))
    except MemoryError:
        _fail("Out of memory. `sysprof import` the trace first, or narrow it with --from, --to or --pid.")
    except OSError as error:
        # Whoever closed the pipe has what it wanted. Windows reports that as an invalid argument.
        if isinstance(error, BrokenPipeError) or (
            os.name == "nt" and error.errno == errno.EINVAL and not error.filename
        ):
            _abandon_stdout()
            raise typer.Exit from None
        _fail(f"Cannot use {error.filename or 'a file that this command writes'}: {error.strerror or error}.")
    except BaseException as error:
        if sys.flags.dev_mode or type(error).__module__.partition(".")[0] not in ("polars", "pyo3_runtime"):
            raise
        cause = str(error).strip().partition("\n")[0]
        _fail(f"A query failed: {cause}. The trace is damaged, or this is a bug; PYTHONDEVMODE=1 shows where.")


def _fail(message: str) -> NoReturn:
    _abandon_stdout()
    with suppress(OSError):
        terminal.show([[("sysprof: ", "bold red"), (message, "")]], err=True)
    raise typer.Exit(1)


def _abandon_stdout() -> None:
    """Python would try once more at exit to write what is left, and print that failure too."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _signals_as_exits() -> Iterator[None]:
    """So that a terminated command removes its half-written output and its temporary files, as on Ctrl-C."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [number for number in numbers if in_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
