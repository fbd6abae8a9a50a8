"""Lists what programs may rely on, as `fixtures/released-surface.txt` has it.

A line is `SUBJECT: item item ...`. The items of `positional` and `columns` are in order, since callers go by place.
"""

import inspect
import io
import json
from contextlib import redirect_stdout
from pathlib import Path

import polars as pl
import typer

import sysprof
from sysprof.cli.app import command_line

TRACE = Path(__file__).resolve().parents[2] / "fixtures" / "saved" / "version-1.sysprof.zip"
IN_ORDER = ("positional", "columns")
_JSON_COMMANDS = (["info", TRACE], ["report", TRACE], ["explain", TRACE], ["diff", TRACE, TRACE])
_NEEDING_MORE = {"callers": ["main"], "callees": ["main"], "stack": [0]}


def surface():
    trace = sysprof.open(TRACE)
    return dict([*_signatures(), *_columns(trace), *_options(), *_json_keys()])


def _signatures():
    owners = {"sysprof": sysprof, "analysis": sysprof.analysis, "export": sysprof.export, "Trace": sysprof.Trace}
    for title, owner in owners.items():
        names = getattr(owner, "__all__", None) or [name for name in dir(owner) if not name.startswith("_")]
        yield f"names {title}", sorted(names)
        for name in names:
            if inspect.isfunction(function := getattr(owner, name)):
                parameters = inspect.signature(function).parameters.values()
                yield f"positional {title}.{name}", [p.name for p in parameters if p.kind != p.KEYWORD_ONLY]
                yield f"keywords {title}.{name}", [p.name for p in parameters if p.kind != p.POSITIONAL_ONLY]


def _columns(trace):
    tables = {f"Trace.{name}": getattr(trace, name) for name in dir(sysprof.Trace) if not name.startswith("_")}
    for name in sysprof.analysis.__all__:
        if inspect.isfunction(function := getattr(sysprof.analysis, name)):
            needed = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
            traces = [trace for parameter in needed if parameter.annotation in (sysprof.Trace, "Trace")]
            if len(arguments := traces + _NEEDING_MORE.get(name, [])) == len(needed):
                tables[f"analysis.{name}"] = function(*arguments)
    for name, table in tables.items():
        if isinstance(table, pl.DataFrame | pl.LazyFrame):
            yield (
                f"columns {name}",
                [f"{column}={dtype.base_type()}" for column, dtype in table.collect_schema().items()],
            )


def _options():
    for name, command in typer.main.get_command(command_line()).commands.items():
        yield f"options {name}", [word for option in command.params for word in option.opts if word.startswith("-")]


def _json_keys():
    for words in _JSON_COMMANDS:
        with redirect_stdout(io.TextIOWrapper(io.BytesIO())) as printed:
            command_line()([*map(str, words), "--json"], standalone_mode=False)
        yield f"json {words[0]}", sorted(set(_paths(json.loads(printed.buffer.getvalue()))))


def _paths(value, prefix=""):
    if isinstance(value, dict):
        for key, member in value.items():
            yield prefix + key
            yield from _paths(member, f"{prefix}{key}.")
    elif isinstance(value, list):
        for member in value:
            yield from _paths(member, prefix)


if __name__ == "__main__":
    for subject, items in surface().items():
        if items:
            print(f"{subject}:", *items)
