"""How a Trace shows itself at a prompt and in a notebook. Neither builds a table that is slow to build."""

from html import escape

import polars as pl

from sysprof import text
from sysprof.trace.schema import PUBLIC
from sysprof.trace.view import View

_MOST_ROWS = 8


def summary(view: View) -> str:
    info = view.store.info
    facts = [" ".join(filter(None, (info.os, info.os_version, info.arch)))]
    facts += [text.counted(info.cpus, "CPU")] if info.cpus else []
    facts += [text.duration(info.duration_ns), text.counted(info.records, "record")]
    if view.from_ns is not None or view.to_ns is not None:
        facts.append(f"only from {text.duration(view.start_ns)} to {text.duration(view.end_ns)}")
    if view.stretches:
        facts.append(f"{text.duration(view.covered_ns)} of that in regions")
    if view.chosen is not None:
        threads = view.store.frame("identities")["thread_key"].filter(view.chosen).n_unique()
        facts.append(f"only {text.counted(threads, 'thread')}")
    return text.printable(", ".join(facts))


def summary_html(view: View) -> str:
    by_type = view.scan("events").group_by("type_id").len("count").collect()
    events = by_type.with_columns(view.store.frame("event_types")["name"].gather(by_type["type_id"]))
    busy = view.events(pl.col("primary")).filter(~pl.col("idle")).group_by("who_id").len("count")
    processes = busy.select(*view.who("process"), "count").collect()
    problems = view.store.problems_so_far()
    return "".join(
        [
            f"<div><p><b>sysprof.Trace</b> {escape(summary(view))}</p>",
            _table("Event", "Count", _largest(events, "name")),
            _table("Process", "CPU samples", _largest(processes, "process")),
            _table("Problem", "Count", problems.select("message", "count").head(_MOST_ROWS)),
            f"<p>Tables: {', '.join(f'<code>{table}</code>' for table in PUBLIC)}</p></div>",
        ]
    )


def _largest(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    totals = rows.group_by(name).agg(pl.col("count").sum())
    return totals.sort("count", name, descending=[True, False]).head(_MOST_ROWS)


def _table(what: str, amount: str, rows: pl.DataFrame) -> str:
    cells = "".join(
        f'<tr><td style="text-align:left">{escape(text.printable(name or text.MISSING))}</td><td>{count:,}</td></tr>'
        for name, count in rows.iter_rows()
    )
    return cells and f'<table><tr><th style="text-align:left">{what}</th><th>{amount}</th></tr>{cells}</table>'
