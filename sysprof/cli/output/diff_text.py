"""The result of `sysprof diff`, for people."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from sysprof import text
from sysprof.cli.comparison import Comparison, Side
from sysprof.cli.output import heading_and_problems, layout
from sysprof.cli.output.gate_text import MEASURES, GateText, interval
from sysprof.cli.output.layout import Column, figures, names
from sysprof.cli.output.terminal import Line

if TYPE_CHECKING:
    import polars as pl

_USUAL_ROWS = 10
_NOISE = "~"


@dataclass(frozen=True)
class Block:
    """A heading and a table, which the terminal and Markdown each draw in their way."""

    title: str
    detail: str
    columns: list[Column]


def diff_lines(
    sides: Comparison, tables: dict[str, "pl.DataFrame"], grown: "pl.DataFrame", gate: GateText, top: int | None
) -> list[Line]:
    lines = _title(sides.before, "Before  ", sides.has_many_runs) + _title(sides.after, "After   ", sides.has_many_runs)
    if sides.commands_only:
        lines += layout.paragraph("Only the recorded commands; --all compares every process.", prefix="")
    shown = list(blocks(sides, tables, grown, top))
    for block in shown:
        lines += layout.heading(block.title, block.detail) + layout.table(*block.columns)
    for sentence in filter(None, (legend(sides, shown), gate.success, gate.doubt)):
        lines += [layout.BLANK, *layout.paragraph(sentence, prefix="")]
    return lines


def side_name(side: Side) -> str:
    return f"{side.name} ({len(side.runs):,} runs)" if len(side.runs) > 1 else side.name


def blocks(
    sides: Comparison, tables: dict[str, "pl.DataFrame"], grown: "pl.DataFrame", top: int | None
) -> Iterator[Block]:
    """The totals come first, and then what grew, if anything did."""
    if (totals := tables["totals"].drop_nulls("change_ns")).height:
        yield Block("Totals", "", _totals(totals))
    if grown.height:
        change = figures("Change", grown["change_ns"], _signed(text.duration), style="bold")
        yield Block("What grew", "", [change, Column("Kind", grown["kind"].to_list()), names("Name", grown["name"])])
    for key, (title, detail, columns) in _PARTS.items():
        rows = tables[key].head(_USUAL_ROWS if top is None else top or tables[key].height)
        if _has_no_names(rows):
            continue
        if _is_known(rows, "before") != _is_known(rows, "after"):
            recorded = sides.after if _is_known(rows, "after") else sides.before
            yield Block(title, f"cannot be compared: only {recorded.name} has them", [])
        elif sides.has_many_runs and top is None and key != "functions" and _is_all_noise(tables[key]):
            yield Block(title, "no change beyond the noise", [])
        else:
            yield Block(title, detail, columns(rows))


def legend(sides: Comparison, shown: list[Block]) -> str | None:
    if sides.has_many_runs:
        return (
            f"Figures are means; the totals have 90% intervals. {_NOISE} marks a change within the noise between runs."
        )
    if any(_NOISE in column.cells for block in shown for column in block.columns):
        return f"{_NOISE} marks a change that is within the sampling noise."
    return None


def _has_no_names(rows: "pl.DataFrame") -> bool:
    """True of no rows, and of the one nameless process of an imported profile."""
    return not any(isinstance(cell, str) for row in rows.iter_rows() for cell in row)


def _is_all_noise(rows: "pl.DataFrame") -> bool:
    return rows["within_noise"].fill_null(False).all()


def _is_known(rows: "pl.DataFrame", side: str) -> bool:
    return any(figure.count() for figure in rows if figure.name.startswith(f"{side}_"))


def _title(side: Side, label: str, many_runs: bool) -> list[Line]:
    """Of many runs it leaves out the range, which is each one's own."""
    return heading_and_problems.title(replace(side.first, name=side_name(side)), label, with_times=not many_runs)


