"""The result of `sysprof diff`, for people."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sysprof import text
from sysprof.cli.output import heading_and_problems, layout
from sysprof.cli.output.layout import Column, figures, names
from sysprof.cli.output.terminal import Line
from sysprof.cli.trace_arguments import Selection

if TYPE_CHECKING:
    import polars as pl

MEASURES = {"duration": "duration", "cpu": "CPU time", "off_cpu": "waiting time", "disk": "disk time"}

_USUAL_ROWS = 10
_NOISE = "~"


def diff_lines(
    old: Selection, new: Selection, commands_only: bool, tables: dict[str, "pl.DataFrame"], top: int | None
) -> list[Line]:
    lines = heading_and_problems.title(old, "Before  ") + heading_and_problems.title(new, "After   ")
    if commands_only:
        lines += layout.paragraph("Only the recorded commands; --all compares every process.", prefix="")
    totals = tables["totals"].drop_nulls("change_ns")
    lines += layout.heading("Totals") + layout.table(
        *_change(totals),
        figures("", totals["change_ratio"], "{:+.1%}".format),
        names("Measure", (MEASURES.get(measure, measure) for measure in totals["measure"])),
    )
    parts = (
        ("functions", "Functions", "self time", _functions),
        ("processes", "Processes", "CPU time", _processes),
        ("waits", "Waits", "", _waits),
        ("disk", "Disk", "time in requests", _disk),
        ("calls", "Calls", "", _calls),
    )
    for key, title, detail, columns in parts:
        rows = tables[key].head(_USUAL_ROWS if top is None else top or tables[key].height)
        if rows.is_empty():
            continue
        if "before_count" in rows.columns and rows["before_count"].has_nulls() != rows["after_count"].has_nulls():
            recorded = new if rows["before_count"].has_nulls() else old
            lines += layout.heading(title, f"cannot be compared: only {recorded.name} has them")
        else:
            lines += layout.heading(title, detail) + layout.table(*columns(rows))
    if any((_NOISE, "") in line for line in lines):
        lines += [
            layout.BLANK,
            *layout.paragraph(f"{_NOISE} marks a change that is within the sampling noise.", prefix=""),
        ]
    return lines


def _signed(spell: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda change: ("+" if change > 0 else "") + spell(change)


def _change(rows: "pl.DataFrame") -> list[Column]:
    moved = (rows["change_ns"] != 0).fill_null(True)
    noise = rows["within_noise"] & moved if "within_noise" in rows.columns else [False] * rows.height
    return [
        figures("Change", rows["change_ns"], _signed(text.duration), style="bold"),
        Column("", [_NOISE if within else "" for within in noise]),
        figures("Before", rows["before_ns"], text.duration),
        figures("After", rows["after_ns"], text.duration),
    ]


def _from_to(header: str, rows: "pl.DataFrame", what: str, spell: Callable[[Any], str], optional: bool) -> Column:
    pairs = zip(rows[f"before_{what}"], rows[f"after_{what}"], strict=True)
    cells = (None if None in pair else " → ".join(map(spell, pair)) for pair in pairs)
    return figures(header, cells, str, optional=optional)


def _count(header: str, rows: "pl.DataFrame", optional: bool = True) -> Column:
    return _from_to(header, rows, "count", "{:,}".format, optional)


def _functions(rows: "pl.DataFrame") -> list[Column]:
    shares = _from_to("Share", rows, "share", text.percent, optional=not rows["change_ns"].has_nulls())
    return [*_change(rows), shares, names("Module", rows["module"]), names("Function", rows["function"])]


def _processes(rows: "pl.DataFrame") -> list[Column]:
    return [*_change(rows), _count("Processes", rows), names("Name", rows["process"])]


def _waits(rows: "pl.DataFrame") -> list[Column]:
    why = (heading_and_problems.wait_name(*wait) for wait in rows.select("state", "reason").iter_rows())
    return [*_change(rows), _count("Waits", rows), names("Why", why), names("Process", rows["process"])]


def _disk(rows: "pl.DataFrame") -> list[Column]:
    amounts = (_from_to("Bytes", rows, "bytes", text.size, optional=True), _count("Requests", rows))
    return [*_change(rows), *amounts, names("Op", rows["op"]), names("Process", rows["process"])]


def _calls(rows: "pl.DataFrame") -> list[Column]:
    return [_count("Calls", rows, optional=False), *_change(rows), names("Function", rows["function"])]
