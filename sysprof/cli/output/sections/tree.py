"""The process tree."""

import re
from typing import Any

import polars as pl

from sysprof import analysis, text
from sysprof.analysis import overview
from sysprof.cli.output import layout
from sysprof.cli.output.layout import figures, names
from sysprof.cli.output.sections.section import Request, sizes, times
from sysprof.cli.output.terminal import Line

_DEEPEST_INDENT = 12
_PROGRAM_FOLDER = re.compile(r'^[^"\s]*[\\/]|(?<=^")[^"]*[\\/]')


def measure(request: Request) -> dict[str, Any]:
    tree = analysis.process_tree(request.trace)
    shown = request.first(overview.most_telling_first(tree), 15).sort("place")
    return {**overview.process_counts(tree), "processes": shown.drop("place", "thread_key", "tid", "thread")}


def lines(_request: Request, result: dict[str, Any]) -> list[Line]:
    rows = result["processes"]
    if rows.is_empty():
        return []
    counts = [f"{result[key]:,} {key}" for key in ("started", "ended", "failed") if result[key]]
    written = rows.with_columns(
        read_bytes=pl.coalesce("disk_read_bytes", "read_bytes"),
        written_bytes=pl.coalesce("disk_written_bytes", "written_bytes"),
    )
    return [
        *layout.heading("Process tree", ", ".join([f"{result['count']:,} in all", *counts])),
        *layout.table(
            figures("PID", rows["pid"], str),
            *times(rows, CPU="cpu_ns"),
            figures("Lived", rows["end_ns"] - rows["start_ns"], text.duration, optional=True),
            figures("Exit", rows["exit_code"], _exit_code),
            *sizes(written, optional=True, Read="read_bytes", Written="written_bytes", Dirtied="dirtied_bytes"),
            *times(rows, optional=True, Start="start_ns"),
            names("Command", _indented(rows), keep_end=False),
        ),
        *layout.more(result["count"] - rows.height),
    ]


def _exit_code(code: int) -> str:
    """Windows' statuses are known by their hexadecimal form."""
    return str(code) if abs(code) < 1 << 16 else f"0x{code & 0xFFFFFFFF:08X}"


def _indented(rows: pl.DataFrame) -> list[str]:
    """A process stands under its parent only if that is shown, so that it never seems another's child."""
    depths: dict[int, int] = {}
    commands = []
    for key, parent, name, line in rows.select("process_key", "parent_key", "process", "command_line").iter_rows():
        depths[key] = depths.get(parent, -1) + 1
        commands.append(
            "  " * min(depths[key], _DEEPEST_INDENT) + (_PROGRAM_FOLDER.sub("", line or "") or name or "unnamed")
        )
    return commands