def _signed(spell: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda change: ("+" if change > 0 else "") + spell(change)


def _noise(rows: "pl.DataFrame") -> Column:
    if "within_noise" not in rows.columns:
        return Column("", [])
    moved = (rows["change_ns"] != 0).fill_null(True) if "change_ns" in rows.columns else True
    return Column("", [_NOISE if within else "" for within in rows["within_noise"] & moved])


def _change(rows: "pl.DataFrame") -> list[Column]:
    ends = rows.select("low_ns", "high_ns").rows() if "low_ns" in rows.columns else []
    intervals = (None if None in pair else " to ".join(map(_signed(text.duration), pair)) for pair in ends)
    return [
        figures("Change", rows["change_ns"], _signed(text.duration), style="bold"),
        _noise(rows),
        figures("Interval", intervals, str),
        figures("Before", rows["before_ns"], text.duration, optional=bool(ends)),
        figures("After", rows["after_ns"], text.duration, optional=bool(ends)),
    ]


def _totals(rows: "pl.DataFrame") -> list[Column]:
    change, noise, intervals, before, after = _change(rows)
    if intervals.cells:
        intervals = figures("Interval", rows.iter_rows(named=True), interval)
    ratio = figures("", rows["change_ratio"], "{:+.1%}".format)
    measures = Column("Measure", [MEASURES[measure] for measure in rows["measure"]])
    return [change, noise, before, after, ratio, intervals, measures]


def _from_to(header: str, rows: "pl.DataFrame", what: str, spell: Callable[[Any], str], optional: bool) -> Column:
    pairs = zip(rows[f"before_{what}"], rows[f"after_{what}"], strict=True)
    cells = (None if None in pair else " → ".join(map(spell, pair)) for pair in pairs)
    return figures(header, cells, str, optional=optional)


def _count(header: str, rows: "pl.DataFrame", optional: bool = True) -> Column:
    return _from_to(header, rows, "count", "{:,}".format, optional)


def _functions(rows: "pl.DataFrame") -> list[Column]:
    shares = _from_to("Share", rows, "share", text.percent, optional=not rows["change_ns"].has_nulls())
    samples = [_from_to("Samples", rows, "samples", "{:,}".format, False)] if rows["change_ns"].has_nulls() else []
    return [*_change(rows), *samples, shares, names("Module", rows["module"]), names("Function", rows["function"])]


def _processes(rows: "pl.DataFrame") -> list[Column]:
    return [*_change(rows), _count("Processes", rows), names("Name", rows["process"])]


def _waits(rows: "pl.DataFrame") -> list[Column]:
    why = (heading_and_problems.wait_name(*wait) for wait in rows.select("state", "reason").iter_rows())
    return [*_change(rows), _count("Waits", rows), names("Why", why), names("Process", rows["process"])]


def _disk(rows: "pl.DataFrame") -> list[Column]:
    amounts = (_from_to("Bytes", rows, "bytes", text.size, optional=True), _count("Requests", rows))
    return [*_change(rows), *amounts, names("Op", rows["op"]), names("Process", rows["process"])]


def _files(rows: "pl.DataFrame") -> list[Column]:
    amounts = (_from_to("Bytes", rows, "bytes", text.size, optional=True), _count("Requests", rows))
    return [*_change(rows), *amounts, names("File", rows["path"])]


def _system_calls(rows: "pl.DataFrame") -> list[Column]:
    return [*_change(rows), names("Call", rows["call"]), names("Process", rows["process"])]


def _reads_and_writes(rows: "pl.DataFrame") -> list[Column]:
    amounts = (_count("Calls", rows, optional=False), _noise(rows), _from_to("Bytes", rows, "bytes", text.size, True))
    return [*amounts, names("Process", rows["process"])]


def _sockets(rows: "pl.DataFrame") -> list[Column]:
    amounts = (_from_to("Bytes", rows, "bytes", text.size, False), _noise(rows), _count("Sockets", rows))
    return [*amounts, *(names(name.title(), rows[name]) for name in ("process", "protocol", "role", "peer"))]


def _limits(rows: "pl.DataFrame") -> list[Column]:
    peaks, kills = _from_to("Peak memory", rows, "bytes", text.size, True), _from_to("Kills", rows, "kills", str, False)
    return [*_change(rows), peaks, kills, names("Cgroup", rows["cgroup"])]


def _interrupts(rows: "pl.DataFrame") -> list[Column]:
    return [*_change(rows), names("Kind", rows["kind"]), names("Module", rows["module"]), names("Name", rows["name"])]


def _calls(rows: "pl.DataFrame") -> list[Column]:
    return [_count("Calls", rows, optional=False), *_change(rows), names("Function", rows["function"])]


_PARTS: dict[str, tuple[str, str, Callable[["pl.DataFrame"], list[Column]]]] = {
    "functions": ("Functions", "self time", _functions),
    "processes": ("Processes", "CPU time", _processes),
    "waits": ("Waits", "", _waits),
    "disk": ("Disk", "time in requests", _disk),
    "files": ("Files", "time in disk requests", _files),
    "system_calls": ("System calls", "sampled CPU time", _system_calls),
    "reads_and_writes": ("Reads and writes", "", _reads_and_writes),
    "sockets": ("Sockets", "", _sockets),
    "limits": ("Limits", "time throttled", _limits),
    "interrupts": ("Interrupts", "CPU time", _interrupts),
    "calls": ("Calls", "", _calls),
}
