"""A report as one HTML file that needs nothing else. Every part has a limit, so the file is small for any trace."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.resources import files
from typing import Any, BinaryIO, NamedTuple

import polars as pl

from sysprof import analysis, text
from sysprof._version import __version__
from sysprof.analysis.diagnosis.explain import ACTIVITY_WORDS, diagnose
from sysprof.analysis.overview import telling_waits
from sysprof.analysis.profile.charges import shown_name
from sysprof.analysis.profile.measures import Measure
from sysprof.analysis.subject_problems import bearing_on
from sysprof.export.picture import as_text
from sysprof.export.request import Request
from sysprof.export.svg import small_flame_graph
from sysprof.export.timeline_svg import timeline_picture
from sysprof.trace.trace import Trace

_MOST_ROWS, _MOST_THREADS, _MOST_PROBLEMS = 20, 24, 50
_NAME_CHARACTERS, _SENTENCE_CHARACTERS = 300, 2000
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
"""Whatever a name holds, the browser fetches nothing."""


class _Column(NamedTuple):
    heading: str
    values: pl.Series | list[Any]
    figure_as_text: Callable[[Any], str] | None = None
    """None for a column of names."""


def write(request: Request, file: BinaryIO) -> str:
    trace = Trace(request.view)
    parts = {
        **_explanation(trace),
        "Timeline": _timeline(trace),
        **dict(_flame_graphs(request)),
        **_cpu_tables(trace, request),
        "Top waits": _waits(trace),
        "Disks": _disks(trace),
    }
    if not any(parts.values()):
        raise request.nothing("samples, waits or disk requests")
    parts["Problems in the data"] = _problems(trace, request)
    sections = list(enumerate((heading, body) for heading, body in parts.items() if body))
    title, style = as_text(request.title, _NAME_CHARACTERS), files(__package__).joinpath("html.css").read_text("utf-8")
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f'<meta name="viewport" content="width=device-width"><title>{title}</title><style>\n{style}</style></head>',
        f'<body><h1>{title}</h1><p class="facts">{as_text(" · ".join(_facts(request)), _SENTENCE_CHARACTERS)}</p><nav>',
        *(f'<a href="#part{number}">{heading}</a>' for number, (heading, _) in sections),
        "</nav>",
        *(f'<section id="part{number}"><h2>{heading}</h2>{body}</section>' for number, (heading, body) in sections),
        f'<p class="facts">Written by sysprof {__version__}.</p></body></html>\n',
    ]
    file.write("\n".join(lines).encode())
    return f"a report in {text.counted(len(sections), 'section')}"


def _facts(request: Request) -> Iterator[str]:
    view, info, filters = request.view, request.view.store.info, request.view.stack_filters
    yield from filter(None, [" ".join(filter(None, (info.os.capitalize(), info.os_version, info.arch)))])
    yield from [text.counted(info.cpus, "CPU")] if info.cpus else []
    yield from [text.duration(info.duration_ns)] if info.duration_ns else []
    yield from [f"{info.start:%Y-%m-%d %H:%M:%S %Z}"] if info.start else []
    if view.end_ns - view.start_ns < info.duration_ns:
        yield f"only {text.moment(view.start_ns)} to {text.moment(view.end_ns)}"
    if view.chosen is not None:
        yield f"only {text.counted(view.scan('processes').collect().height, 'process', 'processes')}"
    yield from (f"only stacks through {pattern}" for pattern in filters.focus)
    yield from (f"without the frames of {pattern}" for pattern in filters.hide)


def _explanation(trace: Trace) -> dict[str, str]:
    diagnosis = diagnose(trace)
    parts, steps, stalls = diagnosis.activities, diagnosis.steps, diagnosis.stalls
    if parts.filter(pl.col("activity") != "unknown").is_empty() and diagnosis.findings.is_empty():
        return {}
    account = f"<p>{as_text(diagnosis.headline, _SENTENCE_CHARACTERS)}</p>" + _table(
        _Column("Time", parts["duration_ns"], text.duration),
        _Column("Share", parts["share"], _bar),
        _Column("Spent", [ACTIVITY_WORDS[activity] for activity in parts["activity"]]),
    )
    path = _table(
        _Column("Time", steps["duration_ns"], text.duration),
        _Column("Share", steps["share"], _bar),
        _Column("Step", steps["name"]),
    )
    return {
        "Where the time went": account,
        "Why it was slow": _findings(diagnosis.findings.head(_MOST_ROWS)),
        "The critical path": path if steps.height > 1 else "",
        "The worst stalls": _table(
            _Column("Time", stalls["duration_ns"], text.duration),
            _Column("At", stalls["start_ns"], text.duration),
            _Column("It was", stalls["filled_by"]),
        ),
    }


def _findings(findings: pl.DataFrame) -> str:
    items = []
    for row in findings.iter_rows(named=True):
        label = [row["cause"].replace("_", " ")]
        label += [f"{text.duration(row['cost_ns'])} ({text.percent(row['share'])})"] if row["cost_ns"] else []
        label += [f"{row['confidence']} confidence"] if row["confidence"] != "high" else []
        items.append(f"<li><b>{' · '.join(label)}</b><br>{as_text(row['summary'], _SENTENCE_CHARACTERS)}</li>")
    nothing = "<p>No cause stands out: the work is healthy, or the trace holds too little to tell.</p>"
    return f"<ol>{''.join(items)}</ol>" if items else nothing


def _timeline(trace: Trace) -> str:
    picture = timeline_picture(trace, _MOST_THREADS)
    return picture.svg if picture else ""


def _flame_graphs(request: Request) -> Iterator[tuple[str, str]]:
    for measure in dict.fromkeys([Measure("cpu", request.measure.event), Measure("off_cpu", None), request.measure]):
        if not (own := replace(request, measure=measure)).is_empty:
            yield f"Flame graph: {as_text(own.subject, _NAME_CHARACTERS)}", small_flame_graph(own)._repr_html_()


def _cpu_tables(trace: Trace, request: Request) -> dict[str, str]:
    event = request.measure.event
    processes = analysis.top_processes(trace, event=event).head(_MOST_ROWS)
    functions = analysis.top_functions(trace, event=event, inlined=request.inlined).head(_MOST_ROWS)
    modules = analysis.top_modules(trace, event=event).drop_nulls("module").head(_MOST_ROWS)
    names = [shown_name(row) for row in functions.iter_rows(named=True)]
    return {
        "Top processes": _table(
            _Column("CPU", processes["cpu_ns"], text.duration),
            _Column("Share", processes["share"], _bar),
            _Column("Process", [text.who(*row) for row in processes.select("process", "pid").iter_rows()]),
        ),
        "Top functions": _table(
            *_self_and_total(functions), _Column("Function", names), _Column("Module", functions["module"])
        ),
        "Top modules": _table(*_self_and_total(modules), _Column("Module", modules["module"])),
    }


def _self_and_total(rows: pl.DataFrame) -> list[_Column]:
    return [
        _Column("Self time", rows["self_ns"], text.duration),
        _Column("Self", rows["self_share"], _bar),
        _Column("Total", rows["total_share"], text.percent),
    ]


def _waits(trace: Trace) -> str:
    rows = telling_waits(trace).head(_MOST_ROWS)
    return _table(
        _Column("Time", rows["wait_ns"], text.duration),
        _Column("Waits", rows["waits"], "{:,}".format),
        _Column("Longest", rows["max_ns"], text.duration),
        _Column("Thread", [text.who(*row) for row in rows.select("thread", "tid").iter_rows()]),
        _Column("State", rows["state"]),
        _Column("Reason", rows["reason"]),
        _Column("In", rows["function"]),
    )


def _disks(trace: Trace) -> str:
    rows = analysis.disk_summary(trace).head(_MOST_ROWS)
    return _table(
        _Column("Read", rows["read_bytes"], text.size),
        _Column("Written", rows["written_bytes"], text.size),
        _Column("Median latency", rows["p50_ns"], text.duration),
        _Column("Longest", rows["max_ns"], text.duration),
        _Column("Device", rows["device"]),
    )


def _problems(trace: Trace, request: Request) -> str:
    rows = bearing_on(request.view, trace.problems.collect())
    # Every kind of problem is told before the second of any kind.
    shown = rows.sort(pl.int_range(pl.len()).over("code"), maintain_order=True).head(_MOST_PROBLEMS)
    items = [
        f"<li><b>{as_text(code, _NAME_CHARACTERS)}</b> ({count:,}): {as_text(message, _SENTENCE_CHARACTERS)}</li>"
        for code, count, message in shown.iter_rows()
    ]
    if rows.height > shown.height:
        items.append(f"<li><code>sysprof info</code> lists {rows.height - shown.height:,} more.</li>")
    return f'<ul class="problems">{"".join(items)}</ul>' if items else "<p>None.</p>"


def _bar(share: float | None) -> str:
    return f'{text.percent(share)} <meter value="{share or 0:.4f}"></meter>'


def _table(*columns: _Column) -> str:
    """Empty if there are no rows. A column with no values is left out."""
    shown = [column for column in columns if any(value is not None for value in column.values)]
    if not shown:
        return ""
    cells = [[_cell(column, value) for value in column.values] for column in shown]
    headings = (
        f'<th class="{"figure" if column.figure_as_text else "name"}">{column.heading}</th>' for column in shown
    )
    rows = (f"<tr>{''.join(row)}</tr>\n" for row in zip(*cells, strict=True))
    return f"<table><tr>{''.join(headings)}</tr>\n{''.join(rows)}</table>"


def _cell(column: _Column, value: Any) -> str:
    if column.figure_as_text:
        return f'<td class="figure">{column.figure_as_text(value)}</td>'
    return f'<td class="name">{as_text(value or text.MISSING, _NAME_CHARACTERS)}</td>'
